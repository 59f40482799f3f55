"""Promises that a small slip in the engine would break without any other test noticing."""

import asyncio

import pytest

from support.counting import calls, counting, rows
from support.scoring import declared
from vf_eval_pipeline import EvalError, Result, Store, metric, run_eval


def test_a_regressed_run_does_not_become_the_baseline(project):
    counting(project, 10, failing=0)
    run_eval("count")
    project.write("broken.txt", "e2")
    assert [run_eval("count", fail_on="regression").comparison.verdict for _ in range(3)] == ["regression"] * 3


def test_a_filtered_run_does_not_count_as_whole(project):
    counting(project, 10, failing=0)
    whole = run_eval("count")
    run_eval("count", limit=2)
    assert [row["run_id"] for row in Store().fetch("FROM trend")] == [whole.run_id]
    project.write("broken.txt", "e7")
    comparison = run_eval("count", fail_on="regression").comparison
    assert (comparison.regressed, comparison.baseline_run_id) == (True, whole.run_id)


def test_a_run_of_mostly_errors_is_invalid():
    def down(question):
        return Result(text="Paris") if question == "question 0" else Result(error="down")

    run_eval(declared(examples=4, id="x"))
    assert run_eval(declared(examples=4, id="x"), target=down, fail_on="regression").comparison.verdict == "invalid"


def paid(question, ctx):
    return Result(text=f"{ctx.model}", usage={"total_tokens": 10, "cost_usd": 0.25})


@pytest.mark.parametrize("how", ["resume", "reuse"])
def test_two_models_are_never_mixed(project, how):
    definition = declared(examples=4, target=paid, concurrency=1)
    with pytest.raises(EvalError, match="Stopped"):
        run_eval(definition, model="test/a", max_tokens=20)
    [run_id] = set(project.table("executions").run_id)
    with pytest.raises(EvalError, match=r"test/a.*test/b"):
        run_eval(definition, model="test/b", accept_code_change=True, **{how: run_id})
    assert project.table("executions").output_text.tolist() == ["test/a"] * 2


def test_reuse_calls_again_for_errors_only(project):
    def fails_once(question):
        first = not (mark := project.root / question).exists()
        mark.touch()
        return Result(error="down") if first and question == "question 1" else Result(text=f"first: {first}")

    definition = declared(examples=3, target=fails_once)
    report = run_eval(definition, reuse=run_eval(definition).run_id)
    assert [record.text for record in report.records] == ["first: True", "first: False", "first: True"]


def test_an_edited_example_does_not_keep_its_old_output(project):
    counting(project, 3, failing=0)
    first = run_eval("count")
    edited = rows(3, failing=0)
    edited[1]["input"] = "edited"
    project.write_jsonl("datasets/count.jsonl", edited)
    assert [record.text for record in run_eval("count", reuse=first.run_id).records] == ["q0", "edited", "q2"]
    assert calls(project) == {"e0": 1, "e1": 2, "e2": 1}


@pytest.mark.parametrize("options", [{}, {"fail_on": "regression"}])
def test_a_gate_that_skipped_every_record_fails(options):
    definition = declared(metric(lambda record: None, name="idle"), examples=2, min_pass_rate=0)
    assert [run_eval(definition, **options).passed for _ in range(2)] == [False, False]


def test_max_cost_stops_the_run(project):
    with pytest.raises(EvalError, match=r"\$0\.75"):
        run_eval(declared(examples=10, target=paid, concurrency=1), max_cost=0.75)
    assert len(project.table("executions")) == 3


def test_a_spent_budget_says_what_the_calls_in_flight_have_added():
    async def answer(question):
        await asyncio.sleep(0.05)
        return {"text": "x", "usage": {"cost_usd": 0.01}}

    with pytest.raises(EvalError, match=r"Stopped after \$0.0[89]; --max-cost is \$0.01"):
        run_eval(declared(target=answer, examples=20, concurrency=8), max_cost=0.01)
