import json

import pytest

from support import assert_holds, cases
from support.conformance import check_metric_case
from vf_eval_pipeline import Record, datasets, eval_agent, run_eval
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
