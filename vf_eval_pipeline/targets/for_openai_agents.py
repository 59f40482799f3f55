"""Agents of the OpenAI Agents SDK."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

from agents import Agent, FunctionTool, Handoff, ModelSettings, OpenAIChatCompletionsModel, RunConfig, RunHooks, Runner
from agents.items import HandoffCallItem, HandoffOutputItem, ToolCallItem, ToolCallOutputItem
from agents.tool import default_tool_error_function

from vf_eval_pipeline.core.errors import UsageError, describe
from vf_eval_pipeline.core.jsonio import dumps, plain
from vf_eval_pipeline.core.record import Example, ToolCall
from vf_eval_pipeline.core.result import Result, answer_result
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.llm.models import openai_client
from vf_eval_pipeline.targets.base import MockableTarget
from vf_eval_pipeline.targets.context import Context, keeps
from vf_eval_pipeline.targets.messages import Calls, conversation_of, loosely_parsed
from vf_eval_pipeline.targets.mocks import Advert, advert_of

# The SDK turns a tool's exception into this text, and keeps no other sign of it.
_FAILED = default_tool_error_function(None, Exception("")).partition(" Please")[0]  # type: ignore[arg-type]


def _model(name: str) -> OpenAIChatCompletionsModel:
    if found := openai_client(name):
        return OpenAIChatCompletionsModel(*found)
    raise UsageError(f'The OpenAI Agents SDK cannot use "{name}". Write openai/NAME, and set OPENAI_BASE_URL.')


class _Spending(RunHooks[Any]):
    usage: Any = None

    async def on_agent_start(self, context: Any, agent: Any) -> None:
        self.usage = context.usage


class Adapter(MockableTarget):
    takes_model = True

    def __init__(self, label: str, agent: Agent[Any]) -> None:
        self.label, self._agent = label, agent

    def preflight(self, model: str | None) -> None:
        if model:
            _model(model)

    async def invoke(self, example: Example, ctx: Context) -> Result:
        agent = _Mocked(ctx).of(self._agent) if self.mock(example, ctx) else self._agent
        config = RunConfig(
            model=_model(ctx.model) if ctx.model else None,
            model_settings=ModelSettings(max_tokens=ctx.max_output_tokens),
            tracing_disabled=True,  # Or every prompt and answer would be uploaded to OpenAI.
        )
        hooks, items = _Spending(), list[Any]()
        ctx.so_far = lambda: Result(tool_calls=_calls(items), usage=_usage(hooks.usage))
        messages: Any = conversation_of(example.input)
        try:
            return result_of(await Runner.run(agent, messages, run_config=config, hooks=hooks))
        except Exception as error:
            items += getattr(getattr(error, "run_data", None), "new_items", ())
            raise


class _Mocked:
    """Copies of an agent and of each one that it hands off to, which have the mocks in place of their tools."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._mocks = ctx, ctx.mocks or {}
        self._copies: dict[int, Agent[Any]] = {}

    def of(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) not in self._copies:
            own = {tool.name: tool for tool in agent.tools if isinstance(tool, FunctionTool)}
            tools = [tool for name, tool in own.items() if keeps(name, self._mocks)]
            tools += [self._tool(name, mock, own.get(name)) for name, mock in self._mocks.items()]
            self._copies[id(agent)] = twin = agent.clone(tools=tools, mcp_servers=[], handoffs=[])
            twin.handoffs = [self._handoff(to) if isinstance(to, Handoff) else self.of(to) for to in agent.handoffs]
        return self._copies[id(agent)]

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: Any, arguments: str) -> Agent[Any]:
            return self.of(await handoff.on_invoke_handoff(context, arguments))

        twin = copy(handoff)
        twin.on_invoke_handoff = invoke
        return twin

    def _tool(self, name: str, mock: Any, real: FunctionTool | None) -> FunctionTool:
        if isinstance(mock, FunctionTool):
            twin = copy(mock)
            twin.name = name
            return twin

        async def invoke(_: Any, arguments: str) -> str:
            try:
                output = await self._ctx.untraced(name, loosely_parsed(arguments or "{}"))
            except Exception as error:
                return f"{_FAILED} {describe(error)}"
            return output if isinstance(output, str) else dumps(output)

        advert = Advert(real.description, real.params_json_schema) if real else advert_of(mock)
        on_invoke: Callable[..., Any] = invoke
        return FunctionTool(name, *advert, on_invoke, strict_json_schema=bool(real and real.strict_json_schema))


def _calls(items: Iterable[Any]) -> list[ToolCall]:
    """A hand-off is a tool call too, such as transfer_to_billing."""
    calls = Calls()
    for item in items:
        if isinstance(item, ToolCallItem | HandoffCallItem):
            raw = plain(item.raw_item)
            name = raw.get("name") or raw["type"].removesuffix("_call")
            calls.made(raw.get("call_id") or raw.get("id"), name, raw.get("arguments", raw.get("action")))
        elif isinstance(item, ToolCallOutputItem | HandoffOutputItem):
            raw = plain(item.raw_item)
            output = getattr(item, "output", raw.get("output"))
            failed = isinstance(output, str) and output.startswith(_FAILED)
            calls.answered(raw.get("call_id"), plain(output), "error" if failed else None)
    return calls.all


def _usage(usage: Any) -> Usage | None:
    if not (usage and usage.total_tokens):
        return None
    return Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        reasoning_tokens=usage.output_tokens_details.reasoning_tokens or None,
        cache_read_input_tokens=usage.input_tokens_details.cached_tokens or None,
    )


def result_of(run: Any) -> Result:
    return answer_result(run.final_output, tool_calls=_calls(run.new_items), usage=_usage(run.context_wrapper.usage))
