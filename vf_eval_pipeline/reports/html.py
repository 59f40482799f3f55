"""`report.html`: one file that works offline, runs no script, and stays small however large the run is."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.reports.output import write_text
from vf_eval_pipeline.reports.templating import TEMPLATES, environment

_FAILURES_SHOWN = 50
_FAILURE_CHARACTERS = 300_000  # Fewer failures are shown when they are long.


@cache
def _jinja() -> Environment:
    jinja = environment()
    jinja.globals["stylesheet"] = (TEMPLATES / "report.css").read_text("utf-8")
    return jinja


def write_report_html(path: Path, report: Report, baseline: Comparison | None, problems: Sequence[str]) -> None:
    page = _jinja().get_template("report.html")
    failures = list(_failures(report))
    write_text(path, page.render(report=report, baseline=baseline, problems=problems, failures=failures))


def write_comparison_html(path: Path, comparison_wire: Wire, reports: Sequence[Report]) -> None:
    """A comparison of models, with the report of each."""
    by_id = {report.run_id: report for report in reports}
    models = [(model, by_id[model["runId"]]) for model in comparison_wire["models"]]
    failures = [list(_failures(report, 1 / len(models))) for _, report in models]
    page = _jinja().get_template("comparison.html")
    write_text(path, page.render(comparison=comparison_wire, models=models, failures=failures))


def _failures(report: Report, share: float = 1) -> Iterator[str]:
    """The first failed records as markup, until they fill their `share` of the file."""
    room = _FAILURE_CHARACTERS * share
    for number, record in enumerate(report.failed_records(max(1, int(_FAILURES_SHOWN * share)))):
        macros: Any = _jinja().get_template("record.html").module
        markup = macros.failure(record, report.summary.records > report.summary.flakes.examples, number < 3)
        yield markup
        if (room := room - len(markup)) <= 0:
            return
