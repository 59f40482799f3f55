"""Which of several models to use. Quality comes first, and a difference within noise counts for nothing."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from vf_eval_pipeline.core.errors import UsageError, some_of
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count, points
from vf_eval_pipeline.core.usage import WIRE_NAMES
from vf_eval_pipeline.regression.baseline import Comparer, mostly_errors, require_comparable
from vf_eval_pipeline.regression.comparison import Comparison, Rule, in_order, require_rule
from vf_eval_pipeline.regression.deltas import usage_figure
from vf_eval_pipeline.regression.matchup import Matchup, no_worse
from vf_eval_pipeline.regression.paired import ALPHA, EPSILON, Paired, holm
from vf_eval_pipeline.regression.policy import USAGE_METRICS, Policy
from vf_eval_pipeline.regression.significance import BEYOND_NOISE
from vf_eval_pipeline.regression.tally import Measure

Decision = Literal["promote-candidate", "keep-baseline", "needs-review"]
Figures = dict[str, Any]

_COSTS = ("veryfrontChargeUsd", "veryfrontBilledUsd", "costUsd", "providerCostUsd")
_HIGHER_IS_BETTER = ("passRate", "groundednessScore")
_STATES = ("costSource", "billingMode", "usageCaptureStatus", "estimatedCostUsd")
_QUALITY = ("passRate", "failed", "gateFailures")
BETTER = ALPHA - 3 * BEYOND_NOISE  # With cost, tokens and latency, an equal candidate has 5% to be promoted.
_CLEARLY_WORSE = 0.05  # A share of cost, tokens or latency.


class Candidate(WireStruct, kw_only=True):
    model: str
    baseline_model: str
    decision: Decision
    reasons: list[str]
    pass_rate_delta: float
    failed_delta: int
    new_failed_examples: list[str]
    fixed_examples: list[str]
    paired: Paired  # Its p-values have Holm's correction over the candidates.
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


def compare_models(
    reports: Iterable[Report], *, baseline_model: str, rule: Rule = "adaptive", **options: Any
) -> ModelComparison:
    """Recommends one of several runs of an eval, each with its own model.

    `options` are the keys of a policy file, such as `constraints` and `objectives`. With `rule="strict"`, one failed
    record rules a candidate out, and any measured saving counts.

    Example:
        found = compare_models([large, small], baseline_model="openai/large").recommendation
        print(found.decision, found.model, found.reasons)
    """
    return compare(list(reports), baseline_model, Policy.of(options, "compare_models"), rule=rule)


def compare(
    reports: Sequence[Report],
    baseline_model: str,
    policy: Policy,
    names: Sequence[str] = (),
    rule: Rule = "adaptive",
    measures: Sequence[Measure] = (),
    looks: int = 1,
) -> ModelComparison:
    """`measures` describes the metrics, as for a `Tally`. `looks` is the number of tests that share the error rate."""
    require_rule(rule)
    names = names or [report.model or report.run_id for report in reports]
    require_distinct(names)
    by_model = dict(zip(names, reports, strict=True))
    if baseline_model not in by_model or len(by_model) < 2:
        raise UsageError(f'A comparison needs a run of "{baseline_model}" and one more. There are: {some_of(names)}.')
    figures = {name: _figures(report) for name, report in by_model.items()}
    baseline = by_model[baseline_model]
    rivals = {name: report for name, report in by_model.items() if name != baseline_model}
    for report in rivals.values():
        require_comparable(baseline, report.eval_id, report.target_kind, report.target, rule)
    changes = {name: Comparer(report, baseline).comparison() for name, report in rivals.items()}
    _correct([change.paired for change in changes.values()], looks)
    candidates = []
    for name, report in rivals.items():
        matchup = None if rule == "strict" else Matchup(report, baseline, measures, len(rivals))
        contest = _Contest(figures[name], figures[baseline_model], policy, changes[name], matchup)
        candidates.append(contest.candidate(name, baseline_model, report))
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
    advice = _recommend(candidates, baseline_model, None if rule == "strict" else rivals)
    return ModelComparison(
        "eval-model-comparison", baseline_model, [c.model for c in candidates], models, candidates, advice
    )


def _correct(tests: list[Paired], looks: int) -> None:
    """Holm's correction, for having tried several candidates."""
    drops = holm([test.p_value * looks for test in tests])
    gains = holm([1 if test.gain_p_value is None else test.gain_p_value * looks for test in tests])
    for test, drop, gain in zip(tests, drops, gains, strict=True):
        test.p_value, test.gain_p_value = drop, gain
        if test.verdict == "regression" and drop > ALPHA:
            test.verdict = "inconclusive"


