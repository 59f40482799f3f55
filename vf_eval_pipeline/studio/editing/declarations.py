"""Reads what an eval file declares without running it: which fields are plain values, and which are code."""

import ast
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast, get_args

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import well_formed
from vf_eval_pipeline.core.record import Severity, TargetKind
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.studio.editing.catalogue import JUDGE, judge_factory, metric_factories
from vf_eval_pipeline.studio.editing.specs import FILE_KINDS, DatasetSpec, MetricSpec, example_row

PACKAGE = "vf_eval_pipeline"
FIELDS = ("name", "description", "target", "dataset", "repetitions", "tags", "metadata", "metrics")
FUNCTIONS = ("input", "check")
DEFAULTS: dict[str, Any] = {"repetitions": 1, "tags": [], "metadata": {}, "metrics": []}
_TYPES = {"id": str, "name": str, "description": str, "target": str, "repetitions": int, "tags": list, "metadata": dict}
_EXAMPLE_KEYS = {"id", "input", "reference", "metadata"}


@dataclass
class Declaration:
    """`variable = eval_agent(...)` at the top of a file."""

    kind: TargetKind
    statement: int  # Its place among the file's statements.
    names_itself: bool  # It has `id=`.
    values: dict[str, Any] = field(default_factory=dict)  # Among the metrics, one that is code is its own text.
    reasons: dict[str, str] = field(default_factory=dict)  # Why a field is not a plain value.


class _Code(Exception):
    """The expression is not plain data."""


class Declarations:
    """Raises what `ast.parse` does."""

    def __init__(self, source: str) -> None:
        tree = ast.parse(source)
        self.bound = Counter(_bindings(tree))
        self.imports = {name: path for name, path in _imports(tree) if self.bound[name] == 1}
        self.by_variable: dict[str, Declaration] = {}
        for place, statement in enumerate(tree.body):
            match statement:
                case ast.Assign([ast.Name(name)], ast.Call(args=[]) as made) | ast.AnnAssign(
                    ast.Name(name), _, ast.Call(args=[]) as made
                ) if self.bound[name] == 1 and (factory := self._ours(made.func)) in ("eval_agent", "eval_tool"):
                    kind = cast(TargetKind, factory.removeprefix("eval_"))
                    named = any(keyword.arg in ("id", None) for keyword in made.keywords)
                    self.by_variable[name] = self._read(made, Declaration(kind, place, named))

    def _ours(self, node: ast.expr) -> str:
        """The dotted name within our package that an expression stands for, or nothing."""
        first, dot, rest = _dotted(node).partition(".")
        path = self.imports.get(first, "") + dot + rest
        return path.removeprefix(f"{PACKAGE}.") if path.startswith(f"{PACKAGE}.") else ""

    def _read(self, made: ast.Call, declaration: Declaration) -> Declaration:
        values, reasons = declaration.values, declaration.reasons
        given = {keyword.arg: keyword.value for keyword in made.keywords}
        for name, node in given.items():
            if name is None:
                reason = f"Line {node.lineno}: some fields come from **{_shown(node)}."
                reasons |= {unseen: reason for unseen in FIELDS if unseen not in given}
            elif name in ("id", *FIELDS, *FUNCTIONS) and not (isinstance(node, ast.Constant) and node.value is None):
                try:
                    values[name] = self._field(name, node)
                except _Code:
                    reasons[name] = f"Line {node.lineno}: {name} is set by code: {_shown(node)}"
        for metric in values.get("metrics", ()):
            if isinstance(metric, str):
                reasons.setdefault("metrics", f"Line {given['metrics'].lineno}: a metric is set by code: {metric}")
        reasons.pop("id", None)
        return declaration

    def _field(self, name: str, node: ast.expr) -> Any:
        if name == "dataset":
            return self._dataset(node)
        if name == "metrics" and isinstance(node, ast.List | ast.Tuple):
            return [self._metric_or_code(item) for item in node.elts]
        if name in _TYPES and isinstance(value := _data(node), _TYPES[name]):
            return value
        raise _Code

    def _dataset(self, node: ast.expr) -> DatasetSpec:
        if not isinstance(node, ast.Call):
            raise _Code
        family, _, kind = self._ours(node.func).partition(".")
        options = _keywords(node)
        given = [*map(_data, node.args), *(options.pop(name) for name in ("examples", "path") if name in options)]
        match family, kind, given:
            case "datasets", "inline", [list(rows)] if not options and all(map(_is_example, rows)):
                return DatasetSpec(kind, list(map(example_row, rows)))
            case "datasets", _, [str(path)] if kind in FILE_KINDS:
                return DatasetSpec(kind, path, options)
        raise _Code

    def _metric_or_code(self, node: ast.expr) -> MetricSpec | str:
        try:
            return self._metric(node)
        except (_Code, EvalError, TypeError):
            return _shown(node)

    def _metric(self, node: ast.expr) -> MetricSpec:
        match node:
            case ast.Call(ast.Attribute(ast.Call() as inner, severity), []) if severity in get_args(Severity):
                spec = self._metric(inner)
                bounds = {name: bound for name, bound in _keywords(node).items() if bound is not None}
                if spec.threshold and (bounds or severity != "gate") and "max_drop" in spec.threshold | bounds:
                    raise _Code  # Unlike bounds, it neither replaces what an earlier method set nor is replaced.
                return replace(spec, severity=cast(Severity, severity), threshold=bounds or spec.threshold)
            case ast.Call(function):
                family, _, name = self._ours(function).partition(".")
                if family == "metrics" and name in metric_factories():
                    given = _arguments(node, metric_factories()[name])
                    spec = MetricSpec(name, {key: self._option(name, key, given[key]) for key in given}, "gate", {})
                    return replace(spec, severity=spec.unjudged().severity)
        raise _Code

    def _option(self, metric: str, name: str, node: ast.expr) -> Any:
        judge = judge_factory(metric)
        if not (judge and name == JUDGE):
            return _data(node)
        if isinstance(node, ast.Call) and self._ours(node.func) == f"judges.llm.{judge.__name__}":
            return {key: _data(value) for key, value in _arguments(node, judge).items()}
        raise _Code


