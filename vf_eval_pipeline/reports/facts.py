"""A report's figures in words, the same in the terminal, in Markdown and on a page."""

from collections.abc import Sequence
from typing import NamedTuple

from vf_eval_pipeline.core.errors import some_of
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.summary import Agreement, MetricSummary, Summary
from vf_eval_pipeline.core.text import count, duration, epoch_ms, percent
from vf_eval_pipeline.core.usage import Usage

_ROWS_SHOWN = 20


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # The columns to align to the right.

    def cut(self) -> "Table":
        """Its first rows, and a row that counts the others."""
        if (more := len(self.rows) - _ROWS_SHOWN) <= 1:
            return self
        return self._replace(rows=[*self.rows[:_ROWS_SHOWN], [f"and {more:,} more", *[""] * (len(self.head) - 1)]])


def headline(summary: Summary) -> str:
    errors = f", {count(summary.errors, 'error')}" if summary.errors else ""
    return f"{summary.passed:,} of {count(summary.records, 'record')} passed ({percent(summary.pass_rate)}){errors}"


def state(report: Report) -> str:
    """The stored status; or "undecided" for a run that is summarized, and still awaits its comparison."""
    return report.status if report.decided else "undecided"


UNDECIDED = "It has not been compared with its baseline yet, so it has no verdict."
_ROLES = {
    "candidate": ("candidate", "This run is one side of a comparison"),
    "follow-up": ("follow-up", "These are further calls for another run's verdict"),
    "rescore": ("re-scored", "These are another run's outputs, scored again"),
    "partial": ("partial", "This run has only some partitions"),
}


def kinds(run: Run) -> list[str]:
    """Words for all that sets a run apart from a plain run of its eval."""
    words = [
        "probe" if run.origin == "probe" else run.role in _ROLES and _ROLES[run.role][0],
        "stopped early" if run.selection.stopped_early else run.filtered and run.role != "follow-up" and "filtered",
        run.variant and run.role == "main" and "variant",
        "assembled" if run.assembled else run.origin == "reuse" and "reused",
    ]
    return [word for word in words if isinstance(word, str)]


def caveat(report: Report) -> str:
    """Why the run must not be taken for the state of its eval. Empty if it may be."""
    run = report.run
    if run is None or run.is_the_evals_own:
        return ""
    if run.origin == "probe":
        what = "These are calls of another commit's agent"
    elif stopped := run.selection.stopped_early:
        what = f"This run {stopped}"
    elif run.role in _ROLES:
        what = _ROLES[run.role][1]
    elif run.filtered:
        what = f"This run has {report.summary.flakes.examples:,} of {count(run.dataset.examples, 'example')}"
    else:
        what = f"This run tries {run.variant}, which has a history of its own"
    return f"{what}. It does not speak for the eval."


def metric_rate(row: MetricSummary) -> str:
    return percent(row.pass_rate) if row.measured else "not measured"


def metric_count(row: MetricSummary) -> str:
    return f"{row.passed:,}/{row.passed + row.failed:,}"


def metric_note(row: MetricSummary) -> str:
    """What the rate does not show."""
    graded = row.mean_score is not None and not row.errors and abs(row.mean_score - row.pass_rate) > 1e-9
    notes = [
        f"macro-F1 {row.classification.macro_f1:.3f}" if row.classification else "",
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
    statistics = summary.statistics
    lines = {
        "95% interval": statistics and span(statistics.pass_rate_interval),
        "All of k pass": statistics and _by_k("pass^", statistics.pass_hat_k),
        "One of k passes": statistics and _by_k("pass@", statistics.pass_at_k),
        "Latency": f"median {duration(summary.duration.p50_ms)}, p95 {duration(summary.duration.p95_ms)}",
        "Usage": usage and usage + coverage,
        "Judges": summary.judge_usage and spending(summary.judge_usage),
        "Flaky": summary.records > flakes.examples and f"{flakes.flaky:,} of {count(flakes.examples, 'example')}",
        "Filtered": run
        and run.filtered
        and not (run.selection.stopped_early or run.role == "follow-up")
        and f"{run.selection} ({flakes.examples:,} of {run.dataset.examples:,} examples)",
        "Left out": run
        and "barred" in run.fingerprint.settings
        and not run.filtered
        and flakes.examples < run.dataset.examples
        and count(run.dataset.examples - flakes.examples, f"{run.fingerprint.settings['barred']} case"),
        "Outputs": run and run.sources and f"{_ORIGINS[run.origin]} {_runs(run.sources)}",
        "Launches": run
        and len(run.launches) > 1
        and f"{len(run.launches)}, whose calls were {_ages(report, run.launches)} old",
        "Note": run and " ".join(run.notes),
    }
    judged = [("Agreement", agreement(row)) for row in summary.agreement]
    return [(label, text) for label, text in lines.items() if isinstance(text, str) and text] + judged


def span(interval: tuple[float, float]) -> str:
    return " to ".join(map(percent, interval))


def _by_k(name: str, chances: dict[str, float]) -> str:
    items = list(chances.items())
    shown = items[:4] + items[4:][-1:]
    return ", ".join(f"{name}{k} {percent(chance)}" for k, chance in shown) if len(items) > 1 else ""


def agreement(row: Agreement) -> str:
    if row.accuracy is None:
        return f"{row.name} scored no labelled record"
    kappa = "undefined" if row.kappa is None else f"{row.kappa:.2f}"
    unscored = f", {row.unscored:,} not scored" if row.unscored else ""
    return (
        f"{row.name} matches {row.labels} on {percent(row.accuracy)} of {count(row.compared, 'record')}, kappa {kappa} "
        f"({row.false_passes:,} wrongly passed, {row.false_failures:,} wrongly failed{unscored})"
    )


def slice_tables(summary: Summary) -> list[Table]:
    return [
        Table(
            (f"By {key}", "Passed", "Rate", "95% interval"),
            [(s.value, f"{s.passed:,}/{s.records:,}", percent(s.pass_rate), span(s.pass_rate_interval)) for s in rows],
            (1, 2),
        ).cut()
        for key, rows in summary.slices.items()
    ]


_ORIGINS = {"reuse": "reused from", "rescore": "re-scored from", "assembled": "assembled from"}


def _ages(report: Report, launches: list[str]) -> str:
    """How long before the run's end each launch began. A service that we cannot see may have changed meanwhile."""

    def age(seconds: float) -> str:
        size, unit = next(
            (pair for pair in ((86_400, "day"), (3600, "hour"), (60, "minute")) if seconds >= pair[0]), (1, "second")
        )
        return count(int(seconds // size), unit)

    return some_of([age((epoch_ms(report.ended_at) - epoch_ms(began)) / 1000) for began in launches], 6)


def _runs(run_ids: list[str]) -> str:
    return run_ids[0] if len(run_ids) == 1 else count(len(run_ids), "run")


def identity(report: Report) -> list[tuple[str, str]]:
    git = report.metadata.get("provenance", {}).get("git", {})
    dataset = report.dataset
    lines = {
        "Target": report.target,
        "Model": report.model,
        "Dataset": dataset
        and f"{dataset.path or dataset.kind}, {count(dataset.examples, 'example')}, {str(dataset.hash)[:19]}",
        "Commit": git.get("sha")
        and " on ".join(filter(None, [git["sha"][:10], git.get("branch")])) + ", with changes" * bool(git.get("dirty")),
        "Run": report.run_id,
    }
    return [(label, value) for label, value in lines.items() if value]
