"""Comparisons in words, the same in the terminal, in Markdown, in JUnit and on a page."""

import shlex
from collections.abc import Iterator, Sequence

from vf_eval_pipeline.core.errors import some_of
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count, duration, percent, points, preview
from vf_eval_pipeline.regression.comparison import SPELLED_OUT, ComparedWith, Comparison, ExampleChange, FollowUps
from vf_eval_pipeline.regression.deltas import BudgetDelta, MetricDelta, amount
from vf_eval_pipeline.regression.models import Candidate, ModelComparison
from vf_eval_pipeline.regression.paired import Paired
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
NO_REFERENCE = "There is no earlier run to compare with, so this one starts the history."
_MARKS = {"regression": "❌", "no-regression": "✅", "inconclusive": "❔", "invalid": "⚠️"}
_UNMEASURED = "not measured"


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(map(points, interval))


def difference(paired: Paired) -> str:
    """The p-value is that of the way it moved."""
    way, p_value = ("gain", paired.gain_p_value) if paired.difference > 0 else ("drop", paired.p_value)
    chance = f"; p = {p_value:.2g} for such a {way} by chance" if paired.difference and p_value is not None else ""
    return f"{points(paired.difference)} points (95% interval {_span(paired.interval)}{chance})"


def headline(comparison: Comparison) -> str:
    verdict = VERDICTS[comparison.verdict]
    if not comparison.improved:
        return verdict
    gain = f"the pass rate rose by {points(comparison.paired.difference)[1:]} points"
    if comparison.fails:
        return f"{verdict}, though {gain}"
    return f"Improved: {gain}" + ", and some examples are in doubt" * (comparison.verdict == "inconclusive")


def _compared_with(newest: str, runs: ComparedWith | None) -> str:
    if runs is None:
        return newest
    commits = list(dict.fromkeys(commit[:7] for commit in runs.commits))
    parts = [
        f"{runs.runs:,} runs up to {newest}" if runs.runs > 1 else newest,
        runs.source and f"from {runs.source}",
        runs.branch and f"on {runs.branch}",
        commits and (f"commits {commits[0]} to {commits[-1]}" if len(commits) > 1 else f"commit {commits[0]}"),
    ]
    return ", ".join(part for part in parts if isinstance(part, str) and part)


def _follow_ups(made: FollowUps) -> str:
    cost = "" if made.cost_usd is None else f", {facts.money(made.cost_usd)}"
    return f"{count(made.calls, 'call')} on {count(made.examples, 'example')}{cost}"


def next_step(comparison: Comparison) -> str | None:
    if comparison.rule != "adaptive":
        return None
    name = shlex.quote((comparison.eval_id or "EVAL").removeprefix("eval:"))
    accept = f"vf-eval baseline {name} --accept"
    if comparison.verdict == "regression":
        return f"Fix it, or if the change is meant, accept it: {accept}"
    if comparison.verdict == "invalid":
        return f"Mend the cause and run it again, or take this run as a new start: {accept}"
    if comparison.verdict == "inconclusive":
        return "More runs would settle it, or more --repetitions."
    return None


def details(comparison: Comparison) -> list[tuple[str, str]]:
    """Labelled lines, to follow the headline and the reasons."""
    paired, change = comparison.paired, comparison.dataset_change
    told = {row.example_id for row in (*comparison.broken, *comparison.suspects)}
    lists: dict[str, Sequence[str]] = {
        "Newly failing": [name for name in comparison.new_failed_examples if name not in told],
        "Fixed": comparison.fixed_examples,
    }
    if comparison.flaky:  # On any night, some examples of a flaky eval fail or pass for the first time.
        lists = {"First failures": lists["Newly failing"], "First passes": lists["Fixed"]}
    if change:
        lists |= {"Added": change.added, "Removed": change.removed, "Edited": change.changed}
    # The adaptive rule has several tests, and a reason gives the p-value of the one that spoke.
    moved = f"{points(paired.difference)} points" if comparison.rule == "adaptive" else difference(paired)
    if comparison.flaky:
        moved += f" (95% interval {_span(paired.interval)})"
    lines = {
        "Pass rate": paired.examples and f"{moved} on {count(paired.examples, 'shared example')}",
        **{label: some_of([preview(name, 60) for name in ids[:10]] + list(ids[10:])) for label, ids in lists.items()},
        "Also": " ".join(comparison.notes),
        "Compared with": _compared_with(comparison.baseline_run_id, comparison.compared_with),
        "Changed since": some_of(comparison.changes),
        "Rule": f"{comparison.rule} ({comparison.rule_reason})",
        "Follow-ups": comparison.follow_ups and _follow_ups(comparison.follow_ups),
        "Next": next_step(comparison),
    }
    return [(label, text) for label, text in lines.items() if isinstance(text, str) and text]


