"""The steps of an export to MLflow, the same for a server and for a local store."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, UsageError, describe
from vf_eval_pipeline.core.jsonio import Wire, encode_lines
from vf_eval_pipeline.core.lazy import in_batches
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.core.text import epoch_ms
from vf_eval_pipeline.net.endpoint import check_endpoint, check_url, shown
from vf_eval_pipeline.platforms import sending
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.mlflow import facts
from vf_eval_pipeline.platforms.mlflow.client import Client, Experiment, TrackedRun, opened
from vf_eval_pipeline.platforms.mlflow.settings import Settings, is_server
from vf_eval_pipeline.platforms.pulled import Pulled, PullError, options
from vf_eval_pipeline.reports.wire import json_chunks, report_document, summary_document

logger = logging.getLogger("vf_eval_pipeline.platforms.mlflow")

_FOLDER = "veryfront-eval"
_BATCH = 1000


class Mlflow:
    """Exports each report as a run. `tracking_uri` is a server or a local store; by default MLFLOW_TRACKING_URI.

    Example:
        run_eval("support", platform=platforms.Mlflow("nightly"))
    """

    def __init__(
        self,
        experiment: str | None = None,
        *,
        tracking_uri: str | None = None,
        run_name: str | None = None,
        id: str = "mlflow",
    ) -> None:
        self.id, self._experiment = id, experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        self._experiment_id = None if experiment else os.environ.get("MLFLOW_EXPERIMENT_ID")
        self._run_name = run_name or os.environ.get("MLFLOW_RUN_NAME")
        self._uri = (tracking_uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        check_endpoint(self._uri, "tracking_uri" if tracking_uri else "MLFLOW_TRACKING_URI")
        if link := os.environ.get("MLFLOW_RUN_URL_TEMPLATE"):
            check_url(link, "MLFLOW_RUN_URL_TEMPLATE")
        self._settings = Settings(self._uri)
        self._link = link or _run_page(self._settings.uri)
        self._uploads = os.environ.get("MLFLOW_EXPORT_ARTIFACTS", "").strip().lower() not in ("0", "false", "no", "off")
        sending.announce(logger, "MLflow", self._uri)

    def preflight(self) -> object:
        return sending.needed(self._uri, "MLFLOW_TRACKING_URI")

    def export(self, report: Report, context: ExportContext) -> Receipt:
        self.preflight()
        name = self._experiment or context.project_reference or context.project_id or report.eval_id
        with opened(self._settings) as tracking:
            experiment = self._by_id(tracking) or _found_or_made(tracking, name)
            if experiment.deleted:
                raise EvalError(f'The MLflow experiment "{experiment.name}" is deleted. Restore it, or name another.')
            run, recovered = self._run(tracking, experiment.id, report)
            ended = epoch_ms(report.ended_at)
            try:
                notes = self._fill(tracking, run, report, context, ended)
            except Exception:
                with suppress(Exception):
                    tracking.end(run.id, "FAILED", ended)
                raise
            tracking.end(run.id, "FAILED" if report.summary.failed else "FINISHED", ended)
        url = self._link and self._link.replace("{experimentId}", experiment.id).replace("{runId}", run.id)
        known = {"experimentId": experiment.id, "experimentName": experiment.name}
        return Receipt(run.id, url or None, known | ({"recovered": True} if recovered else {}) | notes)

    def _by_id(self, tracking: Client) -> Experiment | None:
        found = tracking.experiment(self._experiment_id) if self._experiment_id else None
        if found and self._experiment and self._experiment != found.name:
            raise UsageError(
                f'MLFLOW_EXPERIMENT_ID names the experiment "{found.name}", and MLFLOW_EXPERIMENT_NAME is '
                f'"{self._experiment}". Unset one of them.'
            )
        return found

    def _run(self, tracking: Client, experiment_id: str, report: Report) -> tuple[TrackedRun, bool]:
        """Creating is never sent twice. The tag finds a run of an earlier export, or one whose reply was lost."""
        if found := tracking.find_run(experiment_id, report.run_id):
            return found, True
        name, started = self._run_name or sending.run_name(report), epoch_ms(report.started_at)
        try:
            return tracking.create_run(experiment_id, name, started, {facts.EXPORT_ID: report.run_id}), False
        except Exception:
            if found := tracking.find_run(experiment_id, report.run_id):
                return found, True
            raise

    def _fill(self, tracking: Client, run: TrackedRun, report: Report, context: ExportContext, at_ms: int) -> Wire:
        params = {key: value for key, value in facts.params(report, context).items() if key not in run.params}
        tracking.log(run.id, {}, params, facts.tags(report, context), at_ms)
        figures = iter(facts.metrics(report).items())
        while batch := dict(islice(figures, _BATCH)):
            tracking.log(run.id, batch, {}, {}, at_ms)
        files: dict[str, Iterator[bytes]] = {
            f"{_FOLDER}/report.json": json_chunks(report_document(report)),
            f"{_FOLDER}/summary.json": json_chunks(summary_document(report.summary)),
            f"{_FOLDER}/results.jsonl": map(encode_lines, in_batches(report.records)),
        }
        paths = list(files) if self._uploads else []
        for path in paths:
            tracking.upload(run, path, files[path])
        notes: Wire = {"artifacts": paths}
        tags = {"artifacts.logged": str(bool(paths)).lower(), "artifacts.count": str(len(paths))}
        if paths:
            notes["artifactVerification"] = check = _verified(tracking, run, paths)
            tags |= {
                "artifacts.verified": str(check["verified"]).lower(),
                "artifacts.verified_count": str(len(check["artifacts"])),
            }
        tracking.log(run.id, {}, {}, tags, at_ms)
        return notes

    def pull_traces(self, config: Mapping[str, Any] | None = None, filter: str | None = None) -> Pulled:
        """An experiment's traces, newest first. `filter` goes to MLflow's `search_traces`."""
        given = options(config, "experiment", "experiment_id", "tracking_uri")
        check_endpoint(given.get("tracking_uri"), 'config["tracking_uri"]')
        uri = sending.needed(given.get("tracking_uri") or self._uri, "MLFLOW_TRACKING_URI")
        name, experiment_id = given.get("experiment") or self._experiment, given.get("experiment_id")
        if not (name or experiment_id or self._experiment_id):
            raise PullError('Name the experiment, as {"experiment": NAME}.')
        with opened(Settings(uri)) as tracking:
            if experiment_id is None:
                found = None if "experiment" in given else self._by_id(tracking)
                if not (found := found or tracking.experiment_named(str(name))):
                    raise NotFoundError(f'MLflow has no experiment "{name}".')
                experiment_id = found.id
            traces = tracking.traces(str(experiment_id), filter, min(given.get("limit", 100), 100))
            return Pulled.of(traces, given.get("limit"))


def _run_page(uri: str) -> str | None:
    """A template of the address at which a server shows a run."""
    workspace = os.environ.get("MLFLOW_WORKSPACE", "").strip()
    query = f"?workspace={quote(workspace, safe='')}" if workspace else ""
    return shown(uri) + "/#/experiments/{experimentId}/runs/{runId}" + query if is_server(uri) else None


def _found_or_made(tracking: Client, name: str) -> Experiment:
    if found := tracking.experiment_named(name):
        return found
    try:
        return Experiment(tracking.create_experiment(name), name, deleted=False)
    except Exception:  # Another export may have made it just now, or only the reply was lost.
        if found := tracking.experiment_named(name):
            return found
        raise


def _verified(tracking: Client, run: TrackedRun, paths: list[str]) -> Wire:
    """Listings differ between deployments, so a doubt is only a warning."""
    try:
        listed, cause = tracking.listed(run.id, _FOLDER), ""
    except Exception as error:
        listed, cause = [], f" {describe(error)}"
    if missing := [path for path in paths if path not in listed]:
        logger.warning("MLflow took these artifacts but does not list them: %s.%s", ", ".join(missing), cause)
    found = [path for path in paths if path in listed]
    return {"method": "artifacts/list", "verified": not missing, "artifacts": found, "missing": missing}
