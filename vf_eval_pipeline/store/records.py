"""One run's rows: writing them, and joining them into records again."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import decode, encode
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.outcomes import Outcome, outcomes_of
from vf_eval_pipeline.core.record import MetricResult, Record, Trace
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Dependencies, Run
from vf_eval_pipeline.core.text import epoch_ms
from vf_eval_pipeline.core.usage import NO_USAGE, Usage
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.store.executions import row_of
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.journal import Journal
from vf_eval_pipeline.store.locks import exclusive
from vf_eval_pipeline.store.reading import in_order, scan
from vf_eval_pipeline.store.sets import CallSet, ExampleSet
from vf_eval_pipeline.store.tables import (
    DEPENDENCIES,
    EXECUTIONS,
    JUDGEMENTS,
    SCORES,
    VERDICTS,
    DependencyRow,
    ExampleRow,
    JudgementRow,
    RecordRow,
    ScoreRow,
    StoredCall,
    Table,
    VerdictRow,
)
from vf_eval_pipeline.store.writing import row_stream

WHOLE = "all"  # The part that a run has unless several workers share it.
TARGET = "target"  # The subject of the target's dependencies. That of a paid metric's is its `measure_key`.

_BATCH_RECORDS, _BATCH_BYTES = 512, 4 * MIB
_trace = msgspec.json.Decoder(Trace).decode
_usage = msgspec.json.Decoder(Usage).decode
_results = msgspec.json.Decoder(tuple[list[MetricResult], list[MetricResult]]).decode
_CALL = attrgetter("position", "repetition")


class Placed(msgspec.Struct, array_like=True, gc=False):
    """A record, with the place and the hashes of its example."""

    position: int
    content_hash: str
    case_hash: str
    record: Record


class Used(NamedTuple):
    """What a target or a paid metric used. A new edition begins whenever that changes."""

    edition: str
    entries: Dependencies


class _Results(RecordRow):
    errored: bool
    error: str | None
    results: str


class _Passed(RecordRow):
    example_id: str
    passed: bool
    errored: bool


class RunRows:
    def __init__(self, files: Files, run: Run) -> None:
        self.files, self.run = files, run
        self.examples = Examples(files, run.eval_id, run.dataset)
        self._folder = files.scratch / "journal" / run.run_id
        self._shared = {"run_id": run.run_id, "eval_id": run.eval_id, "model": run.model, "source_run_id": run.run_id}

    def paths(self, table: Table) -> list[str]:
        return self.files.below(f"{table.name}/{self.run.run_id}")

    @contextmanager
    def claim(self, part: str = WHOLE) -> Iterator[None]:
        """Keeps other processes of this machine off the part, and saves what a dead one left in its journal."""
        with self.files.translating("write the journal"):
            (self._folder / part).mkdir(parents=True, exist_ok=True)
        busy = f"The run {self.run.run_id} is being worked on by another process. Wait for it, or stop it first."
        with exclusive(self._folder / f"{part}.lock", busy):
            for table in (DEPENDENCIES, EXECUTIONS, JUDGEMENTS):
                self.journal(table, part).recover()
            yield

    def salvage(self, only: str = "*") -> None:
        """Saves the journals of all parts, or of one. Raises StoreError if one is still at work."""
        for folder in filter(lambda found: found.is_dir(), self._folder.glob(only)):
            with self.claim(folder.name):
                pass

    def drop_journal(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def journal(self, table: Table, part: str = WHOLE) -> Journal:
        return Journal(self.files, table, self._shared, self._folder / part)

    def executed(self) -> CallSet:
        done = CallSet(self.run.dataset.examples, self.run.repetitions)
        for position, repetition in scan(self.files, self.paths(EXECUTIONS), ["position", "repetition"]):
            done.add(position, repetition)
        return done

    def repetitions_begun(self) -> Counter[int]:
        """The highest stored repetition of each example, by its position."""
        return Counter(dict(sorted(scan(self.files, self.paths(EXECUTIONS), ["position", "repetition"]))))

    def hold(self, report: Report) -> None:
        """Stores the calls of a report that came from a file."""
        examples = {row.example_id: row for row in self.examples.rows()}
        shared = {**self._shared, "source_run_id": report.run_id}
        with row_stream(
            self.files, f"{EXECUTIONS.name}/{self.run.run_id}/adopted.parquet", EXECUTIONS, shared
        ) as stream:
            for records in report.source.batches():
                stream.add(
                    [row_of(record, examples[record.example_id], epoch_ms(report.started_at)) for record in records]
                )

    def is_scored(self, records: int) -> bool:
        return sum(self.files.parquet(path).metadata.num_rows for path in self.paths(VERDICTS)) == records

    def calls(self, wanted: ExampleSet) -> Iterator[StoredCall]:
        """In order. Two machines can make one call, if one was thought lost; the first row counts."""
        rows = in_order(self.files, self.paths(EXECUTIONS), StoredCall, wanted)
        return (next(same) for _, same in groupby(rows, _CALL))

    def judgements(self, wanted: ExampleSet) -> Iterator[tuple[tuple[int, int], list[JudgementRow]]]:
        """In order, each call's under its position and repetition."""
        rows = in_order(self.files, self.paths(JUDGEMENTS), JudgementRow, wanted)
        return ((call, list(same)) for call, same in groupby(rows, _CALL))

    def durations_ms(self) -> dict[str, float]:
        """How long one repetition of each example took, with its paid metrics."""
        found: dict[str, float] = {}
        for name, milliseconds in scan(
            self.files, self.paths(EXECUTIONS) + self.paths(JUDGEMENTS), ["example_id", "duration_ms"]
        ):
            found[name] = found.get(name, 0) + (milliseconds or 0) / self.run.repetitions
        return found

    def used(self) -> dict[str, Used]:
        """The latest edition of what each subject used."""
        columns = ["position", "subject", "edition", "kind", "name", "digest"]
        found: dict[str, Used] = {}
        for _, subject, edition, kind, name, digest in sorted(scan(self.files, self.paths(DEPENDENCIES), columns)):
            if subject not in found or found[subject].edition != edition:
                found[subject] = Used(edition, {})
            found[subject].entries[kind, name] = digest
        return found

    def save_used(self, rows: list[DependencyRow], name: str | None = None) -> None:
        path = f"{DEPENDENCIES.name}/{self.run.run_id}/{name or f'{time.time_ns():x}'}.parquet"
        with row_stream(self.files, path, DEPENDENCIES, self._shared) as stream:
            stream.add(rows)

    @contextmanager
    def scoring(self, part: str = WHOLE) -> Iterator[Callable[[list[Placed]], None]]:
        """Yields a function that stores scored records, in order. A second scoring of the part replaces the first."""
        name = f"{self.run.run_id}/{part}.parquet"
        with (
            row_stream(self.files, f"verdicts/{name}", VERDICTS, self._shared) as verdicts,
            row_stream(self.files, f"scores/{name}", SCORES, self._shared) as scores,
        ):

            def save(batch: list[Placed]) -> None:
                scores.add(_score_rows(batch))
                verdicts.add(list(map(_verdict_row, batch)))

            yield save
        if part == WHOLE:  # Workers may have scored shares of the run before.
            for path in [*self.paths(VERDICTS), *self.paths(SCORES)]:
                if not path.endswith(name):
                    self.files.remove(path)

    def scored(self, wanted: ExampleSet) -> Iterator[list[Record]]:
        examples, example = self.examples.rows(wanted), None
        batch, size = list[Record](), 0
        for call, verdict in zip_longest(
            self.calls(wanted), in_order(self.files, self.paths(VERDICTS), _Results, wanted)
        ):
            if call is None or verdict is None or call.position != verdict.position:
                raise StoreError(
                    f"{self.files.location}: the run {self.run.run_id} has lost files of its executions or "
                    "verdicts. Restore them from a backup."
                )
            while example is None or example.position < call.position:
                example = next(examples)
            batch.append(record := record_of(self.run.eval_id, example, call))
            record.metrics, record.checks = _results(verdict.results)
            if verdict.errored and verdict.error != record.error:  # Format 1 held a metric's error against the record.
                record.completed, record.error = False, verdict.error
            size += size_of(example, call)
            if size >= _BATCH_BYTES or len(batch) == _BATCH_RECORDS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def batches(self, *, failed_only: bool = False) -> Iterator[list[Record]]:
        rows = scan(self.files, self._verdict_paths(), ["position", "passed"])
        wanted = ExampleSet.of((at for at, passed in rows if not (failed_only and passed)), self.run.dataset.examples)
        for batch in self.scored(wanted):
            yield [record for record in batch if not record.passed] if failed_only else batch

    def records_of(self, example_ids: Container[str]) -> Iterator[Record]:
        return chain.from_iterable(self.scored(ExampleSet(map(example_ids.__contains__, self.examples.ids()))))

    def outcomes(self) -> Iterator[Outcome]:
        cases, rows = self._case_hashes(), in_order(self.files, self._verdict_paths(), _Passed)
        return outcomes_of((row.example_id, cases[row.position], row.passed, row.errored) for row in rows)

    def results(self) -> Iterator[tuple[str, str, list[MetricResult]]]:
        names = list(self.examples.column("example_id", "case_hash"))
        for row in in_order(self.files, self._verdict_paths(), _Results):
            metrics, checks = _results(row.results)
            name, case = names[row.position]
            yield name, case, metrics + checks

    def _case_hashes(self) -> list[str]:
        return [case for (case,) in self.examples.column("case_hash")]

    def _verdict_paths(self) -> list[str]:
        if paths := self.paths(VERDICTS):
            return paths
        raise StoreError(f"{self.files.location}: the records of {self.run.run_id} are no longer in the store.")


