"""A test that may be looked at after every example, so that a run can stop as soon as it is decided."""

import math
from dataclasses import dataclass, field

from vf_eval_pipeline.core.text import count

Counts = tuple[int, int]  # An example's calls and passes.

# The early test and the final one share a rule's error rate: equally, or as the adaptive rule's has room.
LOOKS = 2
ADAPTIVE_ERROR_RATE, ADAPTIVE_SHARE = 0.002, 0.8

_ODDS = (0.6 / 0.4, 0.7 / 0.3, 0.8 / 0.2, 0.9 / 0.1)  # How much likelier a loss may be than a win.


@dataclass
class Evidence:
    """An e-value: if nothing got worse, the chance that it ever reaches `1 / error_rate` is at most `error_rate`.

    Examples must come in a random order that was fixed before their calls. With one call on each side it is the mean
    over t of (2t)^lost * (2 - 2t)^won.
    """

    error_rate: float
    examples: int = 0
    lost: int = 0
    won: int = 0
    _logs: list[float] = field(default_factory=lambda: [0.0] * len(_ODDS))

    def add(self, before: Counts, now: Counts) -> None:
        if self.decided or not (before[0] and now[0]):
            return
        self.examples += 1
        moved = now[1] * before[0] - before[1] * now[0]
        self.lost, self.won = self.lost + (moved < 0), self.won + (moved > 0)
        for number, odds in enumerate(_ODDS):
            self._logs[number] += _log_ratio(before, now, odds)

    @property
    def decided(self) -> bool:
        return self._log >= -math.log(self.error_rate)

    @property
    def examples_to_go(self) -> float:
        """At least, if losses keep coming as often as so far."""
        pace = math.log(2 * _ODDS[-1] / (1 + _ODDS[-1])) * (self.lost + 1) / (self.examples + 2)
        return (-math.log(self.error_rate) - self._log) / pace

    @property
    def _log(self) -> float:
        return _log_sum(self._logs) - math.log(len(_ODDS))

    def words(self, lost: str = "worse", won: str = "better") -> str:
        return (
            f"Of the first {count(self.examples, 'example')}, in a random order, {self.lost:,} did {lost} and "
            f"{self.won:,} {won} (p < {self.error_rate:.2g} for that by chance)."
        )


def _log_ratio(before: Counts, now: Counts, odds: float) -> float:
    """Given an example's failures on both sides: how much likelier this many of them are now, under these odds."""
    calls, failures = before[0] + now[0], before[0] - before[1] + now[0] - now[1]
    possible = range(max(0, failures - before[0]), min(failures, now[0]) + 1)
    ways = [_log_choose(now[0], n) + _log_choose(before[0], failures - n) + n * math.log(odds) for n in possible]
    return (now[0] - now[1]) * math.log(odds) - _log_sum(ways) + _log_choose(calls, failures)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_sum(logs: list[float]) -> float:
    top = max(logs)
    return top + math.log(sum(math.exp(value - top) for value in logs))
