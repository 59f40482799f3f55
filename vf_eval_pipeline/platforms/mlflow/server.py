"""A tracking server, through its REST API, so that every request obeys our transport rule and time limits."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from vf_eval_pipeline.core.errors import EvalError, UsageError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.net.http import HttpError, async_client, send_sync
from vf_eval_pipeline.net.retry import Patience
from vf_eval_pipeline.platforms.mlflow.facts import EXPORT_ID
from vf_eval_pipeline.platforms.mlflow.tracking import Experiment, TrackedRun
from vf_eval_pipeline.platforms.sending import Spooled, answer, endpoint, needed

_PROXY = "/api/2.0/mlflow-artifacts/artifacts"
_UPLOAD_S = 900


def _number(name: str, default: int) -> int:
    text = os.environ.get(f"MLFLOW_{name}", "").strip() or str(default)
    if not (text.isascii() and text.isdigit()):
        raise UsageError(f'MLFLOW_{name} is "{text}"; it must be a whole number.')
    return int(text)


def _pairs(values: Mapping[str, Any]) -> list[Wire]:
    return [{"key": key, "value": value} for key, value in values.items()]


def _run(wire: Wire) -> TrackedRun:
    logged = {param["key"] for param in wire.get("data", {}).get("params", ())}
    return TrackedRun(wire["info"]["run_id"], wire["info"].get("artifact_uri", ""), logged)


class Server:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._timeout_s = _number("REQUEST_TIMEOUT_MS", 10_000) / 1000
        self._patience = Patience(_number("RETRY_ATTEMPTS", 2) + 1, _number("RETRY_DELAY_MS", 250) / 1000)
        self._client = async_client(timeout_s=self._timeout_s)
        self._oauth = endpoint(None, "", ["MLFLOW_OAUTH_TOKEN_URL"])
        self._token, self._expires = "", 0.0
        parts, port = urlsplit(self.url), _number("ARTIFACTS_PORT", 0)
        beside = f"{parts.scheme}://{parts.netloc.removesuffix(f':{parts.port}')}:{port}" if port else self.url
        self._artifacts = endpoint(None, "", ["MLFLOW_ARTIFACTS_URI"], beside).removesuffix(_PROXY)

    def token(self) -> str | None:
        """OAuth's if that is set up, else MLFLOW_TRACKING_TOKEN."""
        if not self._oauth:
            return os.environ.get("MLFLOW_TRACKING_TOKEN", "").strip() or None
        if time.monotonic() >= self._expires:
            form = {"grant_type": "client_credentials"}
            form |= {"scope": scope} if (scope := os.environ.get("MLFLOW_OAUTH_SCOPE")) else {}
            auth = needed(None, "MLFLOW_OAUTH_CLIENT_ID"), needed(None, "MLFLOW_OAUTH_CLIENT_SECRET")
            client = async_client(auth=auth, timeout_s=self._timeout_s)
            reply = send_sync(client, "POST", self._oauth, data=form, resend=True, patience=self._patience)
            remember(token := answer(reply, "access_token"))
            self._token, self._expires = token, time.monotonic() + float(answer(reply).get("expires_in", 300)) * 0.9
        return self._token

    def _credentials(self) -> dict[str, str]:
        if token := self.token():
            return {"authorization": f"Bearer {token}"}
        user, password = (os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("USERNAME", "PASSWORD"))
        return {"authorization": async_client(auth=(user, password)).headers["authorization"]} if user else {}

    def _ask(self, method: str, path: str, body: Wire, *, resend: bool = True) -> httpx.Response:
        given: Wire = {"params" if method == "GET" else "json": body, "headers": self._credentials()}
        url = f"{self.url}/api/2.0/mlflow/{path}"
        return send_sync(self._client, method, url, resend=resend, patience=self._patience, **given)

    def experiment(self, name: str) -> Experiment | None:
        try:
            found = answer(self._ask("GET", "experiments/get-by-name", {"experiment_name": name}), "experiment")
        except HttpError as error:
            if "RESOURCE_DOES_NOT_EXIST" in error.body:
                return None
            raise
        return Experiment(found["experiment_id"], found.get("lifecycle_stage") == "deleted")

    def create_experiment(self, name: str) -> None:
        self._ask("POST", "experiments/create", {"name": name}, resend=False)

    def find_run(self, experiment_id: str, export_id: str) -> TrackedRun | None:
        query = {"experiment_ids": [experiment_id], "filter": f"tags.`{EXPORT_ID}` = '{export_id}'", "max_results": 1}
        return next(map(_run, answer(self._ask("POST", "runs/search", query)).get("runs", ())), None)

    def create_run(self, experiment_id: str, name: str, started_ms: int, tags: Mapping[str, str]) -> TrackedRun:
        body = {"experiment_id": experiment_id, "run_name": name, "start_time": started_ms, "tags": _pairs(tags)}
        return _run(answer(self._ask("POST", "runs/create", body, resend=False), "run"))

    def log(
        self, run_id: str, metrics: Mapping[str, float], params: Mapping[str, str], tags: Mapping[str, str], at_ms: int
    ) -> None:
        """MLflow adds nothing for a batch that it has already."""
        timed = [{**pair, "timestamp": at_ms, "step": 0} for pair in _pairs(metrics)]
        self._ask(
            "POST",
            "runs/log-batch",
            {"run_id": run_id, "metrics": timed, "params": _pairs(params), "tags": _pairs(tags)},
        )

    def upload(self, run: TrackedRun, path: str, chunks: Iterable[bytes]) -> None:
        root = urlsplit(run.artifact_uri)
        if root.scheme in ("http", "https"):
            url = f"{run.artifact_uri.rstrip('/')}/{path}"
        elif root.scheme == "mlflow-artifacts" or (self._artifacts != self.url and root.scheme not in ("", "file")):
            url = f"{self._artifacts}{_PROXY}{quote(root.path.rstrip('/'))}/{path}"
        else:
            raise EvalError(
                f"The server keeps artifacts at {run.artifact_uri}, which takes no upload. Start it with "
                "--serve-artifacts, set MLFLOW_ARTIFACTS_URI, or set MLFLOW_EXPORT_ARTIFACTS=false."
            )
        own = self._credentials() if urlsplit(url)[:2] == urlsplit(self.url)[:2] else {}
        with closing(Spooled(chunks, "application/octet-stream")) as body:
            given: Wire = {"content": body, "headers": body.headers | own, "patience": self._patience}
            # A megabyte a second is slow enough for any link, and bounds a server that stops reading.
            deadline = min(_UPLOAD_S, 3 * self._timeout_s + int(body.headers["content-length"]) / 1e6)
            send_sync(self._client, "PUT", url, resend=True, deadline_s=deadline, **given)

    def listed(self, run_id: str, folder: str) -> list[str]:
        reply = self._ask("GET", "artifacts/list", {"run_id": run_id, "path": folder})
        return [file["path"] for file in answer(reply).get("files", ())]

    def end(self, run_id: str, status: str, at_ms: int, *, once: bool = False) -> None:
        self._ask("POST", "runs/update", {"run_id": run_id, "status": status, "end_time": at_ms}, resend=not once)
