"""What a stored regression says of where to look for its cause: between which commits, and on which examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.history.comparing import compare_stored, history_of
from vf_eval_pipeline.history.line import Checkout
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.regression.calls import Calls, Series
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.history import WINDOWS, History
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.reference import grades
from vf_eval_pipeline.regression.significance import Shift, gaps, means
from vf_eval_pipeline.regression.tally import Measure, Tally
from vf_eval_pipeline.store import Store

_STEADY = 6


@dataclass
class Regressed:
    report: Report
    comparison: Comparison

    @classmethod
    def latest(cls, project: Project, store: Store, eval_id: str, variant: str | None) -> "Regressed | None":
        """The newest whole run that regressed. The very newest is judged now, if it never was."""
        newest = True
        for report in store.catalog.history(eval_id):
            run = report.run
            if run and run.variant == variant and (run.counts or (run.role == "main" and run.selection.stopped_early)):
                found = report.comparison or store.comparisons.get(run.run_id)
                found = found or (compare_stored(project, store, report, None) if newest else None)
                if found and found.regressed:
                    return cls(report, found)
                newest = False
        return None

    @property
    def bad(self) -> Checkout:
        return Checkout.of(self.report.metadata.get("provenance", {}))

    def good(self, store: Store) -> str | None:
        """A drop in a flaky eval may have begun some runs before it was caught."""
        found, compared = self.comparison, self.comparison.compared_with
        if found.merge_base or not compared:
            baseline = store.catalog.summarized(self.report.eval_id, found.baseline_run_id)
            return found.merge_base or (baseline and Checkout.of(baseline.metadata.get("provenance", {})).sha) or None
        back = WINDOWS[-1] if "slide" in found.found else WINDOWS[0] if found.flaky and not found.broken else 1
        return next(iter(compared.commits[-back:]), None)


@dataclass
class Moved:
    """Each example's calls and passes before the drop and after it, and what counts as a pass."""

    ids: list[str]
    series: Series
    before: Array
    after: Array
    errs: Array  # The drop is that it ends in errors. On any other example, an error says nothing.
    bars: Array | None = None  # For a score: what a call must reach.

    @classmethod
    def unknown(cls, ids: list[str], measures: Sequence[Measure]) -> "Moved":
        nothing = np.zeros((2, len(ids)))
        gates = [measure for measure in measures if measure.blocks]
        return cls(ids, Series.passing(gates), nothing, nothing, np.ones(len(ids), bool))

    @classmethod
    def of(
        cls, project: Project, store: Store, found: Regressed, cases: dict[str, int], measures: Sequence[Measure]
    ) -> "Moved":
        """`cases` has today's examples by their ids, and `measures` are today's metrics."""
        report, history = found.report, history_of(project, store, found.report)
        named = store.catalog.summarized(report.eval_id, found.comparison.baseline_run_id)
        reference = history.reference_of(named) if named else history.reference(report.run_id)
        reference, calls = reference.meeting(*history.tallies.get(report.run_id))
        known = [cases.get(name) == case for name, case in zip(reference.ids, reference.cases.tolist(), strict=True)]
        kept, today = np.flatnonzero(known), {measure.identity for measure in measures}
        options = [Series.passing(calls.gates), *(Series.passing([gate]) for gate in calls.gates)]
        if found.comparison.found == ["score"]:
            options = [Series.about(gate, "score") for gate in calls.gates if grades(gate)]
        pairs = {
            series: (_record(past, flaky=bool(found.comparison.flaky))[:, kept], calls.sums(series)[:, kept])
            for series in options
            if (past := reference.history(series)) and today.issuperset(series.of)
        }
        if not (pairs := {series: pair for series, pair in pairs.items() if gaps(*pair).min(initial=0) < 0}):
            return cls.unknown(list(cases), measures)
        series = min(pairs, key=lambda each: Shift.between(*pairs[each]).p_drop)
        (before, after), ids = pairs[series], [reference.ids[place] for place in kept]
        if series.kind == "pass":
            return cls(ids, series, before, after, calls.stuck[kept])
        fell, bars = gaps(before, after) < 0, (means(before) + means(after)) / 2
        return cls(ids, series, np.array([fell, fell]) * 2.0, np.array([fell, 0 * fell]) * 1.0, calls.stuck[kept], bars)

    def counts(self, tally: Tally) -> Array:
        """The calls and passes of a probe."""
        places = {name: place for place, name in enumerate(self.ids)}
        calls = Calls(tally, tally.calls, np.array([places[name] for name in tally.ids]), len(self.ids))
        values = calls.values(self.series)
        usable = ~np.isnan(values) & (~tally.errored | self.errs[calls.example])
        passed = values >= (1 if self.bars is None else self.bars[calls.example])
        return np.array([calls.count(usable), calls.count(usable & passed)], float)


def _record(history: History, *, flaky: bool) -> Array:
    """Where nothing is flaky, one call stands for several."""
    return history.level.sums * _STEADY if history.level and not flaky else history.pool.sums
