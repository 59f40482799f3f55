"""Python functions as agents and as tools."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET, structs

from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.record import Example, ToolCall
from vf_eval_pipeline.core.result import Result, checked_call
from vf_eval_pipeline.targets.base import MockableTarget, Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.frameworks import normalized
from vf_eval_pipeline.targets.signature import Function


class FunctionAgent(MockableTarget):
    def __init__(self, label: str, function: Callable[..., Any]) -> None:
        self.label = label
        self._function = Function(function)
        self._function.require_one_input()
        self.is_async = self._function.is_async
        self.takes_model = self._function.wants_ctx

    def with_mocks(self, mock_tools: MockTools) -> Target:
        if not self._function.wants_ctx:
            raise DefinitionError(
                f"{self.label} has no `ctx` parameter, so mock_tools cannot replace its tools. "
                "Call them through ctx.call(name, ...)."
            )
        return super().with_mocks(mock_tools)

    def invoke(self, example: Example, ctx: Context) -> Any:
        if self._mock_tools is not None:
            self.mock(example, ctx)
        return self._function.with_value(example.input, ctx)

    def result(self, returned: Any, ctx: Context) -> Result:
        if type(returned) is str:
            return Result(text=returned)
        found = normalized(returned)
        if found and ctx.tool_calls:  # A framework's tool that went through ctx.call is traced already.
            traced = {call.name for call in ctx.tool_calls}
            found.tool_calls = [call for call in map(checked_call, found.tool_calls) if call.name not in traced]
        return found or super().result(returned, ctx)


class FunctionTool(Target):
    def __init__(self, label: str, function: Callable[..., Any], mapper: Callable[[Example], Any] | None) -> None:
        self.label = label
        self._function = Function(function)
        self._mapper = mapper
        self.is_async = self._function.is_async
        self.takes_model = self._function.wants_ctx

    def invoke(self, example: Example, ctx: Context) -> Any:
        value = self._mapper(ctx.whole(example)) if self._mapper else example.input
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
