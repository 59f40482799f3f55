"""`--stop-early`."""

import asyncio
import csv
import random
import re
import statistics

import pytest

from support import public_data
from support.counting import calls, counting
from vf_eval_pipeline import EvalError, datasets, eval_agent, metrics, run_eval
from vf_eval_pipeline.regression.early import Evidence


def quiz(passes, examples, **options):
    """`passes` says of an example's number whether the call passes."""

    async def answer(number):
        return "yes" if passes(number) else "no"

    rows = datasets.inline({"id": f"e{n}", "input": n, "reference": "yes"} for n in range(examples))
    options = {"target": answer, **options}
    return eval_agent(id="quiz", dataset=rows, metrics=[metrics.answer.exact_match()], **options)


def test_with_one_call_on_each_side_the_evidence_is_the_published_e_value():
    value = sum((2 * t) ** 12 * (2 - 2 * t) ** 2 for t in (0.6, 0.7, 0.8, 0.9)) / 4
    for needed, decided in ((value * 0.999, True), (value * 1.001, False)):
        evidence = Evidence(1 / needed)
        for before, now in [(0, 1)] * 2 + [(1, 1), (0, 0)] * 5 + [(1, 0)] * 12:
            evidence.add((1, before), (1, now))
        assert evidence.decided == decided


def test_unchanged_agents_seldom_reach_it_however_long_their_history():
    luck = random.Random(0)

    def alarms(history):
        evidence = Evidence(0.05)
        for chance in (luck.betavariate(0.64, 0.88) for _ in range(100)):
            evidence.add(*((n, sum(luck.random() < chance for _ in range(n))) for n in (history, 2)))
        return evidence.decided

    assert sum(alarms(history) for history in (1, 5, 30) for _ in range(60)) <= 9


@pytest.mark.parametrize("rule", ["adaptive", "paired", "strict"])
def test_a_fall_is_red_after_few_calls_and_the_run_does_not_speak_for_the_eval(project, rule):
    counting(project, 400)
    project.cli("run", "count", code=1)
    project.write("broken.txt", " ".join(f"e{n}" for n in range(0, 400, 2)))
    flags = ["--fail-on", "regression", "--regression-rule", rule, "--stop-early"]
    out = project.cli("run", "count", *flags, code=1)
    made = calls(project).total() - 400
    assert made < 100 and f"after {made} of 400 calls, which saved {400 - made}" in out and "Regression" in out
    runs = project.table("runs").sort_values("run_id")
    assert runs.counts.tolist() == [True, False] and runs.records.tolist() == [400, made]
    assert "stopped early" in project.cli("runs") and "Removed" not in out
    assert f"of {made} records" in project.cli("score", "latest", code=1)


def test_a_run_that_is_not_decided_is_whole_and_a_single_break_is_still_caught():
    run_eval(quiz(lambda n: True, 60))
    report = run_eval(quiz(lambda n: n != 7, 60), fail_on="regression", stop_early=True)
    assert report.run.counts and report.summary.records == 60 and report.new_failures == ["e7"] and not report.passed
    assert [record.example_id for record in report.records] == [f"e{n}" for n in range(60)]


def test_without_a_reference_the_run_is_whole_and_starts_one():
    assert run_eval(quiz(lambda n: n % 2, 60), fail_on="regression", stop_early=True).run.counts


@pytest.mark.parametrize(("floor", "least"), [(None, 1), (0.9, 21)])
def test_a_plain_gate_stops_once_it_cannot_pass(floor, least):
    report = run_eval(quiz(lambda n: n % 2, 200, min_pass_rate=floor, concurrency=1), stop_early=True, repetitions=1)
    assert not report.passed and least <= report.summary.failed <= least + 1


def test_a_floor_that_is_just_met_stops_nothing():
    assert run_eval(quiz(lambda n: n >= 3, 10, min_pass_rate=0.7), stop_early=True).passed


def test_an_outage_is_no_evidence():
    run_eval(quiz(lambda n: True, 80))
    tried = set()

    def passes(number):
        if number % 3 == 0 and number not in tried:
            raise OSError(tried.add(number))
        return True

    assert run_eval(quiz(passes, 80), fail_on="regression", stop_early=True).passed


def test_failures_that_finish_first_are_not_counted_first():
    """Half of the examples change places, so nothing got worse."""

    def agent(parity):
        async def answer(number):
            await asyncio.sleep(0.3 * (number % 2 == parity))
            return "yes" if number % 2 == parity else "no"

        return quiz(None, 100, target=answer, concurrency=64)

    baseline = run_eval(agent(0))
    options = {"regression_rule": "paired", "fail_on": "regression", "stop_early": True}
    assert sum(not run_eval(agent(1), baseline=baseline, **options).passed for _ in range(5)) <= 2


def test_a_killed_run_goes_on_in_the_same_order(project):
    counting(project, 300, failing=0, concurrency=2)
    project.cli("run", "count")
    project.write("broken.txt", " ".join(f"e{n}" for n in range(300)))
    flags = ["--fail-on", "regression", "--stop-early"]
    project.write("evals/count.eval.py", (project.root / "evals/count.eval.py").read_text().replace(
        'return "wrong" if ctx.example_id in wrong or ctx.model == "test/bad" else question',
        'return {"text": "wrong", "usage": {"total_tokens": 1}}',
    ))  # fmt: skip
    assert "--resume" in project.cli("run", "count", *flags, "--max-tokens", 5, code=1)
    assert "stopped early" in project.cli("run", "count", "--resume", code=1)
    assert max(calls(project).values()) == 2 and calls(project).total() < 325


@pytest.mark.parametrize(("baseline", "candidate"), [("test/good", "test/bad"), ("test/bad", "test/good")])
def test_a_comparison_ends_once_one_model_is_clearly_better(project, baseline, candidate):
    counting(project, 400)
    flags = ["--baseline-model", baseline, "--candidate-model", candidate, "--stop-early"]
    found = project.json("run", "count", *flags, code=1)
    assert found["comparison"]["recommendation"]["model"] == "test/good" and calls(project).total() < 150


def test_it_does_not_go_with_a_tolerated_drop():
    with pytest.raises(EvalError, match="any drop"):
        run_eval(quiz(bool, 5), stop_early=True, baseline_pass_rate_drop_threshold=0.1)


def test_gpt_4s_fall_on_primes_is_flagged_after_few_calls(monkeypatch):
    with public_data("data/llmdrift_prime/prime.csv").open(encoding="utf-8", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (row["dataset"], row["id"]))

    def agent(model):
        ours = [row for row in rows if row["model"].endswith(model)]
        right = [re.findall(r"\b(yes|no)\b", row["answer"].lower())[-1:] == [row["ref_answer"].lower()] for row in ours]
        return quiz(right.__getitem__, 1000)

    options = {"baseline": run_eval(agent("gpt-4-0314")), "regression_rule": "paired", "fail_on": "regression"}
    seeds = iter(range(31))
    monkeypatch.setattr("vf_eval_pipeline.engine.early_stop.Random", lambda _: random.Random(next(seeds)))
    reports = [run_eval(agent("gpt-4-0613"), stop_early=True, **options) for _ in range(31)]
    assert all(report.comparison.regressed for report in reports)
    assert statistics.median(report.summary.records for report in reports) <= 50
