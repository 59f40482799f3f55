"""Copying stored calls into a new run, so that every run is whole by itself."""

from array import array
from collections.abc import Callable, Iterable

import pyarrow as pa

from vf_eval_pipeline.store.reading import scan
from vf_eval_pipeline.store.records import Mask, RunRows
from vf_eval_pipeline.store.tables import EXECUTIONS, INT, JUDGEMENTS, Table
from vf_eval_pipeline.store.writing import constant, parquet_file

Picks = dict[str, list[tuple[int, int]]]  # By file: each chosen row's new position, and its index in the file.
KeepJudgement = Callable[[str, str], bool]  # Of its metric and its result.


class Adoption:
    """Chooses rows first and copies later, so that a refusal leaves nothing behind."""

    def __init__(self, into: RunRows, wanted: Mask) -> None:
        self._into, self._wanted = into, wanted
        self._positions: dict[str, int] = {}
        self._picks: list[tuple[Table, Picks]] = []
        self.have = bytearray(len(wanted) * into.run.repetitions)

    def take(self, source: RunRows, *, errors: bool, judgements: KeepJudgement) -> int:
        """Chooses the source's calls on examples that still read the same, where none is chosen yet."""
        repetitions, taken = self._into.run.repetitions, bytearray(len(self.have))
        calls: Picks = {}
        for path, index, position, repetition, (completed, error) in self._rows(
            source, EXECUTIONS, "completed", "error"
        ):
            slot = position * repetitions + repetition - 1
            if not self.have[slot] and (errors or (completed and error is None)):
                self.have[slot] = taken[slot] = 1
                calls.setdefault(path, []).append((position, index))
        self._picks.append((EXECUTIONS, calls))
        if calls:
            judged: Picks = {}
            for path, index, position, repetition, said in self._rows(source, JUDGEMENTS, "metric", "result"):
                if taken[position * repetitions + repetition - 1] and judgements(*map(str, said)):
                    judged.setdefault(path, []).append((position, index))
            self._picks.append((JUDGEMENTS, judged))
        return taken.count(1)

    def _rows(self, source: RunRows, table: Table, *more: str) -> Iterable[tuple[str, int, int, int, list[object]]]:
        same = source.run.dataset.hash == self._into.run.dataset.hash
        if not (same or self._positions):
            known = self._into.examples.column("example_id", "content_hash", "position")
            self._positions = {content + name: position for name, content, position in known}
        columns = ["position", "repetition", "example_id", "content_hash", *more]
        for path in source.paths(table):
            for index, (old, repetition, name, content, *rest) in enumerate(scan(source.files, [path], columns)):
                position = old if same else self._positions.get(content + name)
                if position is not None and self._wanted[position] and repetition <= self._into.run.repetitions:
                    yield path, index, position, repetition, rest

    def copy(self) -> None:
        files, run_id = self._into.files, self._into.run.run_id
        for number, (table, picks) in enumerate(self._picks):
            for part, (path, rows) in enumerate(picks.items()):
                with parquet_file(files, f"{table.name}/{run_id}/adopted-{number}-{part}.parquet", table) as append:
                    append(_chosen(files.table(path), sorted(rows), run_id))


def _chosen(data: pa.Table, rows: list[tuple[int, int]], run_id: str) -> pa.Table:
    positions, indexes = (
        pa.Array.from_buffers(INT, len(rows), [None, pa.py_buffer(array("q", c))]) for c in zip(*rows, strict=True)
    )
    data = data.take(indexes)
    for name, column in (("position", positions), ("run_id", constant(run_id, len(rows)))):
        data = data.set_column(data.schema.get_field_index(name), name, column)
    return data
