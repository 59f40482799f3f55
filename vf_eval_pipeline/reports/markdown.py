"""Markdown in which users' text stays text, and `report.md`."""

import re
from collections.abc import Iterable, Sequence

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.summary import Summary
from vf_eval_pipeline.core.text import count, preview
from vf_eval_pipeline.reports import facts
from vf_eval_pipeline.reports.failures import Failures, masked

_FAILURES_SHOWN = 20
MARKS = {"passed": "✅", "failed": "❌", "undecided": "❔", "error": "⚠️"}
_MARKUP = re.compile(r"[\\`*\[\]|~$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# At the start of a line: a list, a rule, one of GitLab's quick actions or one of GitHub's workflow commands.
_OPENING = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+](?:[ -]|$)|[/:]))")
# Hosts look for mentions, issues and emoji after they have removed backslashes. An invisible joiner stops them.
_REFERENCE = re.compile(r"(?:(?<!pass\\)@(?=[\w\\])|@(?=[^\W\d])|#(?=\d)|(?<!\w):(?=[\w+-]+:))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def text(value: object, width: int = 200) -> str:
    """Any text as one line of plain Markdown: no markup, link, image, mention, table break or secret."""
    line = _MARKUP.sub(r"\\\g<0>", preview(masked(str(value), width * 4), width)).translate(_ENTITIES)
    return _REFERENCE.sub("\\g<0>\u2060", _OPENING.sub(r"\g<0>\\", line))


def fenced(lines: str) -> str:
    """A block in which nothing is markup. No line may start with a backtick."""
    return f"```text\n{lines}\n```"


def labelled(lines: Iterable[tuple[str, str]], width: int = 400) -> str:
    """A list of those lines that have a value."""
    return "\n".join(f"- **{text(label)}:** {text(value, width)}" for label, value in lines if value)


def table(head: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = ()) -> str:
    """Escapes every cell. `numeric` columns are aligned to the right."""
    rule = ["---:" if column in numeric else "---" for column in range(len(head))]
    body = [[text(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in ([text(h) for h in head], rule, *body)) if body else ""


def document(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def metrics(summary: Summary) -> str:
    rows = [
        (row.title, row.severity, facts.metric_count(row), facts.metric_rate(row), facts.metric_note(row))
        for row in summary.metrics
    ]
    return table(("Metric", "Severity", "Passed", "Rate", "Note"), rows, numeric=(2, 3))


def render(report: Report, *sections: str) -> str:
    """`sections` go under the verdict."""
    summary, problems, failures = report.summary, report.problems, Failures.of(report, _FAILURES_SHOWN)
    return document(
        f"# {MARKS[facts.state(report)]} {text(report.eval_id)} {facts.state(report)}",
        f"**{facts.headline(summary)}**",
        text(facts.caveat(report), 400),
        "\n".join(f"- {text(problem, 400)}" for problem in problems),
        *sections,
        _failures("New failures", failures.new, failures),
        metrics(summary),
        *(table(*rows) for rows in facts.slice_tables(summary)),
        _failures("Other failures" if failures.new else "Failures", failures.others, failures),
        f"{count(failures.more, 'more failed record')} in `results.jsonl`." if failures.more else "",
        "## Run",
        labelled([*facts.details(report), *facts.identity(report)], 200),
    )


def _failures(title: str, records: list[Record], failures: Failures) -> str:
    columns: dict[str, list[str | None]] = {
        "Record": [record.id for record in records],
        "Why": [record.reason for record in records],
        "Output": [record.text for record in records],
        "Passed before with": list(map(failures.output_before, records)),
        "Reference": ["" if record.reference is UNSET else text_of(record.reference) for record in records],
    }
    if not any(columns["Passed before with"]):
        del columns["Passed before with"]
    return f"## {title}\n\n{table(list(columns), zip(*columns.values(), strict=True))}" if records else ""
