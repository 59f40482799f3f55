"""One report against another. The `strict` and `paired` rules live here, since they read no history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from vf_eval_pipeline.analysis.slices import NONE, groups_of
from vf_eval_pipeline.core.errors import EvalError, UsageError, suggest
from vf_eval_pipeline.core.outcomes import Outcome
from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count, percent, points
from vf_eval_pipeline.regression.comparison import (
    Comparison,
    DatasetChange,
    Rule,
    SliceDelta,
    in_order,
    named,
    ranked,
    require_rule,
)
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.deltas import BudgetDelta, MetricDelta, Tolerances, budget_deltas, metric_deltas
from vf_eval_pipeline.regression.paired import ALPHA, EPSILON, Paired, Pairing, Verdict, joined, paired_test
from vf_eval_pipeline.regression.reference import PastRun, Reference
from vf_eval_pipeline.regression.tally import Tally


def require_comparable(baseline: Report, eval_id: str, target_kind: TargetKind, target: str, rule: Rule) -> None:
    """The adaptive rule compares across a changed target, and the other two do not."""
    other_target = (baseline.target_kind, baseline.target) != (target_kind, target)
    if baseline.eval_id != eval_id or (other_target and rule != "adaptive"):
        raise EvalError(
            f"The baseline {baseline.run_id} is a run of {baseline.eval_id} on the {baseline.target_kind} "
            f'"{baseline.target}", and this is {eval_id} on the {target_kind} "{target}". '
            f"Choose a baseline of the same eval{'' if rule == 'adaptive' else ' and target'}."
        )
    if not baseline.records:
        raise EvalError(f"The baseline {baseline.run_id} has no records. Save one with --write-baseline.")


def mostly_errors(report: Report) -> bool:
    return report.summary.errors * 2 > report.summary.records


@dataclass
class Comparer:
    current: Report
    baseline: Report
    tolerances: Tolerances = field(default_factory=Tolerances)
    rule: Literal["strict", "paired"] = "strict"
    by: Sequence[str] = ()
    looks: int = 1  # The tests that share the error rate.

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing.of(joined(self.baseline.outcomes(), self.current.outcomes()))

    @cached_property
    def _metrics(self) -> list[MetricDelta]:
        return metric_deltas(self.current.summary, self.baseline.summary, self.tolerances)

    @cached_property
    def paired(self) -> Paired:
        paired = paired_test(self.pairing.moves, self.tolerances.pass_rate_drop_threshold, ALPHA / self.looks)
        if mostly_errors(self.current) or mostly_errors(self.baseline):
            paired.verdict = "invalid"
        return paired

    @cached_property
    def _totals_compare(self) -> bool:
        """Totals over different examples say nothing about the agent. Only the guide's rule reads them anyway."""
        now, then = self.current.summary, self.baseline.summary
        if self.pairing.same_examples:
            return now.records == then.records
        filtered = any(report.metadata.get("selection") for report in (self.current, self.baseline))
        same_repetitions = now.records * then.flakes.examples == then.records * now.flakes.examples
        return self.rule == "strict" and same_repetitions and not filtered

    def comparison(self) -> Comparison:
        now, then, pairing = self.current.summary, self.baseline.summary, self.pairing
        scale = 1 if self.rule == "strict" and self._totals_compare else now.records / then.records
        budgets = list(budget_deltas(now, then, self.tolerances, scale))
        verdict, reasons = self._verdict(budgets)
        change = DatasetChange(*map(in_order, (pairing.added, pairing.removed, pairing.changed)))
        return Comparison(
            kind="eval-report-comparison",
            current_run_id=self.current.run_id,
            baseline_run_id=self.baseline.run_id,
            verdict=verdict,
            regressed=verdict == "regression",
            rule=self.rule,
            rule_reason="any new failure counts"
            if self.rule == "strict"
            else "a drop counts if noise does not explain it",
            reasons=reasons,
            pass_rate_delta=now.pass_rate - then.pass_rate,
            passed_delta=now.passed - then.passed,
            failed_delta=now.failed - then.failed,
            paired=self.paired,
            metric_deltas=self._metrics,
            budget_deltas=budgets,
            new_failed_examples=in_order(pairing.newly_failed),
            fixed_examples=in_order(pairing.fixed),
            dataset_change=None if pairing.same_examples else change,
            slices={key: self._slices(key) for key in self.by} or None,
            improved=(self.paired.gain_p_value or 0) <= ALPHA and self.paired.difference > 0,
            eval_id=self.current.eval_id,
        )

    def _verdict(self, budgets: list[BudgetDelta]) -> tuple[Verdict, list[str]]:
        paired = self.paired
        guarded = [f"{row.title} was skipped on every record." for row in self._metrics if row.unmeasured]
        guarded += [row.reason for row in budgets if row.regressed]
        if self.rule == "strict" and (reasons := self._strict_reasons + guarded):
            return "regression", reasons
        for report, name in ((self.current, "This run"), (self.baseline, "The baseline")):
            if mostly_errors(report):
                errors = f"{report.summary.errors:,} of {count(report.summary.records, 'record')}"
                return "invalid", [f"{name} has errors in {errors}, which leaves too little to compare."]
        if not paired.examples and not self._totals_compare:
            return "invalid", ["No example reads the same in both runs."]
        if self.rule == "strict":
            return "no-regression", []
        moved = f"The pass rate moved {points(paired.difference)} points over {count(paired.examples, 'example')}"
        chance = f"p = {paired.p_value:.2g} for such a drop by chance"
        if paired.verdict == "regression":
            return "regression", [f"{moved}, more than noise explains ({chance}).", *guarded]
        if guarded or paired.verdict == "no-regression":
            return ("regression", guarded) if guarded else ("no-regression", [])
        power = f"This run would find a drop of about {paired.detectable_drop * 100:.0f} points or more."
        return "inconclusive", [f"{moved}, which may be noise. {power}"]

    @cached_property
    def _strict_reasons(self) -> list[str]:
        return list(self._strict_on_totals() if self._totals_compare else self._strict_on_shared())

    def _strict_on_totals(self) -> Iterator[str]:
        now, then, allowed = self.current.summary, self.baseline.summary, self.tolerances.pass_rate_drop_threshold
        if (ids := self.pairing.newly_failed) and not allowed:
            yield f"Newly failing: {named(ids)}."
        if self.tolerances.exceeded(allowed, then.pass_rate - now.pass_rate, now.failed - then.failed):
            yield (
                f"The pass rate went from {percent(then.pass_rate)} to {percent(now.pass_rate)}, "
                f"and failed records from {then.failed:,} to {now.failed:,}."
            )
        for row in self._metrics:
            if row.current_pass_rate is None:
                yield f"{row.title} was in the baseline, and is gone or changed."
            elif row.regressed and not row.unmeasured:
                before, after = percent(row.baseline_pass_rate or 0), percent(row.current_pass_rate)
                yield f"{row.title} went from {before} to {after}."

    def _strict_on_shared(self) -> Iterator[str]:
        ids, allowed = [new.example_id for _, new in self.pairing.dropped], self.tolerances.pass_rate_drop_threshold
        if ids and (not allowed or -self.paired.difference > allowed + EPSILON):
            yield f"Of the examples that both runs have, these got worse: {named(ids)}."

    def _slices(self, key: str) -> list[SliceDelta]:
        groups = groups_of(self.current.source.examples, key)
        members: defaultdict[str, list[tuple[Outcome | None, Outcome | None]]] = defaultdict(list)
        for old, new in joined(self.baseline.outcomes(), self.current.outcomes()):
            for value in groups.get(new.example_id, NONE) if new and old else ():
                members[value].append((old, new))
        return ranked({value: paired_test(Pairing.of(pairs).moves) for value, pairs in members.items()})


