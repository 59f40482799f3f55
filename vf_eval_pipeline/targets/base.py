"""What every kind of target offers the execute stage."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any

from msgspec import structs

from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError, describe
from vf_eval_pipeline.core.record import Example, ToolCall
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.mocks import mocks_for


class Target(ABC):
    label: str  # As reports name it, such as "agent:support".
    is_async = True  # Otherwise `invoke` blocks, and runs on a thread.
    takes_model = False
    model_advice = "Give the function a `ctx` parameter and use ctx.model."
    default_model: str | None = None

    @abstractmethod
    def invoke(self, example: Example, ctx: Context) -> Any:
        """Makes one call. An async target returns an awaitable."""

    def result(self, returned: Any, ctx: Context) -> Result:
        """What `invoke` gave, as a Result. A call that raised arrives here as a Result with its error."""
        result: Result = returned
        if result.error is not None and ctx.so_far and not (result.events or result.tool_calls):
            partial = ctx.so_far()
            for call in partial.tool_calls:
                if isinstance(call, ToolCall) and call.status is None:  # It never returned.
                    call.status, call.error = "error", result.error
            return structs.replace(partial, error=result.error)
        return result

    def outcome(self, returned: Any, error: BaseException | None, ctx: Context) -> tuple[Result, list[ToolCall], Any]:
        """A call's result, the tool calls that `ctx` traced, and a tool's input."""
        result = self.result(returned if error is None else Result(error=describe(error)), ctx)
        return result, ctx.tool_calls, ctx.tool_input

    def with_mocks(self, mock_tools: MockTools) -> "Target":
        """A copy whose calls have only these tools. Raises if that cannot be so."""
        raise DefinitionError(f"mock_tools cannot replace the tools of {self.label}.")

    def preflight(self, model: str | None) -> None:  # noqa: B027
        """Raises if every call would fail. It sends nothing."""

    def settings(self) -> dict[str, Any]:
        """What decides outputs but is not in the project's code. It is stored, so it holds no secret."""
        return {}


class MockableTarget(Target):
    _mock_tools: MockTools | None = None

    def with_mocks(self, mock_tools: MockTools) -> Target:
        twin = copy(self)
        twin._mock_tools = mock_tools
        return twin

    def mock(self, example: Example, ctx: Context) -> bool:
        """Gives the call its mocks, and says whether it has any."""
        if self._mock_tools is not None:
            ctx.mocks = mocks_for(self._mock_tools, example, ctx)
        return ctx.mocks is not None
