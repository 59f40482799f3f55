"""JUnit XML, for CI systems."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import printable
from vf_eval_pipeline.reports.output import output_file


class Case(NamedTuple):
    name: str
    failures: Sequence[tuple[str, str]] = ()  # Each a message and a body.
    seconds: float = 0.0


class Suite(NamedTuple):
    name: str
    classname: str
    tests: int
    failures: int
    cases: Iterable[Case]


def report_suite(report: Report, extra: Sequence[Case] = (), name: str | None = None) -> Suite:
    """A case for each record, and one for each reason that fails the run but no record."""
    unmeasured = [
        Case(row.title, [(f"{row.name} failed", "It was skipped on every record, so it checked nothing.")])
        for row in report.summary.unmeasured_gates
    ]
    added = [*unmeasured, *extra]

    def cases() -> Iterator[Case]:
        for record in report.records:
            failures = [
                (message := f"{r.name} failed", r.explanation or (dumps(r.evidence) if r.evidence else message))
                for r in record.failures
            ]
            yield Case(f"{record.example_id}#{record.repetition}", failures, record.duration_ms / 1000)
        yield from added

    failed = report.summary.failed + sum(bool(case.failures) for case in added)
    return Suite(name or report.eval_id, report.eval_id, len(report.records) + len(added), failed, cases())


def write_junit(path: Path, suites: Suite | Sequence[Suite]) -> None:
    """One suite stands alone; a list is wrapped in `<testsuites>`."""
    with output_file(path) as file:
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.writelines(line.encode() for line in (_suite(suites) if isinstance(suites, Suite) else _suites(suites)))


def _text(value: str) -> str:
    return escape(printable(value))


def _suites(suites: Sequence[Suite]) -> Iterator[str]:
    tests, failures = sum(suite.tests for suite in suites), sum(suite.failures for suite in suites)
    yield f'<testsuites tests="{tests}" failures="{failures}" skipped="0">\n'
    for suite in suites:
        yield from _suite(suite)
    yield "</testsuites>\n"


def _suite(suite: Suite) -> Iterator[str]:
    yield f'<testsuite name="{_text(suite.name)}" tests="{suite.tests}" failures="{suite.failures}" skipped="0">\n'
    classname = _text(suite.classname)
    for case in suite.cases:
        failures = "".join(f'\n    <failure message="{_text(m)}">{_text(body)}</failure>' for m, body in case.failures)
        ending = f">{failures}\n  </testcase>" if failures else "/>"
        yield f'  <testcase classname="{classname}" name="{_text(case.name)}" time="{case.seconds:.3f}"{ending}\n'
    yield "</testsuite>\n"
