"""What an eval can be made of, read from the factories themselves."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import UNSET

from vf_eval_pipeline import judges, metrics
from vf_eval_pipeline.core.errors import DefinitionError, suggest
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.project.discovery import python_files, shown
from vf_eval_pipeline.project.lookup import FOLDERS

JUDGE = "judge"  # As data, this option holds the keywords of the LLM judge that has the metric's name.
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def camel_case(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


@cache
def metric_factories() -> dict[str, Callable[..., Metric]]:
    """By their names in Python, such as `answer.exact_match`."""
    families = {name: getattr(metrics, name) for name in metrics.__all__}
    return {
        f"{name}.{member}": getattr(family, member)
        for name, family in families.items()
        if inspect.ismodule(family)
        for member in family.__all__
    }


def judge_factory(metric: str) -> Callable[..., Any] | None:
    """The built-in judge of a metric that takes one, such as `judges.llm.rubric` for `judge.rubric`."""
    name = metric.partition(".")[2]
    return getattr(judges.llm, name) if name in judges.llm.__all__ else None


def python_name(name: str) -> str:
    """Of a metric that is named in camelCase or snake_case."""
    if snake_case(name) not in metric_factories():
        hint = suggest(camel_case(name), map(camel_case, metric_factories()))
        raise DefinitionError(f'There is no built-in metric "{name}". {hint} Your own metrics go in the source.')
    return snake_case(name)


def metric_kinds() -> list[Wire]:
    return [
        {
            "name": camel_case(name),
            "family": name.partition(".")[0],
            "description": " ".join((inspect.getdoc(factory) or "").partition("\n\n")[0].split()),
            "options": _options(factory, judge_factory(name)),
        }
        for name, factory in metric_factories().items()
    ]


def _options(factory: Callable[..., Any], judge: Callable[..., Any] | None = None) -> list[Wire]:
    return [
        _option(parameter) | ({"required": False, "options": _options(judge)} if judge and name == JUDGE else {})
        for name, parameter in inspect.signature(factory).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _option(parameter: inspect.Parameter) -> Wire:
    hint: Any = parameter.annotation
    if get_origin(hint) in (Union, UnionType):
        hint, *others = (kind for kind in get_args(hint) if kind is not NoneType)
        hint = Any if others else hint
    choices = list(get_args(hint)) if get_origin(hint) is Literal else None
    default = parameter.default
    return {
        "name": camel_case(parameter.name),
        "type": _TYPES.get(type(choices[0]) if choices else hint, "json"),
        "required": default is parameter.empty,
        "default": None if default is parameter.empty or default is UNSET else default,
        "choices": choices,
    }


def target_entries(root: Path) -> list[Wire]:
    """Read from the source, since importing an agent can be slow or need a key."""
    entries = [
        {"target": f"{kind}:{name}", "kind": kind, "source_path": shown(root, file)}
        for folder in FOLDERS
        for file in python_files(root / folder)
        for kind, name in _decorated(file)
    ]
    return sorted(entries, key=lambda entry: entry["target"])


def _decorated(file: Path) -> Iterator[tuple[str, str]]:
    try:
        body = ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return
    for function in (node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
        for decorator in function.decorator_list:
            match decorator:
                case ast.Name("agent" | "tool" as kind):
                    yield kind, function.name
                case ast.Call(ast.Name("agent" | "tool" as kind), arguments, keywords):
                    given = [*arguments, *(keyword.value for keyword in keywords)]
                    yield kind, next((str(n.value) for n in given if isinstance(n, ast.Constant)), function.name)
