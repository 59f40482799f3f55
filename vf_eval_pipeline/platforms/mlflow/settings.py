"""The environment that MLflow's client runs in. It takes its settings from nowhere else."""

import math
import os
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.net.endpoint import is_loopback
from vf_eval_pipeline.platforms.sending import answer, endpoint, needed

_LOCK = threading.RLock()
_FIXED = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_HTTP_REDIRECTS": "false",  # The transport rule could not check where they lead.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_CHOOSE_CERTIFICATES = ("MLFLOW_TRACKING_INSECURE_TLS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_ARTIFACTS_PATH = "/api/2.0/mlflow-artifacts/artifacts"


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def _number(name: str, default: int) -> int:
    text = os.environ.get(f"MLFLOW_{name}", "").strip() or str(default)
    if not (text.isascii() and text.isdigit()):
        raise UsageError(f'MLFLOW_{name} is "{text}"; it must be a whole number.')
    return int(text)


class Settings:
    """What we add to MLflow's own settings: OAuth, a separate artifact server, and limits that fit a CI job."""

    def __init__(self, uri: str) -> None:
        self.uri = uri.rstrip("/") if is_server(uri) else uri
        self._timeout_s = math.ceil(_number("REQUEST_TIMEOUT_MS", 10_000) / 1000)
        self._retries, self._delay_s = _number("RETRY_ATTEMPTS", 2), _number("RETRY_DELAY_MS", 250) / 1000
        self._oauth = self.artifacts = ""
        if is_server(uri):
            self._oauth = endpoint(None, "", ["MLFLOW_OAUTH_TOKEN_URL"])
            parts, port = urlsplit(uri), _number("ARTIFACTS_PORT", 0)
            beside = f"{parts.scheme}://{parts.netloc.removesuffix(f':{parts.port}')}:{port}" if port else self.uri
            self.artifacts = endpoint(None, "", ["MLFLOW_ARTIFACTS_URI"], beside).removesuffix(_ARTIFACTS_PATH)

    def artifact_url(self, path: str) -> str:
        return f"{self.artifacts}{_ARTIFACTS_PATH}{path}"

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Puts the environment back afterwards."""
        with _LOCK:
            defaults = {name: value for name, value in self._defaults().items() if not os.environ.get(name)}
            wanted = {**defaults, **_FIXED, **self._login(), **self._no_proxy()}
            before = {name: os.environ.get(name) for name in wanted}
            _set(wanted)
            try:
                yield
            finally:
                _set(before)

    def _defaults(self) -> dict[str, str | None]:
        """Left alone, the client waits for minutes on a dead server, and for as long as a Retry-After asks."""
        return {
            "MLFLOW_ALLOW_FILE_STORE": "true",
            "MLFLOW_HTTP_REQUEST_TIMEOUT": str(self._timeout_s),
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": str(self._retries),
            "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": str(int(self._delay_s)),  # It takes only whole seconds.
            "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": str(self._delay_s),
            "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "false",
            "MLFLOW_TRACKING_SERVER_CERT_PATH": _certificates(),
        }

    def _login(self) -> dict[str, str | None]:
        """OAuth comes before a token, and a token before a password, which the client would prefer."""
        token = self._granted() if self._oauth else os.environ.get("MLFLOW_TRACKING_TOKEN", "").strip()
        return {"MLFLOW_TRACKING_TOKEN": token, "MLFLOW_TRACKING_USERNAME": None} if token else {}

    def _granted(self) -> str:
        from vf_eval_pipeline.net.http import async_client, send_sync  # Its import is slow.

        form = {"grant_type": "client_credentials"}
        form |= {"scope": scope} if (scope := os.environ.get("MLFLOW_OAUTH_SCOPE")) else {}
        auth = needed(None, "MLFLOW_OAUTH_CLIENT_ID"), needed(None, "MLFLOW_OAUTH_CLIENT_SECRET")
        reply = send_sync(
            async_client(auth=auth, timeout_s=self._timeout_s), "POST", self._oauth, data=form, resend=True
        )
        remember(token := str(answer(reply, "access_token")))
        return token

    def _no_proxy(self) -> dict[str, str]:
        """Cleartext to loopback would leave the machine through a proxy."""
        hosts = {urlsplit(url).hostname or "" for url in (self.uri, self.artifacts) if is_server(url)}
        local = sorted(filter(is_loopback, hosts))
        listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        return {"no_proxy": ",".join(filter(None, [listed, *local]))} if local and listed != "*" else {}


def _certificates() -> str | None:
    """Those that every other request trusts, unless the client is told of others."""
    if any(os.environ.get(name, "").lower() not in ("", "0", "false") for name in _CHOOSE_CERTIFICATES):
        return None
    return os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or ssl.get_default_verify_paths().cafile


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
