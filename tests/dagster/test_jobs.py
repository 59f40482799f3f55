"""Dagster's jobs and sensors, in this process."""

import dagster as dg
import pytest

from support.counting import calls, counting, rows
from vf_eval_pipeline import build_definitions


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as found:
        yield found


@pytest.fixture
def launch(project, instance):
    def run(job="eval_count", only=None, keys=None, **options):
        ranged = (
            {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[1]}
            if keys
            else {}
        )
        return (
            build_definitions(project.root)
            .resolve_job_def(job)
            .execute_in_process(
                run_config={"resources": {"options": {"config": options}}},
                instance=instance,
                asset_selection=only and [dg.AssetKey(["count", stage]) for stage in only.split()],
                tags=ranged,
                raise_on_error=False,
            )
        )

    return run


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def latest(instance, stage, partition=None):
    wanted = dg.AssetRecordsFilter(dg.AssetKey(["count", stage]), asset_partitions=partition and [partition])
    [record] = instance.fetch_materializations(wanted, limit=1).records
    return {name: entry.value for name, entry in record.asset_materialization.metadata.items()}


def test_six_assets_a_partition_for_each_example_and_three_checks(project, launch, instance):
    counting(project, 10)
    result = launch()
    assert result.success and len({event.asset_key for event in result.get_asset_materialization_events()}) == 6
    assert instance.get_materialized_partitions(dg.AssetKey(["count", "scores"])) == {f"e{n}" for n in range(10)}
    assert {name: check.passed for name, check in checks(result).items()} == {
        "complete": True,
        "gates": False,
        "no_regression": True,
    }
    assert "other" in str(latest(instance, "scores", "e9")) and latest(instance, "summary")["pass_rate"] == 0.9


def test_partitions_run_again_update_the_summary(project, launch, instance):
    counting(project, 6, failing=0)
    project.write("broken.txt", "e2")
    launch()
    project.write("broken.txt", "")
    launch(only="executions scores", keys=("e1", "e3"))
    assert checks(launch(only="summary"))["gates"].passed
    assert (latest(instance, "summary")["pass_rate"], calls(project).total()) == (1, 9)


@pytest.mark.parametrize("change", ["model", "code", "example"])
def test_a_summary_never_blends_models_or_code_or_misses_an_example(project, launch, change):
    counting(project, 6, failing=0)
    launch()
    counting(project, 7 if change == "example" else 6, failing=0, delay=0.001 if change == "code" else 0)
    options = {"model": "test/bad"} if change == "model" else {}
    launch(only="executions scores", keys=("e1", "e3"), **options)
    complete = checks(launch(only="summary", **options))["complete"]
    missing = ["e6"] if change == "example" else ["e0", "e4", "e5"]
    assert (complete.passed, complete.metadata["missing_partitions"].value) == (False, missing)
    assert len(project.table("runs")) == 1


@pytest.mark.parametrize(("rule", "keys"), [("metadata.split", ["even", "odd"]), (2, ["bucket-0", "bucket-1"])])
def test_partitions_by_metadata_or_bucket(project, launch, instance, rule, keys):
    counting(project, 20, partitions=rule)
    assert launch().success
    assert sum(latest(instance, "scores", key)["records"] for key in keys) == 20


def test_a_regression_fails_its_check_and_candidates_are_compared(project, launch, instance):
    counting(project, 30, failing=0)
    launch(model="test/good", set_baseline="pin")
    project.write("broken.txt", "e2")
    assert not checks(launch(model="test/good", candidate_models=["test/bad"]))["no_regression"].passed
    assert "test/bad" in latest(instance, "comparison")["models"]


