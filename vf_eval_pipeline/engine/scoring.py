"""Scores each record soon after its call finishes, and hands the records on in the dataset's order."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from inspect import isawaitable
from tempfile import TemporaryFile
from time import perf_counter
from typing import IO, Any

import msgspec

from vf_eval_pipeline.core.errors import describe
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.metric import Metric, Score, crashed
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.engine.command import Progress
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.engine.scheduler import Scheduler
from vf_eval_pipeline.metrics.checks import CheckContext
from vf_eval_pipeline.store.records import Placed

Sink = Callable[[list[Placed]], object]
Place = tuple[int, int]  # A position and a repetition.

_BATCH_BYTES = 2 * MIB
_HELD_BYTES = 16 * MIB
_GATHER_S = 0.02  # Scoring a few records together costs less than scoring each alone.
_SLOW_S = 0.005  # For one record.
_CHECK = Metric("check", lambda _: None)


class _Backlog:
    """Records that wait for their turn. Past a size they wait on disk, so that one slow call fills no memory."""

    def __init__(self) -> None:
        self._held: dict[Place, tuple[Placed, int]] = {}
        self._spilled: dict[Place, tuple[int, int]] = {}
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def put(self, place: Place, placed: Placed, size: int) -> None:
        with self._lock:
            if self._bytes < _HELD_BYTES:
                self._held[place] = (placed, size)
                self._bytes += size
            else:
                self._file = self._file or TemporaryFile()  # noqa: SIM115 - `close` closes it.
                self._spilled[place] = (self._file.seek(0, 2), self._file.write(encode(placed)))

    def pop(self, place: Place) -> tuple[Placed, int] | None:
        with self._lock:
            if found := self._held.pop(place, None):
                self._bytes -= found[1]
            elif self._file and place in self._spilled:
                offset, size = self._spilled.pop(place)
                self._file.seek(offset)
                found = msgspec.json.decode(self._file.read(size), type=Placed), size
        return found

    def close(self) -> None:
        if self._file:
            self._file.close()


class Scoring:
    """Free metrics run on the event loop's thread, where the eval's file was loaded, one record at a time."""

    def __init__(
        self, plan: Plan, scheduler: Scheduler, progress: Progress, sinks: Sequence[Sink], at_once: Sink | None
    ) -> None:
        """`at_once` gets the records as they are scored, and the sinks get them in order."""
        self._at_once = at_once
        self._plan, self._scheduler, self._progress, self._sinks = plan, scheduler, progress, sinks
        self._loop = asyncio.get_running_loop()
        self._arrived: deque[tuple[Placed, int] | Place] = deque()  # A record itself, or its place in `_waiting`.
        self._added_bytes = self._taken_bytes = 0
        self._waiting, self._early = _Backlog(), _Backlog()
        self._news, self._signalled = asyncio.Event(), False
        self._order: Iterator[Place] = ((at, n + 1) for at in plan.wanted for n in range(plan.repetitions(at)))
        self._due = next(self._order, None)
        self._spent_s = 0.0
        self._slow = False

    def add(self, placed: Placed, size: int) -> None:
        """Takes a record that has the results of its paid metrics. Any thread may call it."""
        if self._slow:
            self._waiting.put(place := (placed.position, placed.record.repetition), placed, size)
            self._arrived.append(place)
        else:
            self._added_bytes += size
            self._arrived.append((placed, size))
        if not self._signalled:
            self._signalled = True
            self._loop.call_soon_threadsafe(self._news.set)

    @property
    def waiting(self) -> int:
        return len(self._arrived)

    def has_room(self) -> bool:
        return self._slow or not self._arrived or self._added_bytes - self._taken_bytes < 2 * _BATCH_BYTES

    async def follow(self, calls: "asyncio.Task[None]") -> None:
        """Scores what arrives until the calls have ended. Raises what they raise."""
        calls.add_done_callback(lambda _: self._news.set())
        try:
            while self._arrived or not calls.done():
                if calls.done():
                    calls.result()
                if not self._arrived:
                    await self._news.wait()
                    self._news.clear()
                    self._signalled = False
                    if self.has_room():
                        await asyncio.wait([calls], timeout=_GATHER_S)
                elif self._slow and self._scheduler.awaits_calls:  # Slow metrics would count as those calls' latency.
                    await asyncio.sleep(_GATHER_S)
                else:
                    await self._score(self._take())
                    self._scheduler.wake()
                    await asyncio.sleep(0)
            calls.result()
        finally:
            self._waiting.close()
            self._early.close()

    def _take(self) -> list[tuple[Placed, int]]:
        """A batch, which is small until the metrics have shown that they are quick."""
        batch: list[tuple[Placed, int]] = []
        most, size = 1 if self._slow else max(1, 4 * self._progress.done), 0
        while self._arrived and size < _BATCH_BYTES and len(batch) < most:
            item = self._arrived.popleft()
            if isinstance(item[0], Placed):
                self._taken_bytes += item[1]
                batch.append((item[0], item[1]))
            elif found := self._waiting.pop((item[0], item[1])):
                batch.append(found)
            size += batch[-1][1]
        return batch

    async def _score(self, batch: list[tuple[Placed, int]]) -> None:
        records, progress, began = [placed.record for placed, _ in batch], self._progress, perf_counter()
        for number, metric in enumerate(self._plan.tracking.metrics):
            if not metric.paid:
                _measure(metric, records, number)
        check = self._plan.definition.check
        pending = [rest for record in records if (rest := _check(check, record))] if check else []
        self._spent_s += (seconds := perf_counter() - began)
        self._scheduler.held_loop(seconds)
        for rest in pending:
            await rest
        began = perf_counter()
        failed = [record for record in records if not record.passed]
        progress.done += len(records)
        progress.failed += len(failed)
        progress.errors += sum(record.errored for record in failed)
        progress.passed = progress.done - progress.failed
        self._slow = self._spent_s > 0.25 + _SLOW_S * progress.done
        if self._at_once:
            self._at_once([placed for placed, _ in batch])
        self._hand_on(batch)
        self._scheduler.held_loop(perf_counter() - began)

    def _hand_on(self, batch: list[tuple[Placed, int]]) -> None:
        scored = {(item[0].position, item[0].record.repetition): item for item in batch}
        ready, size = [], 0
        while self._due and (item := scored.pop(self._due, None) or self._early.pop(self._due)):
            ready.append(item[0])
            self._due = next(self._order, None)
            if (size := size + item[1]) >= 2 * _BATCH_BYTES:
                self._emit(ready)
                ready, size = [], 0
        for place, item in scored.items():
            self._early.put(place, *item)
        self._emit(ready)

    def _emit(self, ready: list[Placed]) -> None:
        for sink in self._sinks if ready else ():
            sink(ready)


def _measure(metric: Metric, records: list[Record], number: int) -> None:
    """A metric that raises has an error of its own. The target's call was none the worse."""
    measure, judged = metric.measure, metric.result
    for record in records:
        try:
            result = judged(measure(record))
        except (Exception, SystemExit) as error:
            result = judged(crashed(error))
        record.metrics.insert(number, result)


def _check(check: Any, record: Record) -> Awaitable[None] | None:
    """Runs the eval's `check`. For one that is async, returns what is left to await."""
    ctx = CheckContext(record)

    def conclude(returned: object) -> None:
        record.checks = ctx.expect.results()
        if returned is False or isinstance(returned, AssertionError):
            why = describe(returned) if isinstance(returned, AssertionError) else "It returned False."
            record.checks.append(_CHECK.result(Score(0.0, False, why)))
        elif isinstance(returned, BaseException):
            record.checks.append(_CHECK.result(crashed(returned)))

    async def finish(running: Awaitable[object]) -> None:
        try:
            conclude(await running)
        except (Exception, SystemExit) as error:
            conclude(error)

    try:
        returned = check(ctx)
    except (Exception, SystemExit) as error:
        returned = error
    if isawaitable(returned):
        return finish(returned)
    conclude(returned)
    return None
