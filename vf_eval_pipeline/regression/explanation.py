"""Turns what the trials found into a `Comparison`, with its reasons in plain words."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vf_eval_pipeline.analysis.slices import NONE
from vf_eval_pipeline.core.text import count, percent, preview
from vf_eval_pipeline.regression.calls import Calls, Series
from vf_eval_pipeline.regression.comparison import (
    SPELLED_OUT,
    ComparedWith,
    Comparison,
    DatasetChange,
    ExampleChange,
    FollowUps,
    Kind,
    SliceDelta,
    in_order,
    named,
    ranked,
)
from vf_eval_pipeline.regression.deltas import BudgetDelta, MetricDelta, Tolerances
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.paired import Paired, Verdict, estimate
from vf_eval_pipeline.regression.reference import Reference, p95_ms
from vf_eval_pipeline.regression.significance import BEYOND_NOISE, Shift, gaps, in_both, mean_pair, means, rose
from vf_eval_pipeline.regression.tally import LATENCY, USAGE, Measure
from vf_eval_pipeline.regression.trial import Drop, Trial

Groups = Mapping[str, tuple[str, ...]]  # The slices of each example, by its id.

_NOTABLE = 0.05  # A rise in cost or time under this share is not named.


@dataclass
class Explanation:
    reference: Reference  # It has met the run, and had `known` examples before.
    known: int
    calls: Calls
    trials: list[Trial]
    tolerances: Tolerances
    flaky: bool

    def __post_init__(self) -> None:
        self.flaky = self.flaky or any(trial.flaky and trial.history.records for trial in self.trials)
        gates = [gate for gate in self.calls.gates if self.reference.history(Series.passing([gate]))]
        self._main = Series.passing(gates)
        self._before, self._now = self.reference.passes(gates, flaky=self.flaky), self.calls.sums(self._main, 0)

    def comparison(self, invalid: list[str], slices: Mapping[str, Groups]) -> Comparison:
        calls, before, now = self.calls, self._before, self._now
        findings = [] if invalid else list(self._findings())
        paired = _paired(before, now)
        doubts = [] if invalid or findings else list(self._doubts(paired))
        verdict: Verdict = "regression" if findings else "inconclusive" if doubts else "no-regression"
        paired.verdict = verdict = "invalid" if invalid else verdict
        runs = self.reference.joined_if_flaky if self.flaky else self.reference.joined
        passed, then, moved = int(calls.tally.passed[: calls.own].sum()), runs.newest, gaps(before, now)
        gained = Shift.between(before, now).p_gain <= BEYOND_NOISE if self.flaky else moved.sum() > 0
        newly_failing = {*self._ids((moved < 0) & (means(before) == 1)), *(row.example_id for row in self._broken)}
        followed = int(calls.follow_ups.sum())
        return Comparison(
            kind="eval-report-comparison",
            current_run_id=calls.tally.run_id,
            baseline_run_id=then.run_id if then else "",
            verdict=verdict,
            regressed=verdict == "regression",
            rule="adaptive",
            rule_reason="the eval is flaky" if self.flaky else "nothing shows that the eval is flaky",
            reasons=invalid or [reason for _, reason in findings] or doubts,
            pass_rate_delta=passed / calls.own - then.passed / then.records if then else 0,
            passed_delta=passed - then.passed if then else 0,
            failed_delta=calls.own - passed - then.records + then.passed if then else 0,
            paired=paired,
            metric_deltas=list(self._metric_deltas()) if then else [],
            budget_deltas=self._budgets,
            new_failed_examples=in_order(newly_failing),
            fixed_examples=in_order(self._ids((moved > 0) & (before[1] == 0) & (means(now) == 1))),
            dataset_change=self._dataset_change() if then else None,
            slices={key: self._slices(groups) for key, groups in slices.items()} or None,
            improved=bool(gained) and paired.difference > 0 and not invalid,
            found=list(dict.fromkeys(kind for kind, _ in findings)),
            broken=self._broken,
            suspects=self._suspects,
            notes=[] if invalid else list(self._notes()),
            flaky=self.flaky,
            compared_with=ComparedWith(runs.count, runs.ids) if then else None,
            follow_ups=FollowUps(followed, int(np.count_nonzero(calls.follow_ups))) if followed else None,
        )

    def _ids(self, chosen: Array) -> list[str]:
        return [self.reference.ids[place] for place in np.flatnonzero(chosen)]

    def _gate(self, series: Series) -> Measure:
        return next(gate for gate in self.calls.gates if (gate.identity,) == series.of)

    def _examples(self, chosen: list[Array]) -> dict[str, ExampleChange]:
        """Each example once, by the first trial that chose it."""
        rows: dict[str, ExampleChange] = {}
        for trial, which in zip(self.trials, chosen, strict=True):
            series = trial.history.series
            gate = self._gate(series).title if which.any() and series != self._main else None
            counts = np.vstack([trial.record[1::-1], self.calls.sums(series)[1::-1]])[:, which].astype(int).T.tolist()
            for name, four, stuck in zip(self._ids(which), counts, self.calls.stuck[which].tolist(), strict=True):
                rows.setdefault(name, ExampleChange(name, four[0], four[1], four[2], four[3], gate, stuck))
        return rows

    @cached_property
    def _broken(self) -> list[ExampleChange]:
        return list(self._examples([trial.broken for trial in self.trials]).values())

    @cached_property
    def _suspects(self) -> list[ExampleChange]:
        broken = {row.example_id for row in self._broken}
        return [row for name, row in self._examples([t.suspects for t in self.trials]).items() if name not in broken]

    def _findings(self) -> Iterator[tuple[Kind, str]]:
        for row in self._broken[:SPELLED_OUT]:
            on = f" on {row.gate}" if row.gate else ""
            yield "broken", f"{preview(row.example_id, 60)} broke{on}: {row.record}."
        if more := self._broken[SPELLED_OUT:]:
            yield "broken", f"{len(more):,} more broke: {named([row.example_id for row in more])}."
        told: list[Array] = []  # A gate that is the only one to fail repeats what all gates together say.
        for trial in self.trials:
            if (drop := trial.drop) and not any(np.array_equal(drop.now, now) for now in told):
                told.append(drop.now)
                scored = trial.history.series.kind == "score"
                yield "score" if scored else "slide" if drop.kind == "slide" else "drop", self._fall(trial, drop)
        errors = self.reference.errors.after(self.calls.own, self.calls.passing_errors)
        if errors.stays_high:
            lately, usual = (percent(errs / calls) for calls, errs in (errors.lately, errors.usual))
            yield "errors", f"Over the last {errors.runs} runs, {lately} of calls met an error, and {usual} before."
        yield from (("budget", row.reason) for row in self._budgets if row.regressed)

    def _fall(self, trial: Trial, drop: Drop) -> str:
        series = trial.history.series
        before, now = (-mean if series.negated else mean for mean in mean_pair(drop.before, drop.now))
        if series.kind == "score":
            gate = self._gate(series)
            what = f"The mean score of {gate.title} went from {before:.3g} to {now:.3g}"
            what += f", past its max_drop of {gate.max_drop:g}"
        else:
            of = "" if series == self._main else f" of {self._gate(series).title}"
            examples = count(int(in_both(drop.before, drop.now).sum()), "example")
            what = f"The pass rate{of} fell from {percent(before)} to {percent(now)} on {examples}"
        if drop.kind == "repeated":
            return f"{what}."
        if drop.kind == "slide":
            return f"{what}, and has been low for {drop.runs} runs (p = {drop.p_value:.2g} for such a slide by chance)."
        return f"{what} (p = {drop.p_value:.2g} for such a drop by chance)."

    def _doubts(self, paired: Paired) -> Iterator[str]:
        if not paired.examples:
            yield "No example has a result on the same gate in both this run and the reference."
            return
        doubts = [f"{self._fall(trial, trial.doubt)} That may be noise." for trial in self.trials if trial.doubt]
        if suspects := [row.example_id for row in self._suspects]:
            doubts.append(f"Failing now, with too few calls to tell that from noise: {named(suspects)}.")
        unjudged = self.calls.count(self.calls.unjudged) > 0
        if missing := self._ids(unjudged & (self._before[1] > 0) & (self.calls.sums(self._main)[0] == 0)):
            doubts.append(f"A gate gave an error in place of a verdict on {named(missing)}.")
        passed = set(self._ids(self.reference.present & (self.calls.asked == 0) & (self._before[1] > 0)))
        new_and_failing = (np.arange(self.calls.size) >= self.known) & (self._now[0] > 0) & (self._now[1] == 0)
        if edited := [name for name in self._ids(new_and_failing) if name in passed]:
            doubts.append(f"Edited, and failing now, so the edit or the agent may be the cause: {named(edited)}.")
        yield from doubts
        if doubts and self.flaky:
            yield f"A drop of less than about {paired.detectable_drop * 100:.0f} points could have been missed."

    def _notes(self) -> Iterator[str]:
        calls = self.calls
        recovered = int((calls.tally.errored & ~calls.stuck[calls.example])[: calls.own].sum())
        if recovered:
            yield f"An outage: {count(recovered, 'call')} ended in an error, on examples that worked on another call."
        new = [measure for measure in calls.tally.measures if not self.reference.history(Series.about(measure, "pass"))]
        if new:
            yield f"New, and so not compared: {named([measure.title for measure in new])}."
        if gone := self._gone():
            yield f"No longer measured: {named([measure.title for measure in gone])}."
        yield from (row.reason for row in self._budgets if row.beyond_noise and not row.regressed)

    def _gone(self) -> list[Measure]:
        """Leaves out a metric whose changed form was given a history by scoring old outputs again."""
        now, earlier = self.calls.tally.measures, {Series.about(m, "pass") for m in self.reference.measures}
        rescored = {
            measure.name
            for measure in now
            if (series := Series.about(measure, "pass")) not in earlier and self.reference.history(series)
        }
        return [
            measure
            for measure in self.reference.measures
            if Series.about(measure, "pass") not in self.calls.series and measure.name not in rescored
        ]

    def _earlier(self, series: Series) -> Array:
        history = self.reference.history(series)
        if history is None:
            return np.zeros((series.rows, self.calls.size))
        flaky = self.flaky or any(trial.flaky and trial.history is history for trial in self.trials)
        return history.level.sums if history.level and not flaky else history.pool.sums

    def _metric_deltas(self) -> Iterator[MetricDelta]:
        regressed = {trial.history.series.of for trial in self.trials if trial.regressed}
        gone = self._gone()
        for measure in (*self.calls.tally.measures, *gone):
            passes, scores = Series.about(measure, "pass"), Series.about(measure, "score")
            before = self._earlier(passes)
            now = np.zeros_like(before) if measure in gone else self.calls.sums(passes, 0)
            row = MetricDelta(measure.name, measure.family, measure.severity, None, None, None, None, None, None, False)
            row.label, row.key = measure.label, measure.key
            row.regressed = measure.blocks and passes.of in regressed
            if (shared := in_both(before, now)).any():
                row.baseline_pass_rate, row.current_pass_rate = mean_pair(before, now)
                row.baseline_failed = round(((1 - means(before)) * now[0])[shared].sum())
                row.current_failed = int((now[0] - now[1])[shared].sum())
                row.pass_rate_delta = round(row.current_pass_rate - row.baseline_pass_rate, 12)
                row.failed_delta = row.current_failed - row.baseline_failed
                if in_both(old := self._earlier(scores), new := self.calls.sums(scores, 0)).any():
                    pair = (-mean if scores.negated else mean for mean in mean_pair(old, new))
                    row.baseline_mean_score, row.current_mean_score = pair
            elif now[0].any():
                row.current_pass_rate, row.current_failed = mean_pair(now, now)[0], int((now[0] - now[1]).sum())
            elif before[0].any():
                row.baseline_pass_rate, row.unmeasured = mean_pair(before, before)[0], measure not in gone
            yield row

    @cached_property
    def _budgets(self) -> list[BudgetDelta]:
        """The reference's usage is what it would have spent on this run's calls."""
        rows, threshold = [], self.tolerances.usage_increase_threshold
        for name in (*USAGE, LATENCY):
            series = Series.spending(name)
            before, now = self._earlier(series), self.calls.sums(series, 0)
            shared, expected = in_both(before, now), (before[0] > 0) & (self.calls.worked > 0)
            old, new = (abs(float((means(sums) * now[0])[shared].sum())) for sums in (before, now))
            if name == LATENCY and shared.any() and self.reference.p95_ms:
                old, new = statistics.median(self.reference.p95_ms), p95_ms(self.calls)
                row = BudgetDelta.between("p95Ms", old, new, self.tolerances.latency_increase_threshold)
            elif name != LATENCY and threshold is not None and shared.sum() * 10 < expected.sum() * 9:
                old = abs(float((means(before) * self.calls.asked)[expected].sum()))
                row = BudgetDelta(name, "usage", old, None, None, None, threshold, True)
            elif name != LATENCY and shared.any():
                row = BudgetDelta.between(name, old, new, threshold)
            else:
                continue
            row.beyond_noise = new > old * (1 + _NOTABLE) and rose(name, before, now)
            rows.append(row)
        return rows

    def _dataset_change(self) -> DatasetChange | None:
        here = self.calls.asked > 0
        added = set(self._ids(np.arange(self.calls.size) >= self.known))
        removed = set(self._ids(self.reference.present & ~here))
        lists = (added - removed, removed - added - set(self._ids(here) if removed else ()), added & removed)
        return DatasetChange(*map(in_order, lists)) if any(lists) else None

    def _slices(self, groups: Groups) -> list[SliceDelta]:
        members: defaultdict[str, list[int]] = defaultdict(list)
        for place in np.flatnonzero(in_both(self._before, self._now)).tolist():
            for value in groups.get(self.reference.ids[place], NONE):
                members[value].append(place)
        return ranked({value: _paired(self._before[:, at], self._now[:, at]) for value, at in members.items()})


def _paired(before: Array, now: Array) -> Paired:
    moved, shift = gaps(before, now), Shift.between(before, now)
    paired = estimate(int(in_both(before, now).sum()), float(moved.sum()), float((moved * moved).sum()))
    paired.p_value, paired.gain_p_value = shift.p_drop, shift.p_gain
    return paired
