"""The calls of one launch, its own and its follow-ups, summed by example."""

from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.significance import variances
from vf_eval_pipeline.regression.tally import ERRED, FAILED, PASSED, Measure, Tally


class Series(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something that each call has a value for, and that has a history. A higher value is always better."""

    kind: Literal["pass", "score", "measured", "usage"]
    of: tuple[str, ...]  # A metric's identity, or a usage figure's name. A pass may be of any number of gates.
    soft: bool = False
    negated: bool = False

    @classmethod
    def passing(cls, gates: list[Measure]) -> "Series":
        return cls("pass", tuple(sorted(gate.identity for gate in gates)))

    @classmethod
    def about(cls, measure: Measure, kind: Literal["pass", "score", "measured"]) -> "Series":
        return cls(kind, (measure.identity,), not measure.blocks, kind == "score" and measure.better == "lower")

    @classmethod
    def spending(cls, name: str) -> "Series":
        return cls("usage", (name,), negated=True)

    @property
    def rows(self) -> int:
        """How many rows its sums have."""
        return 2 if self.kind in ("pass", "measured") else 4

    @property
    def decides(self) -> bool:
        return self.kind in ("pass", "score") and not self.soft


class Calls:
    """`tally` has the run's `own` calls first. `places` gives each of its examples' column, of `size` in all.

    An error says nothing of an example that also has a call that worked. Where none did, the errors are failures,
    unless `excuse_untried` is set and the example was not called again. The same goes for the errors of a gate.
    """

    def __init__(self, tally: Tally, own: int, places: Array, size: int, *, excuse_untried: bool = False) -> None:
        self.tally, self.own, self.size = tally, own, size
        self.example = places[tally.example]
        self.asked = np.bincount(self.example[:own], minlength=size)
        self.follow_ups = np.bincount(self.example[own:], minlength=size)
        self.worked = self.count(~tally.errored)
        self.stuck = (self.asked > 0) & (self.worked == 0)
        self._tried = (self.follow_ups > 0) | (not excuse_untried)
        self._usable = ~tally.errored | (self.stuck & self._tried)[self.example]
        self._rows = {(measure.identity, not measure.blocks): row for row, measure in enumerate(tally.measures)}
        self._sums: dict[tuple[Series, int | None], Array] = {}

    def count(self, chosen: Array) -> Array:
        return np.bincount(self.example[chosen], minlength=self.size)

    @property
    def gates(self) -> list[Measure]:
        return [measure for measure in self.tally.measures if measure.blocks]

    @cached_property
    def series(self) -> list[Series]:
        """All that this run has values for."""
        found = [Series.passing(self.gates), *map(Series.spending, self.tally.usage)]
        for measure in self.tally.measures:
            found += [Series.about(measure, "pass"), Series.about(measure, "score")]
            found += [Series.about(measure, "measured")] * measure.blocks
        return list(dict.fromkeys(found))

    def sums(self, series: Series, extra: int | None = None) -> Array:
        """Of all calls, or of as many for each example as the run itself made plus `extra`.

        A test over all examples needs the second, since follow-ups go mostly to the examples that failed.
        """
        extra = extra if self.own < self.tally.calls else None
        if (series, extra) not in self._sums:
            values = self.values(series)
            kept = self._usable & ~np.isnan(values)
            if extra is not None:
                kept &= self.turn < self.asked[self.example] + extra
            example, values = self.example[kept], values[kept]
            powers = [None, values] if series.rows == 2 else [None, values, square := values * values, square * values]
            self._sums[series, extra] = np.array([np.bincount(example, power, self.size) for power in powers], float)
        return self._sums[series, extra]

    @cached_property
    def repeated(self) -> int:
        """How many follow-ups nearly every example had."""
        if self.own == self.tally.calls:
            return 0
        return max(0, int(np.quantile((self.worked - self.asked)[self.asked > 0], 0.1, method="lower")))

    def disagree(self, series: Series) -> bool:
        """Whether two calls on one example differ, which is the only proof of flakiness."""
        return self.tally.calls > len(self.tally.ids) and bool(variances(self.sums(series)).any())

    def results(self, series: Series) -> Array:
        rows = [self._rows[identity, series.soft] for identity in series.of]
        worst: Array = self.tally.results[rows].max(axis=0) if rows else np.full(self.tally.calls, PASSED)
        return worst

    def values(self, series: Series) -> Array:
        """NaN for a call that has none."""
        errored = self.tally.errored
        if series.kind == "pass":
            results = self.results(series)
            # A call passes a set of gates that all skipped it, as its record does.
            passed = results == PASSED if len(series.of) == 1 else results <= PASSED
            failed, erred = (results == FAILED) | errored, results == ERRED
            if erred.any():
                failed |= erred & (self._tried & (self.count(~erred & ~errored) == 0))[self.example]
            return np.where(failed, 0, np.where(passed, 1, np.nan))
        if series.kind == "measured":
            values: Array = self.results(series) >= PASSED
        elif series.kind == "score":
            values = self.tally.scores[self._rows[series.of[0], series.soft]]
        else:
            values = self.tally.usage.get(series.of[0], np.full(len(errored), np.nan))
        return np.where(errored, np.nan, -values if series.negated else values)

    @cached_property
    def regular(self) -> Array:
        """Whether each call is one that worked, of as many as the run itself asked for."""
        regular: Array = ~self.tally.errored
        return regular & (self.turn < self.asked[self.example]) if self.own < self.tally.calls else regular

    @cached_property
    def turn(self) -> Array:
        """How many usable calls on the same example came before each call."""
        order = np.argsort(self.example, kind="stable")
        usable = self.count(self._usable)
        turn = np.empty(len(order), int)
        turn[order] = np.cumsum(self._usable[order]) - 1 - (np.cumsum(usable) - usable)[self.example[order]]
        return turn

    @cached_property
    def unjudged(self) -> Array:
        """Whether a gate's error left each call without a verdict."""
        erred: Array = self.results(Series.passing(self.gates)) == ERRED
        return erred

    @cached_property
    def passing_errors(self) -> int:
        """How many of the run's own calls met an error that is not held against their example."""
        return int(((self.tally.errored & ~self._usable) | self.unjudged)[: self.own].sum())
