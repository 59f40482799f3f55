"""`vf-eval show`."""

from typing import TYPE_CHECKING, Any

import click

from vf_eval_pipeline.cli import flags

if TYPE_CHECKING:
    from vf_eval_pipeline.cli.output import Cell
    from vf_eval_pipeline.core.record import MetricResult, Record
    from vf_eval_pipeline.core.report import Report

_LONGEST = 4000


@click.command("show")
@click.argument("run_id", metavar="RUN")
@click.argument("example", required=False)
@flags.project
@flags.as_json
def command(run_id: str, example: str | None, project: str | None, as_json: bool) -> None:
    """Show a stored run, or all that it holds about one example.

    RUN is a run's id, a part of it that no other has, or "latest".
    """
    from vf_eval_pipeline.cli.output import print_data
    from vf_eval_pipeline.project import Project

    store = Project(project).store()
    report = store.report(run_id)
    if example is None:
        if as_json:
            print_data({**report.header(), "status": report.status, "summary": report.summary.totals()})
        else:
            _show_run(report)
        return
    records = store.records_of(report, example)
    if as_json:
        print_data({"runId": report.run_id, "records": records})
    else:
        _show_example(report, records)


def _show_run(report: "Report") -> None:
    from vf_eval_pipeline.cli.output import line, table
    from vf_eval_pipeline.cli.results import show_report, show_verdict

    assert report.run is not None
    run, git = report.run, report.run.provenance.get("git", {})
    commit = [git.get("sha", "")[:12], git.get("branch"), git.get("dirty") and "with uncommitted changes"]
    about = {
        "Run": run.run_id,
        "Started": f"{run.started_at[:19].replace('T', ' ')} UTC, from {run.launched_by}",
        "Commit": " ".join(filter(None, commit)),
        "Dataset": f"{run.dataset.path or run.dataset.kind} {str(run.dataset.hash)[:19]}",
    }
    show_report(report)
    table(None, [((label, "dim"), text) for label, text in about.items() if text])
    show_verdict(report)
    if report.summary.failed:
        line(("One example in full: ", "dim"), f"vf-eval show {run.run_id} EXAMPLE")


def _show_example(report: "Report", records: "list[Record]") -> None:
    from vf_eval_pipeline.cli.output import line
    from vf_eval_pipeline.cli.results import STYLES
    from vf_eval_pipeline.core.text import duration
    from vf_eval_pipeline.reports.facts import spending
    from vf_eval_pipeline.reports.failures import passed_before

    first = records[0]
    line((first.example_id, "bold"), (f"  {report.eval_id}  {report.run_id}", "dim"))
    reference = [("Reference", _value(first.reference))] if first.has_reference else []
    metadata = [("Metadata", _value(first.metadata))] if first.metadata else []
    before = passed_before(report, {first.example_id} & set(report.new_failures)).values()
    earlier = [("Passed before with", _value(record.text)) for record in before]
    _labelled([("Input", _value(first.input)), *reference, *metadata, *earlier])
    for record in records:
        status = "error" if record.errored else "passed" if record.passed else "failed"
        which = f"repetition {record.repetition}" if len(records) > 1 else ""
        facts = ", ".join(filter(None, [which, duration(record.duration_ms), spending(record.usage)]))
        line()
        line((status.upper(), STYLES[status]), (f"  {facts}", "dim"))
        _show_record(record)


def _show_record(record: "Record") -> None:
    from msgspec import UNSET

    from vf_eval_pipeline.cli.output import line, table

    rows = [("Error", _value(record.error))] if record.error else []
    if record.output is not None:
        rows.append(("Output", _value(record.text)))
    for number, call in enumerate(record.tool_calls, 1):
        given = "" if call.input is UNSET else f" {_value(call.input, 500)}"
        outcome = call.error or (call.status if call.failed or call.output is UNSET else _value(call.output, 500))
        rows.append((f"Tool {number}", f"{call.name}{given}" + (f" -> {outcome}" if outcome else "")))
    lists = {"Retrieved": record.retrieved_context, "Citations": record.citations}
    _labelled([*rows, *((label, _value(items)) for label, items in lists.items() if items)])
    if record.results:
        line()
        table(("Metric", "Severity", "Result", "Score", "Why"), map(_result, record.results), numeric=(3,))


def _result(result: "MetricResult") -> "list[Cell]":
    outcome = result.status if result.status != "scored" else "failed" if result.passed is False else "passed"
    style = {"passed": "green", "skipped": "dim"}.get(outcome, "red" if result.blocks else "yellow")
    score = "" if result.score is None else f"{result.score:.3g}"
    return [result.label or result.name, result.severity, (outcome, style), score, _value(result.explanation or "")]


def _labelled(rows: list[tuple[str, str]]) -> None:
    from vf_eval_pipeline.cli.output import table

    table(None, [((label.ljust(9), "dim"), text) for label, text in rows])


def _value(value: Any, limit: int = _LONGEST) -> str:
    from vf_eval_pipeline.core.jsonio import dumps

    text = value if isinstance(value, str) else dumps(value)
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters in --json)"
