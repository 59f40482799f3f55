"""Turns an expression of one shape into another, touching only what differs and dropping no comment."""

import re
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
from libcst import matchers

from vf_eval_pipeline.studio.editing.shapes import STEP, WIDTH, Group, Shape, meaning, render

_NEWLINE = re.compile(r"\r\n?|\n")
_NO_SPACE = cst.SimpleWhitespace("")


def comments_in(node: cst.CSTNode) -> list[str]:
    return [cst.ensure_type(found, cst.Comment).value for found in matchers.findall(node, matchers.Comment())]


@dataclass
class _Item:
    code: str
    above: list[str] = field(default_factory=list)  # Comments, and "" for a blank line.
    beside: str = ""


class Revision:
    def __init__(self, module: cst.Module) -> None:
        self._module, self._newline = module, module.default_newline
        self._code = module.code_for_node

    def container(self, node: Any, old: Group, new: Group, indent: str) -> Any:
        """`node` is a list, a dict or a call whose items are those of `old`."""
        parts, gaps = _parts(node), self._gaps(node)
        inner = gaps[0][-1] if len(gaps[0]) > 1 and parts else indent + STEP
        origins = _origins(old, new)
        revised, freed = list(parts), defaultdict(list)
        for origin, (label, shape) in zip(origins, new.items, strict=True):
            if origin is not None:
                own = inner if any(len(gap) > 1 for gap in gaps) else indent
                value, freed[origin] = self._value(parts[origin].value, old.items[origin][1], shape, own, label)
                revised[origin] = parts[origin].with_changes(value=value)
        if origins == list(range(len(parts))) and not any(freed.values()):
            return node.with_changes(**{"args" if isinstance(node, cst.Call) else "elements": revised})

        kept, carried = {}, list[str]()
        for place, part in enumerate(revised):
            above, beside = [*carried, *map(_comment, gaps[place][1:-1])], _comment(gaps[place + 1][0])
            if place in freed:
                kept[place], carried = _Item(self._code(_bare(part)), above + freed[place], beside), []
            else:
                carried = [*filter(None, [*above, *comments_in(_bare(part)), beside])]
        items = [
            _Item(label + render(shape, inner, label, self._newline)) if origin is None else kept[origin]
            for origin, (label, shape) in zip(origins, new.items, strict=True)
        ]
        below = [*carried, *map(_comment, gaps[-1][1:-1])]
        text = ", ".join(item.code for item in items)
        commented = any(item.above for item in items) or any(map(_comment, (line for gap in gaps for line in gap)))
        spread = items and (len(gaps[0]) > 1 or new.spread or len(inner + text) > WIDTH - 20 or _NEWLINE.search(text))
        if spread or commented or below:
            text = self._spread(_comment(gaps[0][0]), items, below, inner, indent)
        return self._filled(node, text)

    def _value(self, node: Any, old: Shape, new: Shape, indent: str, label: str) -> tuple[Any, list[str]]:
        """The new expression, and the comments for which it has no place."""
        if meaning(old) == meaning(new):
            return node, []
        if isinstance(old, Group) and isinstance(new, Group) and _mirrors(node, old, new):
            return self.container(node, old, new, indent), []
        return self._parsed(render(new, indent, label, self._newline)), comments_in(node)

    def _gaps(self, node: Any) -> list[list[str]]:
        """The lines of what lies before, between and after the items."""
        first, last = _edges(node)
        gaps = [self._code(first)]
        for part in _parts(node):
            comma = self._code(part.comma) if isinstance(part.comma, cst.Comma) else ""
            gaps.append(comma + self._code(getattr(part, "whitespace_after_arg", _NO_SPACE)))
        gaps[-1] += self._code(last)
        return [_NEWLINE.split(gap) for gap in gaps]

    def _spread(self, opening: str, items: list[_Item], below: list[str], inner: str, indent: str) -> str:
        lines = [opening and f"  {opening}"]
        for item in items:
            lines += [text and inner + text for text in item.above]
            lines.append(f"{inner}{item.code},{item.beside and f'  {item.beside}'}")
        return self._newline.join([*lines, *(text and inner + text for text in below), indent])

    def _filled(self, node: Any, text: str) -> Any:
        if isinstance(node, cst.Call):
            made = self._parsed(f"f({text})")
            return node.with_changes(args=made.args, whitespace_before_args=made.whitespace_before_args)
        made = self._parsed(f"[{text}]" if isinstance(node, cst.List) else f"{{{text}}}")
        return made.with_changes(lpar=node.lpar, rpar=node.rpar)

    def _parsed(self, text: str) -> Any:
        return cst.parse_expression(text, self._module.config_for_parsing)


def _parts(node: Any) -> list[Any]:
    return list(node.args if isinstance(node, cst.Call) else node.elements)


def _edges(node: Any) -> tuple[Any, Any]:
    if isinstance(node, cst.Call):
        return node.whitespace_before_args, _NO_SPACE
    opener, closer = (node.lbracket, node.rbracket) if isinstance(node, cst.List) else (node.lbrace, node.rbrace)
    return opener.whitespace_after, closer.whitespace_before


def _bare(part: Any) -> Any:
    after = {"whitespace_after_arg": _NO_SPACE} if isinstance(part, cst.Arg) else {}
    return part.with_changes(comma=cst.MaybeSentinel.DEFAULT, **after)


def _comment(line: str) -> str:
    return "".join(line.partition("#")[1:])


def _mirrors(node: Any, old: Group, new: Group) -> bool:
    """Whether the source has the old shape item for item, and the new one differs only in its items."""
    if (old.opener, old.closer) != (new.opener, new.closer):
        return False
    if isinstance(node, cst.Call):
        labels = [f"{argument.keyword.value}=" if argument.keyword else "" for argument in node.args]
        return old.closer == ")" and labels == [label for label, _ in old.items]
    return isinstance(node, cst.List | cst.Dict) and len(node.elements) == len(old.items)


def _origins(old: Group, new: Group) -> list[int | None]:
    """For each new item, the place of the old one that it continues: an equal one, else the next with its label."""
    origins: list[int | None] = [None] * len(new.items)
    keys: list[Callable[[str, Shape], str]] = [lambda label, shape: label + meaning(shape), lambda label, _: label]
    for key in keys:
        taken, waiting = set(origins), defaultdict[str, deque[int]](deque)
        for place, item in enumerate(old.items):
            if place not in taken:
                waiting[key(*item)].append(place)
        for place, item in enumerate(new.items):
            if origins[place] is None and (queue := waiting[key(*item)]):
                origins[place] = queue.popleft()
    return origins
