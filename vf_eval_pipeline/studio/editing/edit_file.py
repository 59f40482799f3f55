"""Changes some fields of an eval in its file, or takes the eval out. Every other byte stays."""

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from vf_eval_pipeline.studio.editing.declarations import DEFAULTS, PACKAGE, Declarations
from vf_eval_pipeline.studio.editing.edit_expression import splices
from vf_eval_pipeline.studio.editing.layout import Splice, Text
from vf_eval_pipeline.studio.editing.new_file import field_shape, kind_of
from vf_eval_pipeline.studio.editing.shapes import Origins, Shape, call

_IMPORTS = (ast.Import, ast.ImportFrom)
_SEMICOLON = re.compile(rb"[ \t]*;[ \t]*")


def edited(source: str, variable: str, changes: dict[str, Any], origins: Mapping[str, Origins] | None = None) -> str:
    """A change to None removes the field. No field that changes may be code."""
    text, declared = Text(source), Declarations(source)
    declaration, names = declared.by_variable[variable], _Names(declared)
    node = getattr(text.tree.body[declaration.statement], "value", None)
    assert isinstance(node, ast.Call)

    before: dict[str, Shape] = {}
    after: dict[str, Shape] = {}
    for name, value in changes.items():
        old = declaration.values.get(name)
        if old is not None:
            before[name] = field_shape(name, old, names.spell)
        if value is not None and (old is not None or value != DEFAULTS.get(name)):
            after[name] = field_shape(name, value, names.spell, (origins or {}).get(name))
    found = splices(text, node, call("", before), call("", after))
    if (kind := kind_of(changes.get("target", ""), declaration.kind)) != declaration.kind:
        found.append((*text.span(node.func), names.spell(f"eval_{kind}").encode()))
    return names.imported(text.spliced(found).decode(), declaration.statement)


def without(source: str, variable: str) -> str:
    """The file without one eval's statement. The comments above it stay."""
    text = Text(source)
    statement = text.tree.body[Declarations(source).by_variable[variable].statement]
    (start, end), (first, last) = text.span(statement), text.lines(statement)
    if semicolon := _SEMICOLON.match(text.data, end):
        end = semicolon.end()
    elif start == first:
        end = last
    return text.spliced([(start, end, b"")]).decode()


def holds_code(source: str) -> bool:
    """Anything but imports, comments and a docstring."""
    tree = ast.parse(source)
    return not all(isinstance(each, _IMPORTS) for each in tree.body[ast.get_docstring(tree) is not None :])


class _Names:
    """How one file spells the package's names, and which of them it has yet to import."""

    def __init__(self, declared: Declarations) -> None:
        self._declared = declared
        self._missing: dict[str, str] = {}

    def spell(self, name: str) -> str:
        local = {path: local for local, path in self._declared.imports.items()}
        if f"{PACKAGE}.{name}" in local:
            return local[f"{PACKAGE}.{name}"]
        if PACKAGE in local:
            return f"{local[PACKAGE]}.{name}"
        free = next(other for other in _spellings(name) if other not in self._declared.bound)
        return self._missing.setdefault(name, free)

    def imported(self, source: str, place: int) -> str:
        """The source, with the imports that its statement at `place` has come to need."""
        if not self._missing:
            return source
        text = Text(source)
        used = {node.id for node in ast.walk(text.tree.body[place]) if isinstance(node, ast.Name)}
        needed = sorted((name, local) for name, local in self._missing.items() if local in used)
        added = [name if name == local else f"{name} as {local}" for name, local in needed]
        return text.spliced([_import(text, place, added)] if added else []).decode()


def _import(text: Text, place: int, names: list[str]) -> Splice:
    """Adds to the file's import from the package, if that is on one line. Else a line goes below the imports."""
    above = text.tree.body[:place]
    for line in above:
        if isinstance(line, ast.ImportFrom) and line.module == PACKAGE and line.lineno == line.end_lineno:
            start, end = text.span(line.names[0])[0], text.span(line.names[-1])[1]
            if line.names[0].name != "*":
                return start, end, ", ".join(sorted([*map(ast.unparse, line.names), *names])).encode()
    last = next((line for line in reversed(above) if isinstance(line, _IMPORTS)), text.tree.body[place])
    statement = f"from {PACKAGE} import {', '.join(names)}"
    if _SEMICOLON.match(text.data, end := text.span(last)[1]):
        return end, end, text.encoded(f"\n{statement}")
    end = text.lines(last)[1]
    return end, end, text.encoded(f"{statement}\n")


def _spellings(name: str) -> Iterator[str]:
    return ("vf_" * times + name for times in count())
