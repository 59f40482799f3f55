"""Running the engine inside a Dagster step."""

import asyncio
import json
import signal
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any, TypeVar

import dagster as dg

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.engine.budget import Budget
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.orchestration import unofficial
from vf_eval_pipeline.orchestration.location import Location
from vf_eval_pipeline.orchestration.options import RESOURCE, in_dagsters_words, request_of
from vf_eval_pipeline.orchestration.tags import LAUNCH_TAG, SPENT_TAG
from vf_eval_pipeline.project import Project

T = TypeVar("T")
Context = dg.AssetExecutionContext | dg.OpExecutionContext

_LOG_EVERY_S = 15


def first_attempt(context: Context) -> dg.RunRecord:
    """Re-executing a failed or cancelled run continues it. Re-executing a successful one starts afresh."""
    instance = context.instance
    record: dg.RunRecord | None = instance.get_run_record_by_id(context.run.run_id)
    assert record is not None
    while parent_id := unofficial.parent_id(record.dagster_run):
        parent = instance.get_run_record_by_id(parent_id)
        if parent is None or parent.dagster_run.is_success:
            break
        record = parent
    return record


def derived_id(first: dg.RunRecord, purpose: str) -> str:
    """An id for the store that every attempt of a Dagster run arrives at."""
    unique = blake2b(f"{first.dagster_run.run_id} {purpose}".encode(), digest_size=8).digest()
    return new_run_id(first.create_timestamp, unique)


def command_of(location: Location, context: Context, first: dg.RunRecord) -> Command:
    project = Project(location.project.root)
    request = request_of(getattr(context.resources, RESOURCE), project.root)
    return Command(request, project, location.store, "dagster", first.dagster_run.run_id)


def runs_with(instance: dg.DagsterInstance, tag: str, value: str) -> list[dg.DagsterRun]:
    """Newest first."""
    return [record.dagster_run for record in instance.get_run_records(dg.RunsFilter(tags={tag: value}))]


def wait(context: Context, command: Command, work: Coroutine[Any, Any, T], part: float | None = None) -> T:
    """Runs some of the engine's work within the launch's budget, or that `part` of it, and logs its progress."""

    async def log_progress() -> None:
        while True:
            await asyncio.sleep(_LOG_EVERY_S)
            for progress in (progress for progress in command.progress if progress.stage == "Running"):
                counts = f"{progress.done:,} of {progress.total:,}, {progress.failed:,} failed"
                context.log.info(f"{progress.run.eval_id}: {counts}")

    async def logged() -> T:
        logging = asyncio.create_task(log_progress())
        try:
            return await work
        finally:
            logging.cancel()

    with _budgeted(context, command, part), _plain_interrupts():
        return run_sync(logged())


@contextmanager
def _budgeted(context: Context, command: Command, part: float | None) -> Iterator[None]:
    """A launch may be many runs and processes. Each notes in a tag what it has spent, and the next goes on from it."""

    def spent(runs: list[dg.DagsterRun]) -> tuple[float, float]:
        noted = [json.loads(run.tags.get(SPENT_TAG.format(run.run_id), "[0, 0]")) for run in runs]
        return sum(tokens for tokens, _ in noted), sum(cost for _, cost in noted)

    instance, run, request = context.instance, context.run, command.request
    max_tokens, max_cost = (limit and limit * (part or 1) for limit in (request.max_tokens, request.max_cost))
    shared = next((tag for tag in (LAUNCH_TAG, unofficial.BACKFILL_TAG) if tag in run.tags and not part), None)
    launch = runs_with(instance, shared, run.tags[shared]) if shared else []
    others = spent([other for other in launch if other.run_id != run.run_id])
    own = spent([instance.get_run_by_id(run.run_id) or run])
    command.budget = budget = Budget(max_tokens, max_cost, others[0] + own[0], others[1] + own[1])
    try:
        yield
    finally:
        if budget.limited:
            note = json.dumps([budget.tokens - others[0], budget.cost - others[1]])
            unofficial.tag_run(instance, run.run_id, {SPENT_TAG.format(run.run_id): note})


@contextmanager
def _plain_interrupts() -> Iterator[None]:
    """Dagster cancels with an exception of its own, which an event loop would swallow as a callback's fault."""
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = [signal.signal(number, signal.default_int_handler) for number in signals]
    try:
        yield
    except KeyboardInterrupt as interrupt:
        raise dg.DagsterExecutionInterruptedError from interrupt
    finally:
        for number, handler in zip(signals, handlers, strict=True):
            signal.signal(number, handler)


def as_failure(events: Iterator[T]) -> Iterator[T]:
    """Our errors reach Dagster as their message, without the causes, whose text is not masked."""
    try:
        yield from events
    except EvalError as error:
        message = in_dagsters_words(mask(str(error)))
    else:
        return
    raise dg.Failure(message, allow_retries=False)
