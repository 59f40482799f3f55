"""Finds the first bad commit of a flaky agent: a probability for each commit, and probes where they teach most.

Commits are numbered from 0, the good one. Counts have a row of calls, a row of passes, and a column for each
example.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.significance import gaps

SURE = 0.95
MOST_CALLS = 1000
MOST_PER_PROBE = 50  # Calls on one example at one commit.

_CERTAIN, _FEW_CALLS = 0.995, 60  # While it has been cheap, the search goes on until it is this sure.
_MOST_EXAMPLES, _MOST_FITTED = 200, 2000
_BATCH, _MOST_CHECKED, _MOST_CONFIRMED = 4, 8, 20
_AGAIN = 0.95  # A second example teaches more than one example twice.
_CHECKS = 3  # Calls on each side, before an example is said not to have fallen at the commit.
_FEWEST_BITS = 0.005  # A call that would tell less is not worth making.
_OUTSIDE, _NOWHERE = 0.1, 0.05  # Beforehand: that the good commit fails too, and that the bad one does not.

# An example has one of these chances to pass on a good commit, and keeps one of these shares of it on a bad one.
_CHANCES = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.975, 0.997])
_KEPT = np.array([1, 0.9, 0.8, 0.7, 0.5, 0.25, 0.005])
# Each kind of drop gives every share a weight: a few examples break, some fall, or all fall alike.
_KINDS = np.array(
    [
        [0.88, 0.005, 0.005, 0.005, 0.005, 0.01, 0.09],
        [0.64, 0.04, 0.04, 0.04, 0.08, 0.08, 0.08],
        *(np.full(len(_KEPT), 0.002) + 0.986 * np.eye(len(_KEPT))[1:]),
    ]
)
_KIND_WEIGHTS = np.array([0.3, 0.25, 0.12, 0.12, 0.08, 0.05, 0.04, 0.04])
_GOOD, _BAD = np.broadcast_arrays(_CHANCES[:, None], _CHANCES[:, None] * _KEPT)


class Finding(NamedTuple):
    first_bad: int  # 0 if the good commit fails too, and one past the last if none fails.
    confidence: float
    skipped: list[int]  # Commits just before it that could not be tried. Any of them may be the first.
    together: float  # The confidence in it or one of those.


@dataclass
class Bisection:
    """Calls nothing itself. `before` and `after` are calls from before the drop and after it, and may be zeros.

    Example:
        search = Bisection(65, before, after)
        while probe := search.wanted():
            search.add(probe[0], call(*probe))
        print(search.finding().first_bad)
    """

    commits: int
    before: Array
    after: Array
    probes: dict[int, Array] = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._blind = not self.after.any()  # Nothing says yet which examples moved.
        self._belief: tuple[Array, Array, Array] | None = None
        self._chosen: Array | None = None
        self._found: Finding | None = None  # From then on, calls only check it.
        self._checking = 0
        self._usual = _how_common(self.before[:, :_MOST_FITTED])

    def add(self, commit: int, counts: Array) -> None:
        self.probes[commit], self._belief = self.probes.get(commit, 0) + counts, None

    def needs(self, commit: int) -> bool:
        """Whether nothing can be found without trying this commit."""
        return commit == 0 or (self._blind and commit == self.commits - 1)

    def skip(self, commit: int) -> None:
        self.skipped.add(commit)
        self.probes.pop(commit, None)
        self._belief, self._found, self._checking = None, None, 0

    def moved(self) -> tuple[Array, Array]:
        """The examples that were called to find the commit; and, apart, those that fell but not at that commit."""
        called = sum((counts[0] for counts in self.probes.values()), np.zeros(self.before.shape[1]))
        order, elsewhere = np.argsort(-_bits(*self._believed()[1:]), kind="stable"), np.zeros(len(called), bool)
        if (ends := self._neighbours()) and all(end in self.probes for end in ends):
            old, new = (self.probes[end] for end in ends)
            elsewhere = self._clear_falls() & (np.minimum(old[0], new[0]) >= _CHECKS) & (gaps(old, new) >= 0)
        return order[((called > 2 * self._blind) & ~elsewhere)[order]], np.flatnonzero(elsewhere)

    def _neighbours(self) -> tuple[int, int] | None:
        """The last good commit that can be tried, and the first bad one."""
        first, _, skipped, together = self.finding()
        return (first - len(skipped) - 1, first) if 0 < first < self.commits and together >= SURE else None

    def _clear_falls(self) -> Array:
        """The first few examples that went from always passing to never."""
        old, new = self._ends()
        fell: Array = (gaps(old, new) == -1) & ((new[0] > 1) | self._blind)
        return fell & (np.cumsum(fell) <= _MOST_CHECKED)

    def _check(self) -> tuple[int, Array] | None:
        """Each clear fall is tried on both sides of the commit, since another commit may be its cause."""
        ends, clear = self._neighbours(), self._clear_falls()
        if not ends or clear.sum() < 2:
            return None
        old, new = (self.probes.get(end, np.zeros_like(self.before)) for end in ends)
        enough = np.where((old[0] > 0) & (new[0] > 0) & (gaps(old, new) >= 0), _CHECKS, 1) * clear
        lacking = [
            (end, (enough - counts[0]).clip(0).astype(int)) for end, counts in zip(ends, (old, new), strict=True)
        ]
        return next((probe for probe in lacking if probe[1].any()), None)

    def _fell(self) -> Array:
        fell: Array = gaps(*self._ends()) < 0
        return fell & (np.cumsum(fell) <= _MOST_CONFIRMED)

    def _ends(self) -> tuple[Array, Array]:
        return (self.probes[0], self.probes[self.commits - 1]) if self._blind else (self.before, self.after)

    def wanted(self) -> tuple[int, Array] | None:
        """The commit to try next, and how many calls to make there on each example. None once it is decided."""
        for end in (0, self.commits - 1) if self._blind else ():
            if end not in self.probes:
                return end, np.ones(self.before.shape[1], int)
        for end in (0, self.commits - 1) if self._blind and len(self.probes) == 2 else ():
            # One pass may have been luck, and no commit in between can tell that.
            if (lacking := (_CHECKS - self.probes[end][0]).clip(0).astype(int) * self._fell()).any():
                return end, lacking
        made = sum(counts[0].sum() for counts in self.probes.values()) - 2 * self.before.shape[1] * self._blind
        if made >= MOST_CALLS or self._checking > 2 * _CHECKS:
            return None
        if self._found or self.finding().together >= (_CERTAIN if made < _FEW_CALLS else SURE):
            self._found = self._found or self.finding()
            self._checking += 1
            return self._check()
        chances, good, bad = self._believed()
        best, is_bad = np.argmax(bits := _bits(good, bad)), np.cumsum(chances)[:-1].clip(0, 1)
        tells = _bits(good[best], bad[best], is_bad)
        commit = max(set(range(self.commits)) - self.skipped, key=lambda number: (tells[number], -number))
        bits = bits * (self.probes[commit][0] + _BATCH <= MOST_PER_PROBE if commit in self.probes else 1)
        calls = np.zeros(len(bits), int)
        while bits.max(initial=0) > _FEWEST_BITS and calls.sum() < _BATCH and calls @ bits < 0.7:
            calls[np.argmax(bits * _AGAIN**calls)] += 1
        return (commit, calls) if calls.any() else None

    def finding(self) -> Finding:
        if self._found:
            return self._found
        chances = self._believed()[0].copy()
        if self._blind:  # Without calls from before, "all are bad" and "none is" look alike.
            if not (gaps(self.probes[0], self.probes[self.commits - 1]) < 0).any():
                return Finding(self.commits, 1, [], 1)
            chances[0], chances[-1] = 0, chances[0] + chances[-1]
        groups: list[list[int]] = [[]]
        for commit in range(self.commits + 1):
            groups[-1].append(commit)
            groups += [[]] * (commit not in self.skipped)
        *skipped, first = best = max(groups, key=lambda group: chances[group].sum())
        return Finding(first, float(chances[first]), skipped, float(chances[best].sum()))

    def _believed(self) -> tuple[Array, Array, Array]:
        """Each commit's chance of being the first bad one, and each example's to pass before that and after."""
        if self._belief is None:
            chosen, tried = self._examples(), sorted(self.probes)
            # The first bad commit lies in one of the gaps between those that were tried.
            so_far = np.cumsum([np.zeros((2, len(chosen))), *(self.probes[n][:, chosen] for n in tried)], axis=0)
            good, bad = self.before[:, chosen] + so_far, self.after[:, chosen] + so_far[-1] - so_far
            fits = _log_chance(good, _GOOD) + _log_chance(bad, _BAD)  # By gap, example, chance and share.
            top = fits.max(axis=(2, 3), keepdims=True)
            fits = np.exp(fits - top) * self._usual[:, None]
            by_kind = fits.sum(axis=2) @ _KINDS.T
            logs = np.log(by_kind).sum(axis=1) + top.sum(axis=(1, 2, 3))[:, None]
            weights = np.exp(logs - logs.max()) * _KIND_WEIGHTS  # By gap and kind.
            gap = np.searchsorted(tried, np.arange(self.commits + 1))
            prior = np.array(
                [_OUTSIDE, *[(1 - _OUTSIDE - _NOWHERE) / (self.commits - 1)] * (self.commits - 1), _NOWHERE]
            )
            chances = prior * weights.sum(axis=1)[gap]
            weights *= np.bincount(gap, prior, len(weights))[:, None] / chances.sum()
            cells = np.einsum("gecs,gek,ks->ecs", fits, weights[:, None] / by_kind, _KINDS, optimize=True)
            passing = np.full(self.before.shape, 0.5)
            passing[:, chosen] = (cells * _GOOD).sum(axis=(1, 2)), (cells * _BAD).sum(axis=(1, 2))
            self._belief = chances / chances.sum(), passing[0], passing[1]
        return self._belief

    def _examples(self) -> Array:
        """Those that moved most, which are all that is called."""
        if self._chosen is None:
            old, new = self._ends()
            fell = (old[1] + 0.5) / (old[0] + 1) - (new[1] + 0.5) / (new[0] + 1)
            known = np.flatnonzero((old[0] > 0) & (new[0] > 0))
            self._chosen = known[np.argsort(-fell[known], kind="stable")[:_MOST_EXAMPLES]]
        return self._chosen


def _how_common(counts: Array) -> Array:
    """The share of the examples that has each chance. Twelve passes mean more where most examples always pass."""
    logs = _log_chance(counts[None], _CHANCES[:, None])[0, :, :, 0]
    fits, shares = np.exp(logs - logs.max(axis=1, keepdims=True)), np.full(len(_CHANCES), 1 / len(_CHANCES))
    for _ in range(30):
        weighed = fits * shares
        shares = (weighed / weighed.sum(axis=1, keepdims=True)).sum(axis=0) + 0.5
        shares /= shares.sum()
    return shares


def _log_chance(counts: Array, chances: Array) -> Array:
    calls, passes = counts[:, 0, :, None, None], counts[:, 1, :, None, None]
    logs: Array = passes * np.log(chances) + (calls - passes) * np.log1p(-chances)
    return logs


def _bits(good: Array, bad: Array, is_bad: Array | float = 0.5) -> Array:
    """What one call tells of a commit, given its chance to pass on either kind."""

    def entropy(chance: Array) -> Array:
        bits: Array = -chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance)
        return bits

    told: Array = entropy(good + (bad - good) * is_bad) - entropy(good) * (1 - is_bad) - entropy(bad) * is_bad
    return told.clip(0)
