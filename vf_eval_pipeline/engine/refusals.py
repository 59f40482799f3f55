"""Telling a provider that refuses every call from examples that fail on their own."""

import threading
from typing import Generic, TypeVar

from vf_eval_pipeline.core.errors import StopRun, describe
from vf_eval_pipeline.net.faults import status_of, unreachable

T = TypeVar("T")

IN_A_ROW = 20
_NEVER_THE_EXAMPLE = (401, 402, 429)
_PERHAPS_THE_EXAMPLE = (400, 403, 404, 422)


class Refusals(Generic[T]):
    """Holds back refused calls. If the run then stops they leave no record, so resuming makes them again."""

    def __init__(self, *, suspicious: bool) -> None:
        self.held: list[T] = []
        self.suspicious = suspicious  # Until a call gets through, a 400 may be about the request's settings.
        self._lock = threading.Lock()

    def hold(self, call: T, error: BaseException) -> bool:
        """Whether the call is held. Raises StopRun when there have been too many."""
        status = status_of(error)
        doubtful = status in _PERHAPS_THE_EXAMPLE and self.suspicious
        if not (doubtful or status in _NEVER_THE_EXAMPLE or unreachable(error)):
            return False
        with self._lock:
            self.held.append(call)
            if len(self.held) < IN_A_ROW:
                return True
        anyway = "\nIf these examples are at fault, resuming records them as errors and goes on." * doubtful
        raise StopRun(f"Stopped after {IN_A_ROW} refusals in a row: {describe(error)}{anyway}")

    def release(self) -> list[T]:
        with self._lock:
            held, self.held = self.held, []
        return held
