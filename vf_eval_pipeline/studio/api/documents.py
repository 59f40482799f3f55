"""What the API answers about evals. As in Veryfront's, their members are camelCase and the newer ones snake_case."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from vf_eval_pipeline.core.record import Severity, TargetKind
from vf_eval_pipeline.studio.editing.bodies import DatasetKind, Threshold
from vf_eval_pipeline.studio.settings import Capability

FieldName = Literal[
    "name", "description", "target", "dataset", "repetitions", "tags", "metadata", "metrics", "check", "input"
]
EditMode = Literal["structured", "source_only"]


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


class MetricOption(BaseModel):
    name: str = Field(description="Its key in a metric's config.")
    type: Literal["string", "integer", "number", "boolean", "json"]
    required: bool
    default: Any = None
    choices: list[Any] | None = None
    options: "list[MetricOption] | None" = Field(None, description="Of a judge: its own options.")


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
