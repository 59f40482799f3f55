"""Rows to Parquet.

Rows travel as JSON lines, which Arrow parses without holding the interpreter. That keeps the work on
another core, and spares the import of pandas that building arrays from Python lists would cost.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.json as pajson
import pyarrow.parquet as pq

from vf_eval_pipeline.core.jsonio import encode, encode_lines
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.tables import TEXT, TIME, Columns, Table

GROUP_BYTES = 2 * MIB  # Readers hold a few row groups at a time.

# Only short values that repeat: readers judge a row's size by its encoded bytes.
_REPEATING = ["run_id", "eval_id", "dataset_hash", "model", "source_run_id", "metric", "name", "severity", "status"]
# Arrow keeps a heap for each thread that has used it, so few threads do.
_CONVERTERS = ThreadPoolExecutor(2, "vf-eval-parquet")
_SEARCHED = ["run_id", "eval_id", "dataset_hash", "position", "repetition", "started_at", "passed"]


def _parse(columns: Columns, lines: bytes) -> pa.Table:
    schema = pa.schema({name: pa.int64() if kind == TIME else kind for name, kind in columns.items()})
    return pajson.read_json(
        pa.BufferReader(lines),
        pajson.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pajson.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def constant(text: str | None, length: int) -> pa.Array:
    return pa.repeat(_parse({"value": TEXT}, encode({"value": text}))["value"][0], length)


def to_arrow(table: Table, shared: Mapping[str, Any], lines: bytes) -> pa.Table:
    own = _parse(table.own, lines)
    columns = [constant(shared[name], len(own)) for name in table.shared]
    for column, kind in zip(own.columns, table.own.values(), strict=True):
        columns.append(pa.chunked_array([part.view(TIME) for part in column.chunks]) if kind == TIME else column)
    return pa.Table.from_arrays(columns, schema=table.schema)


@contextmanager
def parquet_file(files: Files, path: str, table: Table, note: str = "") -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that appends Arrow data. The file appears when the block ends without error."""
    with (
        files.staged(path) as draft,
        pq.ParquetWriter(
            draft,
            table.schema,
            compression="zstd",
            use_dictionary=_REPEATING,
            write_statistics=_SEARCHED,
            write_page_checksum=True,
        ) as writer,
    ):
        writer.add_key_value_metadata({"vf_eval_note": note})
        yield lambda data: writer.write_table(data, max(1, len(data) * GROUP_BYTES // max(data.nbytes, GROUP_BYTES)))


def write_rows(files: Files, path: str, table: Table, rows: list[Any]) -> None:
    """A small file, of a table that has no shared columns."""
    with parquet_file(files, path, table) as append:
        append(to_arrow(table, {}, encode_lines(rows)))


class RowStream:
    """Collects rows, and converts each full chunk in the background while the next one fills."""

    def __init__(self, convert: Callable[[bytes], None]) -> None:
        self._convert = convert
        self._chunks: list[bytes] = []
        self._size = 0
        self.pending: Future[None] | None = None

    def add(self, rows: list[Any]) -> None:
        self.add_lines(encode_lines(rows))

    def add_lines(self, lines: bytes) -> None:
        self._chunks.append(lines)
        self._size += len(lines)
        if self._size >= GROUP_BYTES:
            self.pending = _CONVERTERS.submit(self._convert, self._take())

    def finish(self) -> None:
        if lines := self._take():
            self._convert(lines)

    def _take(self) -> bytes:
        if self.pending:
            self.pending.result()
        lines, self._chunks, self._size = b"".join(self._chunks), [], 0
        return lines


@contextmanager
def row_stream(files: Files, path: str, table: Table, shared: Mapping[str, Any], note: str = "") -> Iterator[RowStream]:
    with parquet_file(files, path, table, note) as append:
        stream = RowStream(lambda lines: append(to_arrow(table, shared, lines)))
        try:
            yield stream
            stream.finish()
        finally:
            wait([stream.pending] if stream.pending else [])
