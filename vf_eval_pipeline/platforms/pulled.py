"""A platform's history as a dataset."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import UsageError, suggest
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.datasets.readers import InlineRows
from vf_eval_pipeline.datasets.source import Source
from vf_eval_pipeline.targets.replay import RECORDED_OUTPUT


class PullError(UsageError, ValueError):
    """The request would not give what it asks for."""


def options(config: Mapping[str, Any] | None, *known: str) -> dict[str, Any]:
    """A key that would be ignored is refused."""
    given = {key: value for key, value in (config or {}).items() if value is not None}
    for key in given.keys() - {*known, "limit"}:
        raise PullError(f'The config key "{key}" does not apply here. {suggest(key, [*known, "limit"])}')
    if "limit" in given and not (type(given["limit"]) is int and given["limit"] > 0):
        raise PullError(f"limit is {given['limit']!r}; it must be a whole number above 0.")
    return given


def example(name: str, value: Any, output: Any, expected: Any, metadata: Any) -> Example:
    """What is None was not recorded."""
    notes = dict(metadata) if isinstance(metadata, dict) else {} if metadata is None else {"metadata": metadata}
    recorded = {} if output is None else {RECORDED_OUTPUT: output}
    return Example(name, value, UNSET if expected is None else expected, notes | recorded)


class Pulled(Source):
    """A dataset, and also a sequence of its examples."""

    @classmethod
    def of(cls, found: Iterable[Example], limit: int | None) -> "Pulled":
        """Pages overlap when records arrive meanwhile, so each id counts once."""

        def distinct() -> Iterator[Example]:
            seen = set()
            for item in found:
                if item.id not in seen:
                    seen.add(item.id)
                    yield item

        return cls("inline", InlineRows(list(islice(distinct(), limit))), {})

    @property
    def _items(self) -> list[Example]:
        assert isinstance(self.reader, InlineRows)
        return self.reader.items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Example]:
        return iter(self._items)

    def __getitem__(self, index: int) -> Example:
        return self._items[index]

    def __repr__(self) -> str:
        return f"<{len(self):,} pulled examples>"
