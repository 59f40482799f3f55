"""The journal: each paid result is appended to a file as it arrives, and becomes Parquet in batches.

A segment's Parquet file has the segment's name, so converting it twice after a crash changes nothing.
"""

import errno
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.tables import Row, Table
from vf_eval_pipeline.store.writing import parquet_file, to_arrow

_SEGMENT_BYTES = 8 * MIB
_ROW_START = b'{"position":'
_SYNC_S = 1.0  # A power cut can cost this much; a killed process costs nothing.
_LOCAL_FLUSH_S = 60.0
_REMOTE_FLUSH_S = 2.0  # The journal is lost with its machine, so it is uploaded often.


class Journal:
    """Only the process that has claimed the folder may use it."""

    def __init__(self, files: Files, table: Table, shared: Mapping[str, Any], folder: Path) -> None:
        self._files, self._table, self._shared, self._folder = files, table, shared, folder
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._flusher = threading.Thread(target=self._flush_until_closed, daemon=True, name="vf-eval-journal")
        self._descriptor: int | None = None
        self._segment: Path | None = None
        self._full: list[Path] = []
        self._size = 0
        self._opened_at = 0.0
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._end_segment()
        self._wake.set()
        if self._flusher.ident:
            self._flusher.join()
        with suppress(StoreError if kind else ()):  # type: ignore[arg-type]
            self.recover()

    def append(self, row: Row) -> None:
        line = encode(row) + b"\n"
        with self._lock:
            if self._closed:
                return
            try:
                if os.write(self._descriptor or self._begin_segment(), line) < len(line):
                    raise OSError(errno.ENOSPC, "short write")
            except OSError:
                self._end_segment()  # Nothing may follow a torn line.
                with self._files.translating("write to the journal"):
                    raise
            self._size += len(line)
            if self._size >= _SEGMENT_BYTES:
                self._end_segment()
                self._wake.set()

    def recover(self) -> None:
        """Converts what an earlier process left behind."""
        for segment in sorted(self._folder.glob(f"{self._table.name}-*.jsonl")):
            self._convert(segment)

    def _begin_segment(self) -> int:
        self._segment = self._folder / f"{self._table.name}-{time.time_ns():x}{os.urandom(4).hex()}.jsonl"
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._descriptor = os.open(self._segment, flags, 0o666)
        self._size, self._opened_at = 0, time.monotonic()
        if not self._flusher.ident:
            self._flusher.start()
        return self._descriptor

    def _end_segment(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None and self._segment:
            os.close(descriptor)
            self._full.append(self._segment)

    def _flush_until_closed(self) -> None:
        longest = _LOCAL_FLUSH_S if self._files.is_local else _REMOTE_FLUSH_S
        while not self._closed:
            self._wake.wait(_SYNC_S)
            self._wake.clear()
            # A segment that cannot be converted now stays on disk; closing tries again, and reports it.
            with suppress(OSError, StoreError):
                with self._lock:
                    if time.monotonic() - self._opened_at >= longest:
                        self._end_segment()
                    descriptor = self._descriptor and os.dup(self._descriptor)
                if descriptor:
                    with os.fdopen(descriptor, "ab") as file:
                        os.fsync(file)
                while self._full:
                    self._convert(self._full[0])
                    del self._full[0]

    def _convert(self, segment: Path) -> None:
        name = segment.stem.removeprefix(f"{self._table.name}-")
        with self._files.translating(f"convert the journal {segment.name}"):
            lines = segment.read_bytes()
            whole = lines.rfind(b"\n") + 1
            damaged = [lines[whole:]]
            rows = self._whole_rows(lines[:whole], damaged)
            if aside := b"".join(reversed(damaged)):
                self._files.write(f"damaged/{self._shared['run_id']}/{segment.stem}.txt", aside)
            if rows is not None:
                path = f"{self._table.name}/{self._shared['run_id']}/{name}.parquet"
                with parquet_file(self._files, path, self._table) as append:
                    append(rows)
            segment.unlink()

    def _whole_rows(self, lines: bytes, damaged: list[bytes]) -> pa.Table | None:
        """Lines that a crash has damaged are added to `damaged`. Their calls are made again."""
        count = lines.count(b"\n")
        # Arrow crashes the process on some JSON that is no object.
        if lines.startswith(_ROW_START) and lines.count(b"\n" + _ROW_START) == count - 1:
            with suppress(pa.ArrowInvalid):
                rows = to_arrow(self._table, self._shared, lines)
                if len(rows) == count and not rows["position"].null_count:
                    return rows
        middle = lines.find(b"\n", len(lines) // 2, -1) + 1 or lines.rfind(b"\n", 0, -1) + 1
        halves = (lines[:middle], lines[middle:]) if middle else ()
        damaged += [] if halves else [lines]
        parts = [rows for half in halves if (rows := self._whole_rows(half, damaged)) is not None]
        return pa.concat_tables(parts) if parts else None
