"""How fast a run may call: a steady pace if one is set, and fewer calls at once after a 429."""

import math
import threading
import time
from contextvars import ContextVar


class Throttle:
    """Shared by the calls of one stage, on any thread. It only keeps count; its users do the waiting."""

    def __init__(self, per_minute: float | None = None) -> None:
        self.limit = math.inf  # Halved by a 429, and raised by one for each round of successes.
        self.interval_s = 60 / per_minute if per_minute else 0.0
        self._lock = threading.Lock()
        self._requests = 0
        self._next_turn = 0.0
        self._halved_at = 0.0

    def turn(self) -> float:
        """Books a request, and returns the `time.monotonic()` at which it may start."""
        with self._lock:
            due = max(self._next_turn, time.monotonic())
            self._next_turn = due + self.interval_s
        return due

    def wait_s(self) -> float:
        """How long it is until the next turn."""
        return self._next_turn - time.monotonic()

    def enter(self) -> bool:
        """Whether there is room for a request. If so, `leave` must follow it."""
        with self._lock:
            room = self._requests + 1 <= self.limit
            self._requests += room
        return room

    def leave(self) -> None:
        with self._lock:
            self._requests -= 1

    def accepted(self) -> None:
        self.limit += 1 / self.limit

    def refused(self, started: float, calls: int = 0) -> None:
        """Requests that were in flight together are refused for one reason, so they halve the limit once."""
        with self._lock:
            if started >= self._halved_at:
                self.limit = max(1, min(self.limit, max(self._requests, calls)) / 2)
                self._halved_at = time.monotonic()


current_throttle: ContextVar[Throttle | None] = ContextVar("vf_eval_throttle", default=None)
