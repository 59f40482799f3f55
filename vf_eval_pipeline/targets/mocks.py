"""`mock_tools`: the tools of one call, and no others."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vf_eval_pipeline.core.call import off_the_clock
from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.targets.context import Context

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "object"}


def mocks_for(mock_tools: MockTools, example: Example, ctx: Context) -> Mapping[str, Any]:
    """A resolver is given `example` and `repetition`, whichever it names."""
    if isinstance(mock_tools, Mapping):
        return mock_tools
    names = inspect.signature(mock_tools).parameters
    offered = {"example": ctx.whole(example) if "example" in names else None, "repetition": ctx.repetition}
    with off_the_clock():
        mocks = mock_tools(**{name: value for name, value in offered.items() if name in names})
    if not isinstance(mocks, Mapping):
        raise DefinitionError(f"The mock_tools function returned {mocks!r:.80}; it must return a dict of tools.")
    return mocks


class Advert(NamedTuple):
    """What a model is told of a tool."""

    description: str
    schema: Wire


def advert_of(mock: Any) -> Advert:
    """For a mock that stands in for no tool that we can see. Otherwise the model is shown the real tool's."""
    parameters = [p for p in inspect.signature(mock).parameters.values() if p.name != "ctx"] if callable(mock) else []
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    kinds = {p.name: _TYPES.get(getattr(p.annotation, "__name__", str(p.annotation))) for p in named}
    schema = {
        "type": "object",
        "properties": {name: {"type": kind} if kind else {} for name, kind in kinds.items()},
        "required": [p.name for p in named if p.default is p.empty],
    }
    return Advert((callable(mock) and inspect.getdoc(mock)) or "", schema)


def caller_of(name: str, ctx: Context) -> Callable[..., Any]:
    """The mock as an async function of keywords. The framework traces the call."""

    async def call(**arguments: Any) -> Any:
        return await ctx.untraced(name, arguments)

    return call
