"""A list that spills to a temporary file."""

import threading
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

import msgspec

from vf_eval_pipeline.core.jsonio import encode_lines
from vf_eval_pipeline.core.lazy import LazyList
from vf_eval_pipeline.core.limits import MIB

T = TypeVar("T")


class Spool(Generic[T]):
    def __init__(self, shape: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(shape)
        self._file = SpooledTemporaryFile(MIB)  # noqa: SIM115 - it lives as long as the list.
        weakref.finalize(self, self._file.close)
        self._reading = threading.Lock()
        self._sizes: list[int] = []
        self.length = 0

    def extend(self, items: list[T]) -> None:
        if items:
            self._sizes.append(self._file.write(encode_lines(items)))
            self.length += len(items)

    def finished(self) -> LazyList[T]:
        return LazyList(self.length, self._batches)

    def _batches(self) -> Iterator[list[T]]:
        offset = 0
        for size in self._sizes:
            with self._reading:
                self._file.seek(offset)
                lines = self._file.read(size)
            offset += size
            yield self._decoder.decode_lines(lines)
