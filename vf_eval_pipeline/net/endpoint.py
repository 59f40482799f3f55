"""The transport rule: data leaves this machine encrypted, or not at all. Nothing switches it off."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from vf_eval_pipeline.core.errors import UnsafeEndpointError
from vf_eval_pipeline.core.secrets import MASK, mask
from vf_eval_pipeline.core.text import printable

_DRIVE = re.compile(r"[A-Za-z]:(\\|/(?!/))")
_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")
_AMBIGUOUS = re.compile(r"[\\\x00-\x20\x7f]")  # Parsers disagree on which host follows one of these.
_PASSWORD = re.compile(r"^((?:[^:/@]*:/+)?[^:/@]*:)(?!/+[^:]*$).*@", re.S)
_QUERY_SECRET = re.compile(r"((?:password|passwd|pwd|secret|token|key)=)[^&;]*", re.I)


def check_endpoint(value: str | None, setting: str) -> None:
    """Accepts TLS, cleartext to loopback, local stores and paths, Databricks profiles, and no value at all."""
    if value and (fault := _fault(value.strip())):
        raise UnsafeEndpointError(f'{setting} is "{shown(value)}", which {fault}')


def check_url(value: str, setting: str) -> None:
    """The transport rule, for a setting that must be the address of an HTTP server."""
    check_endpoint(value, setting)
    if not value.lower().startswith(("http://", "https://")):
        raise UnsafeEndpointError(f'{setting} is "{shown(value)}", which is no web address. Start it with https://.')


def is_loopback(host: str | None) -> bool:
    """Decided from the text alone: a name may resolve elsewhere tomorrow."""
    if host == "localhost":
        return True
    try:
        address = ip_address(host or "")
    except ValueError:
        return False
    return address.is_loopback if address.version == 4 else int(address) == 1


def shown(value: str) -> str:
    """An endpoint without its password, for messages and for the store."""
    return printable(mask(_QUERY_SECRET.sub(rf"\1{MASK}", _PASSWORD.sub(rf"\1{MASK}@", value))))


def _fault(value: str) -> str | None:
    if not (match := _SCHEME.match(value)):
        first = re.split(r"[/\\]", value, maxsplit=1)[0]
        if not value.startswith("//") and (_DRIVE.match(value) or ":" not in first):
            return None
        return "has no scheme that says how data would travel. Write it out, as in http://localhost:5000."
    scheme = match[1].lower()
    if scheme in ("file", "sqlite", "databricks"):
        return None
    if scheme not in ("https", "wss", "http", "ws"):
        return f"has a scheme that is not known to be encrypted ({scheme}). Use https://, or a local path."
    try:
        parts = urlsplit(value)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or _AMBIGUOUS.search(re.split("[/?#]", value[match.end() :], maxsplit=1)[0]):
        return "is not a well-formed URL. Check its host and port."
    if scheme in ("http", "ws") and not is_loopback(host):
        return f"would send data unencrypted. Use {scheme}s://; {scheme}:// is only for localhost, 127.x.x.x and [::1]."
    return None
