"""Pydantic AI agents."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from copy import copy
from typing import Any

from pydantic_ai import Tool, capture_run_messages
from pydantic_ai import messages as parts
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset
from pydantic_ai.usage import RunUsage

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result, answer_result
from vf_eval_pipeline.llm import check_model, get_model, usage_of
from vf_eval_pipeline.targets.base import MockableTarget
from vf_eval_pipeline.targets.context import Context, keeps
from vf_eval_pipeline.targets.history import history_of
from vf_eval_pipeline.targets.messages import PYDANTIC_AI_FAILURES, Calls, conversation_of, text_in
from vf_eval_pipeline.targets.mocks import Advert, advert_of, caller_of

_OUTPUT_TOOL = "final_result"  # How a model hands in a structured answer, which is no use of a tool.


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
        *earlier, last = conversation_of(example.input)
        history, usage, limit = history_of(earlier), RunUsage(), ctx.max_output_tokens
        # An override holds for this task only. Without toolsets, no MCP server is even started.
        tools = self._tools(ctx) if self.mock(example, ctx) else None
        mocked = nullcontext() if tools is None else self._agent.override(tools=tools, toolsets=[], native_tools=[])
        with mocked, capture_run_messages() as seen:
            ctx.so_far = lambda: Result(tool_calls=_calls(seen[len(history) :]), usage=usage_of(usage))
            run = await self._agent.run(
                text_in(last.get("content")),
                message_history=history or None,
                model=get_model(ctx.model) if ctx.model else None,
                model_settings={"max_tokens": limit} if limit else None,
                usage=usage,
                infer_name=False,
            )
        return result_of(run)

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


def _calls(messages: Iterable[parts.ModelMessage]) -> Sequence[Any]:
    calls = Calls()
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, parts.BaseToolCallPart) and not part.tool_name.startswith(_OUTPUT_TOOL):
            calls.made(part.tool_call_id, part.tool_name, part.args)
        elif isinstance(part, parts.BaseToolReturnPart):
            calls.answered(part.tool_call_id, part.content, PYDANTIC_AI_FAILURES.get(part.outcome))
    return calls.all


def result_of(run: Any) -> Result:
    return answer_result(run.output, tool_calls=_calls(run.new_messages()), usage=usage_of(run.usage))
