"""Launches that become several Dagster runs: many evals at once, or one eval over many workers.

A job cannot hold evals with different partitions, and a run cannot start another. So such a launch only tags itself,
and the sensor `launcher` asks for the runs.
"""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg
from pydantic import Field

from vf_eval_pipeline.core.errors import some_of, suggest
from vf_eval_pipeline.core.names import job_name, slug
from vf_eval_pipeline.orchestration import tags
from vf_eval_pipeline.orchestration.options import RESOURCE
from vf_eval_pipeline.orchestration.spec import EvalSpec

ALL_EVALS = "all_evals"
_CHOOSE = "choose_evals"
_WATCHED = timedelta(days=7)  # Until then, re-executing a failed share still leads to a summary.


class Choice(dg.Config):
    tags: list[str] = Field([], description="Only evals that have one of these tags.")
    evals: list[str] = Field([], description="Only the evals with these ids.")


def _chosen(choice: Choice, specs: Mapping[str, EvalSpec], broken: Collection[str]) -> list[str]:
    """A broken eval's tags are unknown, so a choice by tag leaves it out."""
    named = [slug(name) for name in choice.evals] or [*specs, *broken]
    known = (name for name in named if name in specs or name in broken)
    return [n for n in known if not choice.tags or (n in specs and set(choice.tags) & set(specs[n].definition.tags))]


def all_evals(specs: Mapping[str, EvalSpec], broken: Collection[str]) -> dg.JobDefinition:
    @dg.op(name=_CHOOSE, required_resource_keys={RESOURCE}, out=dg.Out(dg.Nothing))
    def choose(context: dg.OpExecutionContext, config: Choice) -> None:
        known_tags = {tag for spec in specs.values() for tag in spec.definition.tags}
        for name in {slug(name) for name in config.evals} - specs.keys() - set(broken):
            raise dg.Failure(f'There is no eval "{name}". {suggest(name, specs)}', allow_retries=False)
        for tag in set(config.tags) - known_tags:
            raise dg.Failure(f'No eval has the tag "{tag}". {suggest(tag, known_tags)}', allow_retries=False)
        if not (chosen := _chosen(config, specs, broken)):
            raise dg.Failure("No eval fits this choice.", allow_retries=False)
        context.instance.add_run_tags(context.run.run_id, {tags.STATE_TAG: tags.WAITING})
        context.log.info(f"The sensor `launcher` starts a run for each of: {some_of(chosen, 200)}.")

    @dg.job(name=ALL_EVALS, executor_def=dg.in_process_executor)
    def job() -> None:
        """Starts a run of each eval, or of those with some tags."""
        choose()

    return job


def launcher(specs: Mapping[str, EvalSpec], jobs: Mapping[str, Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name="launcher",
        jobs=list(jobs.values()),
        minimum_interval_seconds=2,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Starts the runs of `all_evals`, and those of a launch that is spread over workers.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, requests = context.instance, []
        waiting = dg.RunsFilter(
            tags={tags.STATE_TAG: tags.WAITING},
            statuses=[dg.DagsterRunStatus.SUCCESS],
            created_after=datetime.now(UTC) - _WATCHED,
        )
        for launch in instance.get_runs(waiting):
            started = instance.get_runs(dg.RunsFilter(tags={tags.LAUNCH_TAG: launch.run_id}))
            if launch.job_name == ALL_EVALS:
                wanted, final = _for_each_eval(launch, specs, jobs.keys() - specs.keys()), True
            elif spec := specs.get(launch.tags.get(tags.EVAL_TAG, "")):
                wanted, final = _for_each_share(launch, spec, started)
            else:
                continue
            keys = {run.tags.get("dagster/run_key") for run in started}
            new = [request for request in wanted if request.run_key not in keys]
            if final and not new:
                instance.add_run_tags(launch.run_id, {tags.STATE_TAG: tags.DONE})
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


def _for_each_eval(
    launch: dg.DagsterRun, specs: Mapping[str, EvalSpec], broken: Collection[str]
) -> list[dg.RunRequest]:
    choice = Choice(**launch.run_config.get("ops", {}).get(_CHOOSE, {}).get("config", {}))  # type: ignore[attr-defined]
    return [_request(launch, name, name, {}) for name in _chosen(choice, specs, broken)]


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


def is_over(run: dg.DagsterRun) -> bool:
    """Whether the run has ended, and Dagster will not try it again."""
    return run.is_finished and run.tags.get("dagster/will_retry") != "true"
