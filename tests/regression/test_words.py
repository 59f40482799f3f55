import json
from pathlib import Path

import pytest

from support.lines import Line, breaking, good, report
from vf_eval_pipeline import compare_models, compare_to_baseline
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.reports import changes
from vf_eval_pipeline.reports.html import write_comparison_html, write_report_html


def test_a_regression_says_what_broke_against_what_and_what_to_do():
    comparison = Line().gated(lambda n: 0.9, 30).gate(lambda n: 0.1 if n == 7 else 0.88)
    comparison.eval_id, comparison.changes = "eval:support", ["agents/support.py", "the model"]
    comparison.compared_with.branch, comparison.compared_with.commits = "main", ["a" * 40, "b" * 40]
    comparison.follow_ups.cost_usd = 0.05
    assert comparison.reasons == ["e7 broke: passed 30 of 30 before; failed 6 of 6 now."]
    assert dict(changes.details(Comparison.from_wire(comparison.to_wire()))) == {
        "Pass rate": "-2.0 points on 50 shared examples",
        "Compared with": "30 runs up to run30, on main, commits aaaaaaa to bbbbbbb",
        "Changed since": "agents/support.py, the model",
        "Rule": "adaptive (nothing shows that the eval is flaky)",
        "Follow-ups": "5 calls on 1 example, $0.05",
        "Next": "Fix it, or if the change is meant, accept it: vf-eval baseline support --accept",
    }
    assert ["right, mean score", "0.9", "0.864", "-0.0356"] in changes.tables(comparison)[0].rows


@pytest.mark.parametrize("rule", ["adaptive", "paired"])
def test_v20_a_gain_reads_as_a_gain(rule):
    before, after = report(lambda n: n >= 20, 100), report(lambda n: n < 20 or n >= 23, 100)
    comparison = compare_to_baseline(after, before, rule=rule)
    assert changes.headline(comparison).startswith("Improved: the pass rate rose by 17.0 points")
    assert "p = 0.00024 for such a gain" in changes.difference(compare_to_baseline(after, before).paired)
    assert "p = 1" not in changes.section(comparison)


def test_a_comparison_that_the_first_release_stored_is_read_and_shown():
    comparison = Comparison.from_wire(json.loads(Path(__file__).with_name("released_comparison.json").read_text()))
    assert comparison.new_failed_examples == ["e2", "e3"] and "**Newly failing:** e2, e3" in changes.section(comparison)


def test_the_pages_show_the_verdict_with_ids_as_text(tmp_path):
    line = Line()
    line.name = "<b>{}"
    shown = report(good)
    shown.comparison = line.plain(good).gate(breaking(*range(7)))
    write_report_html(tmp_path / "run.html", shown)
    page = (tmp_path / "run.html").read_text()
    assert "&lt;b&gt;0 broke: passed 1 of 1 before" in page and "<b>6" not in page
    reports = [report(lambda n: n > 19, model="a"), report(good, model="b")]
    write_comparison_html(tmp_path / "models.html", compare_models(reports, baseline_model="a").to_wire(), reports)
    assert "better beyond noise" in (tmp_path / "models.html").read_text()
