"""Whether a run is worse than its baseline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from vf_eval_pipeline.analysis import flakiness
from vf_eval_pipeline.analysis.deltas import BudgetDelta, MetricDelta, Tolerances, budget_deltas, metric_deltas
from vf_eval_pipeline.analysis.flakiness import Evidence
from vf_eval_pipeline.analysis.paired import EPSILON, Paired, Pairing, Verdict, holm, joined, paired_test
from vf_eval_pipeline.analysis.slices import NONE, groups_of
from vf_eval_pipeline.core.errors import EvalError, UsageError, some_of, suggest
from vf_eval_pipeline.core.outcomes import Outcome
from vf_eval_pipeline.core.record import TargetKind, WireStruct
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count, percent, points, preview

Rule = Literal["strict", "paired", "adaptive"]


class SliceDelta(WireStruct):
    value: str
    examples: int
    difference: float
    interval: tuple[float, float]
    p_value: float  # With Holm's correction over the key's slices.


class DatasetChange(WireStruct):
    added: list[str]
    removed: list[str]
    changed: list[str]


class Comparison(WireStruct, kw_only=True):
    """Deltas are the current run's figure minus the baseline's."""

    kind: str
    current_run_id: str
    baseline_run_id: str
    verdict: Verdict
    regressed: bool
    rule: Literal["strict", "paired"]  # The one that applied.
    rule_reason: str
    reasons: list[str]  # For the verdict.
    pass_rate_delta: float
    passed_delta: int
    failed_delta: int
    paired: Paired
    metric_deltas: list[MetricDelta]
    budget_deltas: list[BudgetDelta]
    new_failed_examples: list[str]
    fixed_examples: list[str]
    flaky_by: flakiness.Source | None = None
    dataset_change: DatasetChange | None = None
    slices: dict[str, list[SliceDelta]] | None = None

    @property
    def fails(self) -> bool:
        return self.verdict in ("regression", "invalid")


def require_same_eval(baseline: Report, eval_id: str, target_kind: TargetKind, target: str) -> None:
    if (baseline.eval_id, baseline.target_kind, baseline.target) != (eval_id, target_kind, target):
        raise EvalError(
            f"The baseline {baseline.run_id} is a run of {baseline.eval_id} on the {baseline.target_kind} "
            f'"{baseline.target}", and this is {eval_id} on the {target_kind} "{target}". '
            "Choose a baseline of the same eval and target."
        )
    if not baseline.records:
        raise EvalError(f"The baseline {baseline.run_id} has no records. Save one with --write-baseline.")


def mostly_errors(report: Report) -> bool:
    return report.summary.errors * 2 > report.summary.records


def in_order(ids: Iterable[str]) -> list[str]:
    return sorted(ids, key=lambda name: name.encode("utf-16-be", "surrogatepass"))


def _names(ids: Sequence[str]) -> str:
    return some_of([preview(name, 60) for name in ids[:5]] + list(ids[5:]), 5)


@dataclass
class Comparer:
    current: Report
    baseline: Report
    tolerances: Tolerances = field(default_factory=Tolerances)
    rule: Rule = "strict"
    by: Sequence[str] = ()
    earlier: Iterable[Report] = ()  # For the adaptive rule: runs before the current one, newest first.
    known_flaky: Evidence | None = None

    def __post_init__(self) -> None:
        if self.rule not in get_args(Rule):
            raise UsageError(f'There is no regression rule "{self.rule}". {suggest(self.rule, get_args(Rule))}')
        require_same_eval(self.baseline, self.current.eval_id, self.current.target_kind, self.current.target)

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing.of(joined(self.baseline.outcomes(), self.current.outcomes()))

    @cached_property
    def _metrics(self) -> list[MetricDelta]:
        return metric_deltas(self.current.summary, self.baseline.summary, self.tolerances)

    @cached_property
    def _paired(self) -> Paired:
        paired = paired_test(self.pairing.moves, self.tolerances.pass_rate_drop_threshold)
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

    @cached_property
    def _evidence(self) -> Evidence | None:
        runs = (self.current, self.baseline, self.pairing)
        found = flakiness.from_repetitions(*runs) or self.known_flaky
        return found or (flakiness.from_history(*runs, self.earlier) if self._strict_reasons else None)

    def to_confirm(self) -> list[str]:
        """The examples that moved, dropped ones first, if only running them again can tell a regression from noise."""
        open_case = self.rule == "adaptive" and self._paired.verdict != "invalid" and self._strict_reasons
        moved = [*self.pairing.dropped, *self.pairing.rose] if self.pairing.dropped else []
        return [new.example_id for _, new in moved] if open_case and not self._evidence else []

    def comparison(self, rerun: Report | None = None) -> Comparison:
        now, then, pairing = self.current.summary, self.baseline.summary, self.pairing
        evidence = self._evidence if self.rule == "adaptive" else None
        evidence = evidence or (flakiness.from_rerun(pairing, rerun) if rerun else None)
        strict = self.rule == "strict" or (self.rule == "adaptive" and not evidence)
        scale = 1 if self.rule == "strict" and self._totals_compare else now.records / then.records
        budgets = list(budget_deltas(now, then, self.tolerances, scale))
        verdict, reasons = self._verdict(strict, budgets)
        change = DatasetChange(*map(in_order, (pairing.added, pairing.removed, pairing.changed)))
        return Comparison(
            kind="eval-report-comparison",
            current_run_id=self.current.run_id,
            baseline_run_id=self.baseline.run_id,
            verdict=verdict,
            regressed=verdict == "regression",
            rule="strict" if strict else "paired",
            rule_reason=self._rule_reason(evidence, rerun),
            reasons=reasons,
            pass_rate_delta=now.pass_rate - then.pass_rate,
            passed_delta=now.passed - then.passed,
            failed_delta=now.failed - then.failed,
            paired=self._paired,
            metric_deltas=self._metrics,
            budget_deltas=budgets,
            new_failed_examples=in_order(pairing.newly_failed),
            fixed_examples=in_order(pairing.fixed),
            flaky_by=evidence.source if evidence else None,
            dataset_change=None if pairing.same_examples else change,
            slices={key: self._slices(key) for key in self.by} or None,
        )

    def _rule_reason(self, evidence: Evidence | None, rerun: Report | None) -> str:
        if self.rule != "adaptive":
            return "the default" if self.rule == "strict" else "as asked"
        if evidence:
            return evidence.text if evidence.source == "outage" else f"the eval is flaky: {evidence.text}"
        return "the drop came back when run again" if rerun else "nothing shows that the eval is flaky"

    def _verdict(self, strict: bool, budgets: list[BudgetDelta]) -> tuple[Verdict, list[str]]:
        paired = self._paired
        guarded = [f"{row.title} was skipped on every record." for row in self._metrics if row.unmeasured]
        guarded += [_overspent(row) for row in budgets if row.regressed]
        if self.rule == "strict" and (reasons := self._strict_reasons + guarded):
            return "regression", reasons
        for report, name in ((self.current, "This run"), (self.baseline, "The baseline")):
            if mostly_errors(report):
                errors = f"{report.summary.errors:,} of {count(report.summary.records, 'record')}"
                return "invalid", [f"{name} has errors in {errors}, which leaves too little to compare."]
        if not paired.examples and not self._totals_compare:
            return "invalid", ["No example reads the same in both runs."]
        if strict:
            reasons = self._strict_reasons + guarded
            return ("regression", reasons) if reasons else ("no-regression", [])
        moved = f"The pass rate moved {points(paired.difference)} points over {count(paired.examples, 'example')}"
        if paired.verdict == "regression":
            return "regression", [f"{moved}, more than noise explains (p = {paired.p_value:.2g}).", *guarded]
        if guarded or paired.verdict == "no-regression":
            return ("regression", guarded) if guarded else ("no-regression", [])
        power = f"This run would find a drop of about {paired.detectable_drop * 100:.0f} points or more."
        return "inconclusive", [f"{moved}, which may be noise (p = {paired.p_value:.2g}). {power}"]

    @cached_property
    def _strict_reasons(self) -> list[str]:
        return list(self._strict_on_totals() if self._totals_compare else self._strict_on_shared())

    def _strict_on_totals(self) -> Iterator[str]:
        now, then, allowed = self.current.summary, self.baseline.summary, self.tolerances.pass_rate_drop_threshold
        if (ids := self.pairing.newly_failed) and not allowed:
            yield f"Newly failing: {_names(ids)}."
        if self.tolerances.exceeded(allowed, then.pass_rate - now.pass_rate, now.failed - then.failed):
            yield (
                f"The pass rate went from {percent(then.pass_rate)} to {percent(now.pass_rate)}, "
                f"and failed records from {then.failed:,} to {now.failed:,}."
            )
        for row in self._metrics:
            if row.current_pass_rate is None:
                if self.rule == "strict":  # Unattended, an edited eval is no news.
                    yield f"{row.title} was in the baseline, and is gone or changed."
            elif row.regressed and not row.unmeasured and (row.severity != "soft" or self.rule == "strict"):
                before, after = percent(row.baseline_pass_rate or 0), percent(row.current_pass_rate)
                yield f"{row.title} went from {before} to {after}."

    def _strict_on_shared(self) -> Iterator[str]:
        ids, allowed = [new.example_id for _, new in self.pairing.dropped], self.tolerances.pass_rate_drop_threshold
        if ids and (not allowed or -self._paired.difference > allowed + EPSILON):
            yield f"Of the examples that both runs have, these got worse: {_names(ids)}."

    def _slices(self, key: str) -> list[SliceDelta]:
        """The largest drop first."""
        groups = groups_of(self.current.source.examples, key)
        members: defaultdict[str, list[tuple[Outcome | None, Outcome | None]]] = defaultdict(list)
        for old, new in joined(self.baseline.outcomes(), self.current.outcomes()):
            for value in groups.get(new.example_id, NONE) if new and old else ():
                members[value].append((old, new))
        tests = {
            value: test for value, pairs in members.items() if (test := paired_test(Pairing.of(pairs).moves)).examples
        }
        adjusted = holm([test.p_value for test in tests.values()])
        rows = [
            SliceDelta(value, test.examples, test.difference, test.interval, p_value)
            for (value, test), p_value in zip(tests.items(), adjusted, strict=True)
        ]
        return sorted(rows, key=lambda row: (row.difference, row.value))


def _overspent(row: BudgetDelta) -> str:
    if row.current_value is None:
        return f"{row.name} has a threshold, and fewer records report it than in the baseline."
    rise = f"from {row.baseline_value:,.6g} to {row.current_value:,.6g}"
    return f"{row.name} rose {rise}, over the {row.threshold:.0%} allowed."


def compare_to_baseline(
    current: Report, baseline: Report, *, rule: Rule = "strict", by: str | Sequence[str] = (), **policy: Any
) -> Comparison:
    """`policy` takes the thresholds, such as `pass_rate_drop_threshold=0.02`. No target is called."""
    known = Tolerances.__dataclass_fields__
    for name in policy.keys() - known.keys():
        raise UsageError(f'compare_to_baseline has no option "{name}". {suggest(name, known)}')
    return Comparer(current, baseline, Tolerances(**policy), rule, [by] if isinstance(by, str) else by).comparison()
