"""Running the engine inside a Dagster step."""

import asyncio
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
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.orchestration.location import Location
from vf_eval_pipeline.orchestration.options import RESOURCE, request_of
from vf_eval_pipeline.project import Project

T = TypeVar("T")
Context = dg.AssetExecutionContext | dg.OpExecutionContext

_LOG_EVERY_S = 15


def first_attempt(context: Context) -> dg.RunRecord:
    """Re-executing a failed or cancelled run continues it. Re-executing a successful one starts afresh."""
    instance = context.instance
    record: dg.RunRecord | None = instance.get_run_record_by_id(context.run.run_id)
    assert record is not None
    while parent_id := record.dagster_run.parent_run_id:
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


def wait(context: Context, command: Command, work: Coroutine[Any, Any, T]) -> T:
    """Runs some of the engine's work, and logs its progress."""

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

    with _plain_interrupts():
        return run_sync(logged())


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


@contextmanager
def as_failure() -> Iterator[None]:
    """Our errors reach Dagster as their message, without the causes, whose text is not masked."""
    try:
        yield
    except EvalError as error:
        message = mask(str(error))
    else:
        return
    raise dg.Failure(message, allow_retries=False)
