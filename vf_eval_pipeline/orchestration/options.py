"""The `options` resource: the engine's request, as Dagster's config."""

import re
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from vf_eval_pipeline.engine.request import AUTO, Request, options
from vf_eval_pipeline.engine.request import Field as Option

RESOURCE = "options"

_FIELDS = {field.option.in_dagster or field.name: field for field in options("dagster")}
_FLAGS = {field.flag: name for name, field in _FIELDS.items()}
_USUAL = ("model", "repetitions", "limit", "max_cost")
_WHERE = "Options are set under resources.options.config, in the Launchpad or in a backfill's Config."
_ABOUT = "What is left empty follows the eval's definition. Keys and tokens come from the environment, never from here."


def _declared(field: Option) -> tuple[Any, Any]:
    if field.many:
        return list[str], Field(default=[], description=field.option.about)
    if field.kind is bool:
        return bool, Field(default=False, description=field.option.about)
    if field.name in _USUAL:  # The Launchpad leaves out an option whose default is None.
        return Any, Field(default="", description=field.option.about)
    choices = f" One of: {', '.join(field.choices)}." if field.choices else ""  # Dagster has no optional enum.
    return (str if choices else field.kind) | None, Field(default=None, description=field.option.about + choices)


_members: dict[str, Any] = {name: _declared(field) for name, field in _FIELDS.items()}
Options = create_model("Options", __base__=dg.ConfigurableResource, __doc__=_ABOUT, **_members)


def request_of(config: Any, root: Path) -> Request:
    """A run in Dagster is always compared with a baseline, for its check `no_regression`."""
    given = {field.name: value for name, field in _FIELDS.items() if (value := getattr(config, name)) != ""}
    request = Request.of(given, "dagster", root)
    return request.but(baseline=request.baseline or AUTO)


def in_dagsters_words(message: str) -> str:
    """The engine names flags. Here they are options, unless they are part of a whole command."""

    def option(found: re.Match[str]) -> str:
        name = _FLAGS.get(f"--{found[0].removeprefix('--')}")
        return f"the option `{name}`" if name else found[0]

    said = re.sub(r"vf-eval .*|--[a-z][a-z-]*|^[a-z]+-[a-z-]+(?= is )", option, message)
    return said if said == message else f"{said}\n{_WHERE}"
