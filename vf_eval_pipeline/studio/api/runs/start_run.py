"""The body of a request to start a run."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from vf_eval_pipeline.core.limits import MAX_CONCURRENCY
from vf_eval_pipeline.studio.bodies import Body, Repetitions, Text, whole_number

Amount = Annotated[int, Field(ge=1, le=2**31 - 1), BeforeValidator(whole_number)]


class StartRun(Body):
    model: Text | None = None
    repetitions: Repetitions | None = None
    examples: list[Text] = Field([], description="Ids of the examples to run; by default all.")
    where: list[Text] = Field([], description="Only examples with this metadata, each as KEY=VALUE.")
    limit: Amount | None = Field(None, description="Only the first so many selected examples.")
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY), BeforeValidator(whole_number)] | None = None
    max_output_tokens: Amount | None = None
    max_tokens: Amount | None = Field(None, description="Stop, resumably, after this many tokens.")
    max_cost: float | None = Field(None, gt=0, description="Stop, resumably, after this cost in US dollars.")
