"""Export: send a summarized run to the selected platforms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store import Store


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    ids: Sequence[str] = ()
    platforms: Sequence[Any] = ()
    required: bool = False
    context: Mapping[str, Any] | None = None


class ExportPlan:
    """Made before the first paid call, so that a wrong selection or endpoint costs nothing."""

    def __init__(self, options: ExportOptions, project: Project, store: Store) -> None:
        if options.ids or options.platforms or options.required:
            raise UsageError("No exporter is installed.")
        self.selected = False

    def send(self, report: Report, report_path: Path | None = None) -> list[str]:
        """Blocks, and puts each receipt or failure in `report.exports`. Returns the problems that fail the run."""
        return []
