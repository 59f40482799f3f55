"""What the bodies of all requests are made of."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from vf_eval_pipeline.core.limits import MAX_REPETITIONS


def whole_number(value: object) -> object:
    """JSON does not tell 2.0 from 2."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"\S")]
Repetitions = Annotated[int, Field(ge=1, le=MAX_REPETITIONS), BeforeValidator(whole_number)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
