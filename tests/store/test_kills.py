"""SIGKILL at seeded lines of the source. VF_EVAL_TEST_KILLS=200 runs the long version."""

import json
import os
import random
import re
import shutil

import pytest

from support import Folder
from support.counting import calls, counting
from support.killer import PHASES, kill

EXAMPLES, CONCURRENCY = 40, 4
KILLS = int(os.environ.get("VF_EVAL_TEST_KILLS", "12"))


def prepare(project, interface):
    counting(project, EXAMPLES, judge=True, concurrency=CONCURRENCY, delay=0.001)
    if interface == "prune":  # A run that was interrupted has several files to merge.
        kill(project, "cli", "executing", 500, "SIGINT")
        project.cli("run", "count", "--resume", code=1)


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    found = {}
    for interface in ("cli", "dagster", "prune"):
        prepare(project := Folder(tmp_path_factory.mktemp(interface)), interface)
        found[interface] = json.loads(kill(project, interface, "", 0).stdout.splitlines()[-1])
    return found


def saved(project, table):
    """The examples whose paid work is on disk, in Parquet or on a whole line of a journal."""
    ids = set(project.table(table).example_id) if list(project.store.glob(f"{table}/*")) else set()
    for path in project.store.rglob("*.jsonl"):
        for line in path.read_text().split("\n")[:-1]:
            if ('"output"' in line) == (table == "executions"):
                ids.update(re.findall(r'"example_id":"(\w+)"', line))
    return ids


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_loses_nothing(project, lines, seed):
    phase = list(PHASES)[seed % len(PHASES)]
    interface = "prune" if phase == "compacting" else ("cli", "dagster")[seed // len(PHASES) % 2]
    counted = lines[interface][phase]
    for _ in range(4):  # How many lines run depends on timing, so a run may end before the line that was chosen.
        for path in list(project.root.iterdir()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        prepare(project, interface)
        killed = kill(project, interface, phase, random.Random(seed).randint(1, counted * 49 // 50))
        if killed.returncode == -9:
            break
        counted = json.loads(killed.stdout.splitlines()[-1])[phase]
    assert killed.returncode == -9

    for folder in ("runs", "examples", "scores", "verdicts", "comparisons", "experiments"):
        if list(project.store.glob(f"{folder}/*")):
            project.table(folder)
    paid = {"calls.log": saved(project, "executions"), "judged.log": saved(project, "judgements")}
    before = {log: calls(project, log) for log in paid}
    assert all(len(before[log]) - len(ids) <= CONCURRENCY for log, ids in paid.items())

    if interface == "dagster":
        assert kill(project, interface, "", 0).returncode == 0
    else:
        project.start(*(["prune", "--yes"] if interface == "prune" else ["run", "count", "--resume"])).communicate()
    if not calls(project):  # It died before there was a run.
        project.cli("run", "count", code=1)
    assert project.table("runs")[["records", "passed"]].values.tolist() == [[EXAMPLES, 36]]
    assert len(project.table("executions")) == len(project.table("verdicts")) == EXAMPLES
    assert [(log, n) for log, ids in paid.items() for n in ids if calls(project, log)[n] != before[log][n]] == []
    assert interface == "prune" or list(project.root.glob(".veryfront/evals/*/summary.json"))
