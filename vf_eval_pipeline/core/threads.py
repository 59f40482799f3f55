"""Moving work between threads and event loops, without ever waiting for a call that hangs."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

T = TypeVar("T")

_CLEANUP_S = 10
_jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
_idle = threading.Semaphore(0)
_local = threading.local()


def in_background(function: Callable[[], T]) -> Future[T]:
    """Runs on a daemon thread: unlike a pool's, it cannot keep the process from exiting."""
    future: Future[T] = Future()
    _jobs.put((partial(contextvars.copy_context().run, function), future))
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_work, daemon=True, name="vf-eval-worker").start()
    return future


def _work() -> None:
    while True:
        _settle(*_jobs.get())
        _idle.release()


def _settle(function: Callable[[], Any], future: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except StopIteration as error:  # An asyncio future refuses to hold one.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)


async def in_thread(function: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_background(function))


def wait_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> T:
    """Blocks this thread until `loop`, which another thread runs, has the result."""

    async def wait() -> T:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(wait(), loop).result()


def in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine from sync code, also when this thread already runs a loop.

    The loop outlives the call, so that a client made in one eval still works in the next.
    Ctrl-C cancels the coroutine, lets it clean up, and is then raised.
    """
    if not in_event_loop():
        return _run_here(coroutine)
    if threading.current_thread().name == _SPARE:
        return in_background(partial(_run_here, coroutine)).result()
    future = asyncio.run_coroutine_threadsafe(coroutine, _spare_loop())
    try:
        return future.result()
    finally:
        future.cancel()


def _run_here(coroutine: Coroutine[Any, Any, T]) -> T:
    if not hasattr(_local, "loop"):
        _local.loop = asyncio.new_event_loop()
    loop: asyncio.AbstractEventLoop = _local.loop
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    except BaseException:
        if task.cancel():
            with suppress(Exception):
                loop.run_until_complete(asyncio.wait([task], timeout=_CLEANUP_S))
        if task.done() and not task.cancelled():
            task.exception()
        raise


_SPARE = "vf-eval-loop"


@cache
def _spare_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name=_SPARE).start()
    return loop