def compare_to_baseline(
    current: Report, baseline: Report, *, rule: Rule = "strict", by: str | Sequence[str] = (), **policy: Any
) -> Comparison:
    """Says whether one run is worse than another. No target is called, and no other run is read.

    `rule` is "strict", "paired" or "adaptive". `by` breaks the change down by metadata keys. `policy` takes the
    thresholds, such as `pass_rate_drop_threshold=0.02`.

    Example:
        comparison = compare_to_baseline(today, yesterday, rule="adaptive")
        assert not comparison.regressed, comparison.reasons
    """
    known = Tolerances.__dataclass_fields__
    for name in policy.keys() - known.keys():
        raise UsageError(f'compare_to_baseline has no option "{name}". {suggest(name, known)}')
    return compare_reports(current, baseline, Tolerances(**policy), rule, [by] if isinstance(by, str) else by)


def compare_reports(
    current: Report, baseline: Report, tolerances: Tolerances, rule: Rule, by: Sequence[str] = (), looks: int = 1
) -> Comparison:
    require_rule(rule)
    require_comparable(baseline, current.eval_id, current.target_kind, current.target, rule)
    if rule != "adaptive":
        return Comparer(current, baseline, tolerances, rule, by, looks).comparison()
    now, then = Tally.of(current), Tally.of(baseline)
    reference = Reference().after(PastRun(then.named_only() if now.by_name else then))
    decision = Decision(reference, now, tolerances=tolerances, max_follow_ups=0)
    comparison = decision.comparison({key: groups_of(current.source.examples, key) for key in by})
    if comparison is None:
        raise EvalError(f"The baseline {baseline.run_id} has too many errors to be compared with. Choose another run.")
    comparison.eval_id = current.eval_id
    if current.target != baseline.target:
        comparison.changes = [f"the target, from {baseline.target} to {current.target}"]
    return comparison
