"""The failed records that a report has room for: new failures first, each beside the output that passed before."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.text import printable

Pair = tuple[Record, Record | None]  # A record that failed, and one of its example that passed before.

_READ_AT_ONCE = 100
_WIDTH, _LINES = 1500, 30  # Of one input or output.
_LONGEST_SECRET = 8192


class Failures(NamedTuple):
    new: list[Record]
    others: list[Record]
    before: dict[str, Record]  # By example id. It is empty if the baseline's records are gone.
    more: int  # Failed records that are left out.

    @classmethod
    def of(cls, report: Report, limit: int) -> "Failures":
        records, ids = list(report.failed_records(limit)), set(report.new_failures)
        new = [record for record in records if record.example_id in ids]
        before = passed_before(report, {record.example_id for record in new})
        return cls(new, records[len(new) :], before, report.summary.failed - len(records))

    def output_before(self, record: Record) -> str:
        return self.before[record.example_id].text if record.example_id in self.before else ""


def passed_before(report: Report, example_ids: Collection[str]) -> dict[str, Record]:
    """A record of each of these examples that passed in the baseline. A flaky one may need an earlier run of it."""
    found: dict[str, Record] = {}
    if comparison := report.comparison:
        earlier = comparison.compared_with.run_ids if comparison.compared_with else []
        for run_id in dict.fromkeys([comparison.baseline_run_id, *reversed(earlier)]):
            if (missing := set(example_ids).difference(found)) and (baseline := report.find_baseline(run_id)):
                found |= passed_in(baseline, missing)
    return found


def passed_in(report: Report, example_ids: Collection[str]) -> dict[str, Record]:
    return {record.example_id: record for record in report.source.records_of(example_ids) if record.passed}


def pairs(
    report: Report, example_ids: Sequence[str], earlier: Callable[[set[str]], dict[str, Record]] | None = None
) -> Iterator[Pair]:
    """The first failed record of each example, in this order. Only a few are in memory at a time."""
    earlier = earlier or partial(passed_before, report)
    for start in range(0, len(example_ids), _READ_AT_ONCE):
        names, failed = example_ids[start : start + _READ_AT_ONCE], dict[str, Record]()
        for record in report.source.records_of(set(names)):
            if not record.passed:
                failed.setdefault(record.example_id, record)
        before = earlier(set(failed))
        yield from ((failed[name], before.get(name)) for name in names if name in failed)


def evidence(record: Record, before: Record | None = None, labels: tuple[str, str] | None = None) -> str:
    """A failed record as plain lines. `labels` name the earlier output and this one, where both are to be shown."""
    lines = [("Input", _spelled(record.input))]
    lines += [("Reference", _spelled(record.reference))] if record.has_reference else []
    lines += [(labels[0], before.text if before else "(no output that passed is stored)")] if labels else []
    lines += [] if record.errored and not record.output else [(labels[1] if labels else "Output", record.text)]
    for failure in record.failures[: 1 if record.errored else 5]:
        why = failure.explanation or "failed"
        lines.append(("Error", why) if record.errored else ("Why", f"{failure.name}: {why}"))
    return aligned(lines)


def aligned(lines: Sequence[tuple[str, str]]) -> str:
    """Labelled texts, cut and masked. A bar starts each of their lines, so none can end a fence or command a runner."""
    rows, indent = [], max(len(label) for label, _ in lines)
    for label, text in lines:
        whole = masked(text, _WIDTH)
        parts = whole[:_WIDTH].splitlines() or [""]
        cut = "…" if len(whole) > _WIDTH or len(parts) > _LINES else ""
        shown = printable("\n".join(parts[:_LINES]) + cut).replace("##[", "##\\[")  # A command anywhere in a line.
        rows += [f"{'' if at else label:{indent}} | {part}".rstrip() for at, part in enumerate(shown.split("\n"))]
    return "\n".join(rows)


def masked(text: str, width: int) -> str:
    """The start of a text without secrets, to be cut to `width`. Cutting it first could leave half of a key."""
    return mask(text[: width + _LONGEST_SECRET])


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else canonical(value)
