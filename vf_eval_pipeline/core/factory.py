"""Readable errors for the functions that an eval file calls to declare metrics and judges."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from vf_eval_pipeline.core.errors import DefinitionError, suggest

P = ParamSpec("P")
T = TypeVar("T")


def require(condition: object, where: str, message: str) -> None:
    if not condition:
        raise DefinitionError(f"{where}: {message}.")


def snake_case(name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])|-", "_", name).lower()


def factory(title: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A call with wrong arguments raises a DefinitionError that names the right ones."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except TypeError:
                if mistake := _mistake(inspect.signature(function), args, kwargs):
                    raise DefinitionError(f"{title} {mistake}") from None
                raise

        return checked

    return decorate


def _mistake(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        parameters = [p for p in signature.parameters.values() if p.kind not in (p.POSITIONAL_ONLY, p.VAR_KEYWORD)]
    else:
        return None
    names = [p.name for p in parameters if p.name != "self"]
    if not names:
        return "takes no options."
    if unknown := [name for name in kwargs if name not in names]:
        return f'has no option "{unknown[0]}". {suggest(snake_case(unknown[0]), names)}'
    if missing := [f"{p.name}=" for p in parameters[len(args) :] if p.default is p.empty and p.name not in kwargs]:
        return f"needs {' and '.join(missing)}."
    return f"takes its options by name: {', '.join(f'{name}=' for name in names)}."


def accepts(function: Callable[..., Any], *args: Any, **kwargs: Any) -> bool:
    """Whether a user's function can be called this way, as far as its signature tells."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return True
