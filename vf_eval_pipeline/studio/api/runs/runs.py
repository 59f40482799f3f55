"""Starting runs, and telling how they stand."""

import os
import threading
from itertools import islice
from typing import Any

from vf_eval_pipeline.core.errors import NotFoundError, resume_hint
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.engine.runs import unfinished
from vf_eval_pipeline.store.catalog import RUN_ID, relation_columns
from vf_eval_pipeline.studio.api.runs.dagster_runs import URL_VARIABLE, DagsterRuns
from vf_eval_pipeline.studio.api.runs.launcher import Job, Launcher
from vf_eval_pipeline.studio.api.runs.processes import Processes
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.workspace import Workspace


class Runs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._launcher = _launcher(workspace)
        self._resuming = threading.Lock()
        self.close = self._launcher.close

    def start(self, eval_id: str, options: dict[str, Any]) -> Wire:
        request = Request.of(options, "studio")  # What it refuses is refused now, and not by the run.
        if not request.resume:
            return self._document(self._launcher.start(new_run_id(), eval_id, options))
        store = self._workspace.store()
        run_id = unfinished(store, request.resume, eval_id).run_id
        with self._resuming:
            if all(run.run_id != run_id for run in store.catalog.resumable(eval_id)):
                raise Problem(409, "NOT_UNFINISHED", f"The run {run_id} has nothing left to continue.")
            if (job := self._job(run_id)) and job.state != "ended":
                raise Problem(409, "ALREADY_RUNNING", f"The run {run_id} is under way already.")
            return self._document(self._launcher.start(run_id, eval_id, options | {"resume": run_id}))

    def get(self, run_id: str) -> Wire:
        """Any run of the store, and those of this server that never reached it."""
        if RUN_ID.fullmatch(run_id):
            catalog, run_id = self._workspace.store().catalog, self.current_id(run_id)
            if job := self._job(run_id):
                return self._document(job)
            report = catalog.find(run_id) if run_id in catalog.paths() else None
            if report and report.decided:
                return self._document(Job(run_id, report.eval_id, "ended"))
            if run := report or catalog.pending(run_id):
                return {"kind": "eval", "run_id": run_id, "eval_id": run.eval_id, "status": "unfinished"}
        raise NotFoundError(f'There is no run "{preview(run_id)}".')

    def current_id(self, run_id: str) -> str:
        """A run that is continued after its dataset or its target changed goes on under a new id."""
        run = self._workspace.store().catalog.pending(run_id)
        return self.current_id(run.continued_as) if run and run.continued_as else run_id

    def active(self) -> list[Wire]:
        """Those that Studio has started and that have not ended, newest first."""
        return [self._document(job) for job in self._launcher.active()]

    def cancel(self, run_id: str) -> Wire:
        job = self._job(self.get(run_id)["run_id"])
        if job is None or job.state == "ended":
            raise Problem(409, "NOT_RUNNING", "That run has ended, or Studio did not start it.")
        self._launcher.cancel(job.run_id)
        return self.get(run_id)

    def _job(self, run_id: str) -> Job | None:
        """The launcher knows a run by the id that it was started or continued with."""
        if job := self._launcher.job(run_id):
            return job
        earlier = (run.run_id for run in self._workspace.store().catalog.all_pending() if run.continued_as == run_id)
        return next(filter(None, map(self._launcher.job, earlier)), None)

    def reports(self, eval_id: str, limit: int, cursor: str | None) -> Wire:
        catalog = self._workspace.store().catalog
        names = list(islice((name for name in catalog.paths(eval_id) if not cursor or name < cursor), limit + 1))
        reports = filter(None, (catalog.summarized(eval_id, name) for name in names[:limit]))
        return {"data": list(map(_summary, reports)), "next_cursor": names[-2] if len(names) > limit else None}

    def _document(self, job: Job) -> Wire:
        store, run_id = self._workspace.store(), self.current_id(job.run_id)
        document = {"kind": "eval", "run_id": run_id, "eval_id": job.eval_id, "status": job.state, **job.details}
        if document["status"] != "ended":
            return document
        report, pending = store.catalog.summarized(job.eval_id, run_id), store.catalog.pending(run_id)
        if report and report.decided:
            late = {"error": job.error} if job.error and pending and report.passed else {}
            return document | {"status": report.status, "report": _summary(report)} | late
        error = job.error or f"The run has ended, and {store.path} has no verdict of it."
        if "--resume" not in error and pending:
            error = f"{error}\n{resume_hint(job.eval_id, run_id)}"
        return document | {"status": "error", "error": error}


def _launcher(workspace: Workspace) -> Launcher:
    if url := os.environ.get(URL_VARIABLE):
        return DagsterRuns(workspace, url, URL_VARIABLE)
    if url := workspace.project.settings.dagster.get("url"):
        return DagsterRuns(workspace, str(url), "url in [tool.vf-eval.dagster]")
    return Processes(workspace.root, workspace.settings.max_runs)


def _summary(report: Report) -> Wire:
    assert report.run is not None
    names = ("run_id", "eval_id", "status", "problems", "decided", "target", "model", "started_at", "ended_at")
    totals = {k: v for k, v in plain(report.summary.totals()).items() if k not in ("gateFailures", "failedExamples")}
    return {name: getattr(report, name) for name in names} | relation_columns(report.run) | {"summary": totals}
