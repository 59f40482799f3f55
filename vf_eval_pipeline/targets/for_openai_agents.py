"""Agents of the OpenAI Agents SDK."""

import sys
from collections.abc import Callable, Iterable
from copy import copy
from time import monotonic
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    Model,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunHooks,
    Runner,
    get_current_span,
)
from agents.models import get_default_model
from agents.tool import default_tool_error_function
from msgspec import structs

from vf_eval_pipeline.core.errors import EvalError, UsageError, describe
from vf_eval_pipeline.core.jsonio import dumps, plain
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result, loosely_parsed
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.llm.models import openai_access
from vf_eval_pipeline.llm.usage import reported_usage, total_of
from vf_eval_pipeline.messages import Message, input_messages, read_messages
from vf_eval_pipeline.messages.reading import result_parts
from vf_eval_pipeline.messages.writing import as_responses
from vf_eval_pipeline.targets.base import MockableTarget
from vf_eval_pipeline.targets.context import Context, keeps
from vf_eval_pipeline.targets.mocks import Advert, advert_of
from vf_eval_pipeline.targets.turns import turn_result

_WHERE = "The agent's run"
# By default the SDK turns a tool's exception into this text. A finished run keeps no other sign of it.
_FAILED = default_tool_error_function(None, Exception("")).partition(" Please")[0]  # type: ignore[arg-type]


def _model(name: str) -> Model:
    if access := openai_access(name):
        kind = OpenAIResponsesModel if access.uses_responses else OpenAIChatCompletionsModel
        return kind(access.model, access.client)
    raise UsageError(f'The OpenAI Agents SDK cannot use "{name}". Write openai/NAME, and set OPENAI_BASE_URL.')


def _model_name(model: Any) -> str | None:
    return get_default_model() if model is None else model if isinstance(model, str) else getattr(model, "model", None)


class _Watcher(RunHooks[Any]):
    """Notes each reply and each tool's result as it happens."""

    def __init__(self, model: Model | None) -> None:
        self._model = model
        self._messages: list[Message] = []
        self._unanswered: list[str | None] = []
        self._started: dict[str | None, float] = {}
        self._failures: dict[str | None, str] = {}
        self._requests: list[Usage] = []
        self._run_usage: Any = None
        self._handed_off = False

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        self._run_usage = context.usage
        self.settle(input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        self._handed_off = False
        self._requests.append(
            reported_usage(response.raw_usage or response.usage, _model_name(self._model or agent.model))
        )
        for message in read_messages(response.output, _WHERE):
            self._note(message)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        self._handed_off = True

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        call_id = getattr(context, "tool_call_id", None)
        self._started[call_id] = monotonic()

        def failed(error: Any) -> None:
            raised = sys.exception()
            self._failures[call_id] = describe(raised) if raised else error["message"]

        # A `failure_error_function` turns an exception into any text. The SDK tells only the tool's span of it,
        # and with tracing off that span would forget.
        if call_id and (span := get_current_span()):
            span.set_error = failed  # type: ignore[method-assign]

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        call_id = getattr(context, "tool_call_id", None)
        if call_id in self._unanswered:
            message = Message("tool", result_parts(plain(result)), call_id=call_id)
            limit = getattr(tool, "timeout_seconds", None)
            timed_out = limit and monotonic() - self._started.get(call_id, monotonic()) >= limit
            if (failure := self._failures.pop(call_id, None)) or timed_out:
                message.status, message.error = "error", failure if message.text == _FAILED else None
            self._note(message)

    def settle(self, items: Iterable[Any]) -> None:
        """Takes the results that no hook tells of: a hand-off's, a guardrail's refusal, a hosted tool's."""
        outputs = {item.get("call_id"): item for item in items if str(item.get("type")).endswith("_output")}
        for call_id in [call_id for call_id in self._unanswered if call_id in outputs]:
            [message] = read_messages([outputs[call_id]], _WHERE)
            if outputs[call_id]["type"] == "function_call_output" and not self._handed_off:
                message.status = "denied"  # The tool never ran.
            self._note(message)

    def _note(self, message: Message) -> None:
        self._messages.append(message)
        if message.role == "tool" and message.call_id in self._unanswered:
            self._unanswered.remove(message.call_id)
        self._unanswered += [call.id for call in message.calls]

    def result(self, **ending: Any) -> Result:
        seen = total_of(self._requests)
        # An agent that is used as a tool adds to the run's usage, unseen by these hooks.
        whole = reported_usage(self._run_usage, None)
        if seen.tokens and (whole.tokens or 0) > seen.tokens:
            known = seen.cost or seen.estimated_cost_usd
            seen = structs.replace(whole, estimated_cost_usd=known and known * (whole.tokens or 0) / seen.tokens)
        return _result(self._messages, seen, **ending)


class Adapter(MockableTarget):
    takes_model = True

    def __init__(self, label: str, agent: Agent[Any]) -> None:
        self.label, self._agent = label, agent

    def preflight(self, model: str | None) -> None:
        if model:
            _model(model)

    async def invoke(self, example: Example, ctx: Context) -> Result:
        agent = _Mocked(ctx).of(self._agent) if self.mock(example, ctx) else self._agent
        model = _model(ctx.model) if ctx.model else None
        config = RunConfig(
            model=model,
            model_settings=ModelSettings(max_tokens=ctx.max_output_tokens, preserve_raw_usage=True),
            tracing_disabled=True,  # Or every prompt and answer would be uploaded to OpenAI.
        )
        watcher = _Watcher(model)
        ctx.so_far = watcher.result
        items: Any = as_responses(input_messages(example.input))
        run = await Runner.run(agent, items, run_config=config, hooks=watcher)
        watcher.settle(_items(run))
        return watcher.result(answer=run.final_output, paused=bool(run.interruptions))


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


def _items(run: Any) -> list[Any]:
    """A hand-off is a tool call too, such as transfer_to_billing. A request for approval repeats its call."""
    return [plain(item.raw_item) for item in run.new_items if item.type != "tool_approval_item"]


def _result(messages: list[Message], usage: Usage, **ending: Any) -> Result:
    for message in messages:
        if message.role == "tool" and message.text.startswith(_FAILED):
            message.status = "error"
    return turn_result(messages, usage, **ending)


def result_of(run: Any) -> Result:
    if not getattr(run, "is_complete", True):
        raise EvalError("The target returned a streamed run that has not ended. Read its stream_events() first.")
    usage = reported_usage(run.context_wrapper.usage, _model_name(run.last_agent.model))
    return _result(read_messages(_items(run), _WHERE), usage, answer=run.final_output, paused=bool(run.interruptions))
