"""Stores that earlier versions wrote open whole. `history/make.sh` says what each holds."""

import json
import os
import shutil
import subprocess

import pytest

from support import COMMAND, REPOSITORY
from support.counting import calls
from support.killer import kill
from vf_eval_pipeline import Store
from vf_eval_pipeline.store.tables import FORMAT_VERSION, TABLES

HISTORY = REPOSITORY / "tests/store/history"
FORMATS = range(1, FORMAT_VERSION + 1)


def restore(project, version):
    shutil.rmtree(project.store, ignore_errors=True)
    shutil.copytree(HISTORY / "project", project.root, dirs_exist_ok=True)
    shutil.copytree(HISTORY / f"format-{version}", project.store)


def assert_whole(project):
    store = Store()
    runs = store.fetch("FROM runs WHERE role <> 'follow-up' ORDER BY started_at, run_id")
    assert sorted((run["role"], run["variant"] or "", run["passed"], run["counts"]) for run in runs) == [
        ("candidate", "test/bad", 0, False),
        ("candidate", "test/good", 3, False),
        ("main", "", 1, False),
        ("main", "", 2, True),
        ("main", "", 3, True),
        ("rescore", "", 2, False),
    ]
    first, regressed, rescored, *models, _ = runs
    assert first["suite_id"] and models[0]["suite_id"] == models[1]["suite_id"] != first["suite_id"]
    [follow_up] = store.fetch("FROM runs WHERE role = 'follow-up'")
    assert rescored["parent_run_id"] == follow_up["parent_run_id"] == regressed["run_id"]
    report = store.report(regressed["run_id"])
    assert [(r.text, r.passed, r.metrics[1].score) for r in report.records][:2] == [
        ("q0", True, 0.9),
        ("wrong", False, 0.9),
    ]
    assert (report.passed, report.comparison.new_failed_examples) == (False, ["e1"])
    assert [(pin.run_id, pin.pinned) for pin in store.baselines.all()] == [(first["run_id"], True)]
    assert [row["run_id"] for row in store.fetch("FROM trend")] == [first["run_id"], regressed["run_id"]]
    assert store.fetch("SELECT count(*) AS n FROM records") == [{"n": 16 + follow_up["records"]}]
    for table in TABLES:
        assert list(project.table(table.name).columns) == table.schema.names
    assert json.loads((project.store / "format.json").read_text()) == {"version": FORMAT_VERSION}


@pytest.mark.parametrize("version", FORMATS)
def test_it_opens_whole_and_its_unfinished_run_goes_on(project, version):
    restore(project, version)
    assert_whole(project)
    assert "3 of 3" in project.cli("run", "--resume")
    assert calls(project) == {"e2": 1}
    assert "Regression" in project.cli("run", "echo", "--fail-on", "regression", env={"WRONG": "e0"}, code=1)


@pytest.mark.parametrize("version", FORMATS)
def test_its_unfinished_run_is_refused_after_a_change(project, version):
    restore(project, version)
    file = project.root / "evals/echo.eval.py"
    file.write_text(file.read_text().replace('"wrong" if wrong', '"other" if wrong'))
    assert "echo.eval.py" in project.cli("run", "--resume", code=1) and not calls(project)


def test_spend_counts_each_old_call_once(project):
    restore(project, 1)
    spent = Store().fetch("SELECT kind, count(*) AS calls, sum(cost_usd) AS usd FROM spend GROUP BY ALL ORDER BY 1")
    assert spent == [{"kind": "judge", "calls": 17, "usd": 8.5}, {"kind": "target", "calls": 16, "usd": 4.0}]


@pytest.mark.parametrize("share", [0.1, 0.35, 0.6, 0.8, 0.97])
def test_a_kill_during_the_migration_loses_nothing(project, share):
    restore(project, 1)
    lines = json.loads(kill(project, "runs", "", 0).stdout.splitlines()[-1])["migrating"]
    restore(project, 1)
    assert kill(project, "runs", "migrating", int(lines * share)).returncode == -9
    assert_whole(project)


def test_an_old_store_that_cannot_be_written_is_read_and_left_alone(project):
    restore(project, 1)
    subprocess.run(["chmod", "-R", "a-w", project.store], check=True)
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    runs, run = (
        subprocess.run([*as_anyone, *COMMAND, c], capture_output=True, text=True, check=False) for c in ("runs", "run")
    )
    subprocess.run(["chmod", "-R", "u+w", project.store], check=True)
    assert "2/3" in runs.stdout and "Permission denied" in run.stdout and not calls(project)
    assert json.loads((project.store / "format.json").read_text()) == {"version": 1}
