"""Python functions as agents and as tools."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import UNSET, structs

from vf_eval_pipeline.core.call import off_the_clock
from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.record import Example, ToolCall
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.signature import Function


class FunctionAgent(Target):
    def __init__(self, label: str, function: Callable[..., Any], mock_tools: MockTools | None) -> None:
        self.label = label
        self._function = Function(function)
        self._function.require_one_input()
        self._mock_tools = mock_tools
        self.is_async = self._function.is_async
        self.takes_model = self._function.wants_ctx
        if mock_tools is not None and not self._function.wants_ctx:
            raise DefinitionError(
                f"{label} has no `ctx` parameter, so mock_tools cannot replace its tools. "
                "Call them through ctx.call(name, ...)."
            )

    def invoke(self, example: Example, ctx: Context) -> Any:
        if self._mock_tools is not None:
            ctx.mocks = mocks_for(self._mock_tools, example, ctx)
        return self._function.with_value(example.input, ctx)


def mocks_for(mock_tools: MockTools, example: Example, ctx: Context) -> Mapping[str, Any]:
    """A resolver is given `example` and `repetition`, whichever it names."""
    if isinstance(mock_tools, Mapping):
        return mock_tools
    offered = {"example": example, "repetition": ctx.repetition}
    names = inspect.signature(mock_tools).parameters
    with off_the_clock():
        mocks = mock_tools(**{name: value for name, value in offered.items() if name in names})
    if not isinstance(mocks, Mapping):
        raise DefinitionError(f"The mock_tools function returned {mocks!r:.80}; it must return a dict of tools.")
    return mocks


class FunctionTool(Target):
    def __init__(self, label: str, function: Callable[..., Any], mapper: Callable[[Example], Any] | None) -> None:
        self.label = label
        self._function = Function(function)
        self._mapper = mapper
        self.is_async = self._function.is_async
        self.takes_model = self._function.wants_ctx

    def invoke(self, example: Example, ctx: Context) -> Any:
        value = self._mapper(example) if self._mapper else example.input
        ctx.tool_input = plain(value)
        return self._function.as_tool(value, ctx)

    def result(self, returned: Any, ctx: Context) -> Result:
        """The output is the tool's value, untouched, and the trace starts with the call itself."""
        result = structs.replace(returned) if isinstance(returned, Result) else Result(output=returned)
        if result.output is UNSET:
            result.output = result.text if result.json is UNSET else result.json
        if ctx.tool_input is not UNSET:
            failed = result.error is not None or result.completed is False
            direct = ToolCall(
                self.label.removeprefix("tool:"),
                ctx.tool_input,
                result.output,
                "error" if failed else "ok",
                None if result.error is None else str(result.error),
                result.tool_call_id,
                None if result.duration_ms is None else {"durationMs": result.duration_ms},
            )
            ctx.tool_calls.insert(0, direct)
        return result
