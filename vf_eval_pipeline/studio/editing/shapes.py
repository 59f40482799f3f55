"""Values as Python source. Text only ever reaches a file through `repr`, so it cannot become code."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError

WIDTH = 120
STEP = "    "

Origins = Sequence[int | None]  # For each item of a list, its place before an edit. A new item has None.


@dataclass(frozen=True, eq=False)
class Group:
    """A list, a dict or a call. Each item has a label: nothing, `"key": ` or `keyword=`."""

    opener: str
    items: list[tuple[str, "Shape"]]
    closer: str
    spread: bool = False  # One item to a line, even where they would fit on one.
    origins: Origins | None = None
    parameters: Sequence[str] = ()  # The names that a call's arguments have when a file passes them by position.
    unlabelled: int = 0  # How many of a call's first arguments we write by position.
    receiver: "Group | None" = None  # Of a method's call.

    @cached_property
    def written(self) -> list[tuple[str, "Shape"]]:
        return [("" if place < self.unlabelled else label, item) for place, (label, item) in enumerate(self.items)]

    @cached_property
    def own(self) -> str:
        return self.opener + ", ".join(label + flat(item) for label, item in self.written) + self.closer

    @cached_property
    def own_meaning(self) -> str:
        items = [label + meaning(item) for label, item in self.items]
        return self.opener + ", ".join(items if self.opener == "[" else sorted(items)) + self.closer


Shape = str | Group


def flat(shape: Shape) -> str:
    """Its source, on one line."""
    return shape if isinstance(shape, str) else flat(shape.receiver or "") + shape.own


def meaning(shape: Shape) -> str:
    """The same for two shapes that differ only in the order of keys."""
    return shape if isinstance(shape, str) else meaning(shape.receiver or "") + shape.own_meaning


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


def triple_quoted(text: str) -> str:
    """A literal whose line breaks are the text's own."""
    # With both quotes added, `repr` always encloses in single ones.
    body = "\n".join(repr(f"{line}\"'")[1:-4].replace("\\'", "'") for line in text.split("\n"))
    return '"""' + (body.replace('"', '\\"') if '"""' in body or body.endswith('"') else body) + '"""'


def listed(items: Iterable[Shape], *, spread: bool = False, origins: Origins | None = None) -> Group:
    return Group("[", [("", item) for item in items], "]", spread, origins)


def call(function: str, keywords: Mapping[str, Shape], **details: Any) -> Group:
    """`details` are further fields of the group."""
    for name in keywords:
        if not name.isidentifier():
            raise DefinitionError(f"{name!r:.80} cannot be the name of an option.")
    return Group(f"{function}(", [(f"{name}=", item) for name, item in keywords.items()], ")", **details)


def render(shape: Shape, indent: str = "", label: str = "") -> str:
    """The source of a shape that follows `indent` and `label` on its line."""
    if isinstance(shape, str) or (not shape.spread and len(indent) + len(label) + len(flat(shape)) < WIDTH):
        return flat(shape)
    if shape.receiver:
        return render(shape.receiver, indent, label + shape.own) + shape.own
    inner = indent + STEP
    lines = [f"{inner}{name}{render(item, inner, name)}," for name, item in shape.written]
    return "\n".join([shape.opener, *lines, indent + shape.closer]) if lines else shape.own
