"""The API's bodies. As in Veryfront's, the members of eval documents are camelCase and the newer ones snake_case."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from vf_eval_pipeline.core.limits import MAX_CONCURRENCY, MAX_REPETITIONS
from vf_eval_pipeline.core.record import Severity, TargetKind
from vf_eval_pipeline.studio.settings import Capability

FieldName = Literal[
    "name", "description", "target", "dataset", "repetitions", "tags", "metadata", "metrics", "check", "input"
]
EditMode = Literal["structured", "source_only"]
DatasetKind = Literal["inline", "json", "jsonl", "csv", "tsv", "xlsx", "parquet", "dynamic"]


def _whole(value: object) -> object:
    """JSON does not tell 2.0 from 2."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"\S")]
Repetitions = Annotated[int, Field(ge=1, le=MAX_REPETITIONS), BeforeValidator(_whole)]
Amount = Annotated[int, Field(ge=1, le=2**31 - 1), BeforeValidator(_whole)]
Branch = Annotated[str, Field(min_length=1, max_length=200, description="A preview branch in the project's git.")]
Ignored = Annotated[bool | None, Field(description="Only has a meaning in responses.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ExampleBody(Body):
    id: Text | int | None = None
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
    metrics: list[MetricBody] = []
    repetitions: Repetitions = 1
    tags: list[Text] = []
    metadata: dict[str, Any] = {}
    branch: Branch | None = None


class UpdateEval(Body):
    """Either fields or `source`. A field that is absent stays as it is, and null puts it back to its default."""

    version: str | None = Field(None, description="The version that was read. Required with source.")
    source: str | None = Field(None, description="The whole file's new text.")
    name: Text | None = None
    target: Text | None = None
    dataset: DatasetBody | None = None
    description: str | None = None
    metrics: list[MetricBody] | None = None
    repetitions: Repetitions | None = None
    tags: list[Text] | None = None
    metadata: dict[str, Any] | None = None


class StartRun(Body):
    model: Text | None = None
    repetitions: Repetitions | None = None
    examples: list[Text] = Field([], description="Ids of the examples to run; by default all.")
    where: list[Text] = Field([], description="Only examples with this metadata, each as KEY=VALUE.")
    limit: Amount | None = Field(None, description="Only the first so many selected examples.")
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY), BeforeValidator(_whole)] | None = None
    max_output_tokens: Amount | None = None
    max_tokens: Amount | None = Field(None, description="Stop, resumably, after this many tokens.")
    max_cost: float | None = Field(None, gt=0, description="Stop, resumably, after this cost in US dollars.")


class Source(BaseModel):
    filePath: str
    exportName: str
    content: str | None = Field(None, description="Not in lists.")


class DatasetDocument(BaseModel):
    kind: DatasetKind
    editable: bool
    dynamic: bool
    path: str | None = None
    examples: list[dict[str, Any]] | None = Field(None, description="Not in lists.")
    options: dict[str, Any] | None = None


class MetricDocument(BaseModel):
    name: str
    family: Literal["answer", "agent", "ops", "judge", "knowledge", "check"]
    severity: Severity
    editable: bool
    dynamic: bool
    threshold: Threshold | None = None
    config: dict[str, Any] | None = None


class ListedEval(BaseModel):
    kind: Literal["eval-source-document"]
    id: str
    name: str
    description: str | None = None
    targetKind: TargetKind
    target: str
    source: Source
    dataset: DatasetDocument
    metrics: list[MetricDocument]
    repetitions: int
    tags: list[str]
    metadata: dict[str, Any]
    editableFields: list[FieldName]
    dynamicFields: list[FieldName]
    capabilities: list[Capability]
    target_kind: TargetKind
    source_path: str
    export_name: str
    editable_fields: list[FieldName]
    dynamic_fields: list[FieldName]
    version: str = Field(description="Changes whenever the file does.")
    branch: str | None = None


class EvalDocument(ListedEval):
    edit_mode: EditMode
    source_only_reasons: list[str]


class BrokenFile(BaseModel):
    """A file that does not load. Getting its id gives its source, so that it can be mended."""

    id: str
    source_path: str
    message: str


class EvalList(BaseModel):
    data: list[ListedEval]
    errors: list[BrokenFile]


class RunProgress(BaseModel):
    stage: str
    done: int
    total: int


class ReportSummary(BaseModel):
    run_id: str
    eval_id: str
    status: Literal["passed", "failed"]
    target: str
    model: str | None = None
    started_at: str
    ended_at: str
    summary: dict[str, Any] = Field(description="As in summary.json, without the lists of failures.")


class ReportList(BaseModel):
    data: list[ReportSummary]
    next_cursor: str | None = None


class EvalRun(BaseModel):
    kind: Literal["eval"]
    run_id: str
    eval_id: str
    status: Literal["queued", "running", "passed", "failed", "error", "unfinished"] = Field(
        description="passed and failed are the gates' verdict. error: the run could not start or finish. "
        "unfinished: it has begun in a process that this server does not know."
    )
    progress: RunProgress | None = None
    error: str | None = None
    report: ReportSummary | None = None
    dagster_run_id: str | None = None
    dagster_url: str | None = None


class RunList(BaseModel):
    data: list[EvalRun]


class MetricOption(BaseModel):
    name: str = Field(description="Its key in a metric's config.")
    type: Literal["string", "integer", "number", "boolean", "json"]
    required: bool
    default: Any = None
    choices: list[Any] | None = None


class MetricKind(BaseModel):
    name: str
    family: str
    description: str
    options: list[MetricOption]


class MetricList(BaseModel):
    data: list[MetricKind]


class TargetEntry(BaseModel):
    target: str = Field(examples=["agent:support"])
    kind: TargetKind
    source_path: str


class TargetList(BaseModel):
    data: list[TargetEntry]


class ProblemDocument(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    error: str = Field(description="A code for programs, such as STALE_VERSION.")
    message: str
    edit_mode: EditMode | None = None
    source_only_reasons: list[str] | None = None
    source_path: str | None = None
    source: Source | None = Field(None, description="Of a file that does not load.")
    version: str | None = Field(None, description="The file's version now.")
