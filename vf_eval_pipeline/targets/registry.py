"""`@agent` and `@tool`: names for functions."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from vf_eval_pipeline.core.record import TargetKind

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__vf_eval_names__"
_latest: dict[tuple[TargetKind, str], Any] = {}


class _Decorator:
    """Registers a function under its own name, or under `name`. The function is returned unchanged."""

    def __init__(self, kind: TargetKind) -> None:
        self._kind: TargetKind = kind

    @overload
    def __call__(self, function: F, /, *, name: str | None = None) -> F: ...
    @overload
    def __call__(self, function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
    def __call__(self, function: Any = None, /, *, name: str | None = None) -> Any:
        if function is None or isinstance(function, str):
            return lambda later: self(later, name=name or function)
        key = (self._kind, name or function.__name__)
        setattr(function, _MARK, (*names_of(function), key))
        _latest[key] = function
        return function


agent = _Decorator("agent")
tool = _Decorator("tool")


def names_of(value: object) -> tuple[tuple[TargetKind, str], ...]:
    # Some objects answer to any attribute, so only the instance's own count.
    names: tuple[tuple[TargetKind, str], ...] = getattr(value, "__dict__", {}).get(_MARK, ())
    return names


def registered(kind: TargetKind) -> dict[str, Any]:
    """Everything registered in this process; of two with one name, the later."""
    return {name: function for (of_kind, name), function in _latest.items() if of_kind == kind}
