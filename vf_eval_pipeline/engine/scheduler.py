"""Runs the paid calls of a whole command: so many at once, each under a timeout, each failure kept to itself.

Each run has a `Queue` of jobs. A lane takes the most urgent job of any queue that has room, and then the next. That,
with one watchdog for each queue, costs far less than a task and a timer for each call. A lane moves to a thread for
jobs that block, and stays there while more of them follow.
"""

import asyncio
import inspect
import threading
import time
import types
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import perf_counter
from typing import Any

from vf_eval_pipeline.core.call import CallClock, current_clock
from vf_eval_pipeline.core.errors import EvalError, StopRun
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.core.threads import in_thread, wait_on
from vf_eval_pipeline.engine.refusals import Refusals
from vf_eval_pipeline.fingerprint import watching
from vf_eval_pipeline.net.faults import ours, status_of
from vf_eval_pipeline.net.throttle import Throttle, current_throttle

_YIELD_EVERY_S = 0.01  # Calls that never wait would otherwise starve the loop.
_TICK_S = 0.1
_STALL_S = 0.05  # Code that holds the loop for longer is taken off the other calls' clocks.
_CANCEL_GRACE_S = 0.5
_LEAST_PATIENCE_S = 5  # With calls that all hang, before the run stops.


class Job:
    """One call. This base does nothing, and costs nothing: a queue's source yields it to let others have a turn."""

    __slots__ = ()
    paid = False
    blocking = False  # `start` blocks, so it runs on a thread. Otherwise it returns an awaitable.
    expected_s = 0.0
    watch: watching.Watch | None = None

    def start(self) -> Any:
        return asyncio.sleep(0)

    def finish(self, value: Any, error: BaseException | None, seconds: float) -> None:
        """Gets what the call returned or raised."""

    def too_late(self, value: Any) -> None:
        """Gets what a call returned after its timeout. It was paid for all the same."""


@dataclass(eq=False)
class Queue:
    """One run's jobs and limits."""

    source: Iterator[Job]
    concurrency: int
    timeout_s: float
    throttle: Throttle
    refusals: Refusals[tuple[Job, BaseException, float]]
    rank: int  # A lower rank goes first. Queues of one rank take turns.
    admit: Callable[[], None] | None  # Raises StopRun to keep a paid job from starting.
    has_room: Callable[[], bool]  # False while the results of finished jobs pile up.
    urgent: deque[Job] = field(default_factory=deque)  # Jobs that finish an example, and go before the source's.
    stop: BaseException | None = None
    started: int = 0
    in_flight: int = 0
    overdue: int = 0  # Calls that were given up on, and have not ended. A thread cannot be made to.
    stalls: int = 0  # How often one of its calls held the event loop.
    _next: Job | None = None
    _idle: asyncio.Event = field(default_factory=asyncio.Event)

    def peek(self) -> Job | None:
        if not self.urgent and self._next is None and self.stop is None:
            try:
                self._next = next(self.source, None)
            except Exception as error:
                self.stop = error
        return None if self.stop else self.urgent[0] if self.urgent else self._next

    def ready(self) -> bool:
        """At most `concurrency` calls are awaited, and with the overdue ones twice as many are in flight."""
        flying, throttle = self.in_flight, self.throttle
        if flying >= self.concurrency or flying >= throttle.limit or flying + self.overdue >= 2 * self.concurrency:
            return False
        if not (self.urgent or self.has_room()) or (job := self.peek()) is None:
            return False
        return not (job.paid and throttle.interval_s and throttle.wait_s() > 0)

    def priority(self) -> tuple[float, int, int]:
        return -inf if self.urgent else -(self._next.expected_s if self._next else 0), self.rank, self.started

    def pop(self) -> Job | None:
        """The job that `ready` saw, unless it may not start."""
        job = self.urgent[0] if self.urgent else self._next
        assert job is not None
        if job.paid and self.admit:
            try:
                self.admit()
            except StopRun as stop:
                self.stop = stop
                return None
        if job is self._next:
            self._next = None
        else:
            self.urgent.popleft()
        if job.paid and self.throttle.interval_s:
            self.throttle.turn()
        self.started += 1
        self.in_flight += 1
        return job

    def settle(self, job: Job, value: Any, error: BaseException | None, seconds: float) -> None:
        """Hands a call's outcome to its job, unless it is a refusal that may yet stop the run."""
        try:
            if error is None:
                job.finish(value, None, seconds)
                if job.paid and (self.refusals.suspicious or self.refusals.held or self.throttle.limit < inf):
                    self.refusals.suspicious = False
                    self.throttle.accepted()
                    self.release()
                return
            error = ours(error)
            if isinstance(error, StopRun):
                raise error
            if status_of(error) == 429:  # From a client of the target's own. It may have acted, so it is not repeated.
                self.throttle.refused(time.monotonic() - seconds, self.in_flight)
            if not self.refusals.hold((job, error, seconds), error):
                job.finish(None, error, seconds)
        except Exception as stop:
            self.stop = self.stop or stop

    def release(self) -> None:
        for job, error, seconds in self.refusals.release() if self.stop is None else ():
            job.finish(None, error, seconds)