def _better(paired: Paired) -> bool:
    return paired.gain_p_value is not None and paired.gain_p_value <= BETTER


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
    """A candidate against the baseline. Under the strict rule, which tests nothing, there is no `matchup`."""

    def __init__(
        self, new: Figures, old: Figures, policy: Policy, changes: Comparison, matchup: Matchup | None
    ) -> None:
        self._new, self._old, self._policy, self._changes, self._matchup = new, old, policy, changes, matchup
        gateway = old.get("costSource") == new.get("costSource") == "gateway"
        cost = "costCredits" if gateway and None in self._both("costUsd") else self._figure("costUsd")
        self._spending = {"cost": cost, "tokens": "totalTokens", "p95 latency": "p95Ms"}
        self._gains = {
            title: (old[name] - new[name]) / old[name] if old.get(name) and name in new else None
            for title, name in self._spending.items()
        }

    def _figure(self, name: str) -> str:
        """Costs are of one kind on both sides."""
        if name != "costUsd":
            return name
        kinds = [kind for kind in _COSTS if kind in self._new]
        return next((kind for kind in kinds if kind in self._old), kinds[0] if kinds else name)

    def _both(self, name: str) -> tuple[float | None, float | None]:
        """The baseline's figure and the candidate's."""
        return self._old.get(self._figure(name)), self._new.get(self._figure(name))

    def candidate(self, model: str, baseline_model: str, report: Report) -> Candidate:
        changes, gains = self._changes, self._gains
        failures, grounded = list(self._constraint_failures()), self._new.get("groundednessScore")
        if grounded is not None and grounded < self._policy.min_groundedness - EPSILON:
            objections = [f"Groundedness is {grounded:.3g}, under {self._policy.min_groundedness:g}."]
        else:
            objections = failures
        decision: Decision = "keep-baseline"
        score = None
        if not (reasons := self._worse(report) or objections):
            decision, reasons, score = self._on_evidence(self._matchup) if self._matchup else self._strictly()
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

    def _worse(self, report: Report) -> list[str]:
        """Why its quality rules it out."""
        summary, paired = report.summary, self._changes.paired
        worse = [row.title for row in summary.unmeasured_gates]
        if self._matchup is None:
            if summary.failed:
                return [f"{summary.failed:,} of {count(summary.records, 'record')} failed."]
            worse = [r.title for r in self._changes.metric_deltas if r.regressed and r.severity != "soft"] or worse
        elif mostly_errors(report):
            return [f"{summary.errors:,} of {count(summary.records, 'record')} ended in errors."]
        elif paired.p_value <= ALPHA:
            return [f"It is worse beyond noise: its pass rate moved {points(paired.difference)} points."]
        else:
            worse = worse or self._matchup.worse_gates()
        return [f"These got worse or measured nothing: {some_of(worse)}."] if worse else []

    def _strictly(self) -> tuple[Decision, list[str], float | None]:
        if self._policy.objectives:
            return self._by_objectives()
        old, new = self._old.get(self._spending["cost"]), self._new.get(self._spending["cost"])
        if old is not None and new is not None and new > old + EPSILON:
            return "needs-review", [f"Every record passed, but the cost rose from {old:,.6g} to {new:,.6g}."], None
        if savings := self._savings():
            return "promote-candidate", [f"Every record passed, and {savings}."], None
        return "needs-review", ["Every record passed, but cost, tokens and latency did not improve enough."], None

    def _on_evidence(self, matchup: Matchup) -> tuple[Decision, list[str], float | None]:
        paired, policy = self._changes.paired, self._policy
        if not paired.examples or mostly_errors(matchup.baseline):
            return "needs-review", ["Too few examples have a result from both models."], None
        dearer = {
            title: f"{title} rose from {self._old[name]:,.6g} to {self._new[name]:,.6g}"
            for title, name in self._spending.items()
            if self._new.get(name, 0) > self._old.get(name, math.inf) * (1 + _CLEARLY_WORSE) and matchup.rose(name)
        }
        if _better(paired):
            better = f"It is better beyond noise: its pass rate moved {points(paired.difference)} points"
            priced = "cost" if self._spending["cost"] in self._new.keys() & self._old.keys() else "tokens"
            decision, reasons, score = self._by_objectives() if policy.objectives else ("needs-review", [], None)
            if priced not in dearer or _prices(policy.constraints):
                return "promote-candidate", [f"{better}."], score
            if _prices(policy.objectives):
                return decision, [f"{better}, and {dearer[priced]}.", *reasons], score
            return "needs-review", [f"{better}. But {dearer[priced]}, and no policy says what that is worth."], score
        if not no_worse(paired):
            drop = f"{-paired.interval[0] * 100:.0f} points"
            return "needs-review", [f"It may be worse by up to {drop}. More examples would tell."], None
        if policy.objectives:
            return self._by_objectives()
        if not (savings := self._savings()):
            return "needs-review", ["It is no worse, and saves too little in cost, tokens or latency to tell."], None
        if dearer:
            return "needs-review", [f"It is no worse, and {savings}. But {', '.join(dearer.values())}."], None
        return "promote-candidate", [f"It is no worse, and {savings}."], None

    def _savings(self) -> str:
        policy = self._policy
        bars = (policy.min_cost_improvement_pct, policy.min_token_improvement_pct, policy.min_latency_improvement_pct)
        return ", ".join(
            f"{title} fell by {gain:.0%}"
            for (title, gain), bar in zip(self._gains.items(), bars, strict=True)
            if gain is not None and gain >= bar - EPSILON and self._differs(self._spending[title], lower=True)
        )

    def _differs(self, name: str, *, lower: bool) -> bool:
        """Whether a figure that is lower or higher than the baseline's is so beyond noise."""
        if self._matchup is None:
            return True
        if name in _QUALITY:
            return _better(self._changes.paired)
        return self._matchup.fell(name) if lower else self._matchup.rose(name)

    def _by_objectives(self) -> tuple[Decision, list[str], float | None]:
        total = 0.0
        for name, objective in self._policy.objectives.items():
            old, new = self._both(name)
            if old is None or new is None:
                return "needs-review", [f"The objective {name} was not measured for both models."], None
            gain = new - old if objective.direction == "maximize" else old - new
            gain *= self._differs(self._figure(name), lower=new < old)
            total += objective.weight * gain / (abs(old) or max(abs(new), 1))
        weights = sum(objective.weight for objective in self._policy.objectives.values())
        score = math.floor(total / weights * 1e5 + 0.5) / 1e5
        decision: Decision = "promote-candidate" if score > 0 else "keep-baseline" if score < 0 else "needs-review"
        return decision, [f"Its objective score against the baseline is {score:+g}."], score


