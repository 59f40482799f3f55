"""The body of a request to start a run, made from the engine's request."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field, create_model

from vf_eval_pipeline.engine import request
from vf_eval_pipeline.studio.bodies import Body, Text, whole_number


def _member(field: request.Field) -> tuple[Any, Any]:
    option, kind = field.option, Text if field.kind is str else field.kind
    if kind in (int, float):
        bounds = Field(ge=option.least, le=option.most or 2**31 - 1)
        kind = Annotated[int, bounds, BeforeValidator(whole_number)] if kind is int else Annotated[float, bounds]
    if field.many:
        return list[kind], Field([], description=option.about)  # type: ignore[valid-type]
    return kind | None, Field(None, description=option.about)


if TYPE_CHECKING:
    StartRun = Body
else:
    StartRun = create_model("StartRun", __base__=Body, **{f.name: _member(f) for f in request.options("studio")})
