"""Figures and texts in the shape that the templates lay out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from operator import length_hint
from typing import Any, NamedTuple

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.record import MetricResult, Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.summary import MetricSummary, Summary
from vf_eval_pipeline.core.text import preview

_NAMES_SHOWN = _LABELS_SHOWN = 20


def when(time: str | datetime) -> str:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def given(value: Any) -> bool:
    return value is not UNSET


def shown(value: Any, limit: int) -> str:
    """Text as it is and any other value as JSON, cut at `limit` characters."""
    text = value if isinstance(value, str) else dumps(value)
    if not isinstance(value, str) and 100 < len(text) <= limit:
        text = dumps(value, indent=2)
    rest = f"\n… and {len(text) - limit:,} more characters" if len(text) > limit else ""
    return text[:limit].replace("\r\n", "\n") + rest


def answer(record: Record) -> Any:
    """The output without the wrapping that a record gives to text and JSON."""
    output = record.output
    wrapped = not record.from_tool and isinstance(output, dict) and output.keys() in ({"text"}, {"json"})
    return next(iter(output.values())) if wrapped else output


def line(value: Any) -> str:
    return "" if value is UNSET or value is None else text_of(value)


def outcome(result: MetricResult) -> tuple[str, str]:
    """A word for the result, and its tone."""
    if result.status != "scored":
        return ("Skipped", "muted") if result.skipped else ("Error", "bad")
    return (
        ("Passed", "good") if result.passed is not False else ("Failed", "bad") if result.blocks else ("Missed", "warn")
    )


def worst_first(record: Record) -> list[MetricResult]:
    return sorted(record.results, key=lambda result: (not result.blocks, result.passed is not False))


class Matrix(NamedTuple):
    expected: list[str]
    predicted: list[str]
    hidden: int  # How many labels are left out.


def matrix(confusion: Mapping[str, Mapping[str, int]]) -> Matrix:
    """All labels if they fit on a page, else those that are most often confused."""
    mistakes = Counter({(e, p): n for e, row in confusion.items() for p, n in row.items() if e != p})
    labels = {*confusion, *(predicted for _, predicted in mistakes)}
    ranked = [label for pair, _ in mistakes.most_common(_LABELS_SHOWN**2) for label in pair]
    kept = sorted(list(dict.fromkeys([*ranked, *sorted(labels)]))[:_LABELS_SHOWN])
    expected = [label for label in kept if label in confusion]
    predicted = expected + [label for label in kept if label not in confusion]
    hidden = len(labels) - len(kept)
    return Matrix(expected, predicted, hidden)


def metrics_across(reports: Sequence[Report]) -> list[tuple[MetricSummary, list[MetricSummary | None]]]:
    """Each metric that any of the reports has, with its row in each."""
    keyed = [{(row.key or row.name, row.severity): row for row in report.summary.metrics} for report in reports]
    every = {key: row for rows in keyed for key, row in rows.items()}
    return [(row, [rows.get(key) for rows in keyed]) for key, row in every.items()]


def some(names: Iterable[str]) -> str:
    """The first of a list that may be long and lazy."""
    first = [preview(name, 60) for name in islice(names, _NAMES_SHOWN)]
    more = length_hint(names) - len(first)
    return ", ".join(first) + (f" and {more:,} more" if more > 0 else "")


def interval(summary: Summary) -> Sequence[float] | None:
    return summary.statistics.pass_rate_interval if summary.statistics else None
