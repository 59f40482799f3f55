"""The same scenarios through the command, Python, a Dagster job and the API give the same rows, verdict and spend."""

import dagster as dg
import pytest

from support import Folder, wait_for
from support.counting import rows
from support.studio import studio
from vf_eval_pipeline import EvalError, Store, build_definitions, run_eval
from vf_eval_pipeline.engine.request import options

EVAL = """
import os
from vf_eval_pipeline import Result, datasets, eval_agent, metric, metrics

def answer(question, ctx):
    wrong = os.access(os.path.join({root!r}, "broken", ctx.example_id), os.F_OK)
    return Result(text="wrong" if wrong else question, usage={{"total_tokens": 10, "cost_usd": 0.01}})

@metric(paid=True)
def judged(record):
    return {{"score": 1, "usage": {{"total_tokens": 10, "estimated_cost_usd": 0.02}}}}

evaluation = eval_agent(target=answer, dataset=datasets.jsonl("data.jsonl"), concurrency=1, min_pass_rate={floor},
                        metrics=[metrics.answer.exact_match(), judged])
"""
GATE = {"fail_on": "regression"}
# Each is the eval's floor, the examples that break after a first run, the options, and whether the command passes.
SCENARIOS = {
    "a failure": (None, None, {}, False),
    "within the floor": (0.5, None, {"repetitions": 2, "where": ["split=odd"]}, True),
    "a known failure": (None, [], GATE, True),
    "a regression above the floor": (0.5, ["e1", "e2"], GATE, False),
    "a required export that fails": (0.5, None, {"export": ["http"], "require_export": True}, False),
    "a spent budget": (None, None, {"max_tokens": 120}, None),
}


def by_command(project, given):
    flags = {field.name: field.flag for field in options("cli")}
    words = [
        w
        for n, v in given.items()
        for item in (v if type(v) is list else [v])
        for w in (flags[n], item)
        if w is not True
    ]
    process = project.start("run", "a", *words)
    return None if "Stopped" in process.communicate()[1] else process.returncode == 0


def by_python(project, given):
    try:
        return run_eval("a", project=project.root, **given).passed
    except EvalError as error:
        assert "Stopped" in str(error)


def by_dagster(project, given):
    config = {"resources": {"options": {"config": {{"export": "exporters"}.get(n, n): v for n, v in given.items()}}}}
    job = build_definitions(project.root).resolve_job_def("eval_a")
    result = job.execute_in_process(run_config=config, raise_on_error=False, instance=dg.DagsterInstance.ephemeral())
    checks = [check.passed for check in result.get_asset_check_evaluations()]
    for shown in result.asset_materializations_for_node("a__summary"):
        passed = "passed: " in shown.metadata["result"].value
        assert not checks if "where" in given else all(checks) == passed
        return result.success and passed
    return None


def by_api(project, given):
    with studio(project.root) as api:
        address = f"/runs/{api.post('/evals/a/runs', json=given).raise_for_status().json()['run_id']}"
        status = wait_for(
            lambda: (s := api.get(address).json()["status"]) not in ("queued", "running") and s, "the run"
        )
    return {"passed": True, "failed": False, "error": None}[status]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_all_front_ends_agree(tmp_path, scenario):
    floor, broken, given, passes = SCENARIOS[scenario]
    stored = []
    for front_end in (by_command, by_python, by_dagster, by_api):
        project = Folder(tmp_path / front_end.__name__)
        project.write("evals/a.eval.py", EVAL.format(root=str(project.root), floor=floor))
        project.write_jsonl("data.jsonl", rows(10))
        if broken is not None:
            run_eval("a", project=project.root)
        for name in broken or ():
            project.write(f"broken/{name}", "")
        assert front_end(project, given) is passes, front_end.__name__
        store = Store(project.store)
        if passes is not None:
            assert store.report("latest").passed is passes
        queries = (
            "SELECT role, counts, status, records, passed, total_tokens, problems FROM runs ORDER BY ALL",
            "SELECT example_id, repetition, passed, output, usage, results FROM records ORDER BY ALL",
            "SELECT verdict, new_failures FROM comparisons",
            "SELECT kind, count(*) AS calls, sum(tokens) AS tokens, round(sum(cost_usd), 6) FROM spend "
            "GROUP BY ALL ORDER BY 1",
        )
        stored.append([store.fetch(query) for query in queries])
    assert stored[1:] == stored[:1] * 3
    if passes is None:
        assert sum(row["tokens"] for row in stored[0][3]) == 120