def _prices(rules: Iterable[str]) -> bool:
    """Whether a policy's constraints, or its objectives, speak of money or tokens."""
    return any(name in USAGE_METRICS for name in rules)


def _recommend(candidates: list[Candidate], baseline_model: str, reports: dict[str, Report] | None) -> Recommendation:
    """`reports` are the candidates' own, and None under the strict rule."""
    doubtful = [c for c in candidates if c.decision == "needs-review"]
    if promoted := [c for c in candidates if c.decision == "promote-candidate"]:
        if reports:
            best = _best(promoted, reports)
            higher = [c for c in doubtful if _better(c.paired) and c.paired.difference > best.paired.difference]
            others = [f"{c.model} needs review: {' '.join(c.reasons)}" for c in higher]
            return Recommendation("promote-candidate", best.reasons + others, best.model)
        best = max(promoted, key=lambda candidate: candidate.objective_score or 0)
        if len(promoted) == 1 or best.objective_score is not None:
            return Recommendation("promote-candidate", best.reasons, best.model)
        names = some_of([candidate.model for candidate in promoted])
        return Recommendation("promote-candidate", [f"{names} all qualify. Give objectives in a policy to rank them."])
    if doubtful:
        first = max(doubtful, key=lambda candidate: candidate.paired.difference) if reports else doubtful[0]
        return Recommendation("needs-review", first.reasons, first.model)
    return Recommendation("keep-baseline", [f"{c.model}: {' '.join(c.reasons)}" for c in candidates], baseline_model)


def _best(promoted: list[Candidate], reports: dict[str, Report]) -> Candidate:
    """Of the one that passes most and those shown to be no worse than it, the one that saves most."""
    top = max(promoted, key=lambda candidate: candidate.paired.difference)
    equals = [c for c in promoted if c is top or no_worse(Comparer(reports[c.model], reports[top.model]).paired)]

    def worth(c: Candidate) -> list[float]:
        savings = (c.objective_score, c.cost_improvement_pct, c.token_improvement_pct, c.paired.difference)
        return [saving or 0 for saving in (*savings, c.latency_improvement_pct)]

    return max(equals, key=worth)
