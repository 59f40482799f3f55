"""Whether a difference on the same examples is more than noise.

The functions take *sums*: an array with a column for each example. Its rows are the number of calls and the sum of
their values, and for scores also the sums of squares and of cubes. A pass is 1 and a failure 0.
"""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.tally import LATENCY

BEYOND_NOISE = 0.005  # The p-value under which a gain, or a change in cost or time, is taken as real.

_JITTER_MS = 5
_ROUNDING = 1e-12  # Of a mean square: a variance under that is no variance.


def means(sums: Array) -> Array:
    """0 for an example without calls."""
    values: Array = sums[1] / np.maximum(sums[0], 1)
    return values


def in_both(before: Array, now: Array) -> Array:
    shared: Array = (before[0] > 0) & (now[0] > 0)
    return shared


def gaps(before: Array, now: Array) -> Array:
    """How far each example's mean moved, and 0 unless both sides have it."""
    then = means(before)
    moved = means(now) - then
    return np.where(in_both(before, now) & (abs(moved) > 1e-9 * (1 + abs(then))), moved, 0)


def mean_gap(before: Array, now: Array) -> float:
    return float(gaps(before, now).sum() / max(1, in_both(before, now).sum()))


def mean_pair(before: Array, now: Array) -> tuple[float, float]:
    """The mean of each side, over the examples that both have."""
    shared = in_both(before, now)
    return float(means(before)[shared].mean()), float(means(now)[shared].mean())


def variances(sums: Array) -> Array:
    """Of each example's calls, and exactly 0 where they all agree."""
    mean = means(sums)
    square = mean if len(sums) == 2 else sums[2] / np.maximum(sums[0], 1)
    variance = square - mean * mean
    return np.where(variance > _ROUNDING * square, variance, 0)


def is_graded(scores: Array) -> bool:
    """A score that is only ever 0 or 1 says no more than its gate's passes."""
    return bool((abs(scores[1]) != scores[2]).any())


class Shift(msgspec.Struct, array_like=True, frozen=True):
    """The Cochran-Mantel-Haenszel statistic, with the example as the stratum.

    If nothing changed, any of an example's calls could as well have been made now. `total` is how far the sum of the
    calls now is from what that would give on average, and `variance` and `third` are its moments.
    """

    total: float
    variance: float
    third: float
    step: float  # About what one call changes the total by.

    @classmethod
    def between(cls, before: Array, now: Array, weights: Array | float = 1) -> "Shift":
        """The weights must not depend on which side a call is on."""
        pooled = before + now
        calls, mean, variance = pooled[0], means(pooled), variances(pooled)
        chance = before[0] * now[0] / np.maximum(calls - 1, 1) * variance
        if not (plain := chance.sum()):
            return cls(0.0, 0.0, 0.0, 0.0)
        if len(pooled) == 2:
            lopsided, step = 1 - 2 * mean, 1.0
        else:
            third = pooled[3] / np.maximum(calls, 1) - mean * (3 * variance + mean * mean)
            lopsided, step = third / np.where(variance > 0, variance, 1), float(abs(gaps(before, now)).max())
        spread = chance * weights * weights
        tilt = spread * weights * lopsided * (before[0] - now[0]) / np.maximum(calls - 2, 1)
        total = ((now[1] - now[0] * mean) * weights).sum()
        return cls(float(total), float(spread.sum()), float(tilt.sum()), step * math.sqrt(spread.sum() / plain))

    @classmethod
    def for_drop(cls, before: Array, now: Array) -> "Shift":
        """A failure says more where the example mostly passes, so here it counts up to about four times as much."""
        return cls.between(before, now, 1 / (1.3 - means(before + now)) if len(now) == 2 else 1)

    @classmethod
    def weighted(cls, shifts: Iterable[tuple["Shift", float]]) -> "Shift":
        parts = [(s.total * w, s.variance * w**2, s.third * w**3, s.step * w) for s, w in shifts]
        totals, spreads, thirds, steps = zip(*parts, strict=True)
        return cls(sum(totals), sum(spreads), sum(thirds), min(steps))

    @property
    def p_drop(self) -> float:
        return self._tail(-1)

    @property
    def p_gain(self) -> float:
        return self._tail(1)

    def _tail(self, side: int) -> float:
        """A normal curve takes one failure after 10 passes for 1 in 1,000. A gamma curve of the right skew does not."""
        if self.variance <= 0:
            return 1.0
        z = (side * self.total - self.step / 2) / math.sqrt(self.variance)
        skew = side * self.third / self.variance**1.5
        if skew > 1e-6 and z > 0:
            z = min(z, 6 / skew * ((1 + z * skew / 2) ** (1 / 3) - 1) + skew / 6)  # Wilson and Hilferty.
        return math.erfc(z / math.sqrt(2)) / 2


def _log_choose(n: Array, k: Array) -> Array:
    """Minus infinity where there is no way to choose."""
    n, k = n.astype(int), k.astype(int)
    factorials = np.concatenate([[0], np.log(np.arange(1, n.max(initial=0) + 1)).cumsum()])
    safe = np.minimum(np.maximum(k, 0), n)
    return np.where(safe == k, factorials[n] - factorials[safe] - factorials[n - safe], -np.inf)


def fisher(before: Array, now: Array, where: Array) -> Array:
    """Fisher's exact test: each example's chance of so few passes now, if nothing changed. 1 outside `where`."""
    chances = np.ones(len(where))
    if where.any():
        (calls, passes), (drawn, seen) = (before + now)[:, where], now[:, where]
        fewer = np.arange(seen.max() + 1)[:, None]
        ways = _log_choose(passes, fewer) + _log_choose(calls - passes, drawn - fewer) - _log_choose(calls, drawn)
        chances[where] = (np.exp(ways) * (fewer <= seen)).sum(axis=0)
    return chances


def p_flips(before: Array, now: Array) -> float:
    """At most this is the chance that so many examples passed every call before and none now, if nothing changed.

    A few that break together show here after one earlier run, when flaky ones would hide them in the total.
    """
    could = in_both(before, now) & (before[1] + now[1] == before[0])
    flips = int((could & (now[1] == 0)).sum())
    if flips < 2:
        return 1.0
    chance = np.exp(-_log_choose(before[0, could] + now[0, could], now[0, could])).mean()
    ways = _log_choose(np.array([could.sum()]), np.array([flips]))[0]
    return math.exp(min(0, ways + flips * math.log(max(chance, 1e-300))))


def rose(figure: str, before: Array, now: Array, level: float = BEYOND_NOISE) -> bool:
    """Whether cost, tokens or time rose beyond noise, by a one-sided t test of each example's relative change."""
    shared = in_both(before, now)
    old, new = abs(means(before)[shared]), abs(means(now)[shared])
    changes = (new - old) / np.maximum(new + old, 1e-300)
    freedom = len(changes) - 1
    # A busy machine moves all calls of a run by a few milliseconds, which no test on the calls can see through.
    if freedom < 1 or changes.mean() <= 1e-9 or (new - old).mean() <= _JITTER_MS * (figure == LATENCY):
        return False
    t_squared = changes.mean() ** 2 * len(changes) / max(changes.var(ddof=1), 1e-18)
    z = math.sqrt(freedom * math.log1p(t_squared / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)  # Wallace.
    return math.erfc(z / math.sqrt(2)) / 2 <= level
