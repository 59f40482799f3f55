"""The steps of an export to MLflow, the same for a server and for a local store."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import islice
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, describe
from vf_eval_pipeline.core.jsonio import Wire, encode_lines
from vf_eval_pipeline.core.lazy import in_batches
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.net.endpoint import check_endpoint, check_url, shown
from vf_eval_pipeline.net.faults import HttpError
from vf_eval_pipeline.platforms import sending
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.mlflow import facts
from vf_eval_pipeline.platforms.mlflow.library import Library, opened
from vf_eval_pipeline.platforms.mlflow.server import Server
from vf_eval_pipeline.platforms.mlflow.tracking import TrackedRun
from vf_eval_pipeline.platforms.pulled import Pulled, PullError, options
from vf_eval_pipeline.reports.wire import json_chunks, report_document, summary_document
from vf_eval_pipeline.store.catalog import epoch_ms

logger = logging.getLogger("vf_eval_pipeline.platforms.mlflow")

Tracking = Server | Library

_FOLDER = "veryfront-eval"
_BATCH = 1000


def _server(uri: str) -> Server | None:
    return Server(uri) if uri.lower().startswith(("http://", "https://")) else None


class Mlflow:
    """`tracking_uri` is a server or a local store; by default MLFLOW_TRACKING_URI."""

    def __init__(
        self,
        experiment: str | None = None,
        *,
        tracking_uri: str | None = None,
        run_name: str | None = None,
        id: str = "mlflow",
    ) -> None:
        self.id, self._experiment = id, experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        self._run_name = run_name or os.environ.get("MLFLOW_RUN_NAME")
        self._uri = (tracking_uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        check_endpoint(self._uri, "tracking_uri" if tracking_uri else "MLFLOW_TRACKING_URI")
        if link := os.environ.get("MLFLOW_RUN_URL_TEMPLATE"):
            check_url(link, "MLFLOW_RUN_URL_TEMPLATE")
        self._server = _server(self._uri)
        self._link = link or (self._server and shown(self._server.url) + "/#/experiments/{experimentId}/runs/{runId}")
        self._uploads = os.environ.get("MLFLOW_EXPORT_ARTIFACTS", "").strip().lower() not in ("0", "false", "no", "off")
        sending.announce(logger, "MLflow", self._uri)

    def preflight(self) -> object:
        return sending.needed(self._uri, "MLFLOW_TRACKING_URI")

    def export(self, report: Report, context: ExportContext) -> Receipt:
        self.preflight()
        name = self._experiment or context.project_reference or context.project_id or report.eval_id
        with nullcontext(self._server) if self._server else opened(self._uri) as tracking:
            experiment_id = _experiment_id(tracking, name)
            run, recovered = self._run(tracking, experiment_id, report)
            ended = epoch_ms(report.ended_at)
            try:
                notes = self._fill(tracking, run, report, context, ended)
            except EvalError:
                with suppress(EvalError):
                    tracking.end(run.id, "FAILED", ended, once=True)
                raise
            tracking.end(run.id, "FAILED" if report.summary.failed else "FINISHED", ended)
        url = self._link and self._link.replace("{experimentId}", experiment_id).replace("{runId}", run.id)
        known = {"experimentId": experiment_id, "experimentName": name, **({"recovered": True} if recovered else {})}
        return Receipt(run.id, url or None, known | notes)

    def _run(self, tracking: Tracking, experiment_id: str, report: Report) -> tuple[TrackedRun, bool]:
        """Creating is never sent twice. The tag finds a run of an earlier export, or one whose reply was lost."""
        if found := tracking.find_run(experiment_id, report.run_id):
            return found, True
        name, started = self._run_name or sending.run_name(report), epoch_ms(report.started_at)
        try:
            return tracking.create_run(experiment_id, name, started, {facts.EXPORT_ID: report.run_id}), False
        except HttpError as error:
            if error.sent and (found := tracking.find_run(experiment_id, report.run_id)):
                return found, True
            raise

    def _fill(self, tracking: Tracking, run: TrackedRun, report: Report, context: ExportContext, at_ms: int) -> Wire:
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
        if not (name or experiment_id):
            raise PullError('Name the experiment, as {"experiment": NAME}.')
        server = _server(uri)
        with opened(uri, server.token() if server else None) as library:
            if experiment_id is None:
                if not (found := library.experiment(str(name))):
                    raise NotFoundError(f'MLflow has no experiment "{name}".')
                experiment_id = found.id
            return Pulled.of(
                library.traces(str(experiment_id), filter, min(given.get("limit", 100), 100)), given.get("limit")
            )


def _experiment_id(tracking: Tracking, name: str) -> str:
    if not (found := tracking.experiment(name)):
        try:
            tracking.create_experiment(name)
        except Exception:  # Another export may have made it just now, or only the reply was lost.
            if not tracking.experiment(name):
                raise
        found = tracking.experiment(name)
    if not found or found.deleted:
        raise EvalError(f'The MLflow experiment "{name}" is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME.')
    return found.id


def _verified(tracking: Tracking, run: TrackedRun, paths: list[str]) -> Wire:
    """Listings differ between deployments, so a doubt is only a warning."""
    try:
        listed, cause = tracking.listed(run.id, _FOLDER), ""
    except Exception as error:
        listed, cause = [], f" {describe(error)}"
    if missing := [path for path in paths if path not in listed]:
        logger.warning("MLflow took these artifacts but does not list them: %s.%s", ", ".join(missing), cause)
    found = [path for path in paths if path in listed]
    return {"method": "artifacts/list", "verified": not missing, "artifacts": found, "missing": missing}
