"""JUnit XML, for CI systems."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import printable
from vf_eval_pipeline.reports.blame import Blame
from vf_eval_pipeline.reports.output import output_file


class Case(NamedTuple):
    name: str
    failures: Sequence[tuple[str, str]] = ()  # Each a message and a body.
    seconds: float = 0.0
    errored: bool = False  # It did not get as far as an answer.
    excuse: str = ""  # Why its failures do not fail the run. It is then written as skipped.
    stands_for: str = ""  # The problem of the verdict that it reports.


class Suite(NamedTuple):
    name: str
    classname: str
    tests: int
    failures: int  # Without the errors.
    cases: Iterable[Case]
    errors: int = 0
    seconds: float = 0.0
    skipped: int = 0


def report_suite(report: Report, extra: Sequence[Case] = (), name: str | None = None) -> Suite:
    """A case for each record, and one for each reason that fails the run but no record.

    It has a failure or an error exactly when the run fails, so a failed record that the verdict tolerates is skipped.
    CI systems merge cases whose class and name are the same, so the class also names a model that was tried.
    """
    unmeasured = [
        Case(row.title, [(f"{row.name} failed", "It was skipped on every record, so it checked nothing.")])
        for row in report.summary.unmeasured_gates
    ]
    blame, added = Blame(report), [*unmeasured, *extra]
    told = (*report.unmeasured[: len(unmeasured)], *(case.stands_for for case in extra))
    if untold := [problem for problem in blame.other_problems if problem not in told]:
        added.append(Case("verdict", [("the run failed", "\n".join(untold))]))

    def cases() -> Iterator[Case]:
        for record in report.records:
            failures = [
                (message := f"{r.name} failed", r.explanation or (dumps(r.evidence) if r.evidence else message))
                for r in record.failures
            ]
            excuse = blame.excuse(record.example_id) if failures and record.example_id not in blame else ""
            name = f"{record.example_id}#{record.repetition}"
            yield Case(name, failures, record.duration_ms / 1000, record.errored, excuse)
        yield from added

    summary, title = (
        report.summary,
        name or " ".join(filter(None, [report.eval_id, report.run.variant if report.run else None])),
    )
    blamed, errors = blame.counts()
    errors += sum(case.errored for case in added)
    failures = blamed + sum(bool(case.failures) for case in added) - errors
    tests = len(report.records) + len(added)
    return Suite(
        title, title, tests, failures, cases(), errors, summary.duration.total_ms / 1000, summary.failed - blamed
    )


def write_junit(path: Path, suites: Suite | Sequence[Suite]) -> None:
    """One suite stands alone; a list is wrapped in `<testsuites>`."""
    with output_file(path) as file:
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.writelines(line.encode() for line in (_suite(suites) if isinstance(suites, Suite) else _suites(suites)))


def _text(value: str) -> str:
    return escape(printable(value))


def _totals(suites: Sequence[Suite]) -> str:
    counts = (f'{name}="{sum(getattr(suite, name) for suite in suites)}"' for name in ("tests", "failures", "errors"))
    return f'{" ".join(counts)} time="{sum(suite.seconds for suite in suites):.3f}"'


def _suites(suites: Sequence[Suite]) -> Iterator[str]:
    yield f"<testsuites {_totals(suites)}>\n"
    for suite in suites:
        yield from _suite(suite)
    yield "</testsuites>\n"


def _suite(suite: Suite) -> Iterator[str]:
    yield f'<testsuite name="{_text(suite.name)}" {_totals([suite])} skipped="{suite.skipped}">\n'
    classname = _text(suite.classname)
    for case in suite.cases:
        ending = f">\n    {_problem(case)}\n  </testcase>" if case.failures else "/>"
        yield f'  <testcase classname="{classname}" name="{_text(case.name)}" time="{case.seconds:.3f}"{ending}\n'
    yield "</testsuite>\n"


def _problem(case: Case) -> str:
    """One element holds every reason, since most CI systems read only a case's first."""
    tag, message = "error" if case.errored else "failure", "; ".join(message for message, _ in case.failures)
    if case.excuse:
        tag, message = "skipped", f"{case.excuse}: {message}"
    bodies = [body if len(case.failures) == 1 else f"{title}: {body}" for title, body in case.failures]
    body = "\n".join(bodies)
    return f'<{tag} message="{_text(message)}">{_text(body)}</{tag}>'
