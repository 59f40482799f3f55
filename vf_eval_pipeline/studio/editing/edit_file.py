"""Changes some fields of an eval in its file, and nothing else."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import libcst as cst

from vf_eval_pipeline.studio.editing.declarations import DEFAULTS, PACKAGE, Declarations
from vf_eval_pipeline.studio.editing.edit_expression import Revision, comments_in
from vf_eval_pipeline.studio.editing.new_file import field_shape, kind_of
from vf_eval_pipeline.studio.editing.shapes import Shape, call


def edited(source: str, variable: str, changes: dict[str, Any]) -> str:
    """A change to None removes the field. No field that changes may be code."""
    module, declared = cst.parse_module(source), Declarations(source)
    declaration, names = declared.by_variable[variable], _Names(declared)
    line, statement = _statements(module)[declaration.statement]
    old_call = cst.ensure_type(getattr(statement, "value", None), cst.Call)

    before: dict[str, Shape] = {cst.ensure_type(given.keyword, cst.Name).value: "..." for given in old_call.args}
    after = dict(before)
    for name, value in changes.items():
        if name in declaration.values:
            before[name] = field_shape(name, declaration.values[name], _Names(declared).spell)
        if value is None or (name not in before and value == DEFAULTS.get(name)):
            after.pop(name, None)
        else:
            after[name] = field_shape(name, value, names.spell)

    new_call = Revision(module).container(old_call, call("", before), call("", after), "")
    if (kind := kind_of(changes.get("target", ""), declaration.kind)) != declaration.kind:
        new_call = new_call.with_changes(func=cst.parse_expression(names.spell(f"eval_{kind}")))
    body = [statement.with_changes(value=new_call) if other is statement else other for other in line.body]
    lines = [line.with_changes(body=body) if other is line else other for other in module.body]
    place = next(place for place, other in enumerate(module.body) if other is line)
    return _text(module, [*names.with_imports(lines[:place]), *lines[place:]], source)


def without(source: str, variable: str) -> str:
    """The file without one eval's statement. The comments above it stay."""
    module = cst.parse_module(source)
    line, statement = _statements(module)[Declarations(source).by_variable[variable].statement]
    lines = list(module.body)
    place = next(place for place, other in enumerate(lines) if other is line)
    above = list(line.leading_lines) if any(map(comments_in, line.leading_lines)) else []
    if rest := [other for other in line.body if other is not statement]:
        lines[place] = line.with_changes(body=rest)
    elif lines.pop(place) and place < len(lines):
        lines[place] = lines[place].with_changes(leading_lines=[*above, *lines[place].leading_lines])
    else:
        module = module.with_changes(footer=[*above, *module.footer])
    return _text(module, lines, source)


def _text(module: cst.Module, lines: list[Any], source: str) -> str:
    return replace(module, body=lines, has_trailing_newline=source.endswith(("\n", "\r"))).code


def _statements(module: cst.Module) -> list[tuple[Any, Any]]:
    """Each statement with its line, counted as `ast` counts them."""
    return [
        (line, statement)
        for line in module.body
        for statement in (line.body if isinstance(line, cst.SimpleStatementLine) else [line])
    ]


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

    def with_imports(self, lines: list[Any]) -> list[Any]:
        """`lines` are those above the eval."""
        added = [name if name == local else f"{name} as {local}" for name, local in sorted(self._missing.items())]
        if not added:
            return lines
        ours = [place for place, line in enumerate(lines) if _plain_import(line)]
        if ours:
            line = lines[ours[0]]
            known = [cst.Module([]).code_for_node(alias).strip(", ") for alias in line.body[0].names]
            lines[ours[0]] = line.with_changes(body=_import_of(sorted(known + added)).body)
        else:
            imports = [place for place, line in enumerate(lines) if _is_import(line)]
            lines.insert(imports[-1] + 1 if imports else len(lines), _import_of(added))
        return lines


def _spellings(name: str) -> Iterator[str]:
    return ("vf_" * times + name for times in count())


def _import_of(names: list[str]) -> Any:
    return cst.parse_statement(f"from {PACKAGE} import {', '.join(names)}")


def _is_import(line: Any) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and isinstance(line.body[0], cst.Import | cst.ImportFrom)


def _plain_import(line: Any) -> bool:
    """`from vf_eval_pipeline import a, b`, alone on its line."""
    match getattr(line, "body", None):
        case [cst.ImportFrom(module=cst.Name(value=package), lpar=None, names=[*_])]:
            return package == PACKAGE
    return False