Taken = tuple[Queue, Job]


class Scheduler:
    def __init__(self, concurrency: int = 1) -> None:
        self.concurrency = concurrency  # In all.
        self._queues: list[Queue] = []
        self._lock = threading.Lock()
        self._lanes: dict[object, asyncio.Task[None] | None] = {}
        self._running: dict[CallClock, tuple[Queue, Job, object]] = {}
        self._yielded_at = 0.0

    async def run(self, queue: Queue) -> None:
        """After a stop, calls in flight still finish, since they are paid for. Cancelling drops them."""
        self._loop, progressed = asyncio.get_running_loop(), perf_counter()
        self._queues = [*self._queues, queue]
        try:
            while not self._is_done(queue):
                self.wake()
                tick = min(_TICK_S, queue.timeout_s / 10, max(queue.throttle.wait_s(), 0) or inf)
                due = perf_counter() + tick
                with suppress(TimeoutError):
                    async with asyncio.timeout(tick):
                        await queue._idle.wait()
                queue._idle.clear()
                # After the loop was held, calls get the chance to hand in what they have.
                self._expire(queue, queue.timeout_s * (1 if perf_counter() - due < 2 * _STALL_S else 3))
                if queue.overdue < 2 * queue.concurrency:
                    progressed = perf_counter()
                elif perf_counter() - progressed > max(queue.timeout_s, _LEAST_PATIENCE_S):
                    raise StopRun(
                        f"Stopped, as {count(queue.overdue, 'call')} timed out and still hang. A function that blocks "
                        "cannot be ended from outside, so give its own requests a timeout."
                    )
            if queue.stop:
                raise queue.stop
        finally:
            queue.stop = queue.stop or asyncio.CancelledError()
            self._queues = [other for other in self._queues if other is not queue]
            dropped = [self._abandon(clock) for clock, entry in self._running.copy().items() if entry[0] is queue]
            if tasks := [task for task in dropped if task]:
                await asyncio.wait(tasks, timeout=_CANCEL_GRACE_S)

    def _is_done(self, queue: Queue) -> bool:
        with self._lock:
            if not queue.in_flight and queue.peek() is None:
                queue.release()
            return not queue.in_flight and queue.peek() is None

    @property
    def awaits_calls(self) -> bool:
        """Whether a call is in flight that needs the event loop to end."""
        return any(not job.blocking for _, job, _ in self._running.copy().values())

    def wake(self) -> None:
        """Opens a lane if a job could start. Each new lane does the same. Any thread may call it."""
        with self._lock:
            if len(self._lanes) >= self.concurrency or not any(queue.ready() for queue in self._queues):
                return
            self._lanes[lane := object()] = None
        self._loop.call_soon_threadsafe(self._open, lane)

    def held_loop(self, seconds: float, by: CallClock | None = None) -> bool:
        """Takes the time for which something held the event loop off the clocks of the calls that waited for it."""
        if seconds < _STALL_S:
            return False
        for clock, (_, job, _) in self._running.copy().items():
            if clock is not by and not job.blocking:
                clock.excuse(seconds)
        return True

    def _open(self, lane: object) -> None:
        self._lanes[lane] = self._loop.create_task(self._drive(lane))

    def _take(self, lane: object, finished: Queue | None = None) -> Taken | None:
        """Closes the lane if there is nothing to take."""
        with self._lock:
            if finished:
                finished.in_flight -= 1
            taken = None
            while taken is None and (ready := [queue for queue in self._queues if queue.ready()]):
                queue = ready[0] if len(ready) == 1 else min(ready, key=Queue.priority)
                taken = (queue, job) if (job := queue.pop()) else None
            if taken is None:
                self._lanes.pop(lane, None)
            if finished and not finished.in_flight:
                self._loop.call_soon_threadsafe(finished._idle.set)
        if taken and len(self._lanes) < self.concurrency:
            self.wake()
        return taken

    async def _drive(self, lane: object) -> None:
        taken = self._take(lane)
        while taken:
            queue, job = taken
            if job.blocking:
                taken = await in_thread(partial(self._drive_blocking, lane, taken))
                continue
            clock, value, error = self._begin(queue, job, lane), None, None
            try:
                value = await self._stepwise(job.start(), queue, clock)
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as raised:
                error = raised
            if not self._end(queue, job, clock, value, error):
                return
            if perf_counter() - self._yielded_at > _YIELD_EVERY_S and clock.elapsed_s() < _YIELD_EVERY_S / 5:
                await asyncio.sleep(0)
                self._yielded_at = perf_counter()
            taken = self._take(lane, queue)

    def _drive_blocking(self, lane: object, taken: Taken | None) -> Taken | None:
        """Returns the first job that belongs on the event loop."""
        while taken and taken[1].blocking:
            queue, job = taken
            clock, value, error = self._begin(queue, job, lane), None, None
            try:
                value = job.start()
                if inspect.isawaitable(value):
                    value = wait_on(self._loop, value)
            except BaseException as raised:
                value, error = None, raised
            taken = self._take(lane, queue) if self._end(queue, job, clock, value, error) else None
        return taken

    def _begin(self, queue: Queue, job: Job, lane: object) -> CallClock:
        current_throttle.set(queue.throttle)
        watching.current.set(job.watch)
        current_clock.set(clock := CallClock())
        self._running[clock] = (queue, job, lane)
        return clock

    def _end(self, queue: Queue, job: Job, clock: CallClock, value: Any, error: BaseException | None) -> bool:
        """False if the call had been given up on, and its lane with it."""
        seconds = clock.elapsed_s()
        watching.current.set(None)
        if self._running.pop(clock, None) is None:
            with suppress(Exception):  # Its record says already that it failed.
                job.too_late(value)
            with self._lock:
                queue.overdue -= 1
            return False
        queue.settle(job, value, error, seconds)
        return True

    @types.coroutine
    def _stepwise(self, call: Awaitable[Any], queue: Queue, clock: CallClock) -> Generator[Any, Any, Any]:
        """Awaits a call, and times each stretch that it runs without a pause."""
        steps = call.__await__()
        resume: Callable[[Any], Any] = steps.send
        value = None
        while True:
            began = perf_counter()
            try:
                signal = resume(value)
            except StopIteration as end:
                return end.value
            finally:
                queue.stalls += self.held_loop(perf_counter() - began, clock)
            try:
                value, resume = (yield signal), steps.send
            except BaseException as error:
                value, resume = error, steps.throw

    def _expire(self, queue: Queue, limit_s: float) -> None:
        for clock, (owner, job, _) in self._running.copy().items():
            if owner is queue and clock.elapsed_s() >= limit_s and self._abandon(clock):
                error = EvalError(f"Timed out after {queue.timeout_s:g} s. If the call needs longer, raise timeout_s.")
                queue.settle(job, None, error, clock.elapsed_s())

    def _abandon(self, clock: CallClock) -> asyncio.Task[None] | None:
        """Gives up on a call and its lane, as the call may never let go of it. None if it has just ended."""
        with self._lock:
            if (entry := self._running.pop(clock, None)) is None:
                return None
            queue, _, lane = entry
            queue.in_flight -= 1
            queue.overdue += 1
            task = self._lanes.pop(lane)
        assert task is not None
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task
