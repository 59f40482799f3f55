"""Runs a metric case as a one-example eval."""

import re

from support import assert_holds
from vf_eval_pipeline import Result, datasets, eval_agent, eval_tool, metrics, run_eval


def snake(name):
    return re.sub(r"[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def check_metric_case(case):
    family, name = case["metric"].split(".")
    options = {snake(key): value for key, value in case["options"].items()}
    metric = getattr(getattr(metrics, family), snake(name))(**options)
    metric = getattr(metric, case["severity"])(**(case["threshold"] or {}))
    declare = eval_agent if case["target"] == "agent" else eval_tool
    definition = declare(
        target=f"{case['target']}:subject", dataset=datasets.inline([case["example"]]), metrics=[metric]
    )

    async def subject(whole_input):
        return Result.from_wire(case["result"])

    (result,) = run_eval(definition, target=subject).to_wire()["records"][0]["metrics"]

    assert result["name"] == case["metric"]
    seen = {"pass": result.get("pass", True), "score": result.get("score"), "skipped": result.get("skipped", False)}
    assert_holds(seen, case["expected"])
    if "evidence" in case and "divergence" not in case:
        assert_holds(result["evidence"], case["evidence"])
