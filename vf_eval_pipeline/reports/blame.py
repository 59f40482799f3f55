"""Which failed examples a stored verdict rests on, so that a list of tests fails exactly when the run does."""

from functools import cached_property

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import percent


class Blame:
    """It decides nothing: a run without problems blames no example."""

    def __init__(self, report: Report) -> None:
        self._report = report
        about_records = set(report.gate_problems).difference(report.unmeasured)
        self.other_problems = [problem for problem in report.problems if problem not in about_records]
        self.every_failure = len(self.other_problems) < len(report.problems)

    def __contains__(self, example_id: str) -> bool:
        """Whether this example's failed records fail the run."""
        return self.every_failure or example_id in self.by_comparison

    @cached_property
    def by_comparison(self) -> set[str]:
        """The examples behind a regression, or those whose errors are part of an invalid run."""
        comparison = self._report.comparison
        if not (comparison and comparison.fails and self._report.problems):
            return set()
        if comparison.verdict == "invalid":
            return {outcome.example_id for outcome in self._report.outcomes() if outcome.errors}
        if comparison.rule == "adaptive" and {"drop", "slide"}.isdisjoint(comparison.found):
            return {row.example_id for row in comparison.broken}  # Other first failures may be noise.
        return set(self._report.new_failures)

    def counts(self) -> tuple[int, int]:
        """How many failed records fail the run, and how many of those are errors."""
        if self.every_failure:
            return self._report.summary.failed, self._report.summary.errors
        blamed = [o for o in self._report.outcomes() if o.example_id in self] if self.by_comparison else []
        return sum(o.records - o.passed for o in blamed), sum(o.errors for o in blamed)

    def excuse(self, example_id: str) -> str:
        """Why a failed example that is not blamed does not fail the run."""
        comparison, floor = self._report.comparison, self._report.metadata.get("minPassRate")
        if comparison is None:
            return f"Within the min_pass_rate of {percent(floor)}" if floor is not None else "Tolerated"
        if comparison.verdict == "invalid":
            return "Not compared"
        return self._excuses.get(example_id, "Known failure")

    @cached_property
    def _excuses(self) -> dict[str, str]:
        comparison = self._report.comparison
        change, suspects = comparison.dataset_change, [row.example_id for row in comparison.suspects]
        return {
            **dict.fromkeys([*self._report.new_failures, *suspects], "Not shown to be a regression"),
            **dict.fromkeys([*change.added, *change.changed] if change else [], "New or edited, so not compared"),
        }
