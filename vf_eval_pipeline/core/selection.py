"""Choosing some of a dataset's examples."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.record import Example, WireStruct

_CONDITION = re.compile(r"\s*([^=!]+?)\s*(==|!=|=)\s*(.*?)\s*", re.S)
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.S)


class Stopped(WireStruct):
    """How `--stop-early` ended a run."""

    calls: int
    saved: int
    why: str
    regressed: bool

    def __str__(self) -> str:
        return f"stopped early, after {self.calls:,} of {self.calls + self.saved:,} calls, which saved {self.saved:,}"


class Selection(WireStruct):
    """An example must meet every condition. The limit applies last, in dataset order."""

    limit: int | None = None
    where: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    stopped_early: Stopped | None = None  # Then `examples` are those that it got to.

    @property
    def options(self) -> dict[str, Any]:
        """As a request has them."""
        return {"limit": self.limit, "where": self.where, "examples": self.examples}

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise UsageError(f"The limit is {self.limit}; it must be 1 or more.")
        for text in self.where:
            _condition(text)

    def __bool__(self) -> bool:
        return self.limit is not None or bool(self.where or self.examples)

    def __str__(self) -> str:
        if self.stopped_early:
            return str(self.stopped_early)
        parts = [f"where {text}" for text in self.where] + [f"example {name}" for name in self.examples]
        return ", ".join(parts + ([f"limit {self.limit}"] if self.limit else []))

    def predicate(self) -> Callable[[Example], bool]:
        ids, conditions = set(self.examples), [_condition(text) for text in self.where]
        return lambda example: (not ids or example.id in ids) and all(test(example) for test in conditions)


def field_of(example: Example, path: str) -> Any:
    """The value at a dotted path, or UNSET. A path that names no field of the example is in its metadata."""
    if path in example.metadata and path not in Example.__struct_fields__:
        return example.metadata[path]
    first, *rest = path.split(".")
    value: Any = example.metadata
    if first in Example.__struct_fields__:
        value = getattr(example, first)
    else:
        rest.insert(0, first)
    for key in rest:
        value = value.get(key, UNSET) if isinstance(value, dict) else UNSET
    return value


def value_name(value: Any) -> str:
    """A field's value as one would type it."""
    return value if isinstance(value, str) else canonical(value)


def _condition(text: str) -> Callable[[Example], bool]:
    match = _CONDITION.fullmatch(text)
    if not match or match[1][-1] in "<>":
        raise UsageError(f'Cannot read the condition "{text}". Write KEY=VALUE or KEY!=VALUE, as in split=smoke.')
    path, operator, wanted = match.groups()
    if inner := _QUOTED.fullmatch(wanted):
        wanted = inner[2]

    def test(example: Example) -> bool:
        value = field_of(example, path)
        values = [] if value is UNSET else value if isinstance(value, list) else [value]
        return (wanted in map(value_name, values)) != (operator == "!=")

    return test
