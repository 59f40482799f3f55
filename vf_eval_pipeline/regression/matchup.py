"""Two models' runs, example by example: which of their differences are more than noise."""

from collections.abc import Sequence

import numpy as np

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.usage import WIRE_NAMES
from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.paired import ALPHA, EPSILON, Paired
from vf_eval_pipeline.regression.policy import USAGE_METRICS
from vf_eval_pipeline.regression.reference import Reference, grades
from vf_eval_pipeline.regression.significance import BEYOND_NOISE, Shift, is_graded, mean_gap, rose
from vf_eval_pipeline.regression.tally import LATENCY, USAGE, Measure, Tally

_MARGIN = 0.05  # A drop in the pass rate that must be ruled out.
_FIGURES = {wire: name for name, wire in WIRE_NAMES.items() if wire in USAGE_METRICS} | USAGE


def no_worse(paired: Paired) -> bool:
    """Whether no example got worse, or the interval rules out a drop of 5 points."""
    return paired.verdict == "no-regression" or paired.interval[0] > -_MARGIN


class Matchup:
    """`rivals` is the number of candidates, which share the error rate."""

    def __init__(self, candidate: Report, baseline: Report, measures: Sequence[Measure], rivals: int) -> None:
        self.baseline, self._rivals = baseline, rivals
        old, new = (Tally.of(report, measures, figures=_FIGURES) for report in (baseline, candidate))
        if old.by_name or new.by_name:
            old, new = old.named_only(), new.named_only()
        columns, self._old = Reference().meeting(old)
        columns.measures = self._old.tally.measures
        self._new = columns.meeting(new)[1]

    def _sums(self, series: Series) -> tuple[Array, Array]:
        return np.pad(self._old.sums(series), [(0, 0), (0, self._new.size - self._old.size)]), self._new.sums(series)

    def worse_gates(self) -> list[str]:
        """The gates that pass less often beyond noise, or whose mean score is worse by more than their `max_drop`."""
        gates = [gate for gate in self._new.gates if Series.passing([gate]) in self._old.series]
        level = ALPHA / self._rivals / max(1, len(gates))

        def worse(gate: Measure) -> bool:
            if len(gates) > 1 and Shift.between(*self._sums(Series.passing([gate]))).p_drop <= level:
                return True
            scores = self._sums(Series.about(gate, "score"))
            fell = grades(gate) and -mean_gap(*scores) > gate.max_drop + EPSILON
            return fell and is_graded(scores[0] + scores[1]) and Shift.between(*scores).p_drop <= level

        return [gate.title for gate in gates if worse(gate)]

    def fell(self, figure: str) -> bool:
        """For a figure that a policy can name, other than a count of passes or failures."""
        name, old, new = self._amounts(figure)
        return rose(name, new, old, BEYOND_NOISE / self._rivals)

    def rose(self, figure: str) -> bool:
        """This speaks against a candidate, and so needs less evidence."""
        return rose(*self._amounts(figure), BEYOND_NOISE if figure == "groundednessScore" else ALPHA)

    def _amounts(self, figure: str) -> tuple[str, Array, Array]:
        if figure == "groundednessScore":
            judge = next(measure for measure in self._new.tally.measures if measure.name == "answer.groundedness")
            series = Series.about(judge, "score")
            return figure, *self._sums(series if series in self._old.series else Series.spending(figure))
        name = LATENCY if figure == "p95Ms" else figure
        return name, *self._sums(Series.spending(name))
