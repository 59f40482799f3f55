"""Parquet to rows, in dataset order and in bounded memory."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.store.tables import INT, TIME, RecordRow, Row

Values = tuple[Any, ...]
R = TypeVar("R", bound=Row)


def values_of(table: pa.Table) -> Iterator[Values]:
    return zip(*[column.to_pylist() for column in table.columns], strict=True)


def integers(numbers: Sequence[int]) -> pa.Array:
    return pa.Array.from_buffers(INT, len(numbers), [None, pa.py_buffer(array("q", numbers))])


def rows_at(table: pa.Table, indexes: Sequence[int]) -> pa.Table:
    return table.take(integers(indexes))


def note_of(file: pq.ParquetFile) -> str:
    return str(file.metadata.metadata[b"vf_eval_note"].decode())


def listed(column: pa.ChunkedArray) -> list[Any]:
    """Times stay milliseconds since 1970, as in the rows that were written."""
    chunks = [chunk.view(INT) for chunk in column.chunks] if column.type == TIME else column.chunks
    return chunks[0].to_pylist() if len(chunks) == 1 else [value for chunk in chunks for value in chunk.to_pylist()]


def scan(files: Files, paths: Sequence[str], columns: list[str]) -> Iterator[Values]:
    """Rows in the order in which they were written."""
    for path in paths:
        with files.reading(path):
            file = files.parquet(path)
            for number in range(file.num_row_groups):
                yield from zip(
                    *map(listed, file.read_row_group(number, columns, use_threads=False).columns), strict=True
                )


class _Group(NamedTuple):
    """A row group. None of its rows comes before `start`, which is a position and a repetition."""

    start: tuple[int, int]
    last_position: int
    path: str
    number: int


def _groups(footer: pq.FileMetaData, path: str) -> Iterator[_Group]:
    names = footer.schema.names
    for number in range(footer.num_row_groups):
        if (group := footer.row_group(number)).num_rows:
            span = group.column(names.index("position")).statistics
            within = group.column(names.index("repetition")).statistics if "repetition" in names else None
            yield _Group((span.min_raw, within.min_raw if within else 0), span.max_raw, path, number)


def in_order(files: Files, paths: Sequence[str], shape: type[R], wanted: ExampleSet | None = None) -> Iterator[R]:
    """The columns that `shape` names, by position and then by repetition.

    Calls finish nearly in order, so each row group spans few of them and only a few groups are held at once.
    """
    return chain.from_iterable(_merged(files, paths, shape, wanted))


def _merged(files: Files, paths: Sequence[str], shape: type[R], wanted: ExampleSet | None) -> Iterator[list[R]]:
    opened = lru_cache(maxsize=32)(files.parquet)
    groups = sorted(group for path in paths for group in _groups(opened(path).metadata, path))
    groups = [group for group in groups if wanted is None or wanted.has_any(group.start[0], group.last_position)]
    order = attrgetter("position", "repetition" if issubclass(shape, RecordRow) else "position")
    held: list[R] = []
    for group, following in pairwise([*groups, None]):
        assert group is not None
        with files.reading(group.path):
            table = opened(group.path).read_row_group(group.number, list(shape.__struct_fields__), use_threads=False)
        if wanted is not None and not wanted.has_all(group.start[0], group.last_position):
            table = rows_at(table, [n for n, position in enumerate(listed(table["position"])) if position in wanted])
        held += map(shape, *map(listed, table.columns))
        held.sort(key=order)
        end = bisect_left(held, following.start, key=order) if following else len(held)
        yield held[:end]
        del held[:end]


class _Started(RecordRow):
    started_at: int


def repeated_calls(files: Files, paths: Sequence[str]) -> Iterator[Values]:
    """(position, repetition, started_at) of each execution that follows another of the same call."""
    for before, row in pairwise(in_order(files, paths, _Started)):
        if (row.position, row.repetition) == (before.position, before.repetition):
            yield row.position, row.repetition, row.started_at
