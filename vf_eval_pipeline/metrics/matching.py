"""Whether a JSON value is what was expected. `{"$anyOf": [...]}` stands for any one of several values."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, Literal

from vf_eval_pipeline.core.canonical import equal

Match = Literal["partial", "exact"]

ANY_OF = "$anyOf"


def choices(expected: Any) -> list[Any] | None:
    """The acceptable values, if `expected` lists some. Raises ValueError if it does so wrongly."""
    if type(expected) is not dict or ANY_OF not in expected:
        return None
    listed = expected[ANY_OF]
    if len(expected) > 1 or not (isinstance(listed, list) and listed):
        raise ValueError(f'has {expected!r:.80}; write {{"{ANY_OF}": [...]}} with at least one value and no other key.')
    return listed


def fits(expected: Any, actual: Any, partial: bool) -> bool:
    """Under `partial`, objects may have more keys than expected. A list never has more items."""
    kind = type(expected)
    if kind is dict:
        if ANY_OF in expected:
            return any(fits(one, actual, partial) for one in choices(expected) or ())
        if type(actual) is not dict or not (partial or len(actual) == len(expected)):
            return False
        for key, item in expected.items():  # noqa: SIM110 (a generator takes twice as long)
            if key not in actual or not fits(item, actual[key], partial):
                return False
        return True
    if kind is list:
        same_length = type(actual) is list and len(actual) == len(expected)
        return same_length and all(map(fits, expected, actual, repeat(partial)))
    return expected == actual if kind is str else equal(expected, actual)


def difference(expected: Any, actual: Any, partial: bool, path: str = "") -> str:
    """Names the first place where a value does not fit."""
    if isinstance(expected, dict) and isinstance(actual, dict) and not choices(expected):
        for key in expected if partial else {**expected, **actual}:
            if key not in actual or key not in expected:
                return f"{path}{key} is {'missing' if key in expected else 'not expected'}."
            if not fits(expected[key], actual[key], partial):
                return difference(expected[key], actual[key], partial, f"{path}{key}.")
    where = f" at {path[:-1]}" if path else ""
    return f"Expected {expected!r:.80}{where}, got {actual!r:.80}."


def parts(value: Any) -> Iterator[Any]:
    """The value, and every value inside it."""
    pending = [value]
    for item in pending:
        yield item
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item


def holds_list(value: Any) -> bool:
    return any(type(part) is list for part in parts(value))
