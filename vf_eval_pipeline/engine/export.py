"""Export: send a summarized run to the selected platforms."""

import inspect
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import field, structs

from vf_eval_pipeline.core.errors import EvalError, UnsafeEndpointError, UsageError, describe
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire, dumps, parse
from vf_eval_pipeline.core.report import ExportResult, Receipt, Report
from vf_eval_pipeline.core.secrets import mask, remember_environment
from vf_eval_pipeline.core.threads import in_background, run_sync
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.engine.telemetry import active_trace
from vf_eval_pipeline.platforms.context import ExportContext, Exporter
from vf_eval_pipeline.platforms.local import Local
from vf_eval_pipeline.platforms.redaction import Redaction
from vf_eval_pipeline.platforms.registry import checked, exporter_named
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.settings import Section
from vf_eval_pipeline.store import Store

logger = logging.getLogger(__name__)

_PREFIX = "VERYFRONT_EVAL_EXPORT"
_NONE = "none"


class ExportSettings(Section):
    to: list[str] | None = None
    required: bool = False
    redaction: dict[str, Any] = field(default_factory=dict)
    exporters: dict[str, dict[str, Any]] = field(default_factory=dict)


def listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def _chosen_ids(request: Request, settings: ExportSettings) -> Sequence[str]:
    if request.export or request.platform:
        return request.export
    for variable in (f"{_PREFIX}ERS", _PREFIX):
        if ids := listed(os.environ.get(variable, "")):
            return ids
    if settings.to is not None:
        return settings.to
    return ["mlflow"] if os.environ.get("MLFLOW_TRACKING_URI", "").strip() else []


def _redaction(settings: Mapping[str, Any], given: Mapping[str, Any]) -> Redaction:
    """What the call gives wins over the environment, and that over the settings."""
    variables = {name: f"{_PREFIX}_{name.upper()}" for name in Redaction.__struct_fields__}
    ambient: Wire = {name: _is_on(variable) for name, variable in variables.items() if os.environ.get(variable)}
    if "metadata_allowlist" in ambient:
        ambient["metadata_allowlist"] = listed(os.environ[variables["metadata_allowlist"]])
    merged = {snake_case(key): value for layer in (settings, ambient, given) for key, value in layer.items()}
    return Redaction.of(merged, "The redaction")


class ExportPlan:
    """Made before the first paid call, so that an unsafe endpoint costs nothing and a wrong id is told at once."""

    def __init__(self, request: Request, project: Project, store: Store, *, quiet: bool = False) -> None:
        settings = project.settings.section("export", ExportSettings)
        self._project = project
        self.required = request.require_export or settings.required or _is_on(f"{_PREFIX}_REQUIRED")
        platforms = request.platform if isinstance(request.platform, list | tuple | set) else [request.platform]
        self._exporters: list[tuple[str, Exporter | EvalError]] = [
            (checked(p).id, p) for p in platforms if p is not None
        ]
        for name in dict.fromkeys(_chosen_ids(request, settings)):
            if name != _NONE:
                self._exporters.append((name, _usable(name, settings, quiet)))
        self._exporters = [
            (name, replace(e, store=e.store or store) if isinstance(e, Local) else e) for name, e in self._exporters
        ]
        self.selected = bool(self._exporters)
        if self.required and not self.selected:
            raise UsageError("An export is required, but no exporter is selected. Name one with --export.")
        given = dict(request.export_context or {})
        redaction = _redaction(settings.redaction, given.pop("redaction", None) or {}) if self.selected else Redaction()
        self._given = structs.replace(ExportContext.of(given, "The export context"), redaction=redaction)

    def send(self, report: Report, report_path: Path | None = None) -> list[str]:
        """Blocks, and puts each receipt or failure in `report.exports`. Returns the problems that fail the run."""
        remember_environment(os.environ)
        context = self._context(report, report_path)
        # Side by side, so that dead servers cost one timeout between them.
        sending = [
            in_background(partial(_export, name, exporter, report, context)) for name, exporter in self._exporters
        ]
        report.exports = [future.result() for future in sending]
        failures = [f"The export to {e.exporter_id} failed: {e.error}" for e in report.exports if not e.ok]
        return failures if self.required else []

    def _context(self, report: Report, report_path: Path | None) -> ExportContext:
        provenance, run, given = report.metadata.get("provenance", {}), report.run, self._given
        git, cloud = provenance.get("git", {}), provenance.get("cloud", {})
        known = {
            "project_id": cloud.get("projectId"),
            "project_reference": cloud.get("projectSlug") or self._project.root.name,
            "eval_id": report.eval_id,
            "source_path": run and run.source_path,
            "report_path": report_path and str(report_path),
            "environment": provenance.get("environment"),
            "branch": git.get("branch"),
            "commit_sha": git.get("sha"),
            "tags": run.tags if run else [],
            "trace": active_trace(),
        }
        filled = {name: value for name, value in known.items() if not getattr(given, name)}
        metadata = given.redaction.metadata({**(run.metadata if run else {}), **given.metadata})
        return structs.replace(given, **filled, metadata=metadata)


def _usable(name: str, settings: ExportSettings, quiet: bool) -> Exporter | EvalError:
    """An exporter that cannot work fails its export, and nothing else."""
    try:
        exporter = exporter_named(name, settings.exporters)
        getattr(exporter, "preflight", lambda: None)()
    except UnsafeEndpointError:
        raise
    except EvalError as error:
        if not quiet:
            logger.warning("Warning: the export to %s will fail. %s", name, describe(error))
        return error
    return exporter


def _export(name: str, exporter: Exporter | EvalError, report: Report, context: ExportContext) -> ExportResult:
    async def awaited(outcome: Any) -> Any:
        return await outcome

    try:
        if isinstance(exporter, EvalError):
            raise exporter
        outcome = exporter.export(context.redaction.report(report), context)
        outcome = run_sync(awaited(outcome)) if inspect.isawaitable(outcome) else outcome
        receipt = msgspec.convert(parse(mask(dumps(outcome))), Receipt) if isinstance(outcome, Receipt | dict) else None
    except Exception as error:
        return ExportResult(name, False, error=describe(error))
    return ExportResult(name, True, receipt)
