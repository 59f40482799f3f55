"""`report.md`, made to be read in a pull request."""

import re
from collections.abc import Iterable, Sequence

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count, preview
from vf_eval_pipeline.reports import facts

_FAILURES_SHOWN = 20
_MARKUP = re.compile(r"[\\`*\[\]|~$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def text(value: object, width: int = 200) -> str:
    """Any text as one line of plain Markdown: no markup, link, image, mention or table break."""
    return _MARKUP.sub(r"\\\g<0>", preview(str(value), width)).translate(_ENTITIES)


def table(head: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = ()) -> str:
    """Escapes every cell. `numeric` columns are aligned to the right."""
    rule = ["---:" if column in numeric else "---" for column in range(len(head))]
    body = [[text(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in ([text(h) for h in head], rule, *body)) if body else ""


def document(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def render(report: Report, *sections: str) -> str:
    """`sections` go under the verdict."""
    summary, problems = report.summary, report.problems
    metrics = [
        (row.title, row.severity, facts.metric_count(row), facts.metric_rate(row), facts.metric_note(row))
        for row in summary.metrics
    ]
    return document(
        f"# {'❌' if problems else '✅'} {text(report.eval_id)} {'failed' if problems else 'passed'}",
        f"**{facts.headline(summary)}**",
        "\n".join(f"- {text(problem, 400)}" for problem in problems),
        *sections,
        table(("Metric", "Severity", "Passed", "Rate", "Note"), metrics, numeric=(2, 3)),
        *(table(*rows) for rows in facts.slice_tables(summary)),
        _failures(report),
        "## Run",
        "\n".join(
            f"- **{label}:** {text(value)}" for label, value in [*facts.details(report), *facts.identity(report)]
        ),
    )


def _failures(report: Report) -> str:
    rows = [
        (record.id, record.reason, record.text, "" if record.reference is UNSET else text_of(record.reference))
        for record in report.failed_records(_FAILURES_SHOWN)
    ]
    more = report.summary.failed - len(rows)
    rest = f"\n\n{count(more, 'more failed record')} in `results.jsonl`." if more > 0 else ""
    return f"## Failures\n\n{table(('Record', 'Why', 'Output', 'Reference'), rows)}{rest}" if rows else ""
