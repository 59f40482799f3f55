"""What depends on the daemon and on a process for each run. The tests share one `vf-eval ui`, with an eval each."""

import pytest
import yaml

from support import Folder, wait_for
from support.counting import calls, counting, rows
from support.dagster_ui import REPOSITORY, dagster_ui

pytestmark = pytest.mark.server
GREEN = dict.fromkeys(("complete", "gates", "no_regression"), "SUCCEEDED")


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("live") / "project")
    project.root.mkdir()
    project.cli("init")
    for name in ("gaps", "edited", "grown", "shrunk"):
        counting(project, 6, name=name, failing=0)
    project.write("broken.txt", "e0 e2 e4")
    project.cli("run", "gaps", code=1)
    project.write("broken.txt", "")
    project.cli("run", "edited")
    with dagster_ui(project.root) as dagster:
        yield project, dagster
    said = (project.root.parent / "ui.log").read_text()
    assert "dagster.yaml" not in said and "KeyboardInterrupt" not in said, "starting and Ctrl-C are quiet"


def stored(project, name):
    runs = project.table("runs").query(f"eval_id == 'eval:{name}'").sort_values("run_id")
    return list(zip(runs.passed, runs.records, strict=True))


def test_a_backfill_with_gaps_has_one_summary_and_one_comparison(live):
    project, dagster = live
    before = calls(project)
    backfill = dagster.backfill("gaps", ["e0", "e2", "e4"], accept_code_change=True)
    counting(project, 6, name="gaps", failing=0, delay=0.01)
    assert dagster.backfilled(backfill) == ["SUCCESS"] * 3
    assert calls(project) - before == {"e0": 1, "e2": 1, "e4": 1}
    assert stored(project, "gaps") == [(3, 6), (6, 6)]
    [(_, comparison)] = dagster.materializations("gaps", "comparison")
    assert (comparison["fixed"], comparison["newly_failing"]) == (3, 0)
    assert dagster.checks("gaps") == GREEN


def test_all_means_the_dataset_as_it_reads_now_and_what_is_new_appears(live):
    project, dagster = live
    before, sizes = calls(project), {"grown": 7, "shrunk": 5}
    backfills = [dagster.backfill(name, [f"e{n}" for n in range(6)]) for name in sizes]
    for name, size in sizes.items():
        project.write_jsonl(f"datasets/{name}.jsonl", rows(size, failing=0))
    assert [dagster.backfilled(backfill) for backfill in backfills] == [["SUCCESS"]] * 2
    assert [stored(project, name) for name in sizes] == [[(7, 7)], [(5, 5)]]
    assert (calls(project) - before).total() == 12

    counting(project, 2, name="added")
    keys = lambda name: dagster.asset(name, "scores", fields="partitionKeys").get("partitionKeys", ())  # noqa: E731
    wait_for(lambda: [len(keys(name)) for name in (*sizes, "added")] == [7, 5, 2], "a reload", every=1)
    assert "e6" in dict(dagster.materializations("grown", "scores"))


def test_the_launchpad_launches_as_it_opens_and_shows_the_usual_options(live):
    _, dagster = live
    query = """query($job: PipelineSelector!) { runConfigSchemaOrError(selector: $job) { ... on RunConfigSchema
        { rootDefaultYaml } } }"""
    prefilled = dagster.ask(query, job={**REPOSITORY, "pipelineName": "eval_lengths"})["rootDefaultYaml"]
    assert {"model", "repetitions", "limit"} <= yaml.safe_load(prefilled)["resources"]["options"]["config"].keys()
    run = {"selector": {**REPOSITORY, "jobName": "eval_lengths"}, "runConfigData": prefilled}
    launched = dagster.change(
        "launchRun", "ExecutionParams", "executionParams", run, "... on LaunchRunSuccess { run { id } }"
    )
    assert dagster.ended(launched["run"]["id"]) == "SUCCESS"


def test_a_partition_after_a_code_change_is_refused_in_dagsters_words(live):
    project, dagster = live
    counting(project, 6, name="edited", failing=0, delay=0.01)
    before = calls(project)
    run = dagster.launch("eval_edited", tags={"dagster/partition": "e1"})
    assert dagster.ended(run) == "FAILURE" and calls(project) == before
    [error] = dagster.errors(run)
    assert "The target has changed" in error and "the option `accept_code_change`" in error
    assert "resources.options.config" in error and "--" not in error
    assert dagster.checks("edited")["complete"] == "FAILED"
