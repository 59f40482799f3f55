"""A report's figures in words, the same in the terminal, in Markdown and on a page."""

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.summary import MetricSummary, Summary
from vf_eval_pipeline.core.text import count, duration, percent
from vf_eval_pipeline.core.usage import Usage


def headline(summary: Summary) -> str:
    errors = f", {count(summary.errors, 'error')}" if summary.errors else ""
    return f"{summary.passed:,} of {count(summary.records, 'record')} passed ({percent(summary.pass_rate)}){errors}"


def metric_rate(row: MetricSummary) -> str:
    return percent(row.pass_rate) if row.measured else "not measured"


def metric_count(row: MetricSummary) -> str:
    return f"{row.passed:,}/{row.passed + row.failed:,}"


def metric_note(row: MetricSummary) -> str:
    """What the rate does not show."""
    graded = row.mean_score is not None and not row.errors and abs(row.mean_score - row.pass_rate) > 1e-9
    notes = [
        f"mean {row.mean_score:.3g}" if graded else "",
        count(row.errors, "error") if row.errors else "",
        f"{row.skipped:,} skipped" if row.skipped else "",
    ]
    return ", ".join(filter(None, notes))


def money(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.6f}".rstrip("0").ljust(5, "0")


def spending(usage: Usage) -> str:
    tokens = f"{usage.tokens:,.0f} tokens" if usage.tokens is not None else ""
    estimate = f"about {money(usage.estimated_cost_usd)} (estimated)" if usage.estimated_cost_usd is not None else ""
    return ", ".join(filter(None, [tokens, estimate if usage.cost is None else money(usage.cost)]))


def details(report: Report) -> list[tuple[str, str]]:
    """Labelled lines about the run. What was not measured has no line."""
    summary, run = report.summary, report.run
    partly = min((summary.usage_coverage or {}).values(), default=summary.records)
    coverage = f" (from {partly:,} of {summary.records:,} records)" if partly < summary.records else ""
    usage, flakes = spending(summary.usage), summary.flakes
    lines = {
        "Latency": f"median {duration(summary.duration.p50_ms)}, p95 {duration(summary.duration.p95_ms)}",
        "Usage": usage and usage + coverage,
        "Judges": summary.judge_usage and spending(summary.judge_usage),
        "Flaky": summary.records > flakes.examples and f"{flakes.flaky:,} of {count(flakes.examples, 'example')}",
        "Filtered": run
        and run.filtered
        and f"{run.selection} ({flakes.examples:,} of {run.dataset.examples:,} examples)",
        "Outputs": run and run.sources and f"{_ORIGINS[run.origin]} {_runs(run.sources)}",
    }
    return [(label, text) for label, text in lines.items() if isinstance(text, str) and text]


_ORIGINS = {"reuse": "reused from", "rescore": "re-scored from", "assembled": "assembled from"}


def _runs(run_ids: list[str]) -> str:
    return run_ids[0] if len(run_ids) == 1 else count(len(run_ids), "run")
