"""Exporters by id: registered in code, named in the settings, offered by a package, or built in."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, TypeVar

from vf_eval_pipeline.core.errors import DefinitionError, NotFoundError, describe, suggest
from vf_eval_pipeline.core.factory import accepts, snake_case
from vf_eval_pipeline.platforms.context import Exporter

E = TypeVar("E", bound=Exporter)

ENTRY_POINTS = "vf_eval_pipeline.exporters"
BUILT_IN = {
    "local": "Local",
    "mlflow": "Mlflow",
    "langfuse": "Langfuse",
    "braintrust": "Braintrust",
    "langsmith": "LangSmith",
    "http": "Http",
}
_registered: dict[str, Exporter] = {}


def checked(exporter: E) -> E:
    if isinstance(exporter, type) or not (
        isinstance(getattr(exporter, "id", None), str) and hasattr(exporter, "export")
    ):
        raise DefinitionError(
            f"{exporter!r:.80} is no exporter. Give an object with an `id` and `export(report, context)`, "
            "such as platforms.Mlflow()."
        )
    return exporter


def register(exporter: E) -> E:
    """Lets `--export` select it by its id. Call this in an eval file, or in a module that one imports."""
    _registered[checked(exporter).id] = exporter
    return exporter


def exporter_named(name: str, configured: Mapping[str, Mapping[str, Any]]) -> Exporter:
    if name in _registered:
        return _registered[name]
    options = {snake_case(key): value for key, value in configured.get(name, {}).items()}
    kind = options.pop("type", "http" if name == os.environ.get("VERYFRONT_EVAL_HTTP_EXPORTER_ID") else name)
    make = _maker(kind, configured)
    if not accepts(make, **options):
        raise DefinitionError(f'The exporter "{name}" does not take these settings: {", ".join(options) or "none"}.')
    return checked(make(**options))


def _maker(kind: str, configured: Mapping[str, object]) -> Callable[..., Exporter]:
    from importlib.metadata import entry_points

    found: Any
    if kind in BUILT_IN:
        found = getattr(import_module("vf_eval_pipeline.platforms"), BUILT_IN[kind])
    else:
        offered = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
        if ":" not in (path := offered.get(kind, kind)):
            known = {*BUILT_IN, *_registered, *configured, *offered}
            raise NotFoundError(f'There is no exporter "{kind}". {suggest(kind, known)}')
        try:
            found = resolve_name(path)
        except Exception as error:
            raise DefinitionError(f'The exporter "{path}" does not load: {describe(error)}') from error
    maker: Callable[..., Exporter] = found if callable(found) else lambda: found
    return maker
