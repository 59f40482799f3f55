"""A launch of one eval that is spread over many workers.

A run cannot start another. So such a launch only tags itself, and the sensor `launcher` asks for the runs.
"""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from vf_eval_pipeline.core.names import job_name
from vf_eval_pipeline.orchestration import tags
from vf_eval_pipeline.orchestration.location import EvalSpec
from vf_eval_pipeline.orchestration.options import RESOURCE
from vf_eval_pipeline.orchestration.running import runs_with
from vf_eval_pipeline.orchestration.unofficial import RUN_KEY_TAG, is_over, tag_run

_WATCHED = timedelta(days=7)  # Until then, re-executing a failed share still leads to a summary.


def launcher(specs: Mapping[str, EvalSpec], jobs: Mapping[str, Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name="launcher",
        jobs=list(jobs.values()),
        minimum_interval_seconds=2,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Starts the runs of a launch that is spread over workers.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, requests = context.instance, []
        waiting = dg.RunsFilter(
            tags={tags.STATE_TAG: tags.WAITING},
            statuses=[dg.DagsterRunStatus.SUCCESS],
            created_after=datetime.now(UTC) - _WATCHED,
        )
        for launch in (record.dagster_run for record in instance.get_run_records(waiting)):
            if (spec := specs.get(launch.tags.get(tags.EVAL_TAG, ""))) is None:
                continue
            started = runs_with(instance, tags.LAUNCH_TAG, launch.run_id)
            wanted, final = _for_each_share(launch, spec, started)
            keys = {run.tags.get(RUN_KEY_TAG) for run in started}
            new = [request for request in wanted if request.run_key not in keys]
            if final and not new:
                tag_run(instance, launch.run_id, {tags.STATE_TAG: tags.DONE})
            requests += new
        return dg.SensorResult(requests, None if requests else "No launch is waiting.")

    return sensor


def _request(launch: dg.DagsterRun, name: str, key: str, own_tags: Mapping[str, str], **more: Any) -> dg.RunRequest:
    options = launch.run_config.get("resources", {}).get(RESOURCE)  # type: ignore[attr-defined]
    # People's own tags go along, as does the choice of a queue.
    kept = {k: v for k, v in launch.tags.items() if not k.lstrip(".").startswith(("dagster/", "vf-eval/"))}
    kept.pop("dagster-celery/task_id", None)
    return dg.RunRequest(
        run_key=f"{launch.run_id}/{key}",
        job_name=job_name(name),
        run_config={"resources": {RESOURCE: options}} if options else {},
        tags={**kept, tags.LAUNCH_TAG: launch.run_id, **own_tags},
        **more,
    )


def _for_each_share(
    launch: dg.DagsterRun, spec: EvalSpec, started: Collection[dg.DagsterRun]
) -> tuple[list[dg.RunRequest], bool]:
    """The runs that the launch needs by now, and whether it will need no more."""

    def request(share: str, key: str, stages: Collection[str], more: Mapping[str, str]) -> dg.RunRequest:
        own = {tags.SHARE_TAG: share, tags.RUN_ID_TAG: launch.tags[tags.RUN_ID_TAG], **more}
        return _request(launch, spec.slug, key, own, asset_selection=[spec.key(stage) for stage in stages])

    total = int(launch.tags[tags.SPREAD_TAG])
    shares = [f"{number}/{total}" for number in range(1, total + 1)]
    newest = {run.tags.get(tags.SHARE_TAG): run for run in reversed(list(started))}
    if lacking := [share for share in shares if share not in newest]:
        return [request(share, share, ("executions", "scores"), {}) for share in lacking], False
    attempts = [newest[share] for share in shares]
    if not all(map(is_over, attempts)):
        return [], False
    # After a share has failed for good, the summary is still asked for: its refusal names what is missing.
    key = f"{tags.LAST_SHARE}/{sum(run.tags.get(tags.SHARE_TAG) in shares for run in started)}"
    nightly = {name: value for name, value in launch.tags.items() if name == tags.NIGHTLY_TAG}
    last = request(tags.LAST_SHARE, key, ("summary", "comparison", "exports"), nightly)
    return [last], all(run.is_success for run in attempts)
