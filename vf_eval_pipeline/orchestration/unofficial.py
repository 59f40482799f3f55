"""All that relies on parts of Dagster which it does not mark public. `tests/dagster/test_unofficial.py` checks each."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import dagster as dg
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

# Tags that Dagster sets.
RUN_KEY_TAG, BACKFILL_TAG, DATA_VERSION_TAG = "dagster/run_key", "dagster/backfill", "dagster/data_version"
_LAST_KEY_TAGS = ("dagster/asset_partition_range_end", "dagster/partition")


def is_over(run: dg.DagsterRun) -> bool:
    """Whether the run has ended, and Dagster will not try it again."""
    return run.is_finished and run.tags.get("dagster/will_retry") != "true"


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def parent_id(run: dg.DagsterRun) -> str | None:
    """The run that this one re-executes."""
    return run.parent_run_id


def selects(run: dg.DagsterRun, key: dg.AssetKey) -> bool:
    """Whether a run of a job that has the asset includes it."""
    return not run.asset_selection or key in run.asset_selection


def last_key(run: dg.DagsterRun) -> str | None:
    """The partition with which the run's range ends, if it has one."""
    return next((run.tags[tag] for tag in _LAST_KEY_TAGS if tag in run.tags), None)


def backfill_keys(instance: dg.DagsterInstance, run: dg.DagsterRun, key: dg.AssetKey) -> set[str]:
    """The asset's partitions in the backfill that the run is part of, if any."""
    backfill = instance.get_backfill(run.tags[BACKFILL_TAG]) if BACKFILL_TAG in run.tags else None
    if backfill and backfill.asset_backfill_data:
        subset = backfill.asset_backfill_data.target_subset.partitions_subsets_by_asset_key.get(key)
        return set(subset.get_partition_keys() if subset else ())
    return set((backfill and backfill.partition_names) or ())


def is_backfilling(instance: dg.DagsterInstance) -> bool:
    return bool(instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]), limit=1))


def as_launched(name: str, read: Callable[[], str]) -> str:
    """What `read` gave when the code location loaded, also in the process of a run, which loads the code anew."""
    context = DefinitionsLoadContext.get()
    if context.load_type == DefinitionsLoadType.RECONSTRUCTION:
        return str(context.reconstruction_metadata.get(name) or read())
    context.add_to_pending_reconstruction_metadata(name, text := read())
    return text


def materializations(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    by_partition: Mapping[Any, Mapping[str, Any]],
    *,
    version: str,
    code_version: str | None = None,
    upstream: dg.AssetKey | None = None,
) -> Iterator[dg.AssetMaterialization]:
    """Events to log by hand, as a run without a range of partitions must.

    Dagster works out staleness from tags that it adds only to events of its own making.
    """
    tags = {DATA_VERSION_TAG: version, **({"dagster/code_version": code_version} if code_version else {})}
    for record in instance.fetch_materializations(upstream, limit=1).records if upstream else ():
        assert upstream is not None
        seen = (record.asset_materialization and record.asset_materialization.tags) or {}
        tags[f"dagster/input_data_version/{upstream.to_user_string()}"] = seen.get(DATA_VERSION_TAG, "INITIAL")
        tags[f"dagster/input_event_pointer/{upstream.to_user_string()}"] = str(record.storage_id)
    return (
        dg.AssetMaterialization(key, metadata=entries, partition=at, tags=tags) for at, entries in by_partition.items()
    )


def check_event(key: dg.AssetKey, check: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    """A check's result, for a sensor or an op that is not the check's asset."""
    return dg.AssetCheckEvaluation(
        key, str(check.check_name), check.passed, check.metadata, description=check.description
    )


def launcher_internals() -> tuple[Any, Any, str]:
    """What a Celery run launcher needs to report on a worker: the result's type, the statuses, and the task's tag."""
    from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
    from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

    return CheckRunHealthResult, WorkerStatus, DAGSTER_CELERY_TASK_ID_TAG


def worker_app(instance: dg.DagsterInstance) -> Any:
    """The Celery app of the instance's run launcher, with the task that executes a job; None if it has none."""
    from dagster_celery.launcher import CeleryRunLauncher
    from dagster_celery.tasks import create_execute_job_task

    if not isinstance(launcher := instance.run_launcher, CeleryRunLauncher):
        return None
    create_execute_job_task(launcher.celery)
    return launcher.celery
