"""Runs paid calls: so many at once, each under a timeout, each failure kept to itself.

A fixed set of lanes pulls jobs, and one watchdog times them all, which costs far less than a task and
a timer for each call. A lane is a task, or a thread when the calls block; both run the same loop.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Generic, TypeVar

from vf_eval_pipeline.core.call import CallClock, current_clock
from vf_eval_pipeline.core.errors import EvalError, StopRun
from vf_eval_pipeline.core.threads import in_background, wait_on
from vf_eval_pipeline.net.faults import status_of
from vf_eval_pipeline.net.throttle import Throttle, current_throttle
from vf_eval_pipeline.stages.refusals import Refusals, ours

Job = TypeVar("Job")

_YIELD_EVERY_S = 0.02  # Calls that never wait would otherwise starve the loop.
_CANCEL_GRACE_S = 0.5


@dataclass(frozen=True)
class Limits:
    concurrency: int
    timeout_s: float
    per_minute: float | None = None
    admit: Callable[[], None] | None = None  # Raises StopRun to keep further calls from starting.
    resumed: bool = False


class CallTimeout(EvalError):
    pass


class Pool(Generic[Job]):
    """`start` makes a call. `finish` gets the job, its value or its exception, and its seconds."""

    def __init__(
        self,
        jobs: Iterator[Job],
        start: Callable[[Job], Any],
        finish: Callable[[Job, Any, BaseException | None, float], None],
        limits: Limits,
        *,
        blocking: bool = False,
    ) -> None:
        self._jobs, self._start, self._finish, self._limits, self._blocking = (jobs, start, finish, limits, blocking)
        self._loop = asyncio.get_running_loop()
        self._taking = threading.Lock()
        self._running: dict[CallClock, tuple[Job, object]] = {}
        self._lanes: dict[object, asyncio.Future[None]] = {}
        self._stop: BaseException | None = None
        self._throttle = Throttle(limits.per_minute)
        self._refusals = Refusals[tuple[Job, None, BaseException, float]](suspicious=not limits.resumed)

    async def run(self) -> None:
        """After a StopRun, calls in flight still finish, since they are paid for. Cancelling drops them."""
        outer = current_throttle.set(self._throttle)
        try:
            for _ in range(self._limits.concurrency):
                self._add_lane()
            while self._lanes:
                await asyncio.wait(self._lanes.values(), timeout=min(0.25, self._limits.timeout_s / 10))
                for lane in [lane for lane, future in self._lanes.items() if future.done()]:
                    self._lanes.pop(lane).result()
                self._expire()
            if self._stop:
                raise self._stop
            self._release()
        finally:
            current_throttle.reset(outer)
            self._stop = self._stop or asyncio.CancelledError()
            self._running.clear()
            lanes = list(self._lanes.values())
            for future in lanes:
                _abandon(future)
            if lanes:
                await asyncio.wait(lanes, timeout=_CANCEL_GRACE_S)

    def _add_lane(self) -> None:
        lane = object()
        if self._blocking:
            self._lanes[lane] = asyncio.wrap_future(in_background(partial(self._drive_here, lane)))
        else:
            self._lanes[lane] = self._loop.create_task(self._drive(lane, asyncio.sleep))

    def _expire(self) -> None:
        """Gives up on overdue calls. Each gets a new lane, as it may never let go of its own."""
        limit = self._limits.timeout_s
        for clock in self._running.copy():
            if clock.elapsed_s() >= limit and (entry := self._running.pop(clock, None)):
                job, lane = entry
                _abandon(self._lanes.pop(lane))
                error = CallTimeout(f"Timed out after {limit:g} s. If the call needs longer, raise timeout_s.")
                self._finish(job, None, error, clock.elapsed_s())
                self._add_lane()

    def _drive_here(self, lane: object) -> None:
        async def sleep(seconds: float) -> None:
            time.sleep(seconds)

        # Nothing in a blocking lane suspends, so its first step runs it to the end.
        with suppress(StopIteration):
            self._drive(lane, sleep).send(None)

    async def _drive(self, lane: object, sleep: Callable[[float], Awaitable[None]]) -> None:
        start, finish, running, blocking = self._start, self._finish, self._running, self._blocking
        throttle, refusals = self._throttle, self._refusals
        paced = bool(self._limits.per_minute or self._limits.admit)
        yielded_at = time.perf_counter()
        while self._stop is None:
            with self._taking:
                job = next(self._jobs, None)
            if job is None or ((paced or throttle.limit < inf) and not await self._admitted(sleep)):
                return
            clock = CallClock()
            current_clock.set(clock)
            running[clock] = (job, lane)
            value = error = None
            try:
                value = start(job)
                if not blocking:
                    value = await value
                elif inspect.isawaitable(value):
                    value = wait_on(self._loop, value)
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as raised:
                value, error = None, raised
            seconds = clock.elapsed_s()
            if running.pop(clock, None) is None:
                return  # The call timed out, or the run was cancelled.
            if error is not None:
                self._failed(job, ours(error), seconds)
            else:
                finish(job, value, None, seconds)
                if refusals.suspicious or refusals.held or throttle.limit < inf:
                    self._succeeded()
            if not blocking and clock.started - yielded_at > _YIELD_EVERY_S and seconds < _YIELD_EVERY_S / 10:
                await sleep(0)
                yielded_at = time.perf_counter()

    def _succeeded(self) -> None:
        self._refusals.suspicious = False
        self._throttle.accepted()
        if self._stop is None:
            self._release()

    def _failed(self, job: Job, error: BaseException, seconds: float) -> None:
        if status_of(error) == 429:  # From a client of the target's own. It may have acted, so it is not called again.
            self._throttle.refused(time.monotonic() - seconds, len(self._running) + 1)
        try:
            if isinstance(error, StopRun):
                raise error
            if not self._refusals.hold((job, None, error, seconds), error):
                self._finish(job, None, error, seconds)
        except StopRun as stop:
            self._stop = self._stop or stop

    def _release(self) -> None:
        for call in self._refusals.release():
            self._finish(*call)

    async def _admitted(self, sleep: Callable[[float], Awaitable[None]]) -> bool:
        due = self._throttle.turn()
        while self._stop is None and (wait := due - time.monotonic()) > 0:
            await sleep(min(wait, 0.25))
        while self._stop is None and len(self._running) >= self._throttle.limit:
            await sleep(0.02)
        try:
            if self._limits.admit:
                self._limits.admit()
        except StopRun as stop:
            self._stop = self._stop or stop
        return self._stop is None


def _abandon(future: asyncio.Future[None]) -> None:
    future.cancel()
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
