"""A run's result in the terminal."""

from vf_eval_pipeline.cli.output import Cell, line, table
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import ExportResult, Receipt, Report
from vf_eval_pipeline.core.summary import MetricSummary
from vf_eval_pipeline.core.text import count, preview
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.reports import changes, facts
from vf_eval_pipeline.reports.failures import Failures

_FAILURES_SHOWN = 10
STYLES = {"passed": "bold green", "failed": "bold red", "error": "bold red", "undecided": "bold yellow"}


def show_report(report: Report) -> None:
    """Everything above the verdict."""
    line((report.eval_id, "bold"), (f"  {'  '.join(filter(None, [report.target, report.model]))}", "dim"))
    line()
    rows = [_metric(row) for row in report.summary.metrics]
    table(("Metric", "Severity", "Passed", "Rate", ""), rows, numeric=(2, 3))
    if not rows:
        line(("  The eval has no metrics, so only errors can fail it.", "yellow"))
    line()
    for rows_by_key in facts.slice_tables(report.summary):
        table(*rows_by_key)
        line()
    if report.summary.failed:
        _failures(report)
        line()
    table(None, [((label, "dim"), text) for label, text in [*facts.details(report), *export_lines(report)]])


def export_lines(report: Report) -> list[tuple[str, str]]:
    def outcome(export: ExportResult) -> str:
        receipt = export.receipt or Receipt()
        named = (receipt.metadata or {}).get("experiment")
        return str(receipt.url or named or "sent") if export.ok else f"failed: {export.error}"

    return [(f"Export to {export.exporter_id}", outcome(export)) for export in report.exports]


def show_comparison(comparison: Comparison) -> None:
    tone = "bold red" if comparison.fails else "bold yellow" if comparison.reasons else "bold green"
    line((changes.headline(comparison), tone))
    for reason in comparison.reasons[:_FAILURES_SHOWN]:
        line(f"  {reason}")
    line()
    table(None, [((label, "dim"), text) for label, text in changes.details(comparison)])
    for rows in changes.tables(comparison):
        line()
        table(*rows)


def show_verdict(report: Report) -> None:
    status = facts.state(report)
    problems = report.problems if report.decided else [facts.UNDECIDED]
    if report.comparison:
        line()
        show_comparison(report.comparison)
    line()
    line((status.upper(), STYLES[status]), f"  {facts.headline(report.summary)}")
    for problem in problems:
        if not problem.endswith(f"{count(report.summary.records, 'record')} failed."):
            line(f"  {problem}")
    if caveat := facts.caveat(report):
        line((f"  {caveat}", "yellow"))


def _metric(row: MetricSummary) -> list[Cell]:
    style = "green" if row.measured and not row.failed else "yellow" if row.severity == "soft" else "red"
    return [
        row.title,
        row.severity,
        facts.metric_count(row),
        (facts.metric_rate(row), style),
        (facts.metric_note(row), "dim"),
    ]


def _failures(report: Report) -> None:
    failures = Failures.of(report, _FAILURES_SHOWN)
    repeated = report.summary.records > report.summary.flakes.examples

    def row(record: Record) -> list[Cell]:
        missed = record.failures[:1] if record.errored else record.failures[:3]
        whys = [preview(f"{f.name}: {f.explanation or 'failed'}".removeprefix("record.error: "), 300) for f in missed]
        name = preview(f"{record.example_id} #{record.repetition}" if repeated else record.example_id, 40)
        before = [(preview(failures.output_before(record), 70), "dim")] if record.example_id in failures.before else []
        return [(name, "red"), "\n".join(whys), (preview(record.text, 70), "dim"), *before]

    table(("New failure", "Why", "Output", *["Passed before with"] * bool(failures.before)), map(row, failures.new))
    if failures.new and failures.others:
        line()
    table(("Also failed" if failures.new else "Failed", "Why", "Output"), map(row, failures.others))
    if failures.more:
        line((f"  and {failures.more:,} more, in results.jsonl", "dim"))
