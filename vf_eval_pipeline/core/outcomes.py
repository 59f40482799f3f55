"""Pass counts per example: all that comparing two runs needs of their records."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import msgspec

from vf_eval_pipeline.core.record import Record, content_hash_of


class Outcome(msgspec.Struct, gc=False):
    example_id: str
    content_hash: str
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

    def outcomes(self) -> Iterator[Outcome]: ...


class RecordsInMemory:
    def __init__(self, records: Iterable[Record]) -> None:
        self._records = list(records)

    def batches(self, *, failed_only: bool = False) -> Iterator[list[Record]]:
        yield [record for record in self._records if not (failed_only and record.passed)]

    def outcomes(self) -> Iterator[Outcome]:
        order = {name: n for n, name in enumerate(dict.fromkeys(r.example_id for r in self._records))}
        records = sorted(self._records, key=lambda record: order[record.example_id])
        return outcomes_of((r.example_id, content_hash_of(r.example), r.passed, r.errored) for r in records)
