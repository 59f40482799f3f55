"""Tells someone who writes an option as Veryfront or agent-evals does how it is written here."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

from vf_eval_pipeline.core.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])

_EXPORT = 'run_eval(evaluation, export=["ID"], export_context={"redaction": {...}}), or platform=EXPORTER'
_OURS = {
    "task": "eval_agent(target=FUNCTION, ...)",
    "scorers": "eval_agent(metrics=[...], ...)",
    "adapters": "run_eval(evaluation, target=FUNCTION), or target=targets.ag_ui() for a live service",
}


def _refuse_foreign(where: str, options: Mapping[str, Any]) -> None:
    advice = [f"Instead of {name}=, write {ours}." for name, ours in _OURS.items() if name in options]
    if isinstance(options.get("export"), Mapping):
        advice.append(f"Instead of export={{...}}, write {_EXPORT}.")
    if advice:
        if where.startswith("run_eval") and options.keys() & {"task", "scorers"}:
            advice.append(f"The dataset goes there too, and {where} takes what eval_agent returns.")
        raise UsageError(" ".join([f"{where} is called in another way here.", *advice]))


def in_our_spelling(function: F) -> F:
    """Checks the keywords before Python does, which would only say that our own are missing."""

    @wraps(function)
    def checked(*args: Any, **options: Any) -> Any:
        _refuse_foreign(function.__name__, options)
        return function(*args, **options)

    @wraps(function)
    async def awaited(*args: Any, **options: Any) -> Any:
        return await checked(*args, **options)

    return cast(F, awaited if inspect.iscoroutinefunction(function) else checked)
