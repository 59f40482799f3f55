import json
from xml.etree import ElementTree

import pytest

from support.counting import calls, counting
from vf_eval_pipeline import datasets, eval_agent, metrics, run_eval


def test_a_saved_baseline_lets_known_failures_through_and_stops_new_ones(project):
    counting(project, 10)
    project.cli("run", "count", "--write-baseline", "base.json", code=1)
    gate = ["run", "count", "--baseline", "base.json", "--fail-on", "regression"]
    project.cli(*gate)
    project.write("broken.txt", "e2")
    assert "e2 broke" in project.cli(*gate, "--report-dir", "out", "--junit", "j.xml", code=1)
    assert "e2" in (project.root / "out/report.md").read_text()
    assert any("e2" in ElementTree.tostring(f, "unicode") for f in ElementTree.parse("j.xml").findall(".//failure"))
    assert project.table("comparisons").sort_values("compared_at").regressed.tolist() == [False, True]


def test_a_baseline_of_another_eval_is_refused_before_any_call(project):
    counting(project, 2, name="other")
    project.cli("run", "other", "--write-baseline", "base.json")
    counting(project, 5)
    assert "eval:other" in project.cli("run", "count", "--baseline", "base.json", code=1)
    assert calls(project).total() == 2


def test_a_pinned_baseline_outlives_a_regression_which_is_confirmed_by_more_calls(project):
    counting(project, 10, failing=0)
    first = project.json("run", "count")["report"]["runId"]
    project.cli("baseline", "count", "--pin", first)
    project.write("broken.txt", "e2")
    assert "e2 broke: passed 1 of 1 before; failed 6 of 6 now" in project.cli(
        "run", "count", "--fail-on", "regression", code=1
    )
    assert calls(project).total() == 25 and first in project.cli("baseline", "count")
    assert "e2" in project.cli("compare", first, "latest", code=1)


GATE = ["run", "count", "--fail-on", "regression"]
MOODY = """
import itertools, os
from vf_eval_pipeline import datasets, eval_agent, metrics
made = itertools.count()
def answer(n):
    if os.environ.get("MOOD") == "down" and next(made) == 0:
        raise ValueError("Try again.")
    return "no" if os.environ.get("MOOD") == "broken" and n < 2 else os.environ.get("MOOD", "polite") + " ok"
checks = [metrics.answer.contains("ok"), metrics.answer.contains("polite").soft()]
evaluation = eval_agent(target=answer, dataset=datasets.inline({"input": n} for n in range(40)), metrics=checks)
"""


def test_neither_a_passing_error_nor_a_soft_metric_fails_or_loosens_the_gate(project):
    project.write("evals/count.eval.py", MOODY)
    for mood, code in (("polite", 0), ("curt", 0), ("down", 0), ("broken", 1)):
        project.cli(*GATE, env={"MOOD": mood}, code=code)


@pytest.mark.parametrize("flags", [[], ["--baseline", "auto"]])
def test_more_repetitions_are_no_regression_and_hide_none(project, flags):
    counting(project, 10)
    project.cli("run", "count", code=1)
    project.cli(*GATE, *flags, "--repetitions", 3)
    project.write("broken.txt", "e2")
    project.cli(*GATE, *flags, "--repetitions", 2, code=1)


def test_scoring_an_old_run_again_is_no_news_of_the_agent(project):
    counting(project, 10)
    old = project.json("run", "count", code=1)["report"]["runId"]
    counting(project, 10, failing=0)
    project.cli("run", "count")
    project.cli("score", old, code=1)
    asked = "SELECT list(pass_rate ORDER BY started_at) AS rates, (SELECT pass_rate FROM latest_runs) AS now FROM trend"
    assert json.loads(project.cli("query", asked, "--format", "json")) == [{"rates": [0.9, 1], "now": 1}]


def test_a_changed_dataset_is_told_apart_from_fixes(project):
    counting(project, 10)
    first = project.json("run", "count", code=1)["report"]["runId"]
    counting(project, 11, failing=0)
    compared = project.json("run", "count", "--baseline", first)["baseline"]
    assert compared["datasetChange"] == {"added": ["e10"], "removed": [], "changed": ["e9"]}
    assert compared["fixedExamples"] == []


def test_models_run_side_by_side_and_a_worse_one_is_not_recommended(project):
    counting(project, 20, failing=0)
    project.write("policy.json", "\ufeff" + json.dumps({"constraints": {"passRate": {"min": 0.9}}}))
    models = ["--baseline-model", "test/good", "--candidate-model", "test/bad", "--candidate-model", "test/same"]
    said = project.cli("run", "count", *models, "--comparison-policy", "policy.json", "--report-dir", "out", code=1)
    compared = json.loads((project.root / "out/comparison.json").read_text())
    assert compared["recommendation"]["model"] != "test/bad" and "test/bad" in said
    assert "not measured" in (project.root / "out/comparison.md").read_text()
    assert dict(project.table("runs")[["model", "passed"]].values) == {"test/good": 20, "test/bad": 0, "test/same": 20}


@pytest.mark.parametrize("text", ['{"constraints": {"pasRate": {"min": 1}}}', "{oops"])
def test_a_bad_policy_costs_no_call(project, text):
    counting(project, 2)
    project.write("policy.json", text)
    flags = ["--baseline-model", "a/b", "--candidate-model", "a/c", "--comparison-policy", "policy.json"]
    assert "policy.json" in project.cli("run", "count", *flags, code=2) and not calls(project)


def test_a_baseline_as_windows_saves_it(project):
    counting(project, 10)
    project.cli("run", "count", "--write-baseline", "base.json", code=1)
    text = json.dumps(json.loads((path := project.root / "base.json").read_text()), indent=2).replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    project.cli(*GATE, "--baseline", path)
    path.write_bytes(text.encode("utf-16"))
    assert "UTF-8" in project.cli(*GATE, "--baseline", path, code=2)


def test_an_input_with_half_a_surrogate_pair_is_paired_with_itself(project):
    counting(project, 1)
    project.write_jsonl("datasets/count.jsonl", [{"input": f"{n}\ud83d", "reference": "x"} for n in range(4)])
    project.cli("run", "count", code=1)
    assert "No regression" in project.cli(*GATE)


def test_in_github_actions_no_text_of_a_user_is_a_command_to_the_runner(project):
    counting(project, 1)
    project.write_jsonl("datasets/count.jsonl", [{"id": "::error::a", "input": "##[error]b", "reference": "x"}])
    out = project.cli("run", "count", code=1, env={"GITHUB_ACTIONS": "true"})
    assert "error" in out and "::" not in out and "##[" not in out


def test_follow_ups_go_on_from_the_runs_repetitions_so_that_a_seeded_agent_draws_afresh():
    seen = []

    def answer(question, ctx):
        seen.append(ctx.repetition)
        return question if len(seen) <= 2 else "wrong"

    for _ in range(2):
        rows = datasets.inline([{"input": "q", "reference": "q"}])
        run_eval(
            eval_agent(id="a", target=answer, dataset=rows, metrics=[metrics.answer.exact_match()], repetitions=2),
            fail_on="regression",
        )
    assert sorted(seen[2:]) == [1, 2, 3, 4, 5, 6]
