"""The files of a run of all evals."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from vf_eval_pipeline.core.jsonio import Wire, encode_lines
from vf_eval_pipeline.core.report import SCHEMA_VERSION, Report
from vf_eval_pipeline.reports import facts, markdown
from vf_eval_pipeline.reports.html import write_suite_html
from vf_eval_pipeline.reports.junit import Case, Suite, write_junit
from vf_eval_pipeline.reports.output import output_file, write_text
from vf_eval_pipeline.reports.wire import short_summary, write_json


@dataclass
class SuiteEntry:
    """An eval that ran has a report. One that could not has only its problem."""

    eval_id: str
    name: str
    target: str | None
    problems: list[str]
    report: Report | None = None
    artifacts: dict[str, str] = field(default_factory=dict)

    @property
    def status(self) -> Literal["passed", "failed", "error"]:
        return "error" if self.report is None else "failed" if self.problems else "passed"

    @property
    def outcome(self) -> str:
        return facts.headline(self.report.summary) if self.report else self.problems[0]

    def to_wire(self) -> Wire:
        result = {"summary": short_summary(self.report)} if self.report else {"error": self.problems[0]}
        identity = {"id": self.eval_id, "name": self.name, "target": self.target}
        return {**identity, "status": self.status, "artifacts": self.artifacts, **result}


def child_folder(number: int, eval_id: str) -> str:
    name = re.sub(r"[^A-Za-z0-9._]+", "-", eval_id.removeprefix("eval:")).strip("-._")
    return f"{number:03}-{name[:100] or 'eval'}"


def suite_document(run_id: str, started_at: str, ended_at: str, entries: Sequence[SuiteEntry]) -> Wire:
    passed = sum(entry.status == "passed" for entry in entries)
    return {
        "kind": "eval-suite-summary",
        "schemaVersion": SCHEMA_VERSION,
        "runId": run_id,
        "startedAt": started_at,
        "endedAt": ended_at,
        "total": len(entries),
        "passed": passed,
        "failed": len(entries) - passed,
        "results": [entry.to_wire() for entry in entries],
    }


def write_suite(folder: Path, document: Wire, entries: Sequence[SuiteEntry], junit: Path | None) -> dict[str, str]:
    files = {
        "summary": folder / "summary.json",
        "results": folder / "results.jsonl",
        "reportMarkdown": folder / "report.md",
        "reportHtml": folder / "report.html",
    }
    write_json(files["summary"], document)
    with output_file(files["results"]) as file:
        file.write(encode_lines(document["results"]))
    rows = [(e.eval_id, e.status, e.outcome, " ".join(e.problems) if e.report else "") for e in entries]
    write_text(
        files["reportMarkdown"],
        markdown.document(
            f"# {'❌' if document['failed'] else '✅'} {document['passed']} of {len(entries)} evals passed",
            markdown.table(("Eval", "Status", "Result", "Why"), rows),
            f"Run {markdown.text(document['runId'])}. Each eval's own report is in its folder.",
        ),
    )
    worst_first = sorted(entries, key=lambda entry: entry.status == "passed")
    write_suite_html(files["reportHtml"], document, [(entry, _page(entry, folder)) for entry in worst_first])
    if junit:
        write_junit(junit, [_junit_suite(entries)])
        files["junit"] = junit
    return {"directory": str(folder), **{name: str(path) for name, path in files.items()}}


def _page(entry: SuiteEntry, folder: Path) -> str | None:
    """A relative address, so that the folder can be moved."""
    page = entry.artifacts.get("reportHtml")
    return page and quote(Path(os.path.relpath(page, folder)).as_posix())


def _junit_suite(entries: Sequence[SuiteEntry]) -> Suite:
    """A case for each eval. Its time is that of its calls, as in the eval's own JUnit file."""
    cases = [
        Case(
            entry.eval_id,
            [(f"{entry.eval_id} {entry.status}", "\n".join(entry.problems))] if entry.problems else [],
            entry.report.summary.duration.total_ms / 1000 if entry.report else 0,
            errored=entry.status == "error",
        )
        for entry in entries
    ]
    failures, errors = (sum(entry.status == status for entry in entries) for status in ("failed", "error"))
    return Suite("veryfront eval suite", "eval", len(cases), failures, cases, errors, sum(c.seconds for c in cases))
