"""Sets of a dataset's examples and of a run's calls, at one byte each. An example is known by its position."""

from collections.abc import Iterable, Iterator
from itertools import compress, count
from typing import TypeVar

T = TypeVar("T")


class ExampleSet:
    def __init__(self, chosen: Iterable[bool] | bytes) -> None:
        """`chosen` says of each example of the dataset whether it is in the set."""
        self._flags = bytes(chosen)

    @classmethod
    def all(cls, examples: int) -> "ExampleSet":
        return cls(b"\1" * examples)

    @classmethod
    def of(cls, positions: Iterable[int], examples: int) -> "ExampleSet":
        flags = bytearray(examples)
        for position in positions:
            flags[position] = 1
        return cls(bytes(flags))

    def __len__(self) -> int:
        return self._flags.count(1)

    def __bool__(self) -> bool:
        return 1 in self._flags

    def __contains__(self, position: int) -> bool:
        return self._flags[position] == 1

    def __iter__(self) -> Iterator[int]:
        return compress(count(), self._flags)

    def __and__(self, other: "ExampleSet") -> "ExampleSet":
        return ExampleSet(bytes(map(min, self._flags, other._flags)))

    def first(self, number: int) -> "ExampleSet":
        *head, tail = self._flags.split(b"\1", number)
        return ExampleSet(b"\1".join([*head, bytes(len(tail))]))

    def pick(self, one_for_each_example: Iterable[T]) -> Iterator[T]:
        return compress(one_for_each_example, self._flags)

    def has_all(self, first: int, last: int) -> bool:
        return self._flags.find(0, first, last + 1) < 0

    def has_any(self, first: int, last: int) -> bool:
        return self._flags.find(1, first, last + 1) >= 0


class CallSet:
    """A call is an example's position and a repetition, from 1."""

    def __init__(self, examples: int, repetitions: int) -> None:
        self._flags, self._repetitions = bytearray(examples * repetitions), repetitions

    def add(self, position: int, repetition: int) -> None:
        self._flags[position * self._repetitions + repetition - 1] = 1

    def has(self, position: int, repetition: int) -> bool:
        return self._flags[position * self._repetitions + repetition - 1] == 1

    def __len__(self) -> int:
        return self._flags.count(1)

    def begun(self) -> ExampleSet:
        """The examples that have some call."""
        step = self._repetitions
        return ExampleSet(1 in self._flags[at : at + step] for at in range(0, len(self._flags), step))

    def incomplete(self, wanted: ExampleSet) -> ExampleSet:
        """Those of the wanted examples of which some repetition is missing."""
        asked, step = int.from_bytes(wanted._flags), self._repetitions
        complete = asked
        for repetition in range(step):
            complete &= int.from_bytes(self._flags[repetition::step])
        return ExampleSet((asked ^ complete).to_bytes(len(wanted._flags)))
