import json

import pytest

from support import assert_holds, cases
from support.conformance import check_metric_case, snake
from vf_eval_pipeline import (
    EvalError,
    Record,
    Report,
    compare_models,
    compare_to_baseline,
    datasets,
    eval_agent,
    redact,
    run_eval,
)
from vf_eval_pipeline.analysis.summary import summarize


@pytest.mark.parametrize("case", cases("hashes"))
def test_dataset_hash(case, project):
    examples = case["examples"]
    dataset = {
        "inline": lambda: datasets.inline(examples),
        "json": lambda: datasets.json(project.write("data.json", json.dumps(examples))),
        "jsonl": lambda: datasets.jsonl(project.write_jsonl("data.jsonl", examples)),
    }[case["kind"]]()
    assert run_eval(eval_agent(target=lambda _: "", dataset=dataset)).dataset.hash == case["expected"]


@pytest.mark.parametrize("case", cases("summaries"))
def test_summary(case):
    summary = summarize(map(Record.from_wire, case["records"])).to_wire()
    assert_holds(summary, case["expected"])
    assert summary["usage"] == case["expected"]["usage"]


@pytest.mark.parametrize("case", cases("metrics"))
def test_metric(case):
    check_metric_case(case)


@pytest.mark.parametrize("case", cases("baselines"))
def test_baseline(case):
    current, baseline = Report.from_wire(case["current"]), Report.from_wire(case["baseline"])
    policy = {snake(key): value for key, value in case["policy"].items()}
    if case["expected"].get("rejected"):
        with pytest.raises(EvalError, match="same eval and target"):
            compare_to_baseline(current, baseline, **policy)
    else:
        assert_holds(compare_to_baseline(current, baseline, **policy).to_wire(), case["expected"])


@pytest.mark.parametrize("case", cases("comparisons"))
def test_model_comparison(case):
    reports = list(map(Report.from_wire, case["reports"]))
    options = {snake(key): value for key, value in case["options"].items()}
    if case["expected"].get("rejected"):
        with pytest.raises(EvalError):
            compare_models(reports, rule="strict", **options)
        return
    wire = compare_models(reports, rule="strict", **options).to_wire()
    candidates = [
        {"objectiveScore": None, **candidate, "constraintFailureCount": len(candidate.get("constraintFailures", []))}
        for candidate in wire["candidates"]
    ]
    assert_holds({"model": None, **wire["recommendation"], "candidates": candidates}, case["expected"])


def keys_in(value, path="$"):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {path}.union(*(keys_in(item, f"{path}.{key}") for key, item in items))


@pytest.mark.parametrize("case", cases("redaction"))
def test_redaction(case):
    flags = {snake(key): value for key, value in case["redaction"].items()}
    wire = redact(Report.from_wire(case["report"]), **flags).to_wire()
    assert_holds(wire, case["expected"])
    assert (keys_in(wire) & keys_in(case["report"])) <= keys_in(case["expected"])
