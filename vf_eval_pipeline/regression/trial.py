"""The tests of one series against its history: what they find, and which calls they still need."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vf_eval_pipeline.regression.calls import Calls
from vf_eval_pipeline.regression.history import SUSPICIOUS, History, Level, Records, swings
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.significance import Shift, fisher, gaps, in_both, mean_gap, means, p_flips, variances

MOST_CALLS = 12  # Follow-ups on one example.

# The test of all examples together has five looks, a repetition apart. At each it stops with a regression under the
# first p-value, and with none over the second.
_LOOKS = ((0.0003, SUSPICIOUS), (0.0005, 0.07), (0.001, 0.04), (0.0015, 0.02), (0.003, 0.02))
_ONLY_LOOK = 0.005  # Where no repetition can follow, it has the error rate that those would have used.
_SLID, _STILL_LOW = 0.0003, 0.05
_WATCHED = 4  # While a regression stands, a p-value may be this many times higher, so that a retry stays red.
_BROKEN = 0.006  # Shared among the examples that have both passed and failed, since no other can raise a false alarm.
_RELIABLE = 0.8
_FEWEST_FAILURES = 3
MOST_CONFIRMED = 20  # Examples that moved one way, in an eval that seems deterministic.


@dataclass(frozen=True)
class Allowance:
    """The follow-up calls that may still be made."""

    each: Array
    total: int
    exempt: Array  # The examples that a repetition goes without.

    def covers(self, calls: Array) -> bool:
        return bool(calls.sum() <= self.total and (calls <= self.each).all())


@dataclass(frozen=True)
class Drop:
    """Of all examples together. The sums are those that were compared."""

    kind: Literal["repeated", "broad", "slide"]
    before: Array
    now: Array
    p_value: float | None = None
    runs: int = 1


@dataclass
class Trial:
    """Holds no state of its own: after more calls, a new trial finds how far the tests have come."""

    history: History
    calls: Calls
    allowance: Allowance
    matters: Callable[[Array, Array], bool]  # Whether a change is more than the user tolerates.
    share: float  # Its part of the error rate.
    flaky: bool

    drop: Drop | None = None
    doubt: Drop | None = None  # A drop that could be neither confirmed nor dismissed.
    broken: Array = field(init=False)
    suspects: Array = field(init=False)
    record: Array = field(init=False)  # The sums that those two were held against.
    wanted: Array = field(init=False)  # Calls on single examples.
    repetition: Array = field(init=False)  # Calls that are of use only if all of them are made.

    def __post_init__(self) -> None:
        self.broken = self.suspects = np.zeros(self.calls.size, bool)
        self.wanted = self.repetition = np.zeros(self.calls.size, int)
        self._own, self._all = self.calls.sums(self.history.series, 0), self.calls.sums(self.history.series)
        level, records = self.history.level, self.history.records
        self.record = records.sums if records else self.history.pool.sums
        if level and not self.flaky and self._settled_as_deterministic(level):
            return
        if records and self.matters(self.history.pool.sums, self._own):
            self._test_each(records)
        self._test_together()

    @property
    def regressed(self) -> bool:
        return self.drop is not None or bool(self.broken.any())

    def _settled_as_deterministic(self, level: Level) -> bool:
        """While no calls have disagreed, a loss that comes back a few times is enough."""
        moved = gaps(level.sums, self._all)
        if not ((moved < 0).any() and self.matters(level.sums, self._all)):
            return True
        # Examples that got better are called too: if the eval is flaky, they are as likely to show it.
        order = np.argsort(moved, kind="stable")
        order = order[~self.allowance.exempt[order] | self.calls.stuck[order]]
        fell, rose = order[moved[order] < 0], order[moved[order] > 0]
        movers = np.concatenate([fell[:MOST_CONFIRMED], rose[:MOST_CONFIRMED]])
        enough = 1 + min(5, max(2, math.ceil(MOST_CALLS / max(1, len(movers)))))
        movers = movers[(self._all[0, movers] < enough) & (self.allowance.each[movers] > 0)]
        certain = Shift.between(level.sums, self._own).p_drop <= _LOOKS[0][0] * self.share and not level.swung
        if len(movers) and self.allowance.total and not certain:
            self.wanted = np.bincount(movers[: self.allowance.total], minlength=self.calls.size)
            return True
        called_again = self._all[0, moved < 0].max() > 1
        if not called_again and (level.swung or swings(level.sums, self._all)):
            self.flaky = True
            return False
        self.record = level.sums
        if self.history.records:
            self.broken = moved < 0
        else:
            self.drop = Drop("repeated", level.sums, self._all)
        return True

    def _test_each(self, records: Records) -> None:
        """Calls an example that could be relied on until it passes once, or has failed too often for chance."""
        before, now = records.sums, self._all
        fell = gaps(before, now) < 0
        if not fell.any():
            return
        limit = _BROKEN * self.share / np.count_nonzero(variances(before + now) * in_both(before, now))
        failing = fell & (now[1] == 0) & (means(before) >= _RELIABLE)
        room = np.minimum(self.allowance.each, self.allowance.total) * failing
        self.broken = (fisher(before, now, fell) <= limit) & ((now[0] >= _FEWEST_FAILURES) | (room == 0))
        open_ = failing & ~self.broken
        best_case = fisher(before, np.array([now[0] + room, now[1]]), open_)
        decidable = np.flatnonzero(open_ & (room > 0) & (best_case <= limit))
        # With few calls left, they go to the best records, and are not spread too thin to decide any.
        most = max(1, self.allowance.total // _FEWEST_FAILURES)
        self.wanted = np.bincount(decidable[np.argsort(best_case[decidable])][:most], minlength=self.calls.size)
        self.suspects = open_ & ((before[1] == before[0]) | (now[0] >= _FEWEST_FAILURES))

    def _test_together(self) -> None:
        pool, calls, series = self.history.pool, self.calls, self.history.series
        before = pool.sums
        paired = (before[0] > 0) & (calls.asked > 0) & ~self.allowance.exempt
        stride = min(int(calls.asked.max()), MOST_CALLS // (len(_LOOKS) - 1))
        watched = _WATCHED if pool.alarmed else 1
        for look, (sure, dismissed) in enumerate(_LOOKS):
            now = calls.sums(series, look * stride)
            shift = Shift.for_drop(before, now)
            p_value = min(shift.p_drop, p_flips(before, now) if series.kind == "pass" else 1)
            if mean_gap(before, now) >= 0 or not self.matters(before, now):
                return
            missing = (calls.asked + (look + 1) * stride - calls.worked).clip(0) * paired
            last = look == len(_LOOKS) - 1
            cut_short = not last and not (paired.any() and self.allowance.covers(missing))
            if p_value <= (_ONLY_LOOK if cut_short else sure) * self.share * watched:
                self.drop = Drop("broad", before, now, p_value)
                return
            slides = [(slide.p_drop, runs) for runs, slide in pool.slides(shift).items()]
            if slides and min(slides)[0] <= _SLID * self.share and shift.p_drop <= _STILL_LOW:
                self.drop = Drop("slide", before, now, *min(slides))
                return
            if p_value > dismissed * self.share * min(2, watched):
                return
            if last or cut_short:
                self.doubt = Drop("broad", before, now, p_value)
                return
            if missing.any():
                self.repetition = missing
                return
