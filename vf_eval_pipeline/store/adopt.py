"""Copying stored calls into a new run, so that every run is whole by itself."""

from collections.abc import Collection, Iterator
from typing import Any

from vf_eval_pipeline.core.jsonio import decode
from vf_eval_pipeline.store.reading import integers, rows_at, scan
from vf_eval_pipeline.store.records import RunRows
from vf_eval_pipeline.store.sets import CallSet, ExampleSet
from vf_eval_pipeline.store.tables import EXECUTIONS, JUDGEMENTS, Table
from vf_eval_pipeline.store.writing import constant, parquet_file

Picks = dict[str, list[tuple[int, int, int]]]  # By file: each chosen row's new position, repetition and index there.
Moves = dict[int, int] | None  # From a position in the source's dataset to one in ours; None if they are the same.


class Adoption:
    """Chooses rows first and copies later, so that a refusal leaves nothing behind."""

    def __init__(self, into: RunRows, wanted: ExampleSet) -> None:
        self._into, self._wanted = into, wanted
        self._picks: list[tuple[Table, Picks]] = []
        self._have = self._no_calls()

    @property
    def missing(self) -> ExampleSet:
        return self._have.incomplete(self._wanted)

    def take(self, source: RunRows, *, given: Collection[str], errors: bool, judged_by: Collection[str]) -> int:
        """Chooses the source's calls where none is chosen yet, and returns their number.

        An output holds while its example has the same input, and the same of whatever else the target was `given`:
        "metadata" or "reference". A judgement holds if its metric is in `judged_by` and all of the example is the same.
        """
        calls: Picks = {}
        taken, moves = self._no_calls(), self._moves(source, ["input_hash", *sorted(given)])
        for path, place, (completed, error) in self._rows(source, EXECUTIONS, moves, "completed", "error"):
            if not self._have.has(*place[:2]) and (errors or (completed and error is None)):
                self._have.add(*place[:2])
                taken.add(*place[:2])
                calls.setdefault(path, []).append(place)
        self._picks.append((EXECUTIONS, calls))
        if calls and judged_by:
            judged: Picks = {}
            moves = self._moves(source, ["content_hash"])
            for path, place, (metric, result) in self._rows(source, JUDGEMENTS, moves, "metric", "result"):
                if taken.has(*place[:2]) and metric in judged_by and not decode(result).get("errored"):
                    judged.setdefault(path, []).append(place)
            self._picks.append((JUDGEMENTS, judged))
        return len(taken)

    def _no_calls(self) -> CallSet:
        return CallSet(self._into.run.dataset.examples, self._into.run.repetitions)

    def _moves(self, source: RunRows, same: list[str]) -> Moves:
        if source.run.dataset.hash == self._into.run.dataset.hash:
            return None
        ours = {hash(row[1:]): row[0] for row in self._into.examples.column("position", "example_id", *same)}
        theirs = source.examples.column("position", "example_id", *same)
        return {row[0]: ours[key] for row in theirs if (key := hash(row[1:])) in ours}

    def _rows(
        self, source: RunRows, table: Table, moves: Moves, *columns: str
    ) -> Iterator[tuple[str, tuple[int, int, int], list[Any]]]:
        for path in source.paths(table):
            rows = scan(source.files, [path], ["position", "repetition", *columns])
            for index, (old, repetition, *rest) in enumerate(rows):
                position = old if moves is None else moves.get(old)
                if position is not None and position in self._wanted and repetition <= self._into.run.repetitions:
                    yield path, (position, repetition, index), rest

    def copy(self) -> None:
        files, run_id = self._into.files, self._into.run.run_id
        for number, (table, picks) in enumerate(self._picks):
            for part, (path, places) in enumerate(picks.items()):
                positions, _, indexes = zip(*sorted(places), strict=True)
                rows = rows_at(files.table(path), indexes)
                for name, column in (("position", integers(positions)), ("run_id", constant(run_id, len(rows)))):
                    rows = rows.set_column(rows.schema.get_field_index(name), name, column)
                with parquet_file(files, f"{table.name}/{run_id}/adopted-{number}-{part}.parquet", table) as append:
                    append(rows)
