"""Values as Python source. Text only ever reaches a file through `repr`, so it cannot become code."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError

WIDTH = 120
STEP = "    "


@dataclass(frozen=True, eq=False)
class Group:
    """A list, a dict or a call. Each item has a label: nothing, `"key": ` or `keyword=`."""

    opener: str
    items: list[tuple[str, "Shape"]]
    closer: str
    spread: bool = False  # One item to a line, even where they would fit on one.

    @cached_property
    def flat(self) -> str:
        return self.opener + ", ".join(label + flat(item) for label, item in self.items) + self.closer

    @cached_property
    def meaning(self) -> str:
        items = [label + meaning(item) for label, item in self.items]
        return self.opener + ", ".join(items if self.opener == "[" else sorted(items)) + self.closer


Shape = str | Group


def flat(shape: Shape) -> str:
    return shape if isinstance(shape, str) else shape.flat


def meaning(shape: Shape) -> str:
    """The same for two shapes that differ only in the order of keys."""
    return shape if isinstance(shape, str) else shape.meaning


def literal(value: Any) -> Shape:
    if isinstance(value, str):
        text = repr(value)
        return text if '"' in value else f'"{text[1:-1]}"'
    if isinstance(value, dict):
        return Group("{", [(f"{literal(key)}: ", literal(item)) for key, item in value.items()], "}")
    if isinstance(value, list):
        return listed(map(literal, value))
    if isinstance(value, float) and not math.isfinite(value):
        raise DefinitionError(f"{value} is not a JSON number. Send a finite number, or null.")
    assert value is None or isinstance(value, int | float)
    return repr(value)


def listed(items: Iterable[Shape], *, spread: bool = False) -> Group:
    return Group("[", [("", item) for item in items], "]", spread)


def call(function: str, keywords: Mapping[str, Shape], *arguments: Shape, then: str = "") -> Group:
    """The names are ours, or have been checked against the function's signature."""
    assert all(name.isidentifier() for name in keywords)
    items = [("", argument) for argument in arguments] + [(f"{name}=", item) for name, item in keywords.items()]
    return Group(f"{function}(", items, f"){then}")


def render(shape: Shape, indent: str = "", label: str = "", newline: str = "\n") -> str:
    """The source of a shape that follows `indent` and `label` on its line."""
    if isinstance(shape, str) or not shape.items:
        return flat(shape)
    if not shape.spread and len(indent) + len(label) + len(shape.flat) < WIDTH:
        return shape.flat
    inner = indent + STEP
    lines = [f"{inner}{name}{render(item, inner, name, newline)}," for name, item in shape.items]
    return newline.join([shape.opener, *lines, indent + shape.closer])