def _arguments(node: ast.Call, function: Callable[..., Any]) -> dict[str, ast.expr]:
    """By name, including those that are passed by position."""
    signature = inspect.signature(function)
    named = {keyword.arg or "**": keyword.value for keyword in node.keywords}
    signature.bind(*node.args, **named)
    if "**" in named or any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()):
        raise _Code
    return dict(zip(signature.parameters, node.args, strict=False)) | named


def _is_example(row: Any) -> bool:
    return isinstance(row, dict) and "input" in row and row.keys() <= _EXAMPLE_KEYS


def _keywords(node: ast.Call) -> dict[str, Any]:
    if any(keyword.arg is None for keyword in node.keywords):
        raise _Code
    return {str(keyword.arg): _data(keyword.value) for keyword in node.keywords}


def _data(node: ast.expr | None) -> Any:
    """Only what JSON can hold."""
    match node:
        case ast.Constant(None | int() as value):
            return value
        case ast.Constant(str(value)) if well_formed(value) == value:
            return value
        case ast.Constant(float(value)) if math.isfinite(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -_data(number)
        case ast.List(items) | ast.Tuple(items):
            return [_data(item) for item in items]
        case ast.Dict(keys, items):
            names = [_data(key) for key in keys]
            if all(isinstance(name, str) for name in names):
                return dict(zip(names, map(_data, items), strict=True))
    raise _Code


def _shown(node: ast.expr) -> str:
    return preview(ast.unparse(node), 60)


def _dotted(node: ast.expr) -> str:
    return f"{_dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            yield from ((alias.asname or alias.name, f"{statement.module}.{alias.name}") for alias in statement.names)
        elif isinstance(statement, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in statement.names)


def _bindings(node: ast.AST) -> Iterator[str]:
    """Each name that the module's own scope binds, as often as it does."""
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            yield name
        case ast.alias(name, other):
            yield other or name.partition(".")[0]
        case ast.Call():  # A dataset can be large, and holds no statements.
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bindings(child)
