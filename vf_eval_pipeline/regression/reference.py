"""The reference: what a run is compared with. It is a fold over earlier runs and acceptances, oldest first."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import field, structs

from vf_eval_pipeline.core.errors import UsageError, suggest
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.regression.calls import Calls, Series
from vf_eval_pipeline.regression.history import ErrorRate, History, swings
from vf_eval_pipeline.regression.packing import Array, Packed
from vf_eval_pipeline.regression.paired import EPSILON, Verdict
from vf_eval_pipeline.regression.significance import gaps, mean_gap, means, variances
from vf_eval_pipeline.regression.tally import FAILED, LATENCY, PASSED, Direction, Measure, Tally, find
from vf_eval_pipeline.regression.validity import why_invalid

_RUNS_NAMED = 30


@dataclass(frozen=True)
class PastRun:
    """`verdict` is what the adaptive rule said of it against this history, and None if it was never judged."""

    tally: Tally
    follow_ups: Tally | None = None
    verdict: Verdict | None = None


class Acceptance(Packed):
    """A person's word that these calls are the new normal. It holds them, so it can be committed as a file."""

    id: str  # An acceptance is applied once, where it first comes.
    tally: Tally
    follow_ups: Tally | None
    whole: bool
    records: dict[str, str] = field(default_factory=dict)  # For whoever reviews the file.
    note: str = ""

    @classmethod
    def of(cls, run: PastRun, examples: Iterable[str] | None = None, note: str = "") -> "Acceptance":
        """Accepts the whole run, or only these examples."""
        tally, more = run.tally, run.follow_ups
        if examples is None:
            return cls(tally.run_id, tally, more, True, note=note)
        wanted = sorted(set(examples))
        for name in set(wanted).difference(tally.ids):
            raise UsageError(f'The run {tally.run_id} has no example "{name}". {suggest(name, tally.ids)}')
        tally, more = tally.only(wanted), more and more.only(wanted)
        both = tally.plus(more)
        counts = zip(both.ids, np.bincount(both.example, both.passed), np.bincount(both.example), strict=True)
        records = {name: f"passed {passes:.0f} of {calls}" for name, passes, calls in counts}
        return cls(" ".join([tally.run_id, *wanted]), tally, more, False, records, note)


class RunCounts(WireStruct):
    run_id: str
    records: int
    passed: int

    @classmethod
    def of(cls, tally: Tally) -> "RunCounts":
        return cls(tally.run_id, tally.calls, int(tally.passed.sum()))


class Runs(msgspec.Struct, frozen=True):
    """The runs that a reference is made of."""

    count: int = 0
    ids: list[str] = field(default_factory=list)  # Of the latest, oldest first.
    newest: RunCounts | None = None

    def plus(self, run: RunCounts) -> "Runs":
        if run.run_id in self.ids:
            return structs.replace(self, newest=run)
        return Runs(self.count + 1, [*self.ids, run.run_id][-_RUNS_NAMED:], run)


class ExampleRecord(WireStruct):
    example_id: str
    passed: int
    calls: int

    def __str__(self) -> str:
        return f"passed {self.passed:,} of {self.calls:,}"


