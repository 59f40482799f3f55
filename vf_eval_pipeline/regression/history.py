"""What earlier runs showed of one series, read in three ways for three questions.

- `Level`: what must each example do, if the eval is deterministic?
- `Records`: which examples can be relied on, if it is flaky?
- `Pool`: how well do the examples do together?

All three are kept, since a run that was never followed up cannot tell a flaky example from a changed one.
No array is changed in place, so a copy of a history is cheap.
"""

from typing import Self

import msgspec
import numpy as np
from msgspec import field, structs

from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.significance import Shift, fisher, gaps, means

WINDOWS = (3, 7, 14)  # A slide is looked for over this many runs.
SUSPICIOUS = 0.2  # The p-value under which a drop is worth a second look.

_CERTAIN = 0.001
_BEYOND_LUCK = 0.01
_MENDED, _MENDED_CALLS = 0.002, 3
_GAINED, _GAINING = 0.0005, 0.3
_WATCHED_RUNS = 2  # After a regression, no run joins the pool until this many were as good as it.
_SWING = 3  # Examples that moved up, and as many down.


class _PerExample(msgspec.Struct, rename="camel", eq=False):
    def widened(self, size: int) -> Self:
        """A copy, with empty columns for new examples."""
        short = {
            name: np.pad(value, [(0, 0)] * (value.ndim - 1) + [(0, size - value.shape[-1])])
            for name, value in structs.asdict(self).items()
            if isinstance(value, np.ndarray) and value.shape[-1] < size
        }
        return structs.replace(self, **short)


def swings(before: Array, now: Array) -> bool:
    """Whether examples moved both ways, as noise moves them. It is a hint, and no proof."""
    moved = gaps(before, now)
    return bool(min((moved > 0).sum(), (moved < 0).sum()) >= _SWING)


class Level(_PerExample):
    """Each example's calls since its result last changed. A gain counts at once."""

    sums: Array
    flaky: bool = False  # Calls of one launch have disagreed, so this reading no longer applies.
    swung: bool = False

    def add(self, now: Array) -> None:
        """Examples that moved take their new result, unless the mean fell: small falls must not add up."""
        moved = gaps(self.sums, now)
        taken = (moved != 0) & (moved.sum() >= 0)
        self.sums = np.where(taken, now, self.sums + now * (moved == 0))

    def accept(self, now: Array) -> None:
        self.sums = np.where((gaps(self.sums, now) != 0) | (self.sums[0] == 0), now, self.sums)


class Records(_PerExample):
    """How often each example passed."""

    sums: Array
    streak: Array  # Its latest passes in a row.
    unconfirmed: Array  # Its latest failures in a row, if unjudged or its first. They wait outside `sums`.

    def add(self, now: Array, *, judged: bool) -> Array:
        """Returns which examples were mended, and so begin a new record."""
        calls, passes = now
        spotless = (self.sums[0] > 1) & (self.sums[1] == self.sums[0])
        waits = (passes == 0) & (spotless | (not judged))
        settled = (calls > 0) & ~waits
        failures = np.array([self.unconfirmed, np.zeros(len(calls))])
        # An example that was broken for a while, and passes again, is not made less reliable by that.
        was_broken = fisher(self.sums, failures, (passes > 0) & (self.unconfirmed > 1)) <= _BEYOND_LUCK
        self.sums = self.sums + (now + failures * ~was_broken) * settled
        self.unconfirmed = (self.unconfirmed + calls) * ~settled
        self.streak = (self.streak + calls) * (passes == calls)
        streak = np.array([self.streak, self.streak])
        could_be = (calls > 0) & (self.streak >= _MENDED_CALLS) & (self.sums[1] < self.sums[0])
        mended: Array = fisher(streak, self.sums - streak, could_be) <= _MENDED
        self.sums = np.where(mended, streak, self.sums)
        return mended

    def restart(self, now: Array, which: Array) -> None:
        self.sums = np.where(which, now, self.sums)
        self.streak = np.where(which, now[0] * (now[0] == now[1]), self.streak)
        self.unconfirmed = self.unconfirmed * ~which


