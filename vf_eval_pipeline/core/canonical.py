"""Canonical JSON: the one spelling of a value, which decides equality and the dataset hash.

It is what JavaScript's JSON.stringify gives for sorted keys, except that integers keep every digit.
"""

import math
from functools import lru_cache
from json.encoder import encode_basestring as _quoted
from typing import Any

from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.limits import MAX_NESTING

_LARGEST_INDEX = 2**32 - 2


def canonical(value: Any, depth: int = 0) -> str:
    """Raises ValueError for NaN, infinity, and nesting past the limit."""
    kind = type(value)
    if kind is str:
        return _quoted(value)
    if kind is dict or kind is list:
        depth += 1
        if depth > MAX_NESTING:
            raise ValueError(f"the value is nested more than {MAX_NESTING} levels deep")
        if kind is list:
            return f"[{','.join([canonical(item, depth) for item in value])}]"
        members = [name + canonical(value[key], depth) for key, name in _ordered(*value)]
        return f"{{{','.join(members)}}}"
    if kind is int:
        return str(value)
    if kind is bool:
        return "true" if value else "false"
    if value is None:
        return "null"
    if isinstance(value, float):
        return _number(float(value))
    return canonical(plain(value), depth)


def utf8(text: str) -> bytes:
    """Canonical text as bytes; half a surrogate pair becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


@lru_cache(maxsize=512, typed=True)
def _ordered(*keys: Any) -> list[tuple[Any, str]]:
    return [(key, f"{_quoted(str(key))}:") for key in sorted(keys, key=_rank)]


def _rank(key: Any) -> tuple[int, bytes]:
    name = str(key)
    if len(name) <= 10 and name.isascii() and name.isdigit() and str(int(name)) == name:
        return min(int(name), _LARGEST_INDEX + 1), name.encode("utf-16-be")
    return _LARGEST_INDEX + 1, name.encode("utf-16-be", "surrogatepass")


def _number(value: float) -> str:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a JSON number")
    if value == 0:
        return "0"
    digits, _, exponent = repr(value).partition("e")
    if not exponent:
        return digits.removesuffix(".0")
    power = int(exponent)
    if not -7 < power < 21:
        return f"{digits}e{power:+}"
    sign, digits = "-" * (value < 0), digits.lstrip("-").replace(".", "")
    return sign + (digits.ljust(power + 1, "0") if power > 0 else f"0.{'0' * (-power - 1)}{digits}")


def equal(left: Any, right: Any) -> bool:
    """JSON equality: 1 equals 1.0, true does not equal 1, and an overflowed number equals nothing."""
    try:
        return canonical(left) == canonical(right)
    except ValueError:
        return False


def text_of(value: Any) -> str:
    """A string itself, an object's `text` or `output` string, else canonical JSON."""
    if type(value) is dict:
        text = value.get("text")
        if type(text) is str or type(text := value.get("output")) is str:
            return text
    return value if isinstance(value, str) else canonical(value)
