"""What runs when: evals side by side, judges in the same slots, slow examples first, and calls that misbehave."""

import asyncio
import os
import pty
import threading
import time

import pytest

from support import read_jsonl
from support.scoring import declared
from vf_eval_pipeline import EvalError, metric, metrics, run_eval
from vf_eval_pipeline.engine import scheduler

EVAL = """
import asyncio, json, time
from vf_eval_pipeline import datasets, eval_agent, metric

def note(change, who):
    with open("flights.jsonl", "a") as log:
        log.write(json.dumps([change, who]) + "\\n")

{kind}def answer(n, ctx):
    note(1, {name!r} + (ctx.model or ""))
    {sleep}(0.05)
    note(-1, {name!r} + (ctx.model or ""))
    return "ok"

@metric
async def judged(record):
    note(1, {name!r})
    await asyncio.sleep(0.05)
    note(-1, {name!r})
    return True

rows = datasets.inline({{"input": n}} for n in range(8))
evaluation = eval_agent(target=answer, dataset=rows, metrics=[judged], concurrency={concurrency})
"""


def flights(project, limits, *flags):
    """Who was in flight at each moment. Every other eval's target blocks."""
    for number, (name, concurrency) in enumerate(limits.items()):
        kind, sleep = ("", "time.sleep") if number % 2 else ("async ", "await asyncio.sleep")
        project.write(f"evals/{name}.eval.py", EVAL.format(name=name, kind=kind, sleep=sleep, concurrency=concurrency))
    project.cli("run", *flags)
    flying, moments = [], []
    for change, who in read_jsonl("flights.jsonl"):
        flying.append(who) if change > 0 else flying.remove(who)
        moments.append(list(flying))
    return moments


def test_evals_share_the_largest_limit_and_keep_their_own(project):
    moments = flights(project, {"a": 2, "b": 3, "c": 6, "d": 1})
    assert max(map(len, moments)) == 6 and any({"a", "b", "c"} <= set(moment) for moment in moments)
    assert [max(moment.count(name) for moment in moments) for name in "abd"] == [2, 3, 1]
    assert all(moment == ["d"] for moment in moments if "d" in moment)


def test_the_flag_sets_the_total_and_each_evals_limit(project):
    moments = flights(project, {"a": 2, "b": 1}, "--concurrency", 5)
    assert max(map(len, moments)) == max(moment.count("a") for moment in moments) == 5


def test_models_take_turns_within_one_limit(project):
    moments = flights(project, {"a": 4}, "a", "--baseline-model", "t/1", "--candidate-model", "t/2")
    assert sorted(moments[3]) == ["at/1", "at/1", "at/2", "at/2"] and max(map(len, moments)) == 4


def test_each_example_is_scored_while_others_are_still_being_called():
    scored = {"paid": threading.Event(), "free": threading.Event()}

    def answer(question):
        return str(question == "question 1" or all(event.wait(20) for event in scored.values()))

    paid = metric(lambda record: scored["paid"].set() or True, name="paid", paid=True)
    free = metric(lambda record: scored["free"].set() or True, name="free")
    report = run_eval(declared(free, paid, metrics.answer.contains("True"), target=answer, examples=2))
    assert report.passed and [record.example_id for record in report.records] == ["q0", "q1"]
    assert [result.name for result in report.records[0].metrics] == ["free", "paid", "answer.contains"]


def test_examples_that_were_slow_start_first():
    order = []

    async def answer(question):
        order.append(question)
        await asyncio.sleep({"question 7": 0.6, "question 5": 0.3}.get(question, 0))
        return "ok"

    definition = declared(target=answer, examples=8, concurrency=2)
    run_eval(definition)
    report = run_eval(definition)
    assert order[:2] == ["question 0", "question 1"] and order[8:10] == ["question 7", "question 5"]
    assert [record.example_id for record in report.records] == [f"q{n}" for n in range(8)]


@pytest.mark.parametrize("waits_first", [False, True])
def test_async_calls_that_block_are_kept_and_named(waits_first):
    async def answer(question):
        await asyncio.sleep(0.01 * waits_first)
        time.sleep(0.3)
        await asyncio.sleep(0.01)
        return "Paris"

    report = run_eval(declared(target=answer, examples=16, timeout_s=2), report_dir="out")
    assert report.summary.passed == 16 and report.summary.duration.p95_ms < 2000
    assert "blocks the event loop" in report.metadata["notes"][0]


def test_a_slow_metric_is_not_the_targets_latency():
    async def answer(question):
        await asyncio.sleep(0.05)
        return "Paris"

    slow = metric(lambda record: time.sleep(0.6) or True, name="slow")
    report = run_eval(declared(slow, target=answer, examples=6, concurrency=2, timeout_s=0.5))
    assert report.passed and not report.metadata.get("notes")


def test_calls_that_outlast_their_timeout_stay_within_twice_the_limit():
    flying, peaks = set(), []

    def answer(question):
        flying.add(question)
        peaks.append(len(flying))
        time.sleep(0.5)
        flying.remove(question)

    assert run_eval(declared(target=answer, examples=10, concurrency=2, timeout_s=0.05)).summary.errors == 10
    assert max(peaks) <= 4


def test_the_run_stops_when_all_of_them_hang(monkeypatch):
    monkeypatch.setattr(scheduler, "_LEAST_PATIENCE_S", 0.2)
    release, made = threading.Event(), []
    try:
        with pytest.raises(EvalError, match=r"(?s)4 calls timed out and still hang.*resume"):
            run_eval(
                declared(target=lambda q: made.append(q) or release.wait(), examples=20, concurrency=2, timeout_s=0.05)
            )
    finally:
        release.set()
    assert len(made) == 4


def test_the_display_counts_passes_and_failures_as_they_come(project):
    source = """
    import time
    from vf_eval_pipeline import datasets, eval_agent, metrics
    rows = datasets.inline({"input": n, "reference": "0"} for n in (0, 1, 2))
    evaluation = eval_agent(target=lambda n: time.sleep(2 * (n == 2)) or str(n), dataset=rows,
                            metrics=[metrics.answer.exact_match()])
    """
    project.write("evals/a.eval.py", source)
    screen, terminal = pty.openpty()
    project.start("run", stderr=terminal, env={"TERM": "xterm", "NO_COLOR": 1}).communicate()
    assert b"2/3 1 passed 1 failed" in os.read(screen, 100_000)
