"""Strict JSON for everything that we store or send."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import msgspec

Wire = dict[str, Any]


def _as_builtin(value: object) -> object:
    """Stands in for a value that JSON has no form for, so that a paid output is never dropped."""
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json")
    if as_list := getattr(value, "tolist", None):
        return as_list()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Iterable) and hasattr(value, "__len__"):
        return list(value)
    return str(value)


_encoder = msgspec.json.Encoder(enc_hook=_as_builtin)
decode = msgspec.json.Decoder().decode


def well_formed(text: str) -> str:
    """Replaces half a surrogate pair, which UTF-8 cannot hold, by U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {well_formed(str(key)): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return _mended(msgspec.to_builtins(value, enc_hook=_as_builtin))


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. NaN and infinity become null."""
    try:
        return _encoder.encode(value)
    except (UnicodeEncodeError, TypeError):
        return _encoder.encode(_mended(value))


def encode_lines(values: list[Any]) -> bytes:
    try:
        return _encoder.encode_lines(values)
    except (UnicodeEncodeError, TypeError):
        return _encoder.encode_lines(_mended(values))


def dumps(value: Any, *, indent: int = 0) -> str:
    data = encode(value)
    return (msgspec.json.format(data, indent=indent) if indent else data).decode()


def plain(value: Any) -> Any:
    """The value as it reads back from JSON: dicts, lists, strings, numbers, booleans and None."""
    return decode(encode(value))


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON; write null")


def parse(text: str) -> Any:
    """Reads JSON that someone else wrote. Raises ValueError, with a position where there is one."""
    try:
        return decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError:
        # The standard parser accepts half a surrogate pair, which is valid JSON, and words errors better.
        return json.loads(text, parse_constant=_refuse)


_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_BRACKET = re.compile(r"[\[\]{}]")


def nested_deeper_than(text: str, limit: int) -> bool:
    if text.count("[") + text.count("{") <= limit:
        return False
    steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(_STRING.sub("", text)))
    return max(accumulate(steps), default=0) > limit
