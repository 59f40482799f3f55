"""MLflow's own client: for local stores and Databricks, and for reading traces."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.platforms.mlflow.facts import EXPORT_ID
from vf_eval_pipeline.platforms.mlflow.tracking import Experiment, TrackedRun
from vf_eval_pipeline.platforms.pulled import example
from vf_eval_pipeline.targets.messages import loosely_parsed

_LOCK = threading.RLock()
_DEFAULTS = {
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}
_FIXED = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_HTTP_REDIRECTS": "false"}


@contextmanager
def opened(uri: str, token: str | None = None) -> Iterator["Library"]:
    """The client takes its settings only from the environment, which is put back afterwards."""
    with _LOCK:
        wanted = {name: os.environ.get(name, value) for name, value in _DEFAULTS.items()} | _FIXED
        wanted |= {"MLFLOW_TRACKING_TOKEN": token} if token else {}
        before = {name: os.environ.pop(name, None) for name in wanted}
        os.environ.update(wanted)
        try:
            yield Library(uri)
        except EvalError:
            raise
        except Exception as error:
            raise EvalError(f"MLflow failed: {describe(error)}") from error
        finally:
            for name, value in before.items():
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})


def _run(run: Any) -> TrackedRun:
    return TrackedRun(run.info.run_id, run.info.artifact_uri, set(run.data.params))


class Library:
    def __init__(self, uri: str) -> None:
        from mlflow import MlflowClient

        self._client: Any = MlflowClient(uri)

    def experiment(self, name: str) -> Experiment | None:
        found = self._client.get_experiment_by_name(name)
        return Experiment(found.experiment_id, found.lifecycle_stage == "deleted") if found else None

    def create_experiment(self, name: str) -> None:
        self._client.create_experiment(name)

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
            self._client.log_artifact(run.id, file.name, folder)

    def listed(self, run_id: str, folder: str) -> list[str]:
        return [file.path for file in self._client.list_artifacts(run_id, folder)]

    def end(self, run_id: str, status: str, at_ms: int, *, once: bool = False) -> None:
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
