"""How an input reaches a function's parameters."""

import inspect
from collections.abc import Callable
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.metric import is_async

_P = inspect.Parameter


class Function:
    """A user's function, inspected once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.name: str = getattr(function, "__name__", None) or type(function).__name__
        self.is_async = is_async(function) or inspect.isasyncgenfunction(function)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some built-ins have no signature.
            parameters = [_P("input", _P.POSITIONAL_ONLY)]
        self.wants_ctx = any(p.name == "ctx" for p in parameters)
        self._own = [p for p in parameters if p.name != "ctx" and p.kind is not _P.VAR_KEYWORD]
        self._takes_any_key = any(p.kind is _P.VAR_KEYWORD for p in parameters)
        first = self._own[0] if self._own else None
        by_position = first is not None and first is parameters[0] and first.kind is not _P.KEYWORD_ONLY
        self._keyword = first.name if first and not by_position else None

    def require_one_input(self) -> None:
        needed = [p.name for p in self._own[1:] if p.default is _P.empty and p.kind is not _P.VAR_POSITIONAL]
        if needed:
            raise DefinitionError(
                f"{self.name} also needs {', '.join(needed)}. An agent takes the input, and `ctx` if it wants it."
            )

    def with_value(self, value: Any, ctx: object) -> Any:
        """The first parameter gets the whole input."""
        if self._keyword or not self._own:
            return self.with_keywords({self._keyword: value} if self._keyword else {}, ctx)
        return self._function(value, ctx=ctx) if self.wants_ctx else self._function(value)

    def with_keywords(self, keywords: dict[str, Any], ctx: object) -> Any:
        return self._function(**keywords, ctx=ctx) if self.wants_ctx else self._function(**keywords)

    def as_tool(self, value: Any, ctx: object) -> Any:
        """The input's keys are the arguments, unless the only parameter is not one of them."""
        if not isinstance(value, dict):
            return self.with_value(value, ctx)
        if len(self._own) == 1 and not self._takes_any_key and self._own[0].name not in value:
            optional_and_unset = not value and self._own[0].default is not _P.empty
            if not optional_and_unset:
                return self.with_value(value, ctx)
        return self.with_keywords(value, ctx)