class Reference(Packed):
    """Each example's history. `after` returns a new one, so a stored reference can be continued at any time.

    Example:
        reference = Reference().after(PastRun(monday), PastRun(tuesday, verdict="no-regression"))
    """

    ids: list[str] = field(
        default_factory=list
    )  # Every example that a run ever brought, also those that have left the dataset.
    cases: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    keys: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    present: Array = field(default_factory=lambda: np.zeros(0, bool))  # Which of them the dataset is known to have.
    measures: list[Measure] = field(default_factory=list)  # Of the newest run.
    histories: list[History] = field(default_factory=list)
    errors: ErrorRate = ErrorRate()
    p95_ms: list[float] = field(default_factory=list)  # Of the first run, and of the latest that were judged.
    joined: Runs = Runs()
    joined_if_flaky: Runs = Runs()  # Also those whose losses may have been noise.
    left_out: list[str] = field(default_factory=list)  # The latest runs that did not join, since the last that did.
    accepted: list[str] = field(default_factory=list)
    by_name: bool = False

    def __post_init__(self) -> None:
        arrays = [self.cases, self.keys, self.present]
        for history in self.histories:
            parts = (part for part in (history.pool, history.level, history.records) if part)
            arrays += [value for part in parts for value in structs.astuple(part) if isinstance(value, np.ndarray)]
        if any(array.shape[-1:] != (len(self.ids),) for array in arrays):
            raise ValueError("Its columns do not fit each other")

    def __bool__(self) -> bool:
        return bool(self.joined.count)

    def after(self, *events: PastRun | Acceptance) -> "Reference":
        reference = self
        for event in events:
            reference = reference._after_run(event) if isinstance(event, PastRun) else reference._accepting(event)
        return reference

    def rescored(self, tally: Tally) -> "Reference":
        """With a history for each metric that has none, from the latest outputs as today's metrics score them."""
        reference, calls = self.meeting(tally, excuse_untried=True)
        for series in calls.series:
            if not reference.history(series):
                history = reference._started(series)
                history.accept(calls.sums(series), whole=True)
                if history.level:
                    history.level.flaky = calls.disagree(series)
        return reference

    def with_calls(self, tally: Tally) -> "Reference":
        """With further calls of the very agent that it stands for. They count whatever they show."""
        reference, calls = self.meeting(tally)
        reference.present, reference.measures = reference.present | (calls.asked > 0), calls.tally.measures
        for series in calls.series:
            history, now = reference.history(series) or reference._started(series), calls.sums(series)
            history.pool.earlier = history.pool.earlier + now
            if history.records:
                history.records.sums = history.records.sums + now
            if history.level:
                history.level.sums = history.level.sums + now
                history.level.flaky = history.level.flaky or bool(variances(now).any())
        if not self:
            passed = round(means(calls.sums(Series.passing(calls.gates))).sum())
            reference.joined = reference.joined_if_flaky = Runs().plus(RunCounts(tally.run_id, len(tally.ids), passed))
            reference.p95_ms = [p95_ms(calls)]
        return reference

    @property
    def flaky(self) -> bool:
        """Whether calls of one launch have ever disagreed about a gate."""
        return any(history.records and history.level and history.level.flaky for history in self.histories)

    @property
    def runs(self) -> Runs:
        return self.joined_if_flaky if self.flaky else self.joined

    def records(self) -> list[ExampleRecord]:
        """The record of each example of the dataset, on all gates together."""
        calls, passes = self.passes([measure for measure in self.measures if measure.blocks], flaky=self.flaky)
        return [ExampleRecord(self.ids[n], int(passes[n]), int(calls[n])) for n in np.flatnonzero(self.present)]

    def history(self, series: Series) -> History | None:
        return next((history for history in self.histories if history.series == series), None)

    def passes(self, gates: list[Measure], *, flaky: bool) -> Array:
        """The sums of passing these gates together. Without a history of just these, each example's worst gate's."""
        together = self.history(Series.passing(gates))
        worst = np.zeros((2, len(self.ids)))
        for history in [together] if together else [self.history(Series.passing([gate])) for gate in gates]:
            if history and history.level:
                sums = history.pool.sums if flaky else history.level.sums
                worst = np.where((worst[0] == 0) | ((sums[0] > 0) & (means(sums) < means(worst))), sums, worst)
        return worst

    def counts(self, gates: list[Measure]) -> dict[tuple[str, int], tuple[int, int]]:
        """Each example's calls and passes on just these gates, by its id and case. Empty if they have no history."""
        history = self.history(Series.passing(gates))
        sums = map(tuple, history.pool.sums.T.astype(int).tolist()) if history else ()
        return dict(zip(zip(self.ids, self.cases.tolist(), strict=True), sums, strict=False))

    def meeting(
        self, tally: Tally, follow_ups: Tally | None = None, *, excuse_untried: bool = False
    ) -> tuple["Reference", Calls]:
        """A copy that has a column for each of the run's examples, and the run's calls in those columns."""
        tally = self._in_our_terms(tally)
        places, ids, keys = find(self.keys, tally.keys), self.ids, self.keys
        cases, present = self.cases, self.present
        if len(unknown := np.flatnonzero(places < 0)):
            # An id that is made from an example's metadata or position changes while the example stays the same.
            spare: defaultdict[int, deque[int]] = defaultdict(deque)
            alike = np.isin(cases, tally.cases[unknown])
            alike[places[places >= 0]] = False
            for place in np.flatnonzero(alike).tolist():
                spare[int(cases[place])].append(place)
            ids = list(ids)
            for number, case in zip(unknown.tolist(), tally.cases[unknown].tolist(), strict=True):
                places[number] = place = spare[case].popleft() if spare.get(case) else len(ids)
                ids[place : place + 1] = [tally.ids[number]]
            keys, cases, present = (np.pad(old, (0, len(ids) - len(old))) for old in (keys, cases, present))
            keys[places], cases[places] = tally.keys, tally.cases
        histories = [history.widened(len(ids)) for history in self.histories]
        copy = structs.replace(self, ids=ids, keys=keys, cases=cases, present=present, histories=histories)
        return copy, Calls(tally.plus(follow_ups), tally.calls, places, len(ids), excuse_untried=excuse_untried)

    def _in_our_terms(self, tally: Tally) -> Tally:
        tally = tally.named_only() if self.by_name else tally
        known = {measure.identity: measure.better for measure in self.measures}
        measures = [
            measure
            if measure.better
            else structs.replace(measure, better=known.get(measure.identity) or _guess(tally, n))
            for n, measure in enumerate(tally.measures)
        ]
        return structs.replace(tally, measures=measures)

    def _after_run(self, run: PastRun) -> "Reference":
        judged, counts = run.verdict is not None, RunCounts.of(run.tally)
        if run.verdict in ("regression", "invalid"):
            return self._without(run, alarm=run.verdict == "regression")
        reference, calls = self.meeting(run.tally, run.follow_ups, excuse_untried=True)
        if not judged and why_invalid(calls, reference, len(self.ids)):
            return self._without(run, alarm=False)
        # A loss that nobody explained never lowers a `Level`. It counts only if the eval turns out to be flaky.
        lost = run.verdict != "no-regression" and reference._loses(calls)
        trusted = judged or not lost
        if trusted or self.flaky:
            reference._take_shape(calls, whole=judged)
        for series in calls.series:
            history, now = reference.history(series) or reference._started(series), calls.sums(series)
            history.add(now, calls.sums(series, calls.repeated), judged=judged)
            if level := history.level:
                level.swung = level.swung or swings(level.sums, now)
                level.flaky = level.flaky or (trusted and calls.disagree(series))
                level.add(now * (level.sums[0] == 0) if lost else now)
        if trusted:
            reference.joined = self.joined.plus(counts)
        if judged or not any(history.pool.watch for history in reference.histories if history.records):
            reference.joined_if_flaky = self.joined_if_flaky.plus(counts)
        reference.left_out = [] if reference.runs.newest is counts else [*self.left_out, counts.run_id][-_RUNS_NAMED:]
        errors = self.errors.after(calls.own, calls.passing_errors)
        # Errors that were never tried again may have been failures, so they do not count towards a time of errors.
        reference.errors = errors if judged or not errors.runs else self.errors
        if judged or not self:
            reference.p95_ms = [*self.p95_ms, p95_ms(calls)][-_RUNS_NAMED:]
        return reference

    def _without(self, run: PastRun, *, alarm: bool) -> "Reference":
        histories = [history.widened(len(self.ids)) for history in self.histories]
        for history in histories:
            if alarm and history.level:
                history.pool.alarm()
        return structs.replace(self, histories=histories, left_out=[*self.left_out, run.tally.run_id][-_RUNS_NAMED:])

    def _loses(self, calls: Calls) -> bool:
        """Whether the run is a regression if the eval is deterministic."""
        for series in calls.series:
            history = self.history(series)
            if history and history.records and history.level and gaps(history.level.sums, calls.sums(series)).min() < 0:
                return True
        for gate in calls.gates:
            history = self.history(series := Series.about(gate, "score"))
            graded = history and grades(gate) and history.level
            if graded and -mean_gap(graded.sums, calls.sums(series)) > gate.max_drop + EPSILON:
                return True
        return False

    def _accepting(self, acceptance: Acceptance) -> "Reference":
        if acceptance.id in self.accepted:
            return self
        tally, whole = acceptance.tally, acceptance.whole
        reference, calls = self.meeting(tally, acceptance.follow_ups)
        if whole and why_invalid(calls, reference, len(self.ids)):
            reference, calls = Reference().meeting(tally, acceptance.follow_ups)
        if whole:
            reference._take_shape(calls, whole=True)
            reference.histories = [history for history in reference.histories if history.series in calls.series]
            counts = RunCounts.of(tally)
            reference.joined = reference.joined.plus(counts)
            reference.joined_if_flaky = reference.joined_if_flaky.plus(counts)
            reference.errors = ErrorRate().after(calls.own, calls.passing_errors)
            reference.p95_ms, reference.left_out = [p95_ms(calls)], []
        for series in calls.series:
            if history := reference.history(series) or (whole and reference._started(series)):
                history.accept(calls.sums(series), whole=whole)
                if history.level and whole:
                    history.level.flaky = history.level.flaky or calls.disagree(series)
        # What was accepted cannot be worked out for a set of gates that the accepted run did not have.
        reference.histories = [h for h in reference.histories if len(h.series.of) == 1 or h.series in calls.series]
        reference.accepted = [*self.accepted, acceptance.id]
        return reference

    def _take_shape(self, calls: Calls, *, whole: bool) -> None:
        """Notes the run's examples and metrics. A gate that is gone keeps its history, in case it comes back."""
        self.present = (calls.asked > 0) | (self.present & (not whole))
        self.measures, self.by_name = calls.tally.measures, self.by_name or (calls.tally.by_name and not self)
        self.histories = [h for h in self.histories if len(h.series.of) == 1 or h.series in calls.series]

    def _started(self, series: Series) -> History:
        self.histories = [*self.histories, History.empty(series, len(self.ids))]
        return self.histories[-1]


def grades(measure: Measure) -> bool:
    """Whether its mean score can be a regression. Time and money are judged by their own thresholds."""
    return measure.severity == "gate" and measure.family != "ops" and measure.better != "neither"


def p95_ms(calls: Calls) -> float:
    """Of the run's own calls, by nearest rank as in its summary."""
    return float(np.sort(calls.tally.usage[LATENCY][: calls.own])[-(-95 * calls.own // 100) - 1])


def _guess(tally: Tally, row: int) -> Direction:
    """A report does not say which way a metric's threshold points, but its verdicts mostly do."""
    scores, results = tally.scores[row], tally.results[row]
    passing, failing = (scores[(results == result) & ~np.isnan(scores)] for result in (PASSED, FAILED))
    if len(passing) and len(failing):
        return "higher" if passing.mean() >= failing.mean() else "lower"
    return "neither" if len(passing) and passing.mean() < 0.5 else "higher"
