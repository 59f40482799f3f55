"""Pass counts per example: all that comparing two runs needs of their records."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from typing import Protocol

import msgspec

from vf_eval_pipeline.core.record import Example, MetricResult, Record, case_hash_of


class Outcome(msgspec.Struct, gc=False):
    example_id: str
    content_hash: str  # Of its input and reference.
    records: int
    passed: int
    errors: int


def outcomes_of(verdicts: Iterable[tuple[str, str, bool, bool]]) -> Iterator[Outcome]:
    """Folds (example id, content hash, passed, errored), given example by example."""
    current = None
    for example_id, content, passed, errored in verdicts:
        if current is None or current.example_id != example_id:
            if current is not None:
                yield current
            current = Outcome(example_id, content, 0, 0, 0)
        current.records += 1
        current.passed += passed
        current.errors += errored
    if current is not None:
        yield current


class RecordSource(Protocol):
    """Where a report reads its records, in dataset order and then by repetition."""

    def batches(self, *, failed_only: bool = False) -> Iterator[list[Record]]: ...

    def records_of(self, example_ids: Container[str]) -> Iterator[Record]: ...

    def outcomes(self) -> Iterator[Outcome]: ...

    def results(self) -> Iterator[tuple[str, str, list[MetricResult]]]:
        """(example id, content hash, results) of each record."""
        ...

    @property
    def examples(self) -> Iterable[Example]: ...


def was_error(record: Record) -> bool:
    """Veryfront also clears `completed` when a finished answer misses a gate, which is no error."""
    return record.error is not None or not (record.completed or any(result.blocks for result in record.results))


class RecordsInMemory:
    def __init__(self, records: Iterable[Record]) -> None:
        self._records = list(records)

    def batches(self, *, failed_only: bool = False) -> Iterator[list[Record]]:
        yield [record for record in self._records if not (failed_only and record.passed)]

    def records_of(self, example_ids: Container[str]) -> Iterator[Record]:
        return (record for record in self._records if record.example_id in example_ids)

    def outcomes(self) -> Iterator[Outcome]:
        return outcomes_of((r.example_id, content, r.passed, was_error(r)) for r, content in self._by_example)

    def results(self) -> Iterator[tuple[str, str, list[MetricResult]]]:
        return ((record.example_id, content, record.results) for record, content in self._by_example)

    @property
    def examples(self) -> Iterable[Example]:
        return {record.example_id: record.example for record in self._records}.values()

    @cached_property
    def _by_example(self) -> list[tuple[Record, str]]:
        known = {example.id: (n, case_hash_of(example)) for n, example in enumerate(self.examples)}
        return [(r, known[r.example_id][1]) for r in sorted(self._records, key=lambda r: known[r.example_id])]
