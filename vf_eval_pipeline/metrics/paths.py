"""Dotted paths into a record, such as `metadata.expectedKnowledge`."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.factory import require, snake_case
from vf_eval_pipeline.core.record import Record

_ROOTS = ("metadata", "reference", "input", "output", "execution_input", "retrieved_context", "citations", "trace")


def reader(metric: str, option: str, path: str) -> Callable[[Record], Any]:
    """Reads the path from a record. Where it leads nowhere, the value is UNSET."""
    steps = path.split(".") if isinstance(path, str) else [""]
    root, rest = snake_case(steps[0]), steps[1:]
    wanted = 'it must be a path that starts at metadata, reference, input or output, such as "metadata.sources"'
    require(root in _ROOTS and all(steps), metric, f"{option} is {path!r:.80}; {wanted}")
    return lambda record: follow(getattr(record, root), rest)


def follow(value: Any, steps: Sequence[str]) -> Any:
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step, UNSET)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, msgspec.Struct):
            value = getattr(value, snake_case(step), UNSET)
        else:
            return UNSET
    return value
