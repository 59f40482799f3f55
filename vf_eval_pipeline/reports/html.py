"""`report.html`: one file that works offline, runs no script, and stays small however large the run is."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.reports.failures import Failures
from vf_eval_pipeline.reports.output import write_text
from vf_eval_pipeline.reports.templating import TEMPLATES, environment

_FAILURES_SHOWN = 50
_FAILURE_CHARACTERS = 300_000  # Fewer failures are shown when they are long.


@cache
def _jinja() -> Environment:
    jinja = environment()
    jinja.globals["stylesheet"] = (TEMPLATES / "report.css").read_text("utf-8")
    return jinja


def _write(path: Path, template: str, **values: Any) -> None:
    write_text(path, _jinja().get_template(template).render(values))


def write_report_html(path: Path, report: Report) -> None:
    _write(path, "report.html", report=report, failures=_failures(report))


def write_suite_html(path: Path, document: Wire, entries: Sequence[tuple[Any, str | None]]) -> None:
    """Each entry of the suite comes with the address of its own page, if it has one."""
    _write(path, "suite.html", suite=document, entries=entries)


def write_comparison_html(path: Path, comparison_wire: Wire, reports: Sequence[Report]) -> None:
    """A comparison of models, with the report of each."""
    by_id = {report.run_id: report for report in reports}
    models = [(model, by_id[model["runId"]]) for model in comparison_wire["models"]]
    share = 1 / (2 * len(models) - 1)  # Each model's failures, and each candidate's new ones.
    failures = [_failures(report, share) for _, report in models]
    by_model, candidates = {model["model"]: report for model, report in models}, comparison_wire["candidates"]
    new = [
        _new_failures(by_model[each["model"]], by_model[each["baselineModel"]], each["newFailedExamples"], share)
        for each in candidates
    ]
    _write(path, "comparison.html", comparison=comparison_wire, models=models, failures=failures, new=new)


def _new_failures(candidate: Report, baseline: Report, ids: Sequence[str], share: float) -> list[tuple[bool, str]]:
    """One failed record of each of the first examples, beside the baseline's output."""
    wanted = set(ids[: _most(share)])
    new = {record.example_id: record for record in candidate.source.records_of(wanted) if not record.passed}
    before = {record.example_id: record for record in baseline.source.records_of(wanted) if record.passed}
    return _shown(candidate, Failures(list(new.values()), [], before, len(ids) - len(new)), share)


def _most(share: float) -> int:
    return max(1, int(_FAILURES_SHOWN * share))


def _failures(report: Report, share: float = 1) -> list[tuple[bool, str]]:
    return _shown(report, Failures.of(report, _most(share)), share)


def _shown(report: Report, failures: Failures, share: float) -> list[tuple[bool, str]]:
    """The first failed records, until they fill their `share` of the file: whether each is new, and its markup."""
    room = _FAILURE_CHARACTERS * share
    macros: Any = _jinja().get_template("record.html").module
    repeated, shown = report.summary.records > report.summary.flakes.examples, []
    for number, record in enumerate(failures.new + failures.others):
        is_new = number < len(failures.new)
        is_open = number < 3 and (is_new or not failures.new)
        markup = macros.failure(record, repeated, is_open, failures.before.get(record.example_id))
        shown.append((is_new, markup))
        if (room := room - len(markup)) <= 0:
            break
    return shown
