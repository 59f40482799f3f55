"""Strict JSON for everything that we store or send."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from itertools import accumulate
from typing import Any

import msgspec

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.limits import MAX_NESTING, MAX_OUTPUT_BYTES, MIB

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


def _as_answer(value: object) -> object:
    """In an answer, an object's `repr` would be scored as if the target had said it."""
    builtin = _as_builtin(value)
    if isinstance(builtin, str) and not any("__str__" in vars(base) for base in type(value).__mro__[:-1]):
        raise EvalError(
            f"The output has a value of type {type(value).__name__}, which we cannot read. "
            "Return text, a JSON value, messages or a Result."
        )
    return builtin


_AWKWARD = (
    UnicodeEncodeError,
    TypeError,
    RecursionError,
)  # A key that JSON has no form for gives either of the last two.
_encoder = msgspec.json.Encoder(enc_hook=_as_builtin)
_answer_encoder = msgspec.json.Encoder(enc_hook=_as_answer)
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
    if isinstance(value, msgspec.Struct):
        mended = {
            name: _mended(item) for name, item in msgspec.structs.asdict(value).items() if item is not msgspec.UNSET
        }
        return msgspec.structs.replace(value, **mended)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _mended(getattr(value, field.name)) for field in fields(value)}
    return _mended(msgspec.to_builtins(value, enc_hook=_as_builtin))


def encode(value: Any, encoder: msgspec.json.Encoder = _encoder) -> bytes:
    """Compact UTF-8 JSON. NaN and infinity become null."""
    try:
        return encoder.encode(value)
    except _AWKWARD:
        return _encoder.encode(_mended(value))


def encode_lines(values: list[Any]) -> bytes:
    try:
        return _encoder.encode_lines(values)
    except _AWKWARD:
        return _encoder.encode_lines(_mended(values))


def dumps(value: Any, *, indent: int = 0) -> str:
    data = encode(value)
    return (msgspec.json.format(data, indent=indent) if indent else data).decode()


def plain(value: Any) -> Any:
    """The value as it reads back from JSON: dicts, lists, strings, numbers, booleans and None."""
    return decode(encode(value))


def checked_json(value: Any, what: str) -> str:
    """A user's value as JSON that can be stored and read back. Raises EvalError, with the cause, if it cannot be."""
    try:
        data = encode(value, _answer_encoder if what == "output" else _encoder)
    except RecursionError:
        raise EvalError(f"The {what} contains itself, or is nested far too deeply.") from None
    if len(data) > MAX_OUTPUT_BYTES:
        raise EvalError(f"The {what} has {len(data) / MIB:,.0f} MiB; the limit is {MAX_OUTPUT_BYTES // MIB} MiB.")
    text = data.decode()
    if len(text) > 2 * MAX_NESTING and nested_deeper_than(text, MAX_NESTING):
        raise EvalError(f"The {what} is nested more than {MAX_NESTING} levels deep.")
    return text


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
