"""All rows of `runs` at once, without opening a file for each.

The index is a copy of those rows, each under its file's name, size and time. Readers list the files and take from
the index only what still matches, so an index that is old, damaged or missing costs time and nothing else.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import decode, dumps
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.reading import note_of, rows_at
from vf_eval_pipeline.store.tables import RUNS
from vf_eval_pipeline.store.writing import parquet_file

_PATH = "index/runs.parquet"


class _Index(NamedTuple):
    keys: list[str]
    rows: pa.Table


_EMPTY = _Index([], pa.Table.from_batches([], RUNS.schema))
_remembered: dict[str, _Index] = {}  # Of the last store that was read, for a server that reads it again and again.


def all_runs(files: Files, eval_id: str | None = None) -> pa.Table:
    """The `runs` table, or one eval's part of it, newest first."""
    index = _current(files, _listing(files, eval_id), _remembered.get(files.location) or _stored(files))
    if eval_id is None:
        _remembered.clear()
        _remembered[files.location] = index
    return index.rows


def update_index(files: Files, tolerance: int = 0) -> None:
    """Writes the index, if it is wrong about more than `tolerance` runs."""
    listing = _listing(files)
    stored = _stored(files) if len(listing) > tolerance or not tolerance else _EMPTY
    if len(listing.keys() ^ stored.keys) > tolerance:
        index = _current(files, listing, stored)
        with parquet_file(files, _PATH, RUNS, dumps(index.keys)) as append:
            append(index.rows)


def _listing(files: Files, eval_id: str | None = None) -> dict[str, str]:
    folder = f"{RUNS.name}/{safe_name(eval_id)}" if eval_id else RUNS.name
    found = [entry for entry in files.entries(folder) if entry.path.count("/") > 1]
    found.sort(key=lambda entry: entry.path.rpartition("/")[2], reverse=True)
    return {f"{e.path} {e.size} {e.modified}": e.path for e in found if e.path.endswith(".parquet")}


def _stored(files: Files) -> _Index:
    with suppress(StoreError, KeyError, ValueError), files.reading(_PATH):
        file = files.parquet(_PATH)
        if file.schema_arrow.names == RUNS.schema.names:
            return _Index(decode(note_of(file)), file.read(use_threads=False))
    return _EMPTY


def _current(files: Files, listing: dict[str, str], known: _Index) -> _Index:
    if list(listing) == known.keys:
        return known

    def read(key: str) -> pa.Table:
        try:
            return files.table(listing[key])
        except StoreError:
            if files.exists(listing[key]):
                raise
            return _EMPTY.rows  # It was pruned just now.

    missing = list(listing.keys() - known.keys)
    with ThreadPoolExecutor(2 if files.is_local else 16) as pool:
        tables = list(pool.map(read, missing))
    held = known.keys + [key for key, table in zip(missing, tables, strict=True) for _ in range(len(table))]
    order = {key: rank for rank, key in enumerate(listing)}
    kept = sorted((row for row, key in enumerate(held) if key in order), key=lambda row: order[held[row]])
    rows = pa.concat_tables([known.rows, *tables], promote_options="default")
    return _Index([held[row] for row in kept], rows_at(rows, kept))
