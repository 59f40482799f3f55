"""What we rely on in Dagster beyond its public API. A new Dagster that breaks one of these fails here first."""

import re
from types import SimpleNamespace

import dagster as dg
import pytest

from support import REPOSITORY
from vf_eval_pipeline.orchestration import unofficial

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
    private = re.compile(
        r"dagster\._|dagster_celery\.(tasks|tags)|\.(add_run_tags|get_runs|get_backfill)\(|\"dagster/(?!row_count|\", )"
    )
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
    [run] = unofficial.find_runs(instance, dg.RunsFilter(tags={"mark": "1"}))
    assert unofficial.is_over(run) and not unofficial.is_over(run.with_tags({tags.WILL_RETRY_TAG: "true"}))
    assert (unofficial.RUN_KEY_TAG, unofficial.BACKFILL_TAG) == (tags.RUN_KEY_TAG, tags.BACKFILL_ID_TAG)


def test_a_backfill_tells_its_size(instance):
    from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

    graph = dg.Definitions([dg.AssetSpec("parts", partitions_def=KEYS)]).resolve_asset_graph()
    key = dg.AssetKey("parts")
    backfill = PartitionBackfill.from_asset_partitions(
        "fill", graph, ["a", "c"], [key], 0.0, {}, instance, False, None, None, None
    )
    assert backfill.status == BulkActionStatus.REQUESTED
    instance.add_backfill(backfill)
    context = SimpleNamespace(
        instance=instance, asset_key=key, run=SimpleNamespace(tags={unofficial.BACKFILL_TAG: "fill"})
    )
    assert unofficial.backfill_size(context) == 2


def test_the_celery_launcher_has_what_we_use(instance):
    pytest.importorskip("dagster_celery")
    result, statuses, tag = unofficial.launcher_internals()
    assert result(statuses.NOT_FOUND, "gone").status != statuses.RUNNING and tag == "dagster-celery/task_id"
    assert unofficial.worker_app(instance) is None
