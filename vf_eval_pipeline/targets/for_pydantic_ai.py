"""Pydantic AI agents."""

import re
from collections.abc import Iterable
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import CallToolsNode, DeferredToolRequests, ModelRequestNode, Tool, capture_run_messages
from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset
from pydantic_ai.usage import RunUsage

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.llm import check_model, get_model
from vf_eval_pipeline.llm.usage import usage_of_run
from vf_eval_pipeline.messages import Message, input_messages
from vf_eval_pipeline.messages.for_pydantic_ai import history_of, read_message, user_prompt
from vf_eval_pipeline.targets.base import MockableTarget
from vf_eval_pipeline.targets.context import Context, keeps
from vf_eval_pipeline.targets.mocks import Advert, advert_of, caller_of
from vf_eval_pipeline.targets.turns import turn_result

_OUTPUT_TOOL = re.compile(r"final_result(_|$)")  # How a model hands in a structured answer, which is no use of a tool.


@dataclass
class _Watcher(AbstractCapability[Any]):
    """Notes each message as it happens, since a history processor may drop it from the run's own list."""

    seen: list[ModelMessage] = field(default_factory=list)

    async def before_node_run(self, ctx: Any, *, node: Any) -> Any:
        if isinstance(node, CallToolsNode):
            self.seen.append(node.model_response)
        elif isinstance(node, ModelRequestNode) and self.seen:
            self.seen.append(node.request)
        return node

    def ending_with(self, history: list[ModelMessage]) -> list[ModelMessage]:
        """The results of the last tools are sent to no model, so only the history has them."""
        unsent = self.seen and isinstance(self.seen[-1], ModelResponse) and isinstance(history[-1], ModelRequest)
        return [*self.seen, history[-1]] if unsent else self.seen


class Adapter(MockableTarget):
    takes_model = True

    def __init__(self, label: str, agent: Any) -> None:
        self.label, self._agent = label, agent
        self._own: dict[str, Tool[Any]] = {}
        for toolset in agent.toolsets:
            toolset.apply(self._note)

    def _note(self, toolset: AbstractToolset[Any]) -> None:
        if isinstance(toolset, FunctionToolset):
            self._own |= toolset.tools

    def preflight(self, model: str | None) -> None:
        if model:
            check_model(model)
        elif self._agent.model is None:
            raise UsageError(f"{self.label} has no model of its own. Set one with --model.")

    async def invoke(self, example: Example, ctx: Context) -> Result:
        messages = input_messages(example.input)
        prompt = user_prompt(messages.pop()) if messages[-1].role == "user" else None
        watcher, usage, limit = _Watcher(), RunUsage(), ctx.max_output_tokens
        # An override holds for this task only. Without toolsets, no MCP server is even started.
        tools = self._tools(ctx) if self.mock(example, ctx) else None
        mocked = nullcontext() if tools is None else self._agent.override(tools=tools, toolsets=[], native_tools=[])
        with mocked, capture_run_messages() as history:
            ctx.so_far = lambda: _result(watcher.ending_with(history), usage)
            run = await self._agent.run(
                prompt,
                message_history=history_of(messages) or None,
                model=get_model(ctx.model) if ctx.model else None,
                model_settings={"max_tokens": limit} if limit else None,
                usage=usage,
                infer_name=False,
                # Given a history, an agent otherwise leaves out its own system prompt.
                capabilities=[watcher, ReinjectSystemPrompt()] if messages else [watcher],
            )
        return _result(watcher.ending_with(run.all_messages()), run.usage, answer=run.output)

    def _tools(self, ctx: Context) -> list[Tool[Any]]:
        mocks = ctx.mocks or {}
        tools = [tool for name, tool in self._own.items() if keeps(name, mocks)]
        for name, mock in mocks.items():
            if isinstance(mock, Tool):
                tools.append(copy(mock))
                tools[-1].name = name
                continue
            real = self._own.get(name)
            advert = Advert(real.description or "", real.function_schema.json_schema) if real else advert_of(mock)
            tools.append(Tool.from_schema(caller_of(name, ctx), name, *advert))
        return tools


def _own(messages: Iterable[ModelMessage]) -> list[Message]:
    read = [message for theirs in messages for message in read_message(theirs) if message.role in ("assistant", "tool")]
    for message in read:
        message.calls = [call for call in message.calls if not _OUTPUT_TOOL.match(call.name)]
    return [message for message in read if not _OUTPUT_TOOL.match(message.name or "")]


def _result(messages: list[ModelMessage], usage: RunUsage, **ending: Any) -> Result:
    spent = usage_of_run(usage, (message for message in messages if isinstance(message, ModelResponse)))
    return turn_result(_own(messages), spent, paused=isinstance(ending.get("answer"), DeferredToolRequests), **ending)


def result_of(run: Any) -> Result:
    return _result(run.new_messages(), run.usage, answer=run.output)
