"""The adaptive rule: decides whether a run is worse than its reference, and asks for the calls that it needs."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.regression.explanation import Explanation, Groups
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.paired import EPSILON
from vf_eval_pipeline.regression.reference import Reference, grades
from vf_eval_pipeline.regression.significance import gaps, is_graded, mean_gap, variances
from vf_eval_pipeline.regression.tally import Measure, Tally
from vf_eval_pipeline.regression.trial import MOST_CALLS, Allowance, Trial
from vf_eval_pipeline.regression.validity import mostly_errors, unanswered, why_invalid

_RETRIES = 5  # Of a call that errs. Fewer where the example never passed, or where most calls err.
_OUTAGE_RETRIES = 2


class Terms(NamedTuple):
    """What a `Decision` takes beside the calls."""

    tolerances: Tolerances = Tolerances()
    max_follow_ups: int | None = None
    never_call: Collection[str] = ()
    share: float = 1  # Its part of the error rate.


class Decision:
    """Calls nothing itself. `max_follow_ups` is by default four times the run's own calls, and at least 50.

    Example:
        decision = Decision(reference, tally)
        while wanted := decision.wanted():
            decision.add(call_again(wanted))
        comparison = decision.comparison()
    """

    def __init__(
        self,
        reference: Reference,
        tally: Tally,
        *,
        tolerances: Tolerances | None = None,
        max_follow_ups: int | None = None,
        never_call: Collection[str] = (),
        share: float = 1,
    ) -> None:
        self._share = share
        self._known, self._tally, self._tolerances = len(reference.ids), tally, tolerances or Tolerances()
        self._reference, self._calls = reference.meeting(tally)
        self._most = max(50, 4 * tally.calls) if max_follow_ups is None else max_follow_ups
        self._barred = np.zeros(self._calls.size, bool)
        if barred := set(never_call):
            self._barred = np.array([name in barred for name in self._reference.ids])
        self._granted = np.zeros(self._calls.size, int)
        self._asking = np.zeros(self._calls.size, int)
        self._made: list[Tally] = []

    def wanted(self) -> dict[str, int]:
        """How many more calls to make on which examples. Empty once more calls could not change the verdict."""
        self._asking = self._next_calls()
        return {self._reference.ids[place]: int(self._asking[place]) for place in np.flatnonzero(self._asking)}

    def add(self, follow_ups: Tally) -> None:
        """Takes the calls that were made. Any that were wanted and not made count as spent."""
        self._made.append(follow_ups)
        self._reference, self._calls = self._reference.meeting(self._tally, self.follow_ups)
        self._granted = np.maximum(self._granted + self._asking, self._calls.follow_ups)
        self._asking = np.zeros(self._calls.size, int)

    @property
    def follow_ups(self) -> Tally | None:
        """All follow-up calls so far, to be kept with the run."""
        if not self._made:
            return None
        together = self._tally.without_calls()
        for tally in self._made:
            together = together.plus(tally)
        self._made = [together]
        return together

    def comparison(self, slices: Mapping[str, Groups] | None = None) -> Comparison | None:
        """The verdict on the calls so far. None for a valid run that has no reference, and so starts the history.

        `slices` has, for each metadata key to break the change down by, what `analysis.slices.groups_of` gives.
        """
        invalid = why_invalid(self._calls, self._reference, self._known)
        had_gates = any(measure.blocks for measure in self._reference.measures)
        if not invalid and self._reference and had_gates and self._calls.gates and not self._shared_gates():
            invalid = ["The run shares no gate with the reference, whose outputs were not scored again."]
        if not (invalid or self._reference):
            return None
        spent = Allowance(np.zeros(self._calls.size, int), 0, self._allowance().exempt)
        trials = [] if invalid else self._trials(spent)
        explanation = Explanation(self._reference, self._known, self._calls, trials, self._tolerances, self._flaky())
        return explanation.comparison(invalid, slices or {})

    def _allowance(self) -> Allowance:
        calls = self._calls
        each = (MOST_CALLS - self._granted).clip(0) * ((calls.asked > 0) & ~self._barred)
        exempt = self._barred | calls.stuck | (calls.follow_ups >= MOST_CALLS)
        return Allowance(each, max(0, self._most - int(self._granted.sum())), exempt)

    def _next_calls(self) -> Array:
        allowance, nothing = self._allowance(), np.zeros(self._calls.size, int)
        if (retries := within(self._retries(), allowance)).any():
            return retries
        if not self._reference or why_invalid(self._calls, self._reference, self._known):
            return nothing
        trials = self._trials(allowance)
        if any(trial.regressed for trial in trials):
            return nothing
        # Single examples come first: they are cheap, and their calls count towards a repetition.
        for wishes in ([trial.wanted for trial in trials], [trial.repetition for trial in trials]):
            if (wanted := within(np.max([nothing, *wishes], axis=0), allowance)).any():
                return wanted
        return nothing

    def _retries(self) -> Array:
        """A call that erred is made again before anything is decided."""
        calls = self._calls
        missing = unanswered(calls)
        if not missing.any():
            return missing
        if mostly_errors(calls):
            tries: Array | int = _OUTAGE_RETRIES
        else:
            before = self._reference.passes(self._shared_gates(), flaky=self._reference.flaky)
            tries = np.where((before[0] > 0) & (before[1] == 0), 1, _RETRIES) * bool(self._reference)
        wanted: Array = np.minimum(missing, (tries * calls.asked - self._granted).clip(0))
        return wanted

    def _shared_gates(self) -> list[Measure]:
        return [gate for gate in self._calls.gates if self._reference.history(Series.passing([gate]))]

    def _flaky(self) -> bool:
        return self._reference.flaky or any(self._calls.disagree(Series.passing([g])) for g in self._shared_gates())

    def _trials(self, allowance: Allowance) -> list[Trial]:
        """All shared gates together, each by itself, and each graded score."""
        calls, gates, tolerances = self._calls, self._shared_gates(), self._tolerances
        main = Series.passing(gates)
        overall = tolerances.pass_rate_drop_threshold
        each = tolerances.metric_pass_rate_drop_threshold or overall
        tests: dict[Series, Callable[[Array, Array], bool]] = {}
        for gate in gates:
            tests[Series.passing([gate])] = partial(_beyond_tolerance, tolerances, each)
            if grades(gate):
                tests[Series.about(gate, "score")] = partial(_beyond_max_drop, gate.max_drop)
        tests[main] = partial(_beyond_tolerance, tolerances, min(overall, each) if main in tests else overall)
        histories = [history for series in tests if (history := self._reference.history(series))]
        histories = [h for h in histories if h.records or is_graded(h.pool.sums + calls.sums(h.series))]
        varying = sum(h.series != main and bool(variances(h.pool.sums + calls.sums(h.series)).any()) for h in histories)
        flaky = self._flaky()
        return [
            Trial(
                history,
                calls,
                allowance,
                tests[history.series],
                share=self._share * (1 if history.series == main else 0.5 / max(1, varying)),
                flaky=flaky or bool(history.level and history.level.flaky) or calls.disagree(history.series),
            )
            for history in sorted(histories, key=lambda history: history.series != main)
        ]


def within(wanted: Array, allowance: Allowance) -> Array:
    """As many of the wanted calls as are allowed."""
    so_far: Array = np.cumsum(np.minimum(wanted, allowance.each)).clip(max=allowance.total)
    return np.diff(so_far, prepend=0)


def _beyond_max_drop(max_drop: float, before: Array, now: Array) -> bool:
    return -mean_gap(before, now) > max_drop + EPSILON


def _beyond_tolerance(tolerances: Tolerances, allowed: float, before: Array, now: Array) -> bool:
    if not allowed:
        return True
    return tolerances.exceeded(allowed, -mean_gap(before, now), round(-(gaps(before, now) * now[0]).sum()))