def test_awkward_names_neither_collide_nor_leave_the_store(project, launch, instance):
    counting(project, 1)
    ids, models = ["../x", "a...b", "a_b"], ["a/m-4.1", "a/m-4.5", "a_m-4.1"]
    project.write_jsonl("datasets/count.jsonl", [{"id": name, "input": "q", "reference": "q"} for name in ids])
    assert launch(model=models[0], candidate_models=models[1:]).success
    assert len(instance.get_materialized_partitions(dg.AssetKey(["count", "scores"]))) == 3
    assert sorted(project.table("runs").model) == models
    assert len(list(project.root.glob(".veryfront/evals/**/summary.json"))) == 3
    assert {path.name for path in project.root.iterdir()} == {".veryfront", "calls.log", "datasets", "evals"}


def test_a_broken_eval_file_leaves_the_others_usable(project, launch):
    counting(project, 2)
    project.write("evals/bad.eval.py", "def (")
    assert launch().success and not launch("eval_bad").success


def test_a_dataset_can_depend_on_an_asset_of_the_team(project, instance):
    counting(project, 1)
    (project.root / "datasets/count.jsonl").unlink()

    @dg.asset
    def golden():
        project.write_jsonl("datasets/count.jsonl", rows(3))

    merged = dg.Definitions.merge(dg.Definitions([golden]), build_definitions(dataset_deps={"count": [golden]}))
    assert merged.resolve_asset_graph().get(dg.AssetKey(["count", "dataset"])).parent_keys == {golden.key}
    assert dg.materialize([golden]).success and merged.resolve_job_def("eval_count").execute_in_process().success
    assert project.table("runs").passed.tolist() == [3]


def tick(name, instance, cursor=None):
    definitions = build_definitions()
    context = dg.build_sensor_context(instance, cursor=cursor, definitions=definitions)
    return definitions.resolve_sensor_def(name).evaluate_tick(context)


def test_a_dataset_edited_there_and_back_fires_each_time(project, instance):
    counting(project, 2)
    cursor, keys = tick("dataset_changes", instance).cursor, []
    for examples in (3, 2, 3, 3):
        project.write_jsonl("datasets/count.jsonl", rows(examples))
        result = tick("dataset_changes", instance, cursor)
        cursor, keys = result.cursor, keys + [request.run_key for request in result.run_requests]
    assert len(keys) == len(set(keys)) == 3


def test_a_run_from_the_command_line_shows_once(project, instance):
    counting(project, 2)
    project.cli("run", "count")
    first = tick("outside_runs", instance)
    assert dg.AssetKey(["count", "summary"]) in {event.asset_key for event in first.asset_events}
    assert not tick("outside_runs", instance, first.cursor).asset_events


def test_what_spends_money_starts_switched_off(project):
    counting(project, 1, schedule={"cron": "0 5 * * *", "timezone": "Asia/Tokyo"})
    definitions = build_definitions()
    night = definitions.resolve_schedule_def("nightly_count")
    assert (night.cron_schedule, night.execution_timezone) == ("0 5 * * *", "Asia/Tokyo")
    assert (
        night.default_status.value
        == definitions.resolve_sensor_def("dataset_changes").default_status.value
        == "STOPPED"
    )


def test_a_refused_key_is_in_no_event(project, launch, instance, server):
    server.reply = lambda body: (401, {"error": {"message": "Wrong key sk-test-0123456789"}}, {})
    source = """
    from vf_eval_pipeline import datasets, eval_agent
    evaluation = eval_agent(target="model:openai/m", dataset=datasets.inline([{"input": "q"}]))
    """
    project.write("evals/count.eval.py", source)
    events = str(instance.all_logs(launch().run_id))
    assert "Wrong key" in events and "sk-test-0123456789" not in events


def test_an_edited_dataset_gets_a_new_version_and_the_calls_do_not(project):
    def versions(examples):
        counting(project, examples)
        graph = build_definitions().resolve_asset_graph()
        return [graph.get(dg.AssetKey(["count", stage])).code_version for stage in ("dataset", "executions")]

    before, after = versions(2), versions(3)
    assert before[0] != after[0] and before[1] == after[1]
