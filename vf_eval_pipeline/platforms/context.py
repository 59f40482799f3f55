"""What an exporter is, and what it is told beside the report."""

from collections.abc import Awaitable
from typing import Any, Protocol

from msgspec import field

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.platforms.redaction import Options, Redaction

__all__ = ["ExportContext", "Exporter", "Receipt"]

Outcome = Receipt | Wire | None


class ExportContext(Options):
    project_id: str | None = None
    project_reference: str | None = None
    eval_id: str | None = None
    source_path: str | None = None
    report_path: str | None = None
    environment: str | None = None
    branch: str | None = None
    commit_sha: str | None = None
    run_url: str | None = None
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    trace: dict[str, str] | None = None  # traceId, spanId and parentSpanId.
    redaction: Redaction = field(default_factory=Redaction)


class Exporter(Protocol):
    """It gets the redacted report, and raises if the export failed. `export` may be async."""

    @property
    def id(self) -> str: ...

    def export(self, report: Report, context: ExportContext) -> Outcome | Awaitable[Outcome]: ...
