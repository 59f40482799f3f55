"""One run's rows: writing them, and joining them into records again."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import decode, encode
from vf_eval_pipeline.core.outcomes import Outcome, outcomes_of
from vf_eval_pipeline.core.record import MetricResult, Record, Trace
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.usage import NO_USAGE, Usage
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.journal import Journal
from vf_eval_pipeline.store.locks import exclusive
from vf_eval_pipeline.store.reading import OrderedRows, Values, scan, windows
from vf_eval_pipeline.store.tables import EXECUTIONS, JUDGEMENTS, SCORES, VERDICTS, ScoreRow, Table, VerdictRow
from vf_eval_pipeline.store.writing import row_stream

Mask = bytes | bytearray  # One byte for each position in the dataset: 1 where the example is wanted.

WHOLE = "all"  # The part that a run has unless several workers share it.

_trace = msgspec.json.Decoder(Trace).decode
_usage = msgspec.json.Decoder(Usage).decode
_results = msgspec.json.Decoder(tuple[list[MetricResult], list[MetricResult]]).decode
_CALL = ["repetition", "output", "trace", "usage", "duration_ms", "completed", "error"]
_CALL += ["execution_input", "retrieved_context", "citations"]


class Window(msgspec.Struct):
    """Records of a range of positions, each beside the stored row of its example."""

    start: int
    stop: int
    records: list[Record]
    examples: list[Values]


class RunRows:
    def __init__(self, files: Files, run: Run) -> None:
        self.files, self.run = files, run
        self.examples = Examples(files, run.eval_id, run.dataset)
        self._folder = files.scratch / "journal" / run.run_id
        self._shared = {"run_id": run.run_id, "eval_id": run.eval_id, "model": run.model, "source_run_id": run.run_id}

    def paths(self, table: Table) -> list[str]:
        return self.files.below(f"{table.name}/{self.run.run_id}")

    def ordered(self, table: Table, *columns: str) -> OrderedRows:
        return OrderedRows(self.files, self.paths(table), columns)

    @contextmanager
    def claim(self, part: str = WHOLE) -> Iterator[None]:
        """Keeps other processes of this machine off the part, and saves what a dead one left in its journal."""
        with self.files.translating("write the journal"):
            (self._folder / part).mkdir(parents=True, exist_ok=True)
        busy = f"The run {self.run.run_id} is being worked on by another process. Wait for it, or stop it first."
        with exclusive(self._folder / f"{part}.lock", busy):
            for table in (EXECUTIONS, JUDGEMENTS):
                self.journal(table, part).recover()
            yield

    def salvage(self) -> None:
        """Saves the journals of all parts. Raises StoreError if one is still at work."""
        for folder in self._folder.glob("*/"):
            with self.claim(folder.name):
                pass

    def drop_journal(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def journal(self, table: Table, part: str = WHOLE) -> Journal:
        return Journal(self.files, table, self._shared, self._folder / part)

    def executed(self) -> bytearray:
        """One byte for each call, at `position * repetitions + repetition - 1`: 1 where it is stored."""
        repetitions = self.run.repetitions
        done = bytearray(self.run.dataset.examples * repetitions)
        for position, repetition in scan(self.files, self.paths(EXECUTIONS), ["position", "repetition"]):
            done[position * repetitions + repetition - 1] = 1
        return done

    def unscored(self, wanted: Mask) -> Iterator[Window]:
        """The stored calls on the wanted examples, as records without results."""
        eval_id = self.run.eval_id
        examples, calls = self.examples.ordered(), self.ordered(EXECUTIONS, *_CALL)
        for start, stop in windows(wanted, examples.row_bytes + calls.row_bytes, self.run.repetitions):
            known = examples.take(start, stop)
            window = Window(start, stop, [], [])
            last_position = last_repetition = -1
            for position, repetition, output, trace, usage, ms, completed, error, mapped, context, cited in calls.take(
                start, stop
            ):
                # Two machines can make one call, if one was thought lost. The first row counts.
                if not wanted[position] or (position == last_position and repetition == last_repetition):
                    continue
                last_position, last_repetition = position, repetition
                _, name, _, value, reference, metadata = example = known[position - start]
                window.examples.append(example)
                window.records.append(
                    Record(
                        f"{name}:{repetition}",
                        eval_id,
                        name,
                        repetition,
                        decode(value),
                        decode(output),
                        decode(metadata),
                        _trace(trace) if trace else Trace(),
                        _usage(usage) if usage else NO_USAGE,
                        ms,
                        completed,
                        [],
                        [],
                        decode(reference) if reference else UNSET,
                        error,
                        decode(mapped) if mapped else UNSET,
                        context and decode(context),
                        cited and decode(cited),
                    )
                )
            yield window

    @contextmanager
    def scoring(self, part: str = WHOLE) -> Iterator[Callable[[Window], None]]:
        """Yields a function that stores scored records. A second scoring of the part replaces the first."""
        name = f"{self.run.run_id}/{part}.parquet"
        with (
            row_stream(self.files, f"verdicts/{name}", VERDICTS, self._shared) as verdicts,
            row_stream(self.files, f"scores/{name}", SCORES, self._shared) as scores,
        ):

            def save(window: Window) -> None:
                scores.add(_score_rows(window))
                verdicts.add(list(map(_verdict_row, window.records, window.examples)))

            yield save
        if part == WHOLE:  # Workers may have scored shares of the run before.
            for path in [*self.paths(VERDICTS), *self.paths(SCORES)]:
                if not path.endswith(name):
                    self.files.remove(path)

    def scored(self, wanted: Mask) -> Iterator[list[Record]]:
        verdicts = self.ordered(VERDICTS, "repetition", "errored", "error", "results")
        for window in self.unscored(wanted):
            rows = [row for row in verdicts.take(window.start, window.stop) if wanted[row[0]]]
            if len(rows) != len(window.records):
                raise StoreError(
                    f"{self.files.location}: the run {self.run.run_id} has lost files of its executions or "
                    "verdicts. Restore them from a backup."
                )
            for record, (_, _, errored, error, results) in zip(window.records, rows, strict=True):
                record.metrics, record.checks = _results(results)
                if errored and error != record.error:
                    record.completed, record.error = False, error
            yield window.records

    def verdicts(self, *columns: str) -> Iterator[Values]:
        """(position, repetition, *columns) of every scored record, in order."""
        rows = self.ordered(VERDICTS, "repetition", *columns)
        spans = windows(b"\1" * self.run.dataset.examples, rows.row_bytes, self.run.repetitions)
        return chain.from_iterable(rows.take(start, stop) for start, stop in spans)

    def batches(self, *, failed_only: bool = False) -> Iterator[list[Record]]:
        wanted = bytearray(self.run.dataset.examples)
        for position, passed in scan(self.files, self._verdict_paths(), ["position", "passed"]):
            if not (failed_only and passed):
                wanted[position] = 1
        for batch in self.scored(wanted):
            yield [record for record in batch if not record.passed] if failed_only else batch

    def outcomes(self) -> Iterator[Outcome]:
        self._verdict_paths()
        return outcomes_of(row[2:] for row in self.verdicts("example_id", "content_hash", "passed", "errored"))

    def results(self) -> Iterator[tuple[str, str, list[MetricResult]]]:
        for _, _, name, content, text in self.verdicts("example_id", "content_hash", "results"):
            metrics, checks = _results(text)
            yield name, content, metrics + checks

    def _verdict_paths(self) -> list[str]:
        if paths := self.paths(VERDICTS):
            return paths
        raise StoreError(f"{self.files.location}: the records of {self.run.run_id} are no longer in the store.")


def _text(value: Any) -> str:
    return encode(value).decode()


def _score_rows(window: Window) -> list[ScoreRow]:
    return [
        ScoreRow(
            example[0],
            record.repetition,
            record.example_id,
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
        for record, example in zip(window.records, window.examples, strict=True)
        for result in record.results
    ]


def _verdict_row(record: Record, example: Values) -> VerdictRow:
    head = (example[0], record.repetition, record.example_id, example[2])
    results = encode((record.metrics, record.checks)).decode()
    if record.passed:
        return VerdictRow(*head, True, False, results)
    return VerdictRow(*head, False, record.errored, results, record.reason, record.error)
