"""What we rely on in Dagster beyond its public API. A new Dagster that breaks one of these fails here first."""

import re
from types import SimpleNamespace

import dagster as dg
import pytest

from support import REPOSITORY
from vf_eval_pipeline.orchestration import unofficial
from vf_eval_pipeline.orchestration.running import runs_with

KEYS = dg.StaticPartitionsDefinition(["a", "b", "c"])


@dg.asset(code_version="1")
def source():
    return 1


@dg.asset(deps=[source], code_version="2", check_specs=[dg.AssetCheckSpec("sound", asset="derived")])
def derived():
    return dg.MaterializeResult(data_version=dg.DataVersion("v"), check_results=[dg.AssetCheckResult(passed=True)])


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as found:
        yield found


def test_no_other_module_reaches_into_dagster():
    calls = "add_run_tags|get_runs|get_backfills?|dagster_run\\.parent_run_id|asset_selection"
    private = re.compile(rf'dagster\._|dagster_celery\.(tasks|tags)|\.({calls})\b|"dagster/(?!row_count|", )')
    files = (REPOSITORY / "vf_eval_pipeline/orchestration").glob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["unofficial.py"]


def test_events_by_hand_have_the_tags_of_dagsters_own(instance):
    result = dg.materialize([source, derived], instance=instance)
    [own] = result.asset_materializations_for_node("derived")
    [ours] = unofficial.materializations(
        instance, derived.key, {None: {}}, version="v", code_version="2", upstream=source.key
    )
    assert len(ours.tags) == 4 and ours.tags.items() <= own.tags.items()
    [theirs] = result.get_asset_check_evaluations()
    check = unofficial.check_event(derived.key, dg.AssetCheckResult(passed=True, check_name="sound"))
    assert (check.asset_check_key, check.passed) == (theirs.asset_check_key, theirs.passed)


def test_a_run_can_be_tagged_found_and_known_to_be_over(instance):
    from dagster._core.storage import tags

    run_id = dg.materialize([source], instance=instance).run_id
    unofficial.tag_run(instance, run_id, {"mark": "1"})
    [run] = runs_with(instance, "mark", "1")
    assert unofficial.parent_id(run) is None and unofficial.selects(run, source.key)
    assert unofficial.is_over(run) and not unofficial.is_over(run.with_tags({tags.WILL_RETRY_TAG: "true"}))
    assert (unofficial.RUN_KEY_TAG, unofficial.BACKFILL_TAG) == (tags.RUN_KEY_TAG, tags.BACKFILL_ID_TAG)


def test_a_backfill_tells_its_partitions(instance):
    from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

    graph = dg.Definitions([dg.AssetSpec("parts", partitions_def=KEYS)]).resolve_asset_graph()
    key = dg.AssetKey("parts")
    backfill = PartitionBackfill.from_asset_partitions(
        "fill", graph, ["a", "c"], [key], 0.0, {}, instance, False, None, None, None
    )
    assert backfill.status == BulkActionStatus.REQUESTED
    assert not unofficial.is_backfilling(instance)
    instance.add_backfill(backfill)
    run = SimpleNamespace(tags={unofficial.BACKFILL_TAG: "fill"})
    assert unofficial.backfill_keys(instance, run, key) == {"a", "c"} and unofficial.is_backfilling(instance)


def test_a_run_tells_its_last_partition_and_its_assets(instance):
    @dg.asset(partitions_def=KEYS)
    def parts() -> None: ...

    job = dg.Definitions([parts, source]).resolve_implicit_global_asset_job_def()
    ranged = {"dagster/asset_partition_range_start": "a", "dagster/asset_partition_range_end": "b"}
    for how in ({"partition_key": "b"}, {"tags": ranged}):
        run = job.execute_in_process(instance=instance, asset_selection=[parts.key], **how).dagster_run
        assert unofficial.last_key(run) == "b"
        assert unofficial.selects(run, parts.key) and not unofficial.selects(run, source.key)


def test_what_was_read_at_loading_is_handed_to_a_run():
    from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType

    with DefinitionsLoadContext.scoped(DefinitionsLoadContext(DefinitionsLoadType.INITIALIZATION)):
        assert unofficial.as_launched("keys", lambda: "then") == "then"
        loaded = dg.Definitions([source]).get_repository_def().repository_load_data
    with DefinitionsLoadContext.scoped(DefinitionsLoadContext(DefinitionsLoadType.RECONSTRUCTION, loaded)):
        assert [unofficial.as_launched(name, lambda: "now") for name in ("keys", "new")] == ["then", "now"]


def test_the_celery_launcher_has_what_we_use(instance):
    pytest.importorskip("dagster_celery")
    result, statuses, tag = unofficial.launcher_internals()
    assert result(statuses.NOT_FOUND, "gone").status != statuses.RUNNING and tag == "dagster-celery/task_id"
    assert unofficial.worker_app(instance) is None
