"""What `vf-eval run` prints at its end: for one eval, a suite, or a comparison of models."""

from vf_eval_pipeline.cli.output import line, shown_path, table
from vf_eval_pipeline.cli.results import STYLES, show_report, show_verdict
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.engine.launch import Outcome
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.reports import changes
from vf_eval_pipeline.reports.wire import report_document, short_summary

_TONES = {"promote-candidate": "bold green", "keep-baseline": "bold", "needs-review": "bold yellow"}


def document(outcome: Outcome) -> Wire:
    ending = {"problems": outcome.problems, "artifacts": outcome.artifacts}
    if outcome.suite:
        return {"suite": outcome.suite, **ending}
    if outcome.models:
        return {
            "reports": list(map(report_document, outcome.reports)),
            "comparison": outcome.models.to_wire(),
            **ending,
        }
    [report] = outcome.reports
    compared = {"baseline": report.comparison.to_wire()} if report.comparison else {}
    return {"report": report_document(report), "summary": short_summary(report), **ending, **compared}


def show(outcome: Outcome, request: Request) -> None:
    if outcome.suite:
        table(None, [((e.status.upper(), STYLES[e.status]), e.eval_id, e.outcome) for e in outcome.entries], indent=0)
        line()
        line((f"{outcome.suite['passed']} of {count(len(outcome.entries), 'eval')} passed", "bold"))
    elif outcome.models:
        line((outcome.reports[0].eval_id, "bold"))
        for rows in changes.model_tables(outcome.models, outcome.reports):
            line()
            table(*rows)
        line()
        line((changes.advice(outcome.models), _TONES[outcome.models.recommendation.decision]))
        for problem in outcome.problems:
            line(("FAILED", "bold red"), f"  {problem}")
    else:
        _show_run(outcome.reports[0], request)
    line(("Reports: ", "dim"), shown_path(outcome.artifacts["directory"]))


def show_member(report: Report, request: Request) -> None:
    """A run of a suite, as it ends."""
    _show_run(report, request)
    line("\n")


def _show_run(report: Report, request: Request) -> None:
    show_report(report)
    if request.compares and not report.comparison:
        line((f"  {changes.NO_REFERENCE} Its gates alone decide.", "yellow"))
    show_verdict(report)
