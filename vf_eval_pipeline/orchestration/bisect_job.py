"""The job `bisect`, which looks for the commit behind a regression."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.engine.bisect import bisect
from vf_eval_pipeline.orchestration import running, unofficial
from vf_eval_pipeline.orchestration.location import Location
from vf_eval_pipeline.orchestration.options import RESOURCE
from vf_eval_pipeline.orchestration.tags import AFTER_ALERT_TAG, CULPRIT_TAG

_NAME, _OP = "bisect", "find_commit"


class Question(dg.Config):
    eval: str = Field(description="The eval's id.")
    good: str = Field("", description="A commit from before the drop; by default that of the reference.")
    bad: str = Field("", description="A commit from after it; by default that of the latest regression.")


def _run(location: Location, context: Any, asked: Question) -> Iterator[Any]:
    command = running.command_of(location, context, running.first_attempt(context))
    search = bisect(command, command.project.find(asked.eval), asked.good or None, asked.bad or None)
    culprit = running.wait(context, command, search)
    context.log.info(culprit.headline)
    culprit.skipped, culprit.examples = {}, culprit.examples[:10]  # An alert holds no error's text.
    unofficial.tag_run(context.instance, context.run.run_id, {CULPRIT_TAG: dumps(culprit)})
    yield dg.Output(None, metadata={"finding": culprit.headline, **dict(culprit.details)})


def bisect_job(location: Location) -> dg.JobDefinition:
    @dg.op(name=_OP, required_resource_keys={RESOURCE}, out=dg.Out(dg.Nothing))
    def find_commit(context: dg.OpExecutionContext, config: Question):  # type: ignore[no-untyped-def]
        yield from running.as_failure(_run(location, context, config))

    @dg.job(name=_NAME, executor_def=dg.in_process_executor)
    def job() -> None:
        """Finds the commit behind an eval's regression."""
        find_commit()

    return job


def after_alert(location: Location, run: Run) -> dg.RunRequest:
    options = {"model": run.variant or "", "max_cost": location.settings.bisect_max_cost or ""}
    config = {"ops": {_OP: {"config": {"eval": run.eval_id}}}, "resources": {RESOURCE: {"config": options}}}
    return dg.RunRequest(f"{_NAME}/{run.run_id}", config, {AFTER_ALERT_TAG: "true"}, job_name=_NAME)
