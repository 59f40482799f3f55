"""Runs as Dagster runs, through its GraphQL API. Dagster keeps their state, so it outlasts Studio."""

import threading
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.names import job_name, slug
from vf_eval_pipeline.engine import request
from vf_eval_pipeline.net.http import async_client, send_sync
from vf_eval_pipeline.studio.api.runs.launcher import Job
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.workspace import Workspace

URL_VARIABLE = "VF_EVAL_DAGSTER_URL"
_RUN_TAG, _EVAL_TAG, _SHARE_TAG = "vf-eval/run-id", "vf-eval/studio-eval", "vf-eval/share"
_ONCE = {"reuse", "candidate_models", "set_baseline"}  # Options that a continued run does not repeat.
_WAITING = ["QUEUED", "NOT_STARTED", "STARTING"]
_ACTIVE = [*_WAITING, "STARTED", "CANCELING"]

_LOCATIONS = """{ workspaceOrError { ... on Error { message } ... on Workspace { locationEntries {
  name locationOrLoadError { ... on RepositoryLocation { repositories { name jobs { name } } } } } } } }"""
_RELOAD = """mutation ($name: String!) { reloadRepositoryLocation(repositoryLocationName: $name) {
  ... on Error { message } ... on WorkspaceLocationEntry { name } } }"""
_LAUNCH = """mutation ($parameters: ExecutionParams!) { launchRun(executionParams: $parameters) { __typename
  ... on Error { message } ... on RunConfigValidationInvalid { errors { message } }
  ... on LaunchRunSuccess { run { runId status tags { key value } } } } }"""
_RUNS = """query ($filter: RunsFilter!) { runsOrError(filter: $filter, limit: 1000) {
  ... on Error { message } ... on Runs { results { runId status tags { key value } } } } }"""
_FAILURES = """query ($id: ID!) { logsForRun(runId: $id) { ... on EventConnection { events {
  ... on ExecutionStepFailureEvent { error { message } } ... on RunFailureEvent { message } } } } }"""
_CANCEL = """mutation ($ids: [String!]!) { terminateRuns(runIds: $ids) { __typename ... on Error { message } } }"""


