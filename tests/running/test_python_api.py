import asyncio
import itertools
import json

import pytest

from support import read_jsonl
from support.scoring import declared
from vf_eval_pipeline import EvalError, Store, datasets, eval_agent, eval_tool, metric, metrics, run_eval
from vf_eval_pipeline.core.limits import MAX_OUTPUT_BYTES


def over(inputs, target, *checks, **options):
    rows = [{"id": f"e{n}", "input": given} for n, given in enumerate(inputs)]
    return eval_agent(target=target, dataset=datasets.inline(rows), metrics=checks, **options)


def test_an_errored_record_fails_although_its_only_metric_would_pass():
    report = run_eval(over([1, 0, 2], lambda n: str(1 / n), metrics.agent.not_called_tool("x")))
    assert [record.passed for record in report.records] == [True, False, True]
    assert report.summary.pass_rate == pytest.approx(2 / 3) and "ZeroDivisionError" in report.records[1].error


def test_repetitions_are_separate_calls():
    counter = itertools.count()
    report = run_eval(over(["q"], lambda _: str(next(counter)), repetitions=3))
    assert sorted(record.text for record in report.records) == ["0", "1", "2"]


@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_two_evals_can_share_an_async_client(inside_a_loop):
    loops = set()

    async def target(question):
        loops.add(asyncio.get_running_loop())
        return question

    def both():
        return run_eval(over("a", target)).passed and run_eval(over("b", target)).passed

    async def notebook():
        return both()

    assert asyncio.run(notebook()) if inside_a_loop else both()
    assert len(loops) == 1 and not loops.pop().is_closed()


def test_concurrency_is_reached_and_not_passed():
    flying, peak = set(), set()

    async def target(n):
        flying.add(n)
        peak.add(len(flying))
        await asyncio.sleep(0.02)
        flying.remove(n)
        return "ok"

    run_eval(over(range(40), target, concurrency=5))
    assert max(peak) == 5


def test_a_tool_eval_maps_its_input_and_traces_the_call():
    dataset = datasets.inline([{"input": "2 3", "reference": {"sum": 5}}])
    mapper = lambda example: dict(zip("ab", map(int, example.input.split()), strict=True))  # noqa: E731
    definition = eval_tool(target=lambda a, b: {"sum": a + b}, dataset=dataset, input=mapper)
    [record] = run_eval(definition).records
    assert (record.output, record.tool_calls[0].input) == ({"sum": 5}, {"a": 2, "b": 3})


def test_outputs_of_any_shape_come_back_whole(project):
    values = [None] * 3 + [1, "a", {}, [1, "x"], 2**70, "\ud83d"]
    dataset = datasets.inline([{"input": n} for n in range(len(values))])
    report = run_eval(eval_tool(target=lambda n: values[n], dataset=dataset), report_dir="out", junit="j.xml")
    stored = [record.output for record in Store(project.store).report(report.run_id).records]
    assert stored[:-1] == values[:-1] and stored[-1] in ("\ud83d", "\ufffd")
    assert len(project.table("executions")) == len(read_jsonl("out/results.jsonl")) == len(values)


def test_four_kinds_of_reference_stay_apart():
    rows = [{"input": "q", "reference": value} for value in (0, "", None)] + [{"input": "q"}]
    records = run_eval(declared(examples=[{"id": str(n), **row} for n, row in enumerate(rows)])).records
    assert [(r.has_reference, r.reference) for r in records][:3] == [(True, 0), (True, ""), (True, None)]
    assert not records[3].has_reference


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_score_that_is_no_number_is_an_error_in_strict_json(project, value):
    report = run_eval(declared(metric(lambda record: value, name="odd")), report="all.json")
    assert report.summary.metrics[0].errors == 1 and not report.passed
    assert Store(project.store).report(report.run_id).summary.to_wire() == report.summary.to_wire()
    json.loads((project.root / "all.json").read_text(), parse_constant=pytest.fail)


def test_an_oversized_or_too_deep_output_fails_its_record_only():
    deep = []
    for _ in range(5000):
        deep = [deep]
    outputs = ["ok", "x" * (MAX_OUTPUT_BYTES + 1), deep]
    report = run_eval(over(range(3), lambda n: outputs[n]))
    assert [record.passed for record in report.records] == [True, False, False]
    assert "32 MiB" in report.records[1].error


def test_min_pass_rate_lets_known_failures_through():
    half = metric(lambda record: record.input % 2 == 0, name="even")
    assert [run_eval(over(range(4), str, half, min_pass_rate=rate)).passed for rate in (0.5, 0.6)] == [True, False]


def test_an_unknown_option_names_the_right_one():
    with pytest.raises(EvalError, match="concurrency"):
        run_eval(declared(), concurency=2)
