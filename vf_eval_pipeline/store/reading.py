"""Parquet to rows, in dataset order and in bounded memory."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.store.files import Files

Values = tuple[Any, ...]

_WINDOW_BYTES = 4 * MIB
_WINDOW_ROWS = 512
_POSITION, _RECORD = itemgetter(0), itemgetter(0, 1)


def values_of(table: pa.Table) -> Iterator[Values]:
    return zip(*[column.to_pylist() for column in table.columns], strict=True)


def rows_at(table: pa.Table, indexes: Sequence[int]) -> pa.Table:
    return table.take(pa.Array.from_buffers(pa.int64(), len(indexes), [None, pa.py_buffer(array("q", indexes))]))


def note_of(file: pq.ParquetFile) -> str:
    return str(file.metadata.metadata[b"vf_eval_note"].decode())


def scan(files: Files, paths: Sequence[str], columns: list[str]) -> Iterator[Values]:
    """Rows in the order in which they were written."""
    for path in paths:
        with files.reading(path):
            for batch in files.parquet(path).iter_batches(8192, columns=columns, use_threads=False):
                yield from values_of(batch)


class _Group(NamedTuple):
    first: int
    last: int
    path: str
    number: int


class OrderedRows:
    """Rows of many files, handed out in windows of rising position.

    Calls finish nearly in order, so each row group spans few positions and only a few are held at once.
    A row starts with its position, and rows of one position are sorted by the next column.
    """

    def __init__(self, files: Files, paths: Sequence[str], columns: Sequence[str]) -> None:
        self._files = files
        self._columns = ["position", *columns]
        self._open = lru_cache(maxsize=128)(files.parquet)
        self._held: list[Values] = []
        self._groups: list[_Group] = []
        self.row_bytes = 1
        for path in paths:
            footer = self._open(path).metadata
            column = footer.schema.names.index("position")
            for number in range(footer.num_row_groups):
                if (group := footer.row_group(number)).num_rows:
                    span = group.column(column).statistics
                    self._groups.append(_Group(span.min_raw, span.max_raw, path, number))
                    self.row_bytes = max(self.row_bytes, group.total_byte_size // group.num_rows)
        self._groups.sort(reverse=True)

    @property
    def remain(self) -> bool:
        return bool(self._groups or self._held)

    def take(self, start: int, stop: int) -> list[Values]:
        held, groups = self._held, self._groups
        grown = False
        while groups and groups[-1].first < stop:
            _, last, path, number = groups.pop()
            if last >= start:
                with self._files.reading(path):
                    held += values_of(self._open(path).read_row_group(number, self._columns, use_threads=False))
                grown = True
        if grown:
            held.sort(key=_RECORD)
        end = bisect_left(held, stop, key=_POSITION)
        window = held[bisect_left(held, start, key=_POSITION) : end]
        del held[:end]
        return window


def repeated_calls(files: Files, paths: Sequence[str]) -> Iterator[Values]:
    """(position, repetition, started_at) of each execution that follows another of the same call."""
    rows, start = OrderedRows(files, paths, ["repetition", "started_at"]), 0
    while rows.remain:
        window = rows.take(start, start := start + _WINDOW_ROWS)
        yield from (row for before, row in pairwise(window) if row[:2] == before[:2])


def windows(wanted: bytes | bytearray, row_bytes: int, rows_each: int = 1) -> Iterator[tuple[int, int]]:
    """Ranges that cover every wanted position, each small enough to hold in memory."""
    step = max(1, min(_WINDOW_ROWS, _WINDOW_BYTES // row_bytes) // rows_each)
    start = wanted.find(1)
    while start >= 0:
        yield start, start + step
        start = wanted.find(1, start + step)
