"""How an eval's examples fall into Dagster partitions."""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from msgspec import UNSET

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import DatasetError
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.selection import field_of, value_name
from vf_eval_pipeline.store.examples import Examples

MOST_BY_EXAMPLE = 250  # Each partition costs Dagster about 19 ms a step.
BUCKETS = 64

_REFUSED = re.compile(r"\.\.\.+|[\x00-\x1f]")


def _key(name: str) -> str:
    """Dagster refuses a few characters. A name with one gets a checksum, so that it meets no other."""
    if name and not _REFUSED.search(name):
        return name
    return f"{_REFUSED.sub('_', name)}~{zlib.crc32(name.encode('utf-8', 'replace')):08x}"


@dataclass(frozen=True)
class Partitioning:
    rule: str | int  # "example", a number of buckets, or a path in the metadata.
    keys: list[str]  # As the dataset read when the code location loaded.

    @classmethod
    def of(cls, definition: EvalDefinition, base: Path) -> "Partitioning":
        rule = definition.partitions
        # A dataset that cannot be read yet may be an upstream asset's to write; its own asset reports the fault.
        with suppress(DatasetError):
            if not isinstance(rule, int):
                examples = (entry.example for entry in definition.dataset.entries(base))
                chosen = cls(rule or "example", [])
                keys = chosen._keys(examples if rule else islice(examples, MOST_BY_EXAMPLE + 1))
                if rule or len(keys) <= MOST_BY_EXAMPLE:
                    return cls(chosen.rule, list(dict.fromkeys(keys)))
        buckets = rule if isinstance(rule, int) else BUCKETS
        return cls(buckets, [f"bucket-{number:0{len(str(buckets - 1))}}" for number in range(buckets)])

    def _keys(self, examples: Iterable[Example]) -> list[str]:
        if self.rule == "example":
            return [_key(example.id) for example in examples]
        values = (field_of(example, str(self.rule)) for example in examples)
        return ["(none)" if value is UNSET else _key(value_name(value)) for value in values]

    def key_by_position(self, examples: Examples) -> list[str]:
        """The key of each stored example. One that is new since loading may have a key that `keys` lacks."""
        if isinstance(self.rule, int):
            keys, buckets = self.keys, self.rule
            return [keys[zlib.crc32(name.encode()) % buckets] for name in examples.ids()]
        return self._keys(examples)