class Pool(_PerExample):
    """Every call since the level last changed. Nothing ages out, so a slow slide cannot take the bar with it."""

    earlier: Array
    rising: Array  # The latest runs, while they look better than `earlier`.
    held: Array  # Runs that nobody judged, while together they look worse. They are not part of `sums`.
    rising_runs: int = 0
    held_runs: int = 0
    watch: int = 0  # Above 0 while a regression stands, and shortly after.
    alarmed: bool = False  # A regression was found, and no gate has passed since.
    trail: list[tuple[Shift, float]] = field(
        default_factory=list
    )  # Each recent run against all before it, with how many calls those were.

    @property
    def sums(self) -> Array:
        sums: Array = self.earlier + self.rising
        return sums

    def slides(self, shift: Shift) -> dict[int, Shift]:
        """The last few runs against those before them, by their number, if `shift` is that of one more run.

        Each run's shift is independent of the others, and with these weights their sum is that very test.
        """
        steps = [(step, 1 / behind) for step, behind in (*self.trail, (shift, _depth(self.sums)))]
        return {runs: Shift.weighted(steps[-runs:]) for runs in {min(size, len(steps)) for size in WINDOWS} - {1}}

    def add(self, now: Array, even: Array) -> None:
        """Adds a run that passed the gate. `even` is without the follow-ups that only some examples had.

        A run that passes after a regression may be a lucky retry, and those would wear the bar down night by night.
        """
        shift, self.alarmed = Shift.for_drop(self.sums, even), False
        if self.watch:
            self.earlier = self.earlier + now * (self.sums[0] == 0)
            self.watch -= shift.total >= 0
        else:
            self._join(now, even, shift)
        self._release()

    def offer(self, now: Array) -> None:
        """Adds a run that nobody judged, once it and those held with it no longer look worse.

        To drop each run that looks bad would flatter the reference, and to add each would let it sink.
        """
        sums = self.sums
        new = sums[0] == 0
        self.earlier = self.earlier + now * new
        held, runs = self.held + now * ~new, self.held_runs + 1
        shift = Shift.for_drop(sums, held)
        if shift.p_drop <= _CERTAIN:
            self.alarm()
        elif (runs > _WATCHED_RUNS and shift.total >= 0) if self.watch else shift.p_drop > SUSPICIOUS:
            self._join(held, held, shift)
            self.watch, self.alarmed = 0, False
            self._release()
        else:
            self.held, self.held_runs = held, runs

    def alarm(self) -> None:
        self.watch, self.alarmed = _WATCHED_RUNS, True
        self._release()

    def restart(self, now: Array, which: Array) -> None:
        if which.any():
            self.earlier = np.where(which, now, self.earlier)
            self.rising, self.held = self.rising * ~which, self.held * ~which

    def accept(self, now: Array) -> None:
        self.earlier, self.rising = np.where(now[0] > 0, now, self.sums), np.zeros_like(now)
        self.rising_runs, self.watch, self.alarmed, self.trail = 0, 0, False, []
        self._release()

    def _release(self) -> None:
        if self.held_runs:
            self.held, self.held_runs = np.zeros_like(self.held), 0

    def _join(self, now: Array, even: Array, shift: Shift) -> None:
        before = self.sums
        if before[0].any():
            self.trail = [*self.trail, (shift, _depth(before))][1 - WINDOWS[-1] :]
        alone = Shift.between(before, even).p_gain
        together = Shift.between(self.earlier, self.rising + even).p_gain if self.rising_runs else 1
        if min(together, alone) > _GAINING:
            self.earlier, self.rising, self.rising_runs = before + now, np.zeros_like(now), 0
        elif alone < together:
            self.earlier, self.rising, self.rising_runs = before, now, 1
        elif together > _GAINED:
            self.rising, self.rising_runs = self.rising + now, self.rising_runs + 1
        else:
            # The gain held. An example that always passed had nothing to gain, and keeps its calls.
            level = self.rising + now
            kept = (level[0] == 0) | ((means(self.earlier) == 1) & (len(now) == 2))
            self.earlier, self.rising = level + self.earlier * kept, np.zeros_like(now)
            self.rising_runs, self.trail = 0, []


def _depth(sums: Array) -> float:
    """How many calls an example has, on average."""
    return max(1.0, float(sums[0].sum() / max(1, np.count_nonzero(sums[0]))))


class History(msgspec.Struct, eq=False, omit_defaults=True):
    series: Series
    pool: Pool
    level: Level | None = None  # Only for a series that decides the verdict,
    records: Records | None = None  # and this only for its passes.

    @classmethod
    def empty(cls, series: Series, size: int) -> "History":
        sums, counts = np.zeros((series.rows, size)), np.zeros(size)
        level = Level(sums) if series.decides else None
        records = Records(sums, counts, counts) if level and series.kind == "pass" else None
        return cls(series, Pool(sums, sums, sums), level, records)

    def widened(self, size: int) -> "History":
        level, records = self.level and self.level.widened(size), self.records and self.records.widened(size)
        return History(self.series, self.pool.widened(size), level, records)

    def add(self, now: Array, even: Array, *, judged: bool) -> None:
        """Adds a run to the two readings for a flaky eval."""
        if judged:
            self.pool.add(now, even)
        else:
            self.pool.offer(now)
        if self.records and (judged or not self.pool.watch):
            mended = self.records.add(now, judged=judged)
            self.pool.restart(self.records.sums, mended)

    def accept(self, now: Array, *, whole: bool) -> None:
        """Makes these calls the new normal of their examples."""
        called = now[0] > 0
        if self.level:
            self.level.accept(now)
        if self.records:
            # Examples that still pass keep their record, unless the drop reaches beyond those that plainly broke.
            rest = (now[1] > 0) | (now[0] < _MENDED_CALLS)
            broad = whole and Shift.between(self.pool.sums, now * rest).p_drop <= 0.05
            self.records.restart(now, called & (broad | (now[1] < now[0]) | (self.records.sums[1] == 0)))
        if whole:
            self.pool.accept(now)
        else:
            self.pool.restart(now, called)


class ErrorRate(msgspec.Struct, frozen=True):
    """How often calls meet an error that passes, as (calls, errors)."""

    usual: tuple[int, int] = (0, 0)
    lately: tuple[int, int] = (0, 0)  # In the latest runs, each of which was above the usual rate.
    runs: int = 0

    def after(self, calls: int, errors: int) -> "ErrorRate":
        (usual_calls, usual_errors), (late_calls, late_errors) = self.usual, self.lately
        if errors * usual_calls > usual_errors * calls:
            return ErrorRate(self.usual, (late_calls + calls, late_errors + errors), self.runs + 1)
        if self.p_value <= _CERTAIN:  # An outage has ended, and is no part of what is usual.
            late_calls = late_errors = 0
        return ErrorRate((usual_calls + late_calls + calls, usual_errors + late_errors + errors))

    @property
    def p_value(self) -> float:
        usual, lately = (np.array(counts, float)[:, None] for counts in (self.usual, self.lately))
        return Shift.between(usual, lately).p_gain if self.runs else 1.0

    @property
    def stays_high(self) -> bool:
        return self.runs >= WINDOWS[0] and self.p_value <= _CERTAIN