def _amount(name: str, value: float | None) -> str:
    return _UNMEASURED if value is None else amount(name, value)


def _budget(row: BudgetDelta) -> list[str]:
    change = "" if row.percent_delta is None else f"{points(round(row.percent_delta, 9))}%"
    return [row.title, _amount(row.name, row.baseline_value), _amount(row.name, row.current_value), change]


def _metric(row: MetricDelta) -> Iterator[list[str]]:
    """Its pass rate if that moved, and its mean score if that moved in another way."""
    rates = (row.baseline_pass_rate, row.current_pass_rate)
    if row.unmeasured or (row.pass_rate_delta != 0 and rates != (None, None)):
        before, now = ("absent" if rate is None else percent(rate) for rate in rates)
        change = "" if row.pass_rate_delta is None or row.unmeasured else f"{points(row.pass_rate_delta)} points"
        yield [row.title, before, _UNMEASURED if row.unmeasured else now, change]
    old, new = row.baseline_mean_score, row.current_mean_score
    if old is not None and new is not None and min(abs(new - old), abs(new - old - (row.pass_rate_delta or 0))) > 1e-9:
        yield [f"{row.title}, mean score", f"{old:.3g}", f"{new:.3g}", f"{new - old:+.3g}"]


def _examples(title: str, rows: list[ExampleChange]) -> Table:
    cells = [
        (
            preview(row.example_id, 60),
            row.gate or "all",
            f"passed {row.passed_before:,} of {row.calls_before:,}",
            f"{'erred in' if row.errored else 'failed'} {row.calls_now - row.passed_now:,} of {row.calls_now:,}",
        )
        for row in rows
    ]
    return Table((title, "Gates", "Before", "Now"), cells)


def tables(comparison: Comparison) -> list[Table]:
    """Examples that the reasons do not spell out, metrics that moved, usage and latency, and slices."""
    moved = [cells for row in comparison.metric_deltas for cells in _metric(row)]
    figures = Table(("Figure", "Before", "Now", "Change"), [*moved, *map(_budget, comparison.budget_deltas)], (1, 2, 3))
    slices = [
        Table(
            (f"Change by {key}", "Examples", "Points", "95% interval", "p of a drop (Holm)"),
            [(s.value, f"{s.examples:,}", points(s.difference), _span(s.interval), f"{s.p_value:.2g}") for s in rows],
            (1, 2, 4),
        )
        for key, rows in (comparison.slices or {}).items()
    ]
    examples = [_examples("Also broken", comparison.broken[SPELLED_OUT:]), _examples("Suspect", comparison.suspects)]
    return [table.cut() for table in (*examples, figures, *slices) if table.rows]


def problem(comparison: Comparison) -> str:
    first, *others = comparison.reasons
    return f"{VERDICTS[comparison.verdict]}. {first}" + (
        f" And {count(len(others), 'more finding')}." if others else ""
    )


def section(comparison: Comparison) -> str:
    return markdown.document(
        f"## {_MARKS[comparison.verdict]} {headline(comparison)}",
        "\n\n".join(markdown.text(reason, 400) for reason in comparison.reasons[:10]),
        markdown.labelled(details(comparison)),
        *(markdown.table(*table) for table in tables(comparison)),
    ).rstrip()


def case(comparison: Comparison) -> Case:
    body = "\n".join([*comparison.reasons, *(f"{label}: {value}" for label, value in details(comparison))])
    if not comparison.fails:
        return Case("no regression")
    return Case("no regression", [(f"baseline comparison: {comparison.verdict}", body)], stands_for=problem(comparison))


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
