"""Keeps keys and tokens out of error texts, which often echo a request."""

import re
from collections.abc import Mapping

MASK = "***"
_SHORTEST = 8  # Masking a shorter value would mangle ordinary words.
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_ID)?$", re.I)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]*@")
_BEARER = re.compile(r"\b(Bearer )[\w.~+/=-]{16,}")

_known: tuple[str, ...] = ()


def remember(*values: str | None) -> None:
    """Mask these values in every later message."""
    global _known
    fresh = {value for value in values if value and len(value) >= _SHORTEST}
    _known = tuple(sorted(fresh.union(_known), key=len, reverse=True))


def remember_environment(environ: Mapping[str, str]) -> None:
    remember(*(value for name, value in environ.items() if _SECRET_NAME.search(name)))


def mask(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MASK)
    return _BEARER.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}@", text))
