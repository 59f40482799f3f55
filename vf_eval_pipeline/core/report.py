"""A summarized run, as programs see it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.lazy import LazyList
from vf_eval_pipeline.core.outcomes import Outcome, RecordsInMemory, RecordSource, was_error
from vf_eval_pipeline.core.record import Record, TargetKind, WireStruct
from vf_eval_pipeline.core.run import DatasetInfo, Run, Status
from vf_eval_pipeline.core.summary import FailedExample, GateFailure, Summary
from vf_eval_pipeline.core.text import count, percent, preview, quoted
from vf_eval_pipeline.core.usage import UsageTotal

if TYPE_CHECKING:
    import pandas as pd

SCHEMA_VERSION = 2


class Receipt(WireStruct):
    external_run_id: str | None = None
    url: str | None = None
    metadata: dict[str, Any] | None = None


class ExportResult(WireStruct):
    exporter_id: str
    ok: bool
    receipt: Receipt | None = None
    error: str | None = None


class Verdict(WireStruct):
    """Whether a run passes. It is decided once and stored, and every front end shows it."""

    problems: list[str]  # Why the run fails; empty when it passes.
    comparison: str | None = None  # The stored comparison behind it.
    decided: bool = True  # False while the run has been held only against its gates, and is yet to be compared.
    against_history: Literal["regression", "no-regression", "inconclusive", "invalid"] | None = None


class _WireReport(WireStruct):
    run_id: str
    definition_id: str
    target_kind: TargetKind
    target: str
    started_at: str
    ended_at: str
    summary: Summary
    schema_version: int = 1
    dataset: DatasetInfo | None = None
    records: list[Wire] = msgspec.field(default_factory=list)
    metadata: Wire = msgspec.field(default_factory=dict)
    exports: list[ExportResult] = msgspec.field(default_factory=list)
    verdict: Verdict | None = None
    history: Wire | None = None


@dataclass(repr=False, eq=False)
class Report:
    run_id: str
    eval_id: str
    target_kind: TargetKind
    target: str
    dataset: DatasetInfo | None
    started_at: str
    ended_at: str
    summary: Summary
    source: RecordSource
    metadata: Wire = field(default_factory=dict)
    exports: list[ExportResult] = field(default_factory=list)
    run: Run | None = None  # Only a report from the store has one.
    verdict: Verdict | None = None  # Another tool's report has none, so its gates decide.
    history: Wire | None = None  # In a baseline file: each example's record over earlier runs.
    read_comparison: Callable[[], Any] | None = None
    find_baseline: Callable[[str], "Report | None"] = lambda run_id: None
    records: LazyList[Record] = field(init=False)

    def __post_init__(self) -> None:
        self.records = LazyList(self.summary.records, self.source.batches)

    @classmethod
    def of(cls, run: Run, ended_at: str, summary: Summary, source: RecordSource) -> "Report":
        """A report whose two long summary lists come from `source`, unless the summary has them."""
        if not summary.gate_failures:
            summary.gate_failures = LazyList(summary.gate_failure_count, lambda: _gate_failures(source))
        if not summary.failed_examples:
            failed = summary.flakes.examples - summary.flakes.stable_passed
            summary.failed_examples = LazyList(failed, lambda: _failed_examples(source))
        notes = {
            "model": run.model,
            "provenance": run.provenance,
            "selection": run.selection.to_wire(),
            "assembled": run.assembled,
            "origin": run.origin != "fresh" and run.origin,
            "sourceRunIds": run.sources,
            "launches": run.launches if len(run.launches) > 1 else None,
            "notes": run.notes,
            "minPassRate": run.min_pass_rate,
        }
        metadata = {key: value for key, value in notes.items() if value or isinstance(value, float)}
        identity = (run.run_id, run.eval_id, run.target_kind, run.target, run.dataset)
        return cls(*identity, run.started_at, ended_at, summary, source, metadata, run=run)

    @classmethod
    def from_wire(cls, wire: Wire) -> "Report":
        """Reads a `report.json`, ours or Veryfront's."""
        try:
            head = msgspec.convert(wire, _WireReport)
            records = [Record.from_wire(record) for record in head.records]
        except msgspec.ValidationError as error:
            raise EvalError(f"This is not an eval report: {error}.") from error
        if head.schema_version > SCHEMA_VERSION:
            raise EvalError(
                f"The report has schema version {head.schema_version}, and this version of vf-eval "
                f"reads up to {SCHEMA_VERSION}. Upgrade vf-eval-pipeline."
            )
        summary = head.summary
        summary.gate_failure_count = len(summary.gate_failures)
        summary.errors = summary.errors or sum(map(was_error, records))
        identity = (head.run_id, head.definition_id, head.target_kind, head.target, head.dataset)
        if records and summary.usage_coverage is None:
            summary.usage_coverage = UsageTotal().add(record.usage for record in records).coverage() or None
        source = RecordsInMemory(records)
        report = cls(*identity, head.started_at, head.ended_at, summary, source, head.metadata, head.exports)
        report.records, report.verdict = LazyList(len(records), source.batches), head.verdict
        report.history = head.history
        return report

    @property
    def model(self) -> str | None:
        model: str | None = self.metadata.get("model")
        return model

    @property
    def unmeasured(self) -> list[str]:
        """Why the run is no evidence, whatever failures are tolerated."""
        live = self.run is not None and self.run.live
        return [
            f"The {row.severity} {row.title} was skipped on every record, so it checked nothing."
            for row in self.summary.unmeasured_gates
        ] + ["No live case passed."] * (live and not self.summary.passed)

    @property
    def under_floor(self) -> list[str]:
        """That the pass rate is under the eval's `min_pass_rate`, if it is."""
        rate, floor = self.summary.pass_rate, self.metadata.get("minPassRate")
        return [f"The pass rate, {percent(rate)}, is under {percent(floor)}."] if floor and rate < floor - 1e-9 else []

    @property
    def gate_problems(self) -> list[str]:
        """Why the run fails its gates, whatever a baseline says."""
        summary = self.summary
        strict = summary.failed and self.metadata.get("minPassRate") is None
        failed = [f"{summary.failed:,} of {count(summary.records, 'record')} failed."] if strict else []
        return failed + self.under_floor + self.unmeasured

    @property
    def problems(self) -> list[str]:
        """Why the run fails; empty when it passes."""
        return self.verdict.problems if self.verdict else self.gate_problems

    @cached_property
    def comparison(self) -> Any:
        """The comparison with the baseline, with `verdict` and `regressed`; None if there was none."""
        return self.read_comparison() if self.read_comparison else None

    @property
    def decided(self) -> bool:
        """False while the run has been held only against its gates, and is yet to be compared."""
        return self.verdict is None or self.verdict.decided

    @property
    def passed(self) -> bool:
        """True exactly when the same command exits with 0."""
        return not self.problems

    def assert_passed(self) -> None:
        """Raises AssertionError with the reasons and the first failures, unless the run passed.

        def test_support():
            run_eval("support", fail_on="regression").assert_passed()
        """
        __tracebackhide__ = True
        if self.problems:
            new = set(self.new_failures)
            failed = (record for record in self.failed_records(5) if not new or record.example_id in new)
            lines = [f"  {r.id}: {preview(r.reason or '', 200)} Output: {quoted(r.text)}" for r in failed]
            raise AssertionError("\n".join([f"{self.eval_id} failed ({self.run_id}).", *self.problems, *lines]))

    @property
    def status(self) -> Status:
        return "passed" if self.passed else "failed"

    @property
    def new_failures(self) -> list[str]:
        """The ids of the examples that fail here and did not before. Those that are proved broken come first."""
        if not self.comparison:
            return []
        broken = [row.example_id for row in self.comparison.broken]
        return list(dict.fromkeys(broken + self.comparison.new_failed_examples))

    def failed_records(self, limit: int | None = None) -> Iterator[Record]:
        """New failures come first, and one record of each of them before their further repetitions."""
        return islice(self._failed(limit), limit) if self.summary.failed else iter(())

    def _failed(self, limit: int | None) -> Iterator[Record]:
        new, seen, again = set(self.new_failures[:limit]), set[str](), list[Record]()
        for record in self.source.records_of(new) if new else ():
            if not (record.passed or record.example_id in seen):
                seen.add(record.example_id)
                yield record
            elif not record.passed and len(again) != limit:
                again.append(record)
        yield from again
        failed = chain.from_iterable(self.source.batches(failed_only=True))
        yield from (record for record in failed if record.example_id not in new)

    def outcomes(self) -> Iterator[Outcome]:
        return self.source.outcomes()

    def header(self, kind: str = "eval-report") -> Wire:
        """The wire form without `summary` and `records`."""
        optional = {
            "dataset": self.dataset,
            "metadata": self.metadata,
            "exports": self.exports,
            "verdict": self.verdict,
        }
        return {
            "kind": kind,
            "schemaVersion": SCHEMA_VERSION,
            "runId": self.run_id,
            "definitionId": self.eval_id,
            "targetKind": self.target_kind,
            "target": self.target,
            "startedAt": self.started_at,
            "endedAt": self.ended_at,
            **{key: plain(value) for key, value in optional.items() if value},
        }

    def to_wire(self) -> Wire:
        return {**self.header(), "summary": self.summary.to_wire(), "records": plain(list(self.records))}

    def to_pandas(self) -> "pd.DataFrame":
        """One row a record, with a score column for each metric."""
        import pandas as pd

        names = [row.name for row in self.summary.metrics]
        shared = {name for name in names if names.count(name) > 1}
        return pd.DataFrame(
            {
                "example_id": record.example_id,
                "repetition": record.repetition,
                "passed": record.passed,
                "reason": record.reason,
                "input": record.input,
                "output": record.output,
                "output_text": record.text,
                "reference": record.reference if record.has_reference else None,
                "metadata": record.metadata,
                "error": record.error,
                "duration_ms": record.duration_ms,
                "total_tokens": record.usage.tokens,
                "cost_usd": record.usage.cost,
                **{(r.name in shared and r.key) or r.name: r.score for r in record.results},
            }
            for record in self.records
        )

    def __repr__(self) -> str:
        counts = f"{self.summary.passed:,} of {self.summary.records:,} passed"
        return f"<Report {self.eval_id} {self.status}: {counts}, {self.run_id}>"

    def _repr_html_(self) -> str:
        summary = self.summary
        metrics = [
            (row.title, row.severity, f"{row.passed:,} of {row.passed + row.failed:,}", f"{row.skipped:,}")
            for row in summary.metrics
        ]
        failures = [(r.id, preview(r.text), preview(r.reason or "", 160)) for r in self.failed_records(10)]
        return (
            f"<p><b>{escape(self.eval_id)} {self.status}</b>: {summary.passed:,} of {summary.records:,} "
            f"records passed ({percent(summary.pass_rate)})<br><small>{escape(self.run_id)}</small></p>"
            + _table(("Metric", "Severity", "Passed", "Skipped"), metrics)
            + _table(("Failed record", "Output", "Why"), failures)
        )


def _table(head: tuple[str, ...], rows: list[Any]) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells) + "</tr>"

    return f"<table>{line('th', head)}{''.join(line('td', row) for row in rows)}</table>" if rows else ""


def _gate_failures(source: RecordSource) -> Iterator[list[GateFailure]]:
    for batch in source.batches(failed_only=True):
        yield [failure for record in batch for failure in GateFailure.all_of(record)]


def _failed_examples(source: RecordSource) -> Iterator[list[FailedExample]]:
    failed = (FailedExample.of(o.example_id, o.records, o.passed) for o in source.outcomes() if o.passed < o.records)
    while batch := list(islice(failed, 1024)):
        yield batch
