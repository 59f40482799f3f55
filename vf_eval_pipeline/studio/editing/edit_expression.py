"""Turns an expression of one shape into another, by replacing only the text of what differs."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from vf_eval_pipeline.studio.editing.layout import Brackets, Span, Splice, Text
from vf_eval_pipeline.studio.editing.matching import origins_of
from vf_eval_pipeline.studio.editing.shapes import WIDTH, Group, Shape, flat, literal, meaning, render, triple_quoted


class _Part(NamedTuple):
    """An item as the file has it."""

    label: str
    span: Span
    value: ast.expr
    by_position: bool = False


class _Planned(NamedTuple):
    """An item as the file will have it."""

    origin: int | None
    label: str
    old: Shape | None
    new: Shape | None  # None leaves the item as it is.


def splices(text: Text, node: ast.expr, old: Shape | None, new: Shape) -> list[Splice]:
    """What to replace so that `node`, which means `old`, means `new`."""
    if old is not None and meaning(old) == meaning(new) and not _rearranged(new):
        return []
    if isinstance(old, Group) and isinstance(new, Group):
        if old.receiver and new.receiver and isinstance(node, ast.Call):
            return _metric(text, node, old, new)
        if old.opener == new.opener:
            return _items(text, node, old, new)
    start, end = text.span(node)
    if isinstance(new, str) and new[0] in "'\"" and text.data.startswith((b'"""', b"'''"), start):
        new = triple_quoted(ast.literal_eval(new))
    return [(start, end, text.encoded(render(new, text.indent(node))))]


def _rearranged(shape: Shape) -> bool:
    """Equal items may have changed places, and their comments with them."""
    if isinstance(shape, str):
        return False
    return shape.origins is not None or any(_rearranged(item) for _, item in shape.items)


def _metric(text: Text, node: ast.Call, old: Group, new: Group) -> list[Splice]:
    """The shapes are `metric(...).gate(...)`. The file may have no such method after the metric, or several."""
    assert old.receiver and new.receiver
    metric, methods = node, []
    while isinstance(metric.func, ast.Attribute) and isinstance(metric.func.value, ast.Call):
        methods.append(metric)
        metric = metric.func.value
    found = splices(text, metric, old.receiver, new.receiver)
    if old.own_meaning == new.own_meaning:
        return found
    # The last method decides the severity, and the last that has arguments decides the bounds.
    bounding = [method for method in methods if any(ast.unparse(given.value) != "None" for given in method.keywords)]
    if not methods or (len(bounding) > 1 and not new.items):
        return [(*text.span(node), text.spliced(found, text.span(metric)) + new.own.encode())]
    end = text.span(node.func)[1]
    renamed = (end - len(old.opener.strip(".(")), end, new.opener.strip(".(").encode())
    return [*found, renamed, *_items(text, (bounding or methods)[0], old, new)]


def _items(text: Text, node: ast.expr, old: Group, new: Group) -> list[Splice]:
    parts = _parts(text, node, old.parameters)
    plan = _by_place(old, new) if new.opener == "[" else _by_label(parts, old, new)
    changes = {
        origin: [] if after is None else splices(text, parts[origin].value, before, after)
        for origin, _, before, after in plan
        if origin is not None
    }
    if [item.origin for item in plan] == list(range(len(parts))):
        return [splice for some in changes.values() for splice in some]

    brackets = Brackets(text, node, [part.span for part in parts])
    if plan and not parts and (new.spread or len(brackets.inner + new.own) > WIDTH):
        brackets.spread()
    items: list[tuple[int | None, bytes]] = []
    for place, (origin, label, _, after) in enumerate(plan):
        if origin is None:
            assert after is not None
            # An item that shares its line with others is not spread below them.
            code = render(after, brackets.inner, label) if brackets.one_to_a_line else flat(after)
            items.append((origin, text.encoded(label + code)))
        else:
            keyword = label.encode() if parts[origin].by_position and origin != place else b""
            items.append((origin, keyword + text.spliced(changes[origin], brackets.spans[origin])))
    return [brackets.refilled(items)]


def _parts(text: Text, node: ast.expr, parameters: Sequence[str]) -> list[_Part]:
    if isinstance(node, ast.Call):
        named = zip(parameters, node.args, strict=False)
        return [
            *(_Part(f"{name}=", text.span(value), value, by_position=True) for name, value in named),
            *(_Part(f"{given.arg}=", text.span(given), given.value) for given in node.keywords),
        ]
    if isinstance(node, ast.Dict):
        return [
            _Part(f"{literal(key.value)}: ", (text.span(key)[0], text.span(value)[1]), value)
            for key, value in zip(node.keys, node.values, strict=True)
            if isinstance(key, ast.Constant)
        ]
    assert isinstance(node, ast.List | ast.Tuple)
    return [_Part("", text.span(value), value) for value in node.elts]


def _by_place(old: Group, new: Group) -> list[_Planned]:
    return [
        _Planned(origin, "", None if origin is None else old.items[origin][1], item)
        for origin, (_, item) in zip(origins_of(old, new), new.items, strict=True)
    ]


def _by_label(parts: list[_Part], old: Group, new: Group) -> list[_Planned]:
    """The file's order stays, and so does whatever neither shape mentions. New labels come last."""
    before, after = dict(old.items), dict(new.items)
    last = {part.label: place for place, part in enumerate(parts)}  # Of a repeated key, Python takes the last.
    kept = [
        _Planned(place, label, before.get(label), after.get(label) if last[label] == place else None)
        for place, (label, *_) in enumerate(parts)
        if label in after or label not in before
    ]
    return [*kept, *(_Planned(None, label, None, item) for label, item in new.items if label not in last)]
