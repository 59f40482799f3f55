"""Starting runs, and telling how they stand."""

import os
from itertools import islice
from typing import Any

from vf_eval_pipeline.core.errors import NotFoundError, resume_hint
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.store.catalog import RUN_ID
from vf_eval_pipeline.studio.api.runs.dagster_runs import URL_VARIABLE, DagsterRuns
from vf_eval_pipeline.studio.api.runs.launcher import Job, Launcher
from vf_eval_pipeline.studio.api.runs.processes import Processes
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.workspace import Workspace


class Runs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._launcher = _launcher(workspace)
        self.close = self._launcher.close

    def start(self, eval_id: str, options: dict[str, Any]) -> Wire:
        Request.of(options, "studio")  # What it refuses is refused now, and not by the run.
        return self._document(self._launcher.start(new_run_id(), eval_id, options))

    def get(self, run_id: str) -> Wire:
        """Any run of the store, and those of this server that never reached it."""
        if RUN_ID.fullmatch(run_id):
            if job := self._launcher.job(run_id):
                return self._document(job)
            catalog = self._workspace.store().catalog
            if run_id in catalog.paths():
                return self._document(Job(run_id, catalog.find(run_id).eval_id, "ended"))
            if run := catalog.pending(run_id):
                return {"kind": "eval", "run_id": run_id, "eval_id": run.eval_id, "status": "unfinished"}
        raise NotFoundError(f'There is no run "{preview(run_id)}".')

    def active(self) -> list[Wire]:
        """Those that Studio has started and that have not ended, newest first."""
        return [self._document(job) for job in self._launcher.active()]

    def cancel(self, run_id: str) -> Wire:
        if self.get(run_id)["status"] not in ("queued", "running"):
            raise Problem(409, "NOT_RUNNING", "That run has ended, or Studio did not start it.")
        self._launcher.cancel(run_id)
        return self.get(run_id)

    def reports(self, eval_id: str, limit: int, cursor: str | None) -> Wire:
        catalog = self._workspace.store().catalog
        names = list(islice((name for name in catalog.paths(eval_id) if not cursor or name < cursor), limit + 1))
        reports = filter(None, (catalog.summarized(eval_id, name) for name in names[:limit]))
        return {"data": list(map(_summary, reports)), "next_cursor": names[-2] if len(names) > limit else None}

    def _document(self, job: Job) -> Wire:
        document = {"kind": "eval", "run_id": job.run_id, "eval_id": job.eval_id, "status": job.state, **job.details}
        if document["status"] != "ended":
            return document
        store = self._workspace.store()
        if report := store.catalog.summarized(job.eval_id, job.run_id):
            late = {"error": job.error} if job.error and report.status == "passed" else {}
            return document | {"status": report.status, "report": _summary(report)} | late
        error = job.error or f"The run has ended, and {store.path} has no summary of it."
        if "--resume" not in error and store.catalog.pending(job.run_id):
            error = f"{error}\n{resume_hint(job.eval_id, job.run_id)}"
        return document | {"status": "error", "error": error}


def _launcher(workspace: Workspace) -> Launcher:
    if url := os.environ.get(URL_VARIABLE):
        return DagsterRuns(workspace, url, URL_VARIABLE)
    if url := workspace.project.settings.dagster.get("url"):
        return DagsterRuns(workspace, str(url), "url in [tool.vf-eval.dagster]")
    return Processes(workspace.root, workspace.settings.max_runs)


def _summary(report: Report) -> Wire:
    names = ("run_id", "eval_id", "status", "target", "model", "started_at", "ended_at")
    totals = {k: v for k, v in plain(report.summary.totals()).items() if k not in ("gateFailures", "failedExamples")}
    return {name: getattr(report, name) for name in names} | {"summary": totals}
