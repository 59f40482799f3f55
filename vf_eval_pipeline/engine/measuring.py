"""Makes the calls that a plan lacks, and scores all of its records."""

import asyncio
import logging

from vf_eval_pipeline.engine.calls import Calls
from vf_eval_pipeline.engine.command import Command, Progress
from vf_eval_pipeline.engine.early_stop import EarlyStop
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.engine.scoring import Scoring, Sink

logger = logging.getLogger(__name__)

_BLOCKS = (
    "The target or a judge is async but blocks the event loop, so calls waited for each other and their latency is "
    "approximate. Await its slow parts, or make it a plain function, which runs on a thread."
)


async def measure(
    command: Command, plan: Plan, progress: Progress, *sinks: Sink, rank: int = 0, stop: EarlyStop | None = None
) -> int:
    """Returns how many calls it made. The sinks get the records in order. The caller holds the run's claim."""
    progress.stage, progress.total, progress.done, progress.failed = "Running", plan.records, 0, 0
    command.scheduler.concurrency = max(command.scheduler.concurrency, plan.concurrency)
    if plan.target is None:
        plan.require_complete()
    try:
        with plan.rows.scoring(plan.part) as save:
            scoring = Scoring(plan, command.scheduler, progress, [save, *sinks], stop.count if stop else None)
            calls = Calls(command, plan, scoring, rank, stop)
            calling = asyncio.create_task(calls.run())
            try:
                await scoring.follow(calling)
            finally:
                calling.cancel()
                await asyncio.wait([calling])
    finally:
        command.return_home()
        plan.tracking.settle()
    stalled = plan.concurrency > 1 and calls.queue.stalls >= max(3, calls.queue.started / 4)
    if stalled and _BLOCKS not in plan.run.notes:
        plan.run.notes.append(_BLOCKS)
        logger.log(logging.INFO if command.front_end == "cli" else logging.WARNING, "%s: %s", plan.run.eval_id, _BLOCKS)
    return calls.made


async def measure_beside(command: Command, plan: Plan, *sinks: Sink) -> None:
    """For a run that is made for another's verdict."""
    command.progress.append(progress := Progress(plan.run))
    try:
        with plan.rows.claim():
            await measure(command, plan, progress, *sinks)
    finally:
        command.progress.remove(progress)
