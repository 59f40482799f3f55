"""Python functions as agents and as tools."""

import inspect
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from msgspec import UNSET, structs

from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.record import Example, ToolCall
from vf_eval_pipeline.core.result import Result, read_call
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.targets.base import MockableTarget, Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.returned import as_text, read_returned
from vf_eval_pipeline.targets.signature import Function
from vf_eval_pipeline.targets.streams import Pieces, joined


def _finished(returned: Any, ctx: Context) -> Any:
    """A sync function's value. Reading a stream is part of the call, so it counts towards latency and the timeout."""
    if inspect.isawaitable(returned) or isinstance(returned, AsyncIterator):
        return _awaited(returned, ctx)
    return _pieces(ctx).read(returned) if isinstance(returned, Iterator) else returned


async def _awaited(started: Any, ctx: Context) -> Any:
    returned = started if hasattr(started, "__anext__") else await started
    if type(returned) is str:
        return returned
    if isinstance(returned, AsyncIterator):
        return await _pieces(ctx).read_async(returned)
    return await in_thread(lambda: _pieces(ctx).read(returned)) if isinstance(returned, Iterator) else returned


def _pieces(ctx: Context) -> Pieces:
    pieces = Pieces()
    ctx.so_far = lambda: Result(text=pieces.text())
    return pieces


def _as_it_is_now(value: Any) -> Any:
    if type(value) is dict:
        return {key: item.copy() if type(item) is list else item for key, item in value.items()}
    return value.copy() if type(value) is list else value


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
        value = example.input
        ctx.sent = value if type(value) is str else _as_it_is_now(value)
        returned = self._function.with_value(value, ctx)
        if self.is_async:
            return _awaited(returned, ctx)
        return returned if type(returned) is str else _finished(returned, ctx)

    def result(self, returned: Any, ctx: Context) -> Result:
        if type(returned) is str:
            return Result(text=returned)
        if type(returned) is Pieces:
            returned = joined(returned)
        if isinstance(returned, Result):
            return super().result(returned, ctx)
        result = read_returned(returned, ctx.sent)
        if ctx.tool_calls:  # A call that went through ctx.call is traced already.
            traced, untraced = Counter(call.name for call in ctx.tool_calls), []
            for call in map(read_call, result.tool_calls):
                traced[call.name] -= 1
                if traced[call.name] < 0:
                    untraced.append(call)
            result.tool_calls = untraced
        return result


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
        return (_awaited if self.is_async else _finished)(self._function.as_tool(value, ctx), ctx)

    def result(self, returned: Any, ctx: Context) -> Result:
        """The output is the tool's value, untouched, and the trace starts with the call itself."""
        if type(returned) is Pieces:
            returned = list(returned)
        elif isinstance(returned, bytes | bytearray):
            returned = as_text(returned)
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
