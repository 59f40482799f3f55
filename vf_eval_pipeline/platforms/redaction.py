"""What may leave. A redacted report is built from the fields named here, so a new field stays behind by default."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.errors import UsageError, suggest
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.lazy import LazyList, in_batches
from vf_eval_pipeline.core.outcomes import Outcome, RecordSource
from vf_eval_pipeline.core.record import Example, MetricResult, Record, ToolCall, Trace, WireStruct
from vf_eval_pipeline.core.report import Report, Verdict
from vf_eval_pipeline.core.summary import GateFailure, MetricSummary, Summary

S = TypeVar("S", bound=msgspec.Struct)

REDACTED = "[redacted]"

# Counts, times and names that a program gave: never a prompt, an answer or a metadata value.
_DATASET = ("kind", "examples", "hash")
_SUMMARY = (
    *("records", "passed", "failed", "errors", "pass_rate", "skipped_results", "gate_failure_count"),
    *("duration", "usage", "usage_coverage", "judge_usage", "flakes", "failed_examples", "statistics"),
)
_METRIC = ("name", "family", "severity", "key", "passed", "failed", "skipped", "errors", "pass_rate", "mean_score")
_NOTES = ("model", "assembled", "origin", "sourceRunIds", "minPassRate")
_PROVENANCE = ("kind", "environment", "source", "frameworkVersion", "git", "cloud")


class Options(WireStruct):
    """What people write as a dict, in any of snake_case, camelCase and kebab-case."""

    @classmethod
    def of(cls, given: Mapping[str, Any], what: str) -> Self:
        names = dict(zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True))
        for key in given:
            if snake_case(key) not in names:
                raise UsageError(f'{what} has no option "{key}". {suggest(snake_case(key), names)}')
        try:
            return msgspec.convert({names[snake_case(key)]: value for key, value in given.items()}, cls)
        except msgspec.ValidationError as error:
            raise UsageError(f"{what} cannot be read: {error}.") from error


class Redaction(Options):
    """Each flag lets one kind of data leave."""

    include_inputs: bool = False
    include_outputs: bool = False
    include_references: bool = False
    include_traces: bool = False
    include_retrieved_context: bool = False
    include_citations: bool = False
    include_metric_explanations: bool = False
    include_metric_evidence: bool = False
    include_dataset_path: bool = False
    metadata_allowlist: tuple[str, ...] = ()

    def report(self, report: Report) -> Report:
        dataset = report.dataset and _only(
            report.dataset, _DATASET, path=report.dataset.path if self.include_dataset_path else None
        )
        redacted = Report(
            report.run_id,
            report.eval_id,
            report.target_kind,
            report.target,
            dataset,
            report.started_at,
            report.ended_at,
            self._summary(report.summary),
            _RedactedRecords(report.source, self._record),
            self._notes(report.metadata),
        )
        redacted.verdict = Verdict([REDACTED] * len(report.problems))
        redacted.records = LazyList(len(report.records), redacted.source.batches)
        return redacted

    def metadata(self, metadata: Mapping[str, Any]) -> Wire:
        return _picked(metadata, self.metadata_allowlist)

    def _notes(self, notes: Wire) -> Wire:
        kept = _picked(notes, _NOTES)
        if isinstance(provenance := notes.get("provenance"), dict):
            kept["provenance"] = _picked(provenance, _PROVENANCE)
        if isinstance(selection := notes.get("selection"), dict):
            # A condition spells out a value of the dataset.
            hidden = {"where": [REDACTED] * len(selection["where"])} if selection.get("where") else {}
            kept["selection"] = _picked(selection, ("limit", "examples")) | hidden
        return kept | self.metadata(notes)

    def _summary(self, summary: Summary) -> Summary:
        failures = summary.gate_failures
        return _only(
            summary,
            _SUMMARY,
            metrics=list(map(self._metric, summary.metrics)),
            slices=_picked(summary.slices, self.metadata_allowlist),
            gate_failures=LazyList(len(failures), lambda: (list(map(self._failure, b)) for b in in_batches(failures))),
        )

    def _metric(self, row: MetricSummary) -> MetricSummary:
        if self.include_metric_evidence:
            return _only(row, (*_METRIC, "label", "classification"))
        # The confusion matrix's keys are answers.
        figures = row.classification and msgspec.structs.replace(row.classification, confusion={})
        return _only(row, _METRIC, classification=figures)

    def _failure(self, failure: GateFailure) -> GateFailure:
        return GateFailure(
            record_id=failure.record_id,
            example_id=failure.example_id,
            repetition=failure.repetition,
            name=failure.name,
            family=failure.family,
            severity=failure.severity,
            explanation=failure.explanation if self.include_metric_explanations else None,
            evidence=failure.evidence if self.include_metric_evidence else None,
        )

    def _record(self, record: Record) -> Record:
        return Record(
            id=record.id,
            eval_id=record.eval_id,
            example_id=record.example_id,
            repetition=record.repetition,
            input=record.input if self.include_inputs else REDACTED,
            output=record.output if self.include_outputs else REDACTED,
            metadata=self.metadata(record.metadata) if self.metadata_allowlist else {},
            trace=self._trace(record.trace) if self.include_traces else Trace(),
            usage=record.usage,
            duration_ms=record.duration_ms,
            completed=record.completed,
            metrics=list(map(self._result, record.metrics)),
            checks=list(map(self._result, record.checks)),
            reference=_veiled(record.reference, self.include_references),
            error=self._error(record.error),
            execution_input=_veiled(record.execution_input, self.include_inputs),
            retrieved_context=_emptied(record.retrieved_context, self.include_retrieved_context),
            citations=_emptied(record.citations, self.include_citations),
        )

    def _result(self, result: MetricResult) -> MetricResult:
        return MetricResult(
            name=result.name,
            family=result.family,
            severity=result.severity,
            key=result.key,
            label=result.label if self.include_metric_evidence else None,
            score=result.score,
            passed=result.passed,
            explanation=result.explanation if self.include_metric_explanations else None,
            evidence=result.evidence if self.include_metric_evidence else None,
            skipped=result.skipped,
            errored=result.errored,
            usage=result.usage,
        )

    def _trace(self, trace: Trace) -> Trace:
        calls = [
            ToolCall(
                name=call.name,
                input=_veiled(call.input, self.include_inputs),
                output=_veiled(call.output, self.include_outputs),
                status=call.status,
                error=self._error(call.error),
                id=call.id,
                metadata=call.metadata and _picked(call.metadata, ("durationMs", *self.metadata_allowlist)),
            )
            for call in trace.tool_calls
        ]
        # Raw events repeat both sides of the conversation.
        return Trace(trace.events if self.include_inputs and self.include_outputs else [], calls)

    def _error(self, error: str | None) -> str | None:
        return error if error is None or self.include_metric_explanations else REDACTED


def redact(report: Report, **flags: Any) -> Report:
    """The report as an exporter receives it. Records are redacted as they are read."""
    return Redaction.of(flags, "redact").report(report)


class _RedactedRecords:
    def __init__(self, source: RecordSource, redacted: Callable[[Record], Record]) -> None:
        self._source, self._redacted = source, redacted

    def batches(self, *, failed_only: bool = False) -> Iterator[list[Record]]:
        return (list(map(self._redacted, batch)) for batch in self._source.batches(failed_only=failed_only))

    def records_of(self, example_ids: Container[str]) -> Iterator[Record]:
        return map(self._redacted, self._source.records_of(example_ids))

    def outcomes(self) -> Iterator[Outcome]:
        # A short example can be guessed from its hash.
        return (Outcome(o.example_id, REDACTED, o.records, o.passed, o.errors) for o in self._source.outcomes())

    def results(self) -> Iterator[tuple[str, str, list[MetricResult]]]:
        return ((record.example_id, REDACTED, record.results) for batch in self.batches() for record in batch)

    @property
    def examples(self) -> Iterator[Example]:
        return (record.example for batch in self.batches() for record in batch if record.repetition == 1)


def _only(struct: S, names: Sequence[str], **others: Any) -> S:
    return type(struct)(**{name: getattr(struct, name) for name in names}, **others)


def _picked(values: Mapping[str, Any], keys: Sequence[str]) -> Wire:
    return {key: values[key] for key in keys if key in values}


def _veiled(value: Any, allowed: bool) -> Any:
    return value if allowed or value is UNSET else REDACTED


def _emptied(items: list[Any] | None, allowed: bool) -> list[Any] | None:
    return items if allowed or items is None else []
