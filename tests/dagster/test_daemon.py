"""The real webserver and daemon."""

import time

import pytest

from support import wait_for
from support.counting import calls, counting
from support.dagster_ui import STAGES, dagster_ui
from support.stub import Stub

pytestmark = pytest.mark.server
SETTINGS = "[tool.vf-eval.dagster]\nsensor-interval-s = 1\n"


@pytest.fixture(autouse=True)
def started(project):
    project.cli("init")
    (project.root / "evals/lengths.eval.py").unlink()
    project.write("pyproject.toml", SETTINGS)


def ended(dagster, count, **tags):
    wait_for(lambda: len(dagster.runs(**tags)) >= count, f"{count} runs", 150, every=0.5)
    return [dagster.ended(run["id"]) for run in dagster.runs(**tags)]


def test_a_regression_is_told_once_after_a_failed_delivery_and_no_change_is_not(project):
    counting(project, 12, failing=0)
    with Stub() as hook, dagster_ui(project.root, {"VF_EVAL_ALERT_WEBHOOK_URL": f"{hook.url}/secret-path"}) as dagster:
        hook.answer = lambda request: {} if hook.seen[1:] else (500, {}, {})
        for _ in range(2):
            assert dagster.ended(dagster.launch("eval_count")) == "SUCCESS"
        project.write("broken.txt", "e3")
        dagster.ended(dagster.launch("eval_count"))
        wait_for(lambda: len(hook.seen) == 2, "the alert")
        dagster.ended(dagster.launch("eval_count"))
        time.sleep(12)  # Two more ticks.
    refused, delivered = (request.body for request in hook.seen)
    assert refused == delivered and (delivered["kind"], delivered["newFailedExamples"]) == ("regression", ["e3"])
    assert delivered["url"].startswith(f"{dagster.url}/assets/count/comparison?") and "wrong" not in str(delivered)


def test_a_schedule_tick_runs_each_eval_and_a_crashed_night_alerts(project):
    counting(project, 3)
    project.write("evals/bad.eval.py", "def (")
    project.write("pyproject.toml", SETTINGS + 'nightly = true\ncron = "* * * * *"')
    with Stub() as hook, dagster_ui(project.root, {"VF_EVAL_ALERT_WEBHOOK_URL": hook.url}) as dagster:
        ended(dagster, 2, nightly="true")
        wait_for(lambda: hook.seen, "the alert")
        assert {run["jobName"]: run["status"] for run in dagster.runs()[:2]} == {
            "eval_count": "SUCCESS",
            "eval_bad": "FAILURE",
        }
    assert (hook.seen[0].body["kind"], hook.seen[0].body["job"]) == ("crash", "eval_bad")


def test_a_launch_by_tag_then_a_backfill_with_gaps(project):
    counting(project, 8, failing=0, tags=["quick"])
    counting(project, 50, name="slow")
    project.write("broken.txt", "e1 e5")
    with dagster_ui(project.root) as dagster:
        dagster.launch("all_evals", config={"ops": {"choose_evals": {"config": {"tags": ["quick"]}}}})
        assert ended(dagster, 1) == ["SUCCESS"]
        assert all(dagster.materializations("count", stage) for stage in STAGES)
        assert dagster.checks("count") == {"complete": "SUCCEEDED", "gates": "FAILED", "no_regression": "SUCCEEDED"}
        project.write("broken.txt", "")
        assets = [{"path": ["count", stage]} for stage in ("executions", "scores", "summary")]
        backfill = {"assetSelection": assets, "partitionNames": ["e1", "e2", "e5"]}
        dagster.change("launchPartitionBackfill", "LaunchBackfillParams", "backfillParams", backfill)
        rates = lambda: [entries["pass_rate"] for _, entries in dagster.materializations("count", "summary")]  # noqa: E731
        wait_for(lambda: rates()[0] == 1, "the new summary", 200, every=1)
        assert rates()[-1] == 0.75
    assert calls(project) == {f"e{n}": 2 if n in (1, 2, 5) else 1 for n in range(8)}


def test_re_executing_a_cancelled_run_pays_for_no_finished_call(project):
    counting(project, 60, delay=0.2, concurrency=2, failing=0)
    with dagster_ui(project.root) as dagster:
        run = dagster.launch("eval_count")
        wait_for(lambda: calls(project).total() >= 10, "some calls")
        dagster.change("terminateRun", "String", "runId", run)
        assert dagster.ended(run) == "CANCELED" and calls(project).total() < 60
        again = {"parentRunId": run, "strategy": "ALL_STEPS"}
        dagster.change("launchRunReexecution", "ReexecutionParams", "reexecutionParams", again)
        assert ended(dagster, 2) == ["CANCELED", "SUCCESS"]
    assert len(calls(project)) == 60 and calls(project).total() <= 62
    assert project.table("runs").passed.tolist() == [60]
