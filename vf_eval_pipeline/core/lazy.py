"""A list that is read from disk as it is used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar, overload

T = TypeVar("T")


class LazyList(Sequence[T]):
    """Holds one batch at a time. Reading forwards is cheap; reading backwards starts again."""

    def __init__(self, length: int, batches: Callable[[], Iterable[list[T]]]) -> None:
        self._length = length
        self.batches = batches
        self._reader: Iterator[list[T]] | None = None
        self._start = 0
        self._batch: list[T] = []

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.batches() if self._length else ())

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            start, stop, step = index.indices(self._length)
            return list(islice(self, start, stop, step)) if step > 0 else list(self)[index]
        index = range(self._length)[index]
        if self._reader is None or index < self._start:
            self._reader, self._start, self._batch = iter(self.batches()), 0, []
        while index >= self._start + len(self._batch):
            self._start += len(self._batch)
            self._batch = next(self._reader)
        return self._batch[index - self._start]

    def __reversed__(self) -> Iterator[T]:
        return reversed(list(self))

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{self._length:,} items, read on demand>"


def in_batches(items: Iterable[T], size: int = 256) -> Iterator[list[T]]:
    if isinstance(items, LazyList):
        yield from items.batches() if len(items) else ()
        return
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch
