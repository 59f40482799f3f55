"""Which of several models to use. A candidate is promoted only on evidence that both runs have."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from vf_eval_pipeline.analysis.baseline import Comparer, in_order
from vf_eval_pipeline.analysis.deltas import usage_figure
from vf_eval_pipeline.analysis.paired import EPSILON, Paired, holm
from vf_eval_pipeline.analysis.policy import USAGE_METRICS, Policy
from vf_eval_pipeline.core.errors import UsageError, some_of
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.core.usage import WIRE_NAMES

Decision = Literal["promote-candidate", "keep-baseline", "needs-review"]
Figures = dict[str, Any]

_COSTS = ("veryfrontChargeUsd", "veryfrontBilledUsd", "costUsd", "providerCostUsd")
_HIGHER_IS_BETTER = ("passRate", "groundednessScore")
_STATES = ("costSource", "billingMode", "usageCaptureStatus", "estimatedCostUsd")


class Candidate(WireStruct, kw_only=True):
    model: str
    baseline_model: str
    decision: Decision
    reasons: list[str]
    pass_rate_delta: float
    failed_delta: int
    new_failed_examples: list[str]
    fixed_examples: list[str]
    paired: Paired  # Its p-value has Holm's correction over the candidates.
    groundedness_score: float | None = None
    cost_improvement_pct: float | None = None
    token_improvement_pct: float | None = None
    latency_improvement_pct: float | None = None
    constraint_failures: list[str] | None = None
    objective_score: float | None = None


class Recommendation(WireStruct):
    decision: Decision
    reasons: list[str]
    model: str | None = None


class ModelComparison(WireStruct):
    kind: str
    baseline_model: str
    candidate_models: list[str]
    models: list[Wire]  # A figure that some records lack is left out.
    candidates: list[Candidate]
    recommendation: Recommendation


def compare_models(reports: Iterable[Report], *, baseline_model: str, **options: Any) -> ModelComparison:
    """`options` are the keys of a policy file, such as `constraints` and `objectives`."""
    return compare(list(reports), baseline_model, Policy.of(options, "compare_models"))


def compare(
    reports: Sequence[Report], baseline_model: str, policy: Policy, names: Sequence[str] = ()
) -> ModelComparison:
    names = names or [report.model or report.run_id for report in reports]
    require_distinct(names)
    by_model = dict(zip(names, reports, strict=True))
    if baseline_model not in by_model or len(by_model) < 2:
        raise UsageError(f'A comparison needs a run of "{baseline_model}" and one more. There are: {some_of(names)}.')
    figures = {name: _figures(report) for name, report in by_model.items()}
    baseline = by_model[baseline_model]
    candidates = [
        _Contest(figures[name], figures[baseline_model], policy).candidate(name, baseline_model, report, baseline)
        for name, report in by_model.items()
        if name != baseline_model
    ]
    for candidate, p_value in zip(candidates, holm([c.paired.p_value for c in candidates]), strict=True):
        candidate.paired.p_value = p_value
        if candidate.paired.verdict == "regression" and p_value > 0.05:
            candidate.paired.verdict = "inconclusive"
    models = [
        {
            "model": name,
            "role": "baseline" if name == baseline_model else "candidate",
            "runId": report.run_id,
            "passed": report.summary.passed,
            "failedExamples": in_order(example.example_id for example in report.summary.failed_examples),
            **figures[name],
        }
        for name, report in by_model.items()
    ]
    advice = _recommend(candidates, baseline_model)
    return ModelComparison(
        "eval-model-comparison", baseline_model, [c.model for c in candidates], models, candidates, advice
    )


def require_distinct(models: Sequence[str]) -> None:
    if repeated := [name for name, number in Counter(models).items() if number > 1]:
        raise UsageError(f'The model "{repeated[0]}" is named twice. Compare different models.')


def _figures(report: Report) -> Figures:
    summary = report.summary
    figures: Figures = {
        "passRate": summary.pass_rate,
        "failed": summary.failed,
        "gateFailures": summary.gate_failure_count,
        "p95Ms": summary.duration.p95_ms,
    }
    for name, wire in WIRE_NAMES.items():
        if wire in _STATES:
            figures[wire] = getattr(summary.usage, name)
        elif wire in USAGE_METRICS:
            value, share = usage_figure(summary, name)
            figures[wire] = value if share == 1 else None
    if any(row.name == "answer.groundedness" for row in summary.metrics):
        results = (result for *_, results in report.source.results() for result in results)
        scores = [r.score for r in results if r.name == "answer.groundedness" and r.score is not None]
        figures["groundednessScore"] = math.fsum(scores) / len(scores) if scores else None
    return {name: value for name, value in figures.items() if value is not None}


class _Contest:
    def __init__(self, new: Figures, old: Figures, policy: Policy) -> None:
        self._new, self._old, self._policy = new, old, policy

    def _both(self, name: str) -> tuple[float | None, float | None]:
        """The baseline's figure and the candidate's. Costs are of one kind on both sides."""
        if name == "costUsd":
            kinds = [kind for kind in _COSTS if kind in self._new]
            name = next((kind for kind in kinds if kind in self._old), kinds[0] if kinds else name)
        return self._old.get(name), self._new.get(name)

    def _cost(self) -> tuple[float | None, float | None]:
        gateway = self._old.get("costSource") == self._new.get("costSource") == "gateway"
        return self._both("costCredits" if gateway and None in self._both("costUsd") else "costUsd")

    def candidate(self, model: str, baseline_model: str, report: Report, baseline: Report) -> Candidate:
        changes = Comparer(report, baseline).comparison()
        pairs = {"cost": self._cost(), "tokens": self._both("totalTokens"), "p95 latency": self._both("p95Ms")}
        gains = {name: (old - new) / old if old and new is not None else None for name, (old, new) in pairs.items()}
        failures, grounded = list(self._constraint_failures()), self._new.get("groundednessScore")
        worse = [row.title for row in changes.metric_deltas if row.regressed and row.severity != "soft"]
        score = None
        decision: Decision = "keep-baseline"
        if report.summary.failed:
            reasons = [f"{report.summary.failed:,} of {count(report.summary.records, 'record')} failed."]
        elif worse or report.summary.unmeasured_gates:
            titles = worse or [row.title for row in report.summary.unmeasured_gates]
            reasons = [f"These got worse or measured nothing: {some_of(titles)}."]
        elif grounded is not None and grounded < self._policy.min_groundedness - EPSILON:
            reasons = [f"Groundedness is {grounded:.3g}, under {self._policy.min_groundedness:g}."]
        elif failures:
            reasons = failures
        elif self._policy.objectives:
            decision, reasons, score = self._by_objectives()
        else:
            decision, reasons = self._by_gains(gains)
        return Candidate(
            model=model,
            baseline_model=baseline_model,
            decision=decision,
            reasons=reasons,
            pass_rate_delta=changes.pass_rate_delta,
            failed_delta=changes.failed_delta,
            new_failed_examples=changes.new_failed_examples,
            fixed_examples=changes.fixed_examples,
            paired=changes.paired,
            groundedness_score=grounded,
            cost_improvement_pct=gains["cost"],
            token_improvement_pct=gains["tokens"],
            latency_improvement_pct=gains["p95 latency"],
            constraint_failures=failures or None,
            objective_score=score,
        )

    def _constraint_failures(self) -> Iterator[str]:
        for name, rule in self._policy.constraints.items():
            old, new = self._both(name)
            if new is None:
                yield f"{name} was not measured."
                continue
            if rule.min is not None and new < rule.min - EPSILON:
                yield f"{name} is {new:,.6g}, under {rule.min:,.6g}."
            if rule.max is not None and new > rule.max + EPSILON:
                yield f"{name} is {new:,.6g}, over {rule.max:,.6g}."
            if rule.max_regression_pct is None:
                continue
            if old is None:
                yield f"{name} was not measured for the baseline."
            elif (old - new if name in _HIGHER_IS_BETTER else new - old) > (rule.max_regression_pct + EPSILON) * old:
                yield f"{name} went from {old:,.6g} to {new:,.6g}; {rule.max_regression_pct:.0%} worse is allowed."

    def _by_objectives(self) -> tuple[Decision, list[str], float | None]:
        total = 0.0
        for name, objective in self._policy.objectives.items():
            old, new = self._both(name)
            if old is None or new is None:
                return "needs-review", [f"The objective {name} was not measured for both models."], None
            gain = new - old if objective.direction == "maximize" else old - new
            total += objective.weight * gain / (abs(old) or max(abs(new), 1))
        weights = sum(objective.weight for objective in self._policy.objectives.values())
        score = math.floor(total / weights * 1e5 + 0.5) / 1e5
        decision: Decision = "promote-candidate" if score > 0 else "keep-baseline" if score < 0 else "needs-review"
        return decision, [f"Its objective score against the baseline is {score:+g}."], score

    def _by_gains(self, gains: dict[str, float | None]) -> tuple[Decision, list[str]]:
        (old, new), policy = self._cost(), self._policy
        if old is not None and new is not None and new > old + EPSILON:
            return "needs-review", [f"Every record passed, but the cost rose from {old:,.6g} to {new:,.6g}."]
        bars = (policy.min_cost_improvement_pct, policy.min_token_improvement_pct, policy.min_latency_improvement_pct)
        met = [
            f"{name} fell by {gain:.0%}"
            for (name, gain), bar in zip(gains.items(), bars, strict=True)
            if gain is not None and gain >= bar - EPSILON
        ]
        if met:
            return "promote-candidate", [f"Every record passed, and {', '.join(met)}."]
        return "needs-review", ["Every record passed, but cost, tokens and latency did not improve enough."]


def _recommend(candidates: list[Candidate], baseline_model: str) -> Recommendation:
    if promoted := [c for c in candidates if c.decision == "promote-candidate"]:
        best = max(promoted, key=lambda candidate: candidate.objective_score or 0)
        if len(promoted) == 1 or best.objective_score is not None:
            return Recommendation("promote-candidate", best.reasons, best.model)
        names = some_of([candidate.model for candidate in promoted])
        return Recommendation("promote-candidate", [f"{names} all qualify. Give objectives in a policy to rank them."])
    if doubtful := next((c for c in candidates if c.decision == "needs-review"), None):
        return Recommendation("needs-review", doubtful.reasons, doubtful.model)
    return Recommendation("keep-baseline", [f"{c.model}: {' '.join(c.reasons)}" for c in candidates], baseline_model)
