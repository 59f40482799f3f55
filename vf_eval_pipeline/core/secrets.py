"""Keeps keys and tokens out of what we store and show. Errors often echo a request, and outputs can too."""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
_SHORTEST = 8  # Masking a shorter value would mangle ordinary words.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"(api|access|secret|private)?key|apikeys|pat|pass|authorization|cookie|credentials?"
    r"|[a-z]*(apikey|token|secret|password|passwd|passphrase)"
)
# With one of these before or after the word, the name is a setting: MAX_TOKEN, sort_key, TOKEN_URL, API_KEY_FILE.
_SETTING_BEFORE = re.compile(r"max|min|sort|cache|partition|metadata|answer|input|output|stop|eos|bos|pad")
_SETTING_AFTER = re.compile(
    r"limit|budget|count|length|size|ttl|rate|score|threshold|file|path|dir|url|uri|endpoint"
    r"|name|header|field|column|prefix|type|mode|enabled|error"
)

_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^\s/]*)@")
_ADDRESS_NAME = re.compile(r"UR[LI]|DSN|PROXY|CONN|ENDPOINT|BROKER", re.I)
_SCHEME = re.compile(r"\b(Bearer )[\w.~+/=-]{16,}")
_QUERY = re.compile(r"(?<=[?&])(?P<before>(?P<name>[\w.-]{1,64})=)(?P<value>[^\s&#\"'\\<>)]+)")
# As in `x-api-key: V`, `"api_key": "V"`, `token=V` and `(b'authorization', b'Basic V')`.
_LABELLED = re.compile(
    r"(?<![\w-])(?P<before>(?P<name>[\w-]{0,40}?(?:key|token|secret|pass|pat|auth|cookie|credential)[\w-]{0,40}+)"
    r"""(?:\\?["']? ?[:=] ?|["'], ?)(?:b?\\?["'])?(?:(?:Basic|Bearer|Token) )?)(?P<value>[\w.~+/=%-]{8,})""",
    re.I,
)

_known: tuple[str, ...] = ()
_telling: dict[str, str] = {}  # Those that no answer holds by chance, each with its spelling in JSON.


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, header or argument of this name holds a credential.

    True for `GITHUB_PAT`, `OPENAI_KEY_PROD` and `x-api-key`; false for `max_tokens`, `KEYWORDS` and `TOKEN_URL`.
    """
    words = [word.lower() for word in _WORD.findall(name)]
    return words[-1:] == ["auth"] or any(
        _SECRET_WORD.fullmatch(word)
        and not (at and _SETTING_BEFORE.fullmatch(words[at - 1]))
        and not any(map(_SETTING_AFTER.fullmatch, words[at + 1 :]))
        and (word != "pass" or 0 < at == len(words) - 1)
        for at, word in enumerate(words)
    )


def remember(*values: str | None) -> None:
    """Mask these values in every later message, also where a URL spells them."""
    global _known, _telling
    fresh = {value.strip() for value in values if value and len(value.strip()) >= _SHORTEST}.difference(_known)
    if fresh:
        raw = [value.encode(errors="replace") for value in fresh]
        fresh.update(*((quote(value), quote(value, safe=""), quote_plus(value)) for value in raw))
        _known = tuple(sorted(fresh.union(_known), key=len, reverse=True))
        _telling = {key: json.dumps(key, ensure_ascii=False)[1:-1] for key in _known if not _is_ordinary(key)}


def remember_environment(environ: Mapping[str, str]) -> None:
    """Remembers each variable that is named as a key, and the password in each that is named as an address."""
    names = list(environ)
    addresses = (_URL_PASSWORD.search(environ.get(name, "")) for name in filter(_ADDRESS_NAME.search, names))
    remember(*(found[2] for found in addresses if found and not _is_ordinary(found[2])))
    remember(*(environ.get(name) for name in names if is_secret_name(name)))


def mask(text: str) -> str:
    """A message without the keys that we know, or that it labels as keys."""
    remember_environment(os.environ)  # A target may set its key while it runs.
    for secret in _known:
        text = text.replace(secret, MASK)
    text = _SCHEME.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}@", text))
    return _LABELLED.sub(_labelled, _QUERY.sub(_in_query, text))


def holds_key(document: str) -> bool:
    """Whether a JSON text has a key that we know."""
    for spelling in _telling.values():  # noqa: SIM110 - twice as fast as `any`.
        if spelling in document:
            return True
    return False


def without_keys(value: Any) -> Any:
    """A JSON value with the keys that we know masked. It is to be scored, so nothing is masked on a guess."""
    if isinstance(value, str):
        for secret in _telling:
            value = value.replace(secret, MASK)
    elif isinstance(value, dict):
        return {without_keys(name): without_keys(item) for name, item in value.items()}
    return [*map(without_keys, value)] if isinstance(value, list) else value


def _in_query(found: re.Match[str]) -> str:
    signs = found["name"].lower().endswith(("sig", "signature"))
    return found["before"] + MASK if signs or is_secret_name(found["name"]) else found[0]


def _labelled(found: re.Match[str]) -> str:
    name, value = found["name"], found["value"]
    prose = name.lower() in ("key", "token") and _is_ordinary(value)  # As in "missing key: customer_id".
    return found["before"] + MASK if is_secret_name(name) and not prose and not value.isdigit() else found[0]


def _is_ordinary(value: str) -> bool:
    """Whether this could as well be a word or a number."""
    return len(value) < 16 and (value.replace("_", "").isalpha() or value.isdigit())
