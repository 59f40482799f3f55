"""All that relies on parts of Dagster which it does not mark public. `tests/dagster/test_unofficial.py` checks each."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

# Tags that Dagster sets.
RUN_KEY_TAG, BACKFILL_TAG, DATA_VERSION_TAG = "dagster/run_key", "dagster/backfill", "dagster/data_version"


def is_over(run: dg.DagsterRun) -> bool:
    """Whether the run has ended, and Dagster will not try it again."""
    return run.is_finished and run.tags.get("dagster/will_retry") != "true"


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def find_runs(instance: dg.DagsterInstance, wanted: dg.RunsFilter) -> list[dg.DagsterRun]:
    """Newest first."""
    return list(instance.get_runs(wanted))


def backfill_size(context: dg.AssetExecutionContext) -> int:
    """How many partitions the backfill has that this run is part of; 0 if there is none."""
    backfill_id = context.run.tags.get(BACKFILL_TAG)
    backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
    if backfill and backfill.asset_backfill_data:
        return len(
            backfill.asset_backfill_data.target_subset.partitions_subsets_by_asset_key.get(context.asset_key, ())
        )
    return len(backfill.partition_names or ()) if backfill else 0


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
