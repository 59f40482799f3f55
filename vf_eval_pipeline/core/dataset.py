"""What the engine needs of a dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, runtime_checkable

import msgspec

from vf_eval_pipeline.core.record import Example


class Entry(msgspec.Struct, gc=False):
    """A checked example."""

    example: Example
    content_hash: str  # Of all that it says.
    input_hash: str  # Decides whether an output can be reused.
    case_hash: str  # Of the input and the reference: decides whether two runs of it can be paired.
    canonical: str  # Its share of the dataset hash.


@runtime_checkable
class Dataset(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def path(self) -> str | None: ...

    def entries(self, base: Path) -> Iterator[Entry]:
        """Reads afresh, with relative paths under `base`. Raises DatasetError at the first fault."""
        ...
