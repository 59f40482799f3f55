"""Comparisons in words, the same in the terminal, in Markdown, in JUnit and on a page."""

from collections.abc import Sequence

from vf_eval_pipeline.analysis.baseline import Comparison
from vf_eval_pipeline.analysis.deltas import BudgetDelta
from vf_eval_pipeline.analysis.models import Candidate, ModelComparison
from vf_eval_pipeline.analysis.paired import Paired
from vf_eval_pipeline.core.errors import some_of
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count, duration, percent, points
from vf_eval_pipeline.reports import facts, markdown
from vf_eval_pipeline.reports.facts import Table
from vf_eval_pipeline.reports.junit import Case

VERDICTS = {
    "regression": "Regression",
    "no-regression": "No regression",
    "inconclusive": "Inconclusive",
    "invalid": "Invalid",
}
DECISIONS = {"promote-candidate": "Promote", "keep-baseline": "Keep the baseline", "needs-review": "Needs review"}
_MARKS = {"regression": "❌", "no-regression": "✅", "inconclusive": "❔", "invalid": "⚠️"}
_UNMEASURED = "not measured"


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(map(points, interval))


def difference(paired: Paired) -> str:
    return f"{points(paired.difference)} points (95% interval {_span(paired.interval)}, p = {paired.p_value:.2g})"


def details(comparison: Comparison) -> list[tuple[str, str]]:
    paired, change = comparison.paired, comparison.dataset_change
    lists: dict[str, Sequence[str]] = {
        "Newly failing": comparison.new_failed_examples,
        "Fixed": comparison.fixed_examples,
    }
    if change:
        lists |= {"Added": change.added, "Removed": change.removed, "Changed": change.changed}
    lines = {
        "Baseline": comparison.baseline_run_id,
        "Rule": f"{comparison.rule} ({comparison.rule_reason})",
        "Pass rate": paired.examples and f"{difference(paired)} on {count(paired.examples, 'shared example')}",
        **{label: some_of(ids) for label, ids in lists.items()},
    }
    return [(label, text) for label, text in lines.items() if isinstance(text, str) and text]


def _amount(name: str, value: float | None) -> str:
    if value is None:
        return _UNMEASURED
    return duration(value) if name == "p95Ms" else facts.money(value) if name.endswith("Usd") else f"{value:,.10g}"


def _budget(row: BudgetDelta) -> list[str]:
    change = "" if row.percent_delta is None else f"{points(row.percent_delta)}%"
    name = snake_case(row.name).replace("_", " ").replace("p95 ms", "p95 latency").replace("usd", "in USD")
    return [name, _amount(row.name, row.baseline_value), _amount(row.name, row.current_value), change]


def tables(comparison: Comparison) -> list[Table]:
    """Metrics that moved, usage and latency, and slices."""
    moved = [
        [
            row.title,
            "absent" if row.baseline_pass_rate is None else percent(row.baseline_pass_rate),
            "absent"
            if row.current_pass_rate is None
            else _UNMEASURED
            if row.unmeasured
            else percent(row.current_pass_rate),
            "" if row.pass_rate_delta is None or row.unmeasured else f"{points(row.pass_rate_delta)} points",
        ]
        for row in comparison.metric_deltas
        if row.pass_rate_delta != 0 or row.regressed
    ]
    figures = Table(
        ("Figure", "Baseline", "Now", "Change"), [*moved, *map(_budget, comparison.budget_deltas)], (1, 2, 3)
    )
    slices = [
        Table(
            (f"Change by {key}", "Examples", "Points", "95% interval", "p (Holm)"),
            [(s.value, f"{s.examples:,}", points(s.difference), _span(s.interval), f"{s.p_value:.2g}") for s in rows],
            (1, 2, 4),
        )
        for key, rows in (comparison.slices or {}).items()
    ]
    return [table.cut() for table in (figures, *slices)]


def problem(comparison: Comparison) -> str:
    return f"{VERDICTS[comparison.verdict]} against the baseline. {comparison.reasons[0]}"


def section(comparison: Comparison) -> str:
    return markdown.document(
        f"## {_MARKS[comparison.verdict]} {VERDICTS[comparison.verdict]} against the baseline",
        "\n\n".join(markdown.text(reason, 400) for reason in comparison.reasons[:10]),
        "\n".join(f"- **{label}:** {markdown.text(value, 400)}" for label, value in details(comparison)),
        *(markdown.table(*table) for table in tables(comparison)),
    ).rstrip()


def case(comparison: Comparison) -> Case:
    body = "\n".join([*comparison.reasons, *(f"{label}: {value}" for label, value in details(comparison))])
    return Case("no regression", [(f"baseline comparison: {comparison.verdict}", body)] * comparison.fails)


def advice(comparison: ModelComparison) -> str:
    found = comparison.recommendation
    return f"{DECISIONS[found.decision]}: {found.model}" if found.model else "Promote one of several"


def _cost(model: Wire) -> str:
    for name in ("veryfrontChargeUsd", "veryfrontBilledUsd", "costUsd", "providerCostUsd"):
        if name in model:
            return facts.money(model[name])
    return f"{facts.money(model['estimatedCostUsd'])} (estimated)" if "estimatedCostUsd" in model else _UNMEASURED


def _why(candidate: Candidate) -> list[str]:
    why = " ".join(candidate.reasons)
    return [candidate.model, DECISIONS[candidate.decision], difference(candidate.paired), why]


def model_tables(comparison: ModelComparison, reports: Sequence[Report]) -> list[Table]:
    models = [
        (
            model["model"] + " (baseline)" * (model["role"] == "baseline"),
            f"{model['passed']:,}/{report.summary.records:,}",
            percent(model["passRate"]),
            facts.span(report.summary.statistics.pass_rate_interval) if report.summary.statistics else "",
            duration(model["p95Ms"]),
            _amount("totalTokens", model.get("totalTokens")),
            _cost(model),
        )
        for model, report in zip(comparison.models, reports, strict=True)
    ]
    return [
        Table(("Model", "Passed", "Rate", "95% interval", "p95", "Tokens", "Cost"), models, (1, 2, 4, 5, 6)),
        Table(("Candidate", "Decision", "Pass rate", "Why"), list(map(_why, comparison.candidates))),
    ]


def models_markdown(comparison: ModelComparison, reports: Sequence[Report]) -> str:
    extra = ("inputTokens", "outputTokens", "billableInputTokens", "billableOutputTokens", "providerCostUsd")
    extra += ("veryfrontChargeUsd", "veryfrontBilledUsd", "costCredits", "groundednessScore")  # type: ignore[assignment]
    figures = [
        [name, *(_amount(name, model.get(name)) for model in comparison.models)]
        for name in extra
        if any(name in model for model in comparison.models)
    ]
    newly = [c for c in comparison.candidates if c.new_failed_examples]
    return markdown.document(
        f"# {markdown.text(reports[0].eval_id)}: {count(len(reports), 'model')} compared",
        f"**{markdown.text(advice(comparison))}.** {markdown.text(' '.join(comparison.recommendation.reasons), 600)}",
        *(markdown.table(*table) for table in model_tables(comparison, reports)),
        markdown.table(["Figure", *(model["model"] for model in comparison.models)], figures),
        markdown.table(("Candidate", "Newly failing"), [(c.model, some_of(c.new_failed_examples)) for c in newly]),
    )