def record_of(eval_id: str, example: ExampleRow, call: StoredCall) -> Record:
    """A call as a record without results. One that has just finished reads exactly as it will from the store."""
    name, reference, mapped = example.example_id, example.reference, call.execution_input
    return Record(
        f"{name}:{call.repetition}",
        eval_id,
        name,
        call.repetition,
        decode(example.input),
        decode(call.output),
        decode(example.metadata),
        _trace(call.trace) if call.trace else Trace(),
        _usage(call.usage) if call.usage else NO_USAGE,
        call.duration_ms,
        call.completed,
        [],
        [],
        decode(reference) if reference else UNSET,
        call.error,
        decode(mapped) if mapped else UNSET,
        decode(call.retrieved_context) if call.retrieved_context else None,
        decode(call.citations) if call.citations else None,
    )


def size_of(example: ExampleRow, call: StoredCall) -> int:
    """Roughly the bytes that the record takes in memory."""
    extras = len(call.trace or "") + len(call.retrieved_context or "") + len(example.reference or "")
    return 1000 + len(example.input) + len(example.metadata) + len(call.output) + extras


def _text(value: Any) -> str:
    return encode(value).decode()


def _score_rows(batch: list[Placed]) -> list[ScoreRow]:
    return [
        ScoreRow(
            placed.position,
            placed.record.repetition,
            placed.record.example_id,
            result.key or result.name,
            result.name,
            result.severity,
            "scored" if result.score is not None else result.status,
            result.score,
            result.passed,
            result.explanation,
            None if result.evidence is None else _text(result.evidence),
            None if result.usage is None else _text(result.usage),
        )
        for placed in batch
        for result in placed.record.results
    ]


def _verdict_row(placed: Placed) -> VerdictRow:
    record = placed.record
    head = (placed.position, record.repetition, record.example_id, placed.content_hash)
    results = encode((record.metrics, record.checks)).decode()
    if record.passed:
        return VerdictRow(*head, True, False, results)
    return VerdictRow(*head, False, record.errored, results, record.reason, record.error)
