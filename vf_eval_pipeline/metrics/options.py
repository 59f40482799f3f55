"""Checks on what a metric's factory is given, so that a mistake shows when the file loads."""

from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.metric import is_number


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not UNSET}


def require(condition: object, metric: str, message: str) -> None:
    if not condition:
        raise DefinitionError(f"{metric}: {message}.")


def require_amounts(metric: str, **amounts: float | None) -> None:
    for name, amount in given(**amounts).items():
        fits = is_number(amount) and not isinstance(amount, bool) and amount >= 0
        require(fits, metric, f"{name} is {amount!r}; it must be a number, zero or more")


def tool_name(metric: str, tool: str) -> str:
    require(isinstance(tool, str) and tool.strip(), metric, f"tool is {tool!r}; it must be the tool's name")
    return tool.strip()
