"""The clock of the call in flight, which lower layers stop while they wait for a rate limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter


class CallClock:
    """Counts the target's own time. Latency and the timeout both read it."""

    __slots__ = ("_paused_at", "_waiting", "requests", "started")

    def __init__(self) -> None:
        self.requests = 0
        self._waiting = 0
        self._paused_at = 0.0
        self.started = perf_counter()

    def elapsed_s(self) -> float:
        return (self._paused_at if self._waiting else perf_counter()) - self.started

    def excuse(self, seconds: float) -> None:
        """Takes time that has just passed off the clock."""
        if not self._waiting:
            self.started += seconds

    def pause(self) -> None:
        if not self._waiting:
            self._paused_at = perf_counter()
        self._waiting += 1

    def resume(self) -> None:
        if self._waiting == 1:
            self.started += perf_counter() - self._paused_at
        self._waiting -= 1


current_clock: ContextVar[CallClock | None] = ContextVar("vf_eval_clock", default=None)


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Time spent inside is neither latency nor counted towards the timeout."""
    clock = current_clock.get() or CallClock()
    clock.pause()
    try:
        yield
    finally:
        clock.resume()
