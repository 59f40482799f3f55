"""The transport rule for object stores, whose address may be overridden in the URL or in their client's settings."""

import configparser
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from vf_eval_pipeline.core.errors import UnsafeEndpointError
from vf_eval_pipeline.core.secrets import MASK, remember
from vf_eval_pipeline.net.endpoint import check_url, shown

_S3, _GOOGLE, _AZURE = ("s3",), ("gs", "gcs"), ("abfs", "abfss")
_SIGNATURE = re.compile(r"(?<=\bsig=)[^&]+")  # The secret part of an Azure access token.


def check_location(location: str, environ: Mapping[str, str]) -> None:
    """Raises UnsafeEndpointError if results would travel unencrypted. Opens no connection."""
    kind, _, rest = location.partition("://")
    if kind not in (*_S3, *_GOOGLE, *_AZURE):
        raise UnsafeEndpointError(
            f'The store is "{shown(location)}". Name a folder, or an object store as s3://, gs:// or abfss://.'
        )
    options = parse_qsl(rest.partition("?")[2])

    def values(name: str) -> list[str]:
        return [value for key, value in options if key == name]

    if kind in _AZURE:
        if any(value.lower() not in ("true", "1") for value in values("enable_tls")):
            check_url(f"http://{rest.partition('?')[0]}", "The store")
        return
    endpoints = [("The store's endpoint_override", value) for value in values("endpoint_override")]
    if kind in _GOOGLE:  # Google's client lets these win over the URL.
        endpoints += _variables(environ, "CLOUD_STORAGE_EMULATOR_ENDPOINT", "CLOUD_STORAGE_TESTBENCH_ENDPOINT")
    elif not endpoints:
        endpoints = _variables(environ, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")[:1] or list(_profile(environ))
    for scheme in values("scheme") or ["https"]:
        if scheme != "https" and not endpoints:
            raise UnsafeEndpointError(f"The store has scheme={scheme}, which would send data unencrypted. Remove it.")
        for setting, endpoint in endpoints:
            check_url(endpoint if "://" in endpoint else f"{scheme}://{endpoint}", setting)


def without_secrets(location: str) -> str:
    """The same text in every process, since it also names the journal's folder. Its secrets are masked from now on."""
    kind, _, rest = location.partition("://")
    address, mark, query = rest.partition("?")
    user, _, place = address.rpartition("@")
    if ":" in user:
        secret = user.partition(":")[2]
        remember(secret, unquote(secret))
        address = place if kind in _S3 else f"{user.partition(':')[0]}@{place}"
    remember(*_SIGNATURE.findall(query))
    return f"{kind}://{address}{mark}{_SIGNATURE.sub(MASK, query)}"


def _variables(environ: Mapping[str, str], *names: str) -> list[tuple[str, str]]:
    return [(name, environ[name]) for name in names if environ.get(name)]


def _profile(environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The S3 endpoints that the active profile of AWS's config file names."""
    path = Path(environ.get("AWS_CONFIG_FILE") or "~/.aws/config").expanduser()
    config = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        config.read(path)
    name = environ.get("AWS_DEFAULT_PROFILE") or environ.get("AWS_PROFILE") or "default"
    for section in (name, f"profile {name}"):
        s3 = config.get(f"services {config.get(section, 'services', fallback='')}", "s3", fallback="")
        nested = [line.partition("=")[2] for line in s3.splitlines() if line.startswith("endpoint_url")]
        for endpoint in filter(None, nested or [config.get(section, "endpoint_url", fallback="")]):
            yield f"endpoint_url in {path}", endpoint.strip()
