"""The `ctx` that a target receives."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import NotFoundError, describe, some_of
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.record import Example, TargetKind, ToolCall
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.threads import in_event_loop, in_thread, wait_on
from vf_eval_pipeline.targets.signature import Function

Lookup = Callable[[TargetKind, str], Any]

# A mocked agent may still read its skills.
_KEPT_UNDER_MOCKS = frozenset({"load_skill", "load_skill_reference"})


def keeps(name: str, mocks: Mapping[str, Any]) -> bool:
    """Whether the agent's own tool stays beside these mocks."""
    return name in _KEPT_UNDER_MOCKS and name not in mocks


@dataclass
class Setting:
    """What all calls of a run share."""

    lookup: Lookup
    loop: asyncio.AbstractEventLoop
    model: str | None = None
    max_output_tokens: int | None = None
    read: set[str] = field(default_factory=set)  # Which of "model", "metadata" and "reference" the calls have seen.
    _tools: dict[str, Function] = field(default_factory=dict)

    def tool(self, name: str) -> Function:
        if name not in self._tools:
            self._tools[name] = Function(self.lookup("tool", name))
        return self._tools[name]


class Context:
    """One call's surroundings. It never holds the reference."""

    __slots__ = (
        "_metadata",
        "example_id",
        "mocks",
        "repetition",
        "sent",
        "setting",
        "so_far",
        "tool_calls",
        "tool_input",
    )

    def __init__(self, setting: Setting, example_id: str, repetition: int, metadata: dict[str, Any]) -> None:
        self.setting = setting
        self.example_id = example_id
        self.repetition = repetition
        self._metadata = metadata
        self.mocks: Mapping[str, Any] | None = None
        self.tool_calls: list[ToolCall] = []
        self.tool_input: Any = UNSET
        self.sent: Any = None  # The input as it was, since a function may append to the messages that it is given.
        self.so_far: Callable[[], Result] | None = None  # What to keep of a call that fails or times out.

    @property
    def model(self) -> str | None:
        self.setting.read.add("model")
        return self.setting.model

    @property
    def metadata(self) -> dict[str, Any]:
        self.setting.read.add("metadata")
        return self._metadata

    def whole(self, example: Example) -> Example:
        """The example, for the user's code that shapes the call. Its output then depends on all of the example."""
        self.setting.read.update(("metadata", "reference"))
        return example

    @property
    def max_output_tokens(self) -> int | None:
        return self.setting.max_output_tokens

    def call(self, tool_name: str, /, **arguments: Any) -> Any:
        """Calls a tool, or its mock, and traces the call. Await it in an async function."""
        if not in_event_loop():
            with self._traced(tool_name, arguments) as (function, call):
                output = function.as_tool(arguments, self)
                if inspect.isawaitable(output):
                    output = wait_on(self.setting.loop, output)
                call.output = plain(output)
                return output
        return self._call_async(tool_name, arguments)

    async def _call_async(self, name: str, arguments: dict[str, Any]) -> Any:
        with self._traced(name, arguments) as (function, call):
            output = await self._awaited(function, arguments)
            call.output = plain(output)
            return output

    async def untraced(self, name: str, arguments: dict[str, Any]) -> Any:
        """Calls a mock for a framework, which keeps the trace itself."""
        return await self._awaited(self._tool(name, ToolCall(name)), arguments)

    async def _awaited(self, function: Function, arguments: dict[str, Any]) -> Any:
        start = partial(function.as_tool, arguments, self)
        output = start() if function.is_async else await in_thread(start)
        return await output if inspect.isawaitable(output) else output

    @contextmanager
    def _traced(self, name: str, arguments: dict[str, Any]) -> Iterator[tuple[Function, ToolCall]]:
        # Until it returns, a call counts as failed: that is what a timeout finds.
        call = ToolCall(name, plain(arguments), status="error", id=f"call_{len(self.tool_calls) + 1}")
        self.tool_calls.append(call)
        started = perf_counter()
        try:
            yield self._tool(name, call), call
            call.status = "ok"
        except Exception as error:
            call.error = describe(error)
            raise
        finally:
            call.metadata = {"durationMs": round((perf_counter() - started) * 1000, 3)}

    def _tool(self, name: str, call: ToolCall) -> Function:
        if self.mocks is None or keeps(name, self.mocks):
            return self.setting.tool(name)
        if name not in self.mocks:
            call.status = "denied"
            raise NotFoundError(
                f'The tool "{name}" is not among the mock tools ({some_of(list(self.mocks)) or "none"}), '
                "and only those may run. Add it to mock_tools."
            )
        mock = self.mocks[name]
        return Function(mock if callable(mock) else lambda **_: plain(mock))
