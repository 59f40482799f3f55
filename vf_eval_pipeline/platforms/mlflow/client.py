"""MLflow through its own client, so that its logins, certificates, workspaces and plug-ins all apply."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import loosely_parsed
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.net.endpoint import check_url, shown
from vf_eval_pipeline.platforms.mlflow.facts import EXPORT_ID
from vf_eval_pipeline.platforms.mlflow.settings import Settings, is_server
from vf_eval_pipeline.platforms.pulled import example


class Experiment(NamedTuple):
    id: str
    name: str
    deleted: bool


class TrackedRun(NamedTuple):
    id: str
    artifact_uri: str
    params: set[str]  # Those that are logged already, and so cannot change.


@contextmanager
def opened(settings: Settings) -> Iterator["Client"]:
    with settings.applied():
        try:
            yield Client(settings)
        except EvalError:
            raise
        except Exception as error:
            raise EvalError(f"MLflow at {shown(settings.uri)} failed: {describe(_plainest(error))}") from error


def _plainest(error: BaseException) -> BaseException:
    """The operating system's own error if there is one, which MLflow wraps in three more."""
    first = error
    while first.__context__:
        first = first.__context__
    return first if isinstance(first, OSError) else error


def _experiment(found: Any) -> Experiment:
    return Experiment(found.experiment_id, found.name, found.lifecycle_stage == "deleted")


def _run(run: Any) -> TrackedRun:
    return TrackedRun(run.info.run_id, run.info.artifact_uri, set(run.data.params))


class Client:
    def __init__(self, settings: Settings) -> None:
        from mlflow import MlflowClient

        self._settings = settings
        self._client: Any = MlflowClient(settings.uri)

    def experiment_named(self, name: str) -> Experiment | None:
        found = self._client.get_experiment_by_name(name)
        return _experiment(found) if found else None

    def experiment(self, experiment_id: str) -> Experiment:
        return _experiment(self._client.get_experiment(experiment_id))

    def create_experiment(self, name: str) -> str:
        return str(self._client.create_experiment(name))

    def find_run(self, experiment_id: str, export_id: str) -> TrackedRun | None:
        found = self._client.search_runs([experiment_id], f"tags.`{EXPORT_ID}` = '{export_id}'", max_results=1)
        return next(map(_run, found), None)

    def create_run(self, experiment_id: str, name: str, started_ms: int, tags: Mapping[str, str]) -> TrackedRun:
        return _run(self._client.create_run(experiment_id, started_ms, dict(tags), name))

    def log(
        self, run_id: str, metrics: Mapping[str, float], params: Mapping[str, str], tags: Mapping[str, str], at_ms: int
    ) -> None:
        from mlflow import entities

        made: Any = entities
        timed = [made.Metric(key, value, at_ms, 0) for key, value in metrics.items()]
        pairs = [made.Param(*pair) for pair in params.items()], [made.RunTag(*pair) for pair in tags.items()]
        self._client.log_batch(run_id, timed, *pairs, synchronous=True)

    def upload(self, run: TrackedRun, path: str, chunks: Iterable[bytes]) -> None:
        folder, _, name = path.rpartition("/")
        with TemporaryDirectory() as scratch:
            with Path(scratch, name).open("wb") as file:
                file.writelines(chunks)
            if is_server(self._settings.uri) or is_server(run.artifact_uri):
                with Path(file.name).open("rb") as body:
                    self._request("PUT", self._upload_url(run), f"/{path}", data=body)
            else:
                self._client.log_artifact(run.id, file.name, folder)

    def _upload_url(self, run: TrackedRun) -> str:
        root, settings = urlsplit(run.artifact_uri), self._settings
        if is_server(run.artifact_uri):
            check_url(run.artifact_uri, "The run's artifact location")
            return run.artifact_uri
        if root.scheme == "mlflow-artifacts" or (
            settings.artifacts != settings.uri and root.scheme not in ("", "file")
        ):
            return settings.artifact_url(quote(root.path))
        raise EvalError(
            f"The server keeps artifacts at {run.artifact_uri}, which takes no upload. Start it with "
            "--serve-artifacts, set MLFLOW_ARTIFACTS_URI, or set MLFLOW_EXPORT_ARTIFACTS=false."
        )

    def listed(self, run_id: str, folder: str) -> list[str]:
        if not is_server(uri := self._settings.uri):
            return [file.path for file in self._client.list_artifacts(run_id, folder)]
        reply = self._request("GET", uri, "/api/2.0/mlflow/artifacts/list", params={"run_id": run_id, "path": folder})
        return [file["path"] for file in reply.json().get("files", ())]

    def _request(self, method: str, base: str, path: str, **options: Any) -> Any:
        """MlflowClient's own artifact calls would send the login to whichever address a run names."""
        from mlflow.utils import credentials, rest_utils

        utils: Any = rest_utils
        login: Any = credentials.get_default_host_creds(base)  # type: ignore[no-untyped-call]
        if urlsplit(base)[:2] != urlsplit(self._settings.uri)[:2]:
            login = utils.MlflowHostCreds(base, server_cert_path=login.server_cert_path)
        reply = utils.http_request(login, path, method, **options)
        if not 200 <= reply.status_code < 300:
            raise EvalError(
                f"{method} {shown(base + path)} answered {reply.status_code}: {preview(mask(reply.text), 400)}"
            )
        return reply

    def end(self, run_id: str, status: str, at_ms: int) -> None:
        self._client.set_terminated(run_id, status, at_ms)

    def traces(self, experiment_id: str, condition: str | None, size: int) -> Iterator[Example]:
        token = None
        while True:
            page = self._client.search_traces(
                locations=[experiment_id], filter_string=condition, max_results=size, page_token=token
            )
            yield from map(_example, page)
            if not (token := page.token):
                return


def _example(trace: Any) -> Example:
    """The reference is the expectation `expected_response`, or a trace's only one; else all of them by name."""
    expected = {a.name: a.expectation.value for a in trace.info.assessments if a.expectation and a.valid is not False}
    reference = (
        next(iter(expected.values())) if len(expected) == 1 else expected.get("expected_response", expected or None)
    )
    tags = {key: value for key, value in trace.info.tags.items() if not key.startswith("mlflow.")}
    return example(
        trace.info.trace_id, loosely_parsed(trace.data.request), loosely_parsed(trace.data.response), reference, tags
    )
