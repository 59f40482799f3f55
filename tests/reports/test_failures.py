"""What a reader meets first in each report."""

import re

import pytest

from support.quiz import Quiz
from vf_eval_pipeline import Store, compare_models
from vf_eval_pipeline.reports.html import write_comparison_html

KNOWN = range(176)


@pytest.fixture
def quiz(project, monkeypatch):
    return Quiz(project, monkeypatch)


@pytest.mark.parametrize("baseline", ["auto", "base.json"])
def test_new_failures_come_before_176_known_ones_beside_the_earlier_output(project, quiz, baseline):
    quiz.write(400)
    quiz.run(KNOWN, write_baseline="base.json", store="elsewhere" if baseline != "auto" else None)
    quiz.gets_wrong([*KNOWN, 250, 399])
    said = project.cli("run", "quiz", "--baseline", baseline, "--report-dir", "out", code=1)
    texts = [said, *((project.root / "out" / name).read_text() for name in ("report.md", "report.html"))]
    for text in texts + [project.cli("show", "latest")] * (baseline == "auto"):
        assert list(dict.fromkeys(re.findall(r"wrong about (\d+)", text)))[:3] == ["250", "399", "0"]
        assert set(re.findall(r"right about (\d+)", text)) == {"250", "399"}


def test_every_new_example_is_shown_before_any_is_shown_twice(quiz):
    quiz.run([0], repetitions=3)
    report = quiz.run([0, 4, 5], repetitions=3, baseline="auto")
    assert [record.id for record in report.failed_records(3)] == ["q4:1", "q5:1", "q4:2"]
    assert len({record.id for record in report.failed_records()}) == len(list(report.failed_records())) == 9


def test_a_baseline_that_is_gone_leaves_out_only_the_earlier_output(project, quiz):
    old = quiz.run([0])
    quiz.run([0, 5], baseline="auto")
    (project.store / Store().catalog.paths()[old.run_id]).unlink()
    said = project.cli("show", "latest")
    assert said.index("wrong about 5") < said.index("wrong about 0") and "right about" not in said


def test_each_report_says_that_a_filtered_run_is_not_the_evals_state(project, quiz):
    said = project.cli("run", "quiz", "--limit", 2, "--report-dir", "out")
    for text in (said, *((project.root / "out" / name).read_text() for name in ("report.md", "report.html"))):
        assert "2 of 6 examples" in text and "does not speak for the eval" in text


def test_a_suite_has_one_page_that_links_each_evals(project, quiz):
    quiz.write(2, "small")
    project.write("evals/broken.eval.py", "raise ValueError('<b>no such key</b>')")
    quiz.run([0])
    quiz.gets_wrong([0, 5])
    artifacts = project.json("run", "--baseline", "auto", "--report-dir", "out", code=1)["artifacts"]
    page = (project.root / artifacts["reportHtml"]).read_text()
    links = re.findall(r'href="([^"]+)"', page)
    assert links == ["002-quiz/report.html", "003-small/report.html"]
    assert all((project.root / "out" / link).is_file() for link in links)
    assert "0 of 3 evals passed" in page and "&lt;b&gt;no such key" in page
    for text in (page, (project.root / "out/report.md").read_text()):
        assert "Regression" in text and "q5" in text


def test_a_comparison_of_models_starts_with_what_only_the_candidate_fails(project, quiz):
    quiz.write(400)
    reports = [quiz.run(KNOWN, model="a/old"), quiz.run([*KNOWN, 250, 399], model="a/new")]
    write_comparison_html(project.root / "c.html", compare_models(reports, baseline_model="a/old").to_wire(), reports)
    shown = re.findall(r"(?:right|wrong) about \d+ on a/\w+", (project.root / "c.html").read_text())
    pairs = [text for n in (250, 399) for text in (f"wrong about {n} on a/new", f"right about {n} on a/old")]
    assert shown[:5] == [*pairs, "wrong about 0 on a/old"]
