"""The `options` resource: the engine's request, as Dagster's config."""

from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from vf_eval_pipeline.engine.request import AUTO, Request, options
from vf_eval_pipeline.engine.request import Field as Option

RESOURCE = "options"

_FIELDS = {field.option.in_dagster or field.name: field for field in options("dagster")}
_ABOUT = "What is left unset follows the eval's definition. Keys and tokens come from the environment, never from here."


def _declared(field: Option) -> tuple[Any, Any]:
    if field.many:
        return list[str], Field(default=[], description=field.option.about)
    if field.kind is bool:
        return bool, Field(default=False, description=field.option.about)
    choices = f" One of: {', '.join(field.choices)}." if field.choices else ""  # Dagster has no optional enum.
    return (str if choices else field.kind) | None, Field(default=None, description=field.option.about + choices)


_members: dict[str, Any] = {name: _declared(field) for name, field in _FIELDS.items()}
Options = create_model("Options", __base__=dg.ConfigurableResource, __doc__=_ABOUT, **_members)


def request_of(config: Any, root: Path) -> Request:
    """A run in Dagster is always compared with a baseline, for its check `no_regression`."""
    request = Request.of({field.name: getattr(config, name) for name, field in _FIELDS.items()}, "dagster", root)
    return request.but(baseline=request.baseline or AUTO)
