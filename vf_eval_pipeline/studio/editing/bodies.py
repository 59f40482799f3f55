"""The bodies of requests to create and to update an eval."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from vf_eval_pipeline.core.record import Severity
from vf_eval_pipeline.studio.bodies import Body, Repetitions, Text
from vf_eval_pipeline.studio.editing.specs import FILE_KINDS

DatasetKind = Annotated[str, Field(json_schema_extra={"enum": ["inline", *FILE_KINDS, "dynamic"]})]
Branch = Annotated[str, Field(min_length=1, max_length=200, description="A preview branch in the project's git.")]
Ignored = Annotated[bool | None, Field(description="Only has a meaning in responses.")]


class ExampleBody(Body):
    id: Text | int | float | None = None
    input: Any
    reference: Any = Field(None, description="Absent and null are different references.")
    metadata: dict[str, Any] | None = None


class DatasetBody(Body):
    kind: DatasetKind | None = Field(None, description="By default inline if there are examples, else by the path.")
    path: str | None = Field(None, max_length=1000, description="A file in the project.")
    examples: list[ExampleBody] | None = None
    options: dict[str, Any] = Field({}, description='Keywords of the dataset, such as {"input": "question"}.')
    editable: Ignored = None
    dynamic: Ignored = None


class Threshold(Body):
    """Further members are further keywords of the severity's method, such as `.gate()`."""

    model_config = ConfigDict(extra="allow")

    min: int | float | None = None
    max: int | float | None = None


class MetricBody(Body):
    name: Text = Field(examples=["answer.exactMatch"])
    family: str | None = Field(None, description="Follows from the name.")
    severity: Severity = "gate"
    threshold: Threshold | None = None
    config: dict[str, Any] | None = Field(None, description="The metric's options, in camelCase or snake_case.")
    editable: Ignored = None
    dynamic: Ignored = None


class CreateEval(Body):
    name: Text = Field(description="The eval's id is derived from it.", examples=["Capital cities"])
    target: Text = Field(description="Such as agent:NAME, tool:NAME or model:PROVIDER/NAME.", examples=["agent:geo"])
    dataset: DatasetBody = Field(examples=[{"examples": [{"id": "fr", "input": "France", "reference": "Paris"}]}])
    description: str | None = None
    metrics: list[MetricBody] = Field([])
    repetitions: Repetitions = 1
    tags: list[Text] = Field([])
    metadata: dict[str, Any] = Field({})
    branch: Branch | None = None


class Changes(Body):
    """A field that is absent stays as it is, and null puts it back to its default."""

    name: Text | None = None
    target: Text | None = None
    dataset: DatasetBody | None = None
    description: str | None = None
    metrics: list[MetricBody] | None = None
    repetitions: Repetitions | None = None
    tags: list[Text] | None = None
    metadata: dict[str, Any] | None = None
    origins: dict[Literal["dataset", "metrics", "tags"], list[int | None]] = Field(
        {},
        description="For each example, metric or tag that is sent: its place in the version that was read, from 0, "
        "or null if it is new. Comments follow their items. Without it, items are matched by what they hold.",
    )


class UpdateEval(Changes):
    """Either fields or `source`. A field that is absent stays as it is, and null puts it back to its default."""

    version: str | None = Field(None, description="The version that was read. Required with source.")
    source: str | None = Field(None, description="The whole file's new text.")


class PreviewEval(Changes):
    """A file's text, and changes to the fields of one eval in it."""

    source: str
    export_name: str = Field("evaluation", description="The eval's variable. A file's only eval is found without it.")
