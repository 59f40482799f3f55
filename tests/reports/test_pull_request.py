"""The summary for a pull request, in GitHub's file and among the reports."""

import os
import re
import signal
from html import unescape

import pytest
from markdown_it import MarkdownIt

from support import wait_for
from support.counting import calls, counting
from support.quiz import Quiz
from vf_eval_pipeline import datasets, eval_agent, metric, metrics, run_eval
from vf_eval_pipeline.reports import pull_request
from vf_eval_pipeline.reports.failures import passed_before

MIB = 2**20
GATE = ["--fail-on", "regression"]


@pytest.fixture
def quiz(project, monkeypatch):
    return Quiz(project, monkeypatch)


@pytest.fixture
def step(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))
    return tmp_path / "step.md"


def changed(rows, answer, *gates):
    """The summary of a run whose target said "fine" until now."""
    evaluation = eval_agent(id="e", target=answer, dataset=datasets.inline(rows), metrics=gates or [fine()])
    run_eval(evaluation, target=lambda _: "fine")
    return pull_request.of_run(run_eval(evaluation, fail_on="regression", follow_ups=0))


def fine():
    return metrics.answer.contains("fine")


def test_these_tests_do_not_write_to_the_summary_of_the_job_that_runs_them():
    assert "GITHUB_STEP_SUMMARY" not in os.environ


def test_the_verdict_then_what_broke_then_scores_and_cost(project, quiz, step):
    quiz.run([0])
    assert not step.exists()
    step.write_text("An earlier line")
    quiz.gets_wrong([0, 4])
    artifacts = project.json("run", "quiz", *GATE, code=1)["artifacts"]
    text = (project.root / artifacts["summaryMarkdown"]).read_text()
    assert step.read_text() == f"An earlier line\n\n{text}"
    assert text.startswith("# ❌ eval:quiz failed. Regression\n") and "about 0" not in text
    in_order = [
        "q4 broke",
        "Input     | 4",
        "Before    | right about 4",
        "Now       | wrong about 4",
        "| answer.contains | 83.3% | 66.7% | -16.7 points |",
        "6 calls, 60 tokens, \\$0.06",
        "5 calls on 1 example, \\$0.05",
        "**In all:** \\$0.11",
    ]
    assert sorted(in_order, key=text.index) == in_order


def test_a_suite_gives_every_verdict_before_any_example(project, quiz, step):
    quiz.write(2, "small")
    project.write("evals/broken.eval.py", "import nothing_of_this_name")
    quiz.run()
    quiz.gets_wrong([5])
    project.cli("run", *GATE, code=1)
    verdicts, _, rest = step.read_text().partition("\n## ")
    assert verdicts.startswith("# ❌ 1 of 3 evals passed") and "at least \\$0.13" in verdicts
    for words in ("eval:broken | ⚠️ error", "eval:quiz | ❌ failed | Regression", "eval:small | ✅ passed"):
        assert words in verdicts
    assert "nothing_of_this_name" in rest and "right about 5" in rest and "wrong about 5" in rest


def test_models_show_the_baselines_output_beside_the_candidates(project, step):
    counting(project, 8, failing=0)
    project.cli("run", "count", "--baseline-model", "test/good", "--candidate-model", "test/bad", code=1)
    text = step.read_text()
    assert text.startswith("# ❌ eval:count failed") and "Keep the baseline" in text
    assert "Baseline  | q7\nCandidate | wrong" in text and "**In all:** not measured" in text


def test_a_command_that_cannot_load_or_is_stopped_says_so(project, step):
    project.write("evals/broken.eval.py", "import nothing_of_this_name")
    project.cli("run", "broken", "--report-dir", "out", code=1)
    assert step.read_text() == (project.root / "out/summary.md").read_text()
    assert step.read_text().startswith("# ⚠️ eval:broken has no verdict") and "nothing_of_this" in step.read_text()
    counting(project, 1)
    with project.start("run", "count", env={"HANG": "e0"}) as process:
        wait_for(lambda: calls(project), "the call")
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert "Stopped. Finished calls are saved" in step.read_text()


def test_files_that_cannot_be_written_change_no_verdict(project, quiz, step):
    step.mkdir()
    (project.root / "out/summary.md").mkdir(parents=True)
    said = project.cli("run", "quiz", "--report-dir", "out")
    assert said.count("Warning: the summary was not") == 2 and "PASSED" in said


def test_a_step_that_is_nearly_full_gets_the_verdict_alone(project, quiz, step):
    step.write_text("é" * (MIB // 2 - 500))
    quiz.gets_wrong([1])
    project.cli("run", "quiz", "--report-dir", "out", code=1)
    assert step.stat().st_size <= MIB and "1 of 6 records failed" in step.read_text()
    assert "wrong about 1" not in step.read_text() and "wrong about 1" in (project.root / "out/summary.md").read_text()


def test_examples_are_cut_to_the_limit_and_counted():
    summary = changed([{"id": f"q{n}", "input": f"{n}" + "語" * 2000} for n in range(200)], lambda text: text)
    text = summary.within(MIB)
    assert MIB * 0.9 < len(text.encode()) < MIB and "## Cost" in text
    assert text.count("\nBefore ") + int(re.search(r"(\d+) more examples", text)[1]) == 200
    for room in (100, 2000, 70_000, 100_000):
        assert len(summary.within(room).encode()) <= room and summary.within(room).startswith("# ❌ eval:e failed")
    assert summary.within(10) == ""


def test_users_text_stays_text_and_keys_are_masked(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-0123456789abcdefghij")
    nasty = "```\n::error::x\r<img src=x> ##[error]y\n/close\n~~~\n# big [a](http://link.invalid) @octocat"
    ids = ["@octocat #12 :tada: <b>", "::error::x", "/close", "1. a", "- b", "---", "a@link.invalid", key]
    rows = [{"id": name, "input": "x" * 1490 + key if name == key else nasty + name} for name in ids]
    text = changed(rows, lambda _: f"{nasty} \ud83d token=abcdefgh12345678").within(MIB)
    assert "sk-0123" not in text and "abcdefgh1" not in text and "##[" not in text
    assert not re.search(r"^\s*(::|/)", text, re.M)
    html = MarkdownIt().enable("table").render(text)
    ours = {"h1", "h2", "p", "strong", "ul", "li", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", html)) <= ours and html.count("<pre>") == len(ids) and html.count("<h1>") == 1
    prose = unescape(re.sub(r"<pre>.*?</pre>", "", html, flags=re.S))
    assert not re.search(r"@\w|#\d|:tada:", prose)
    assert all(f"<strong>{name}</strong>" in prose.replace("\u2060", "") for name in ids[:-1])


def test_judges_are_counted_and_a_cost_that_is_missing_is_not_zero():
    @metric(paid=True)
    def judged(record):
        return {"score": 1, "usage": {"total_tokens": 10, "estimated_cost_usd": 0.02}}

    text = changed([{"input": 1}, {"input": 2}], lambda _: "fine", fine(), judged).within(MIB)
    assert text.startswith("# ✅ eval:e passed. No regression") and "2 calls, usage not measured" in text
    assert "**Judges:** 20 tokens" in text and "at least \\$0.04 (estimated)" in text


def test_a_flaky_example_shows_an_output_of_an_earlier_run_if_the_last_one_failed_it(quiz):
    for wrong in ([], [2]):
        report = quiz.run(wrong, repetitions=2, fail_on="regression", baseline_pass_rate_drop_threshold=0.5)
        assert report.passed
    report = quiz.run([2], fail_on="regression")
    assert passed_before(report, ["q2"])["q2"].text == "right about 2"