class DagsterRuns:
    def __init__(self, workspace: Workspace, url: str, setting: str) -> None:
        self._workspace, self._url = workspace, url.rstrip("/")
        self._client = async_client(self._url, setting=setting, timeout_s=300)
        self._reloading = threading.Lock()
        self._loaded: object = None  # The discovery that Dagster has last been brought up to.

    def start(self, run_id: str, eval_id: str, options: dict[str, Any]) -> Job:
        names = {field.name: field.option.in_dagster or field.name for field in request.options("dagster")}
        if begun := self._workspace.store().catalog.pending(run_id):  # Dagster goes by its config alone.
            options = {name: begun.request[name] for name in begun.request.keys() & names.keys() - _ONCE} | options
        tags = [{"key": _RUN_TAG, "value": run_id}, {"key": _EVAL_TAG, "value": eval_id}]
        parameters = {
            "selector": self._selector(job_name(slug(eval_id))),
            "runConfigData": {
                "resources": {"options": {"config": {names[name]: value for name, value in options.items()}}}
            },
            "executionMetadata": {"tags": tags},
        }
        launched = self._ask(_LAUNCH, resend=False, parameters=parameters)
        if "run" not in launched:
            why = " ".join(error["message"] for error in launched.get("errors", ())) or launched["__typename"]
            raise _failed(f"Dagster did not launch the run: {why}")
        return self._job([launched["run"]])

    def job(self, run_id: str) -> Job | None:
        runs = self._runs_of(run_id)
        return self._job(runs) if runs else None

    def active(self) -> list[Job]:
        runs = [run for run in self._ask(_RUNS, filter={"statuses": _ACTIVE})["results"] if _EVAL_TAG in _tags(run)]
        return [self._job([run]) for run in {_tags(run).get(_RUN_TAG): run for run in runs}.values()]

    def cancel(self, run_id: str) -> None:
        self._ask(_CANCEL, ids=[run["runId"] for run in self._runs_of(run_id) if run["status"] in _ACTIVE])

    def close(self) -> None:
        """Dagster's runs go on without Studio."""

    def _runs_of(self, run_id: str) -> list[Wire]:
        """Those since it was last started or continued, newest first. There are several where workers share a run."""
        runs: list[Wire] = self._ask(_RUNS, filter={"tags": [{"key": _RUN_TAG, "value": run_id}]})["results"]
        launch = next((n for n, run in enumerate(runs) if _SHARE_TAG not in _tags(run)), None)
        return runs[: launch + 1] if launch is not None and _EVAL_TAG in _tags(runs[launch]) else []

    def _job(self, runs: list[Wire]) -> Job:
        first, statuses = runs[-1], {run["status"] for run in runs}
        details = {"dagster_run_id": first["runId"], "dagster_url": f"{self._url}/runs/{first['runId']}"}
        job = Job(_tags(first).get(_RUN_TAG, ""), _tags(first)[_EVAL_TAG], details=details)
        if statuses <= set(_WAITING):
            return job
        # A launch that is spread over workers ends before they begin.
        handed_over = first["status"] == "SUCCESS" and _tags(first).get("vf-eval/handover") == "waiting"
        unsummarized = handed_over and not any(_tags(run).get(_SHARE_TAG) == "summary" for run in runs)
        job.state = "running" if unsummarized or statuses & set(_ACTIVE) else "ended"
        if job.state == "ended" and (failed := next((run for run in runs if run["status"] != "SUCCESS"), None)):
            events = self._ask(_FAILURES, id=failed["runId"]).get("events", ())
            causes = ((event.get("error") or event).get("message") for event in events)
            job.error = describe(EvalError(next(filter(None, causes), "The run was stopped.").strip()))
        return job

    def _selector(self, job: str) -> Wire:
        """Where Dagster has the job, after reloading its code if a file has changed."""
        with self._reloading:
            found, (names, selector) = self._workspace.discovery(), self._locate(job)
            if selector is None or found is not self._loaded:
                for name in [selector["repositoryLocationName"]] if selector else names:
                    self._ask(_RELOAD, name=name)
                self._loaded, (_, selector) = found, self._locate(job)
        if selector is None:
            raise _failed(f"Dagster at {self._url} has no job {job}. Check that it serves this project, and loads it.")
        return selector

    def _locate(self, job: str) -> tuple[list[str], Wire | None]:
        entries = self._ask(_LOCATIONS)["locationEntries"]
        selectors = (
            {"repositoryLocationName": entry["name"], "repositoryName": repository["name"], "jobName": job}
            for entry in entries
            for repository in (entry["locationOrLoadError"] or {}).get("repositories", ())
            if {"name": job} in repository["jobs"]
        )
        return [entry["name"] for entry in entries], next(selectors, None)

    def _ask(self, query: str, *, resend: bool = True, **variables: Any) -> Wire:
        body = {"query": query, "variables": variables}
        try:
            reply = send_sync(self._client, "POST", "/graphql", json=body, resend=resend, deadline_s=300).json()
            answer: Wire = reply["errors"][0] if reply.get("errors") else next(iter(reply["data"].values()))
        except (EvalError, ValueError, LookupError, AttributeError) as error:
            advice = "Start it with `vf-eval ui`, or unset its URL to run without it."
            raise _failed(f"Dagster does not answer at {self._url}: {describe(error)} {advice}") from error
        if "message" in answer:
            raise _failed(f"Dagster refused: {answer['message']}")
        return answer


def _tags(run: Wire) -> dict[str, str]:
    return {tag["key"]: tag["value"] for tag in run["tags"]}


def _failed(message: str) -> Problem:
    return Problem(502, "DAGSTER_FAILED", message)
