"""Checks on what a metric's factory is given, so that a mistake shows when the file loads."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.factory import require
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.metric import is_number
from vf_eval_pipeline.metrics.matching import choices, parts


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not UNSET}


def require_amounts(metric: str, **amounts: float | None) -> None:
    for name, amount in given(**amounts).items():
        if not is_number(amount) or isinstance(amount, bool) or amount < 0:
            raise DefinitionError(f"{metric}: {name} is {amount!r:.80}; it must be a number, zero or more.")


def require_flags(metric: str, **flags: bool) -> None:
    for name, flag in flags.items():
        require(isinstance(flag, bool), metric, f"{name} is {flag!r:.80}; it must be True or False")


def require_choice(metric: str, name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise DefinitionError(f"{metric}: {name} is {value!r:.80}; it must be one of {listed}.")


def tool_name(metric: str, tool: str) -> str:
    require(isinstance(tool, str) and tool.strip(), metric, f"tool is {tool!r:.80}; it must be the tool's name")
    return tool.strip()


def compiled(metric: str, pattern: str, flags: int = 0) -> re.Pattern[str]:
    require(isinstance(pattern, str) and pattern, metric, f"pattern is {pattern!r:.80}; it must be some text")
    try:
        return re.compile(pattern, flags)
    except re.error as error:
        raise DefinitionError(f"{metric}: {pattern!r} is not a regular expression: {error}.") from error


def picker(metric: str, pattern: str) -> Callable[[str], str | None]:
    """Narrows a text to the pattern's last match: to the first group that took part in it, if there is one."""
    search = compiled(metric, pattern)

    def pick(text: str) -> str | None:
        if not (found := search.findall(text)):
            return None
        last: str = found[-1] if search.groups < 2 else next(filter(None, found[-1]), "")
        return last

    return pick


def expectation(metric: str, name: str, value: Any) -> Any:
    """An expected value as plain JSON, with each `$anyOf` in it checked."""
    value = UNSET if value is UNSET else plain(value)
    try:
        for part in parts(value):
            choices(part)
    except ValueError as error:
        raise DefinitionError(f"{metric}: {name} {error}") from error
    return value
