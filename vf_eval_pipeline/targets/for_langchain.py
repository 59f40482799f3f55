"""LangChain and LangGraph agents. A built one is fixed, so swapping its model or tools takes a factory."""

import inspect
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from vf_eval_pipeline.core.call import off_the_clock
from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError, EvalError, UsageError, describe
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result, answer_result
from vf_eval_pipeline.core.usage import Usage, UsageTotal
from vf_eval_pipeline.llm.models import check_model, openai_client, split
from vf_eval_pipeline.targets.base import MockableTarget, Target
from vf_eval_pipeline.targets.context import Context, keeps
from vf_eval_pipeline.targets.messages import Calls, conversation_of, text_in
from vf_eval_pipeline.targets.mocks import Advert, advert_of, caller_of

_MOCK = "vf-eval-mock"
_FACTORY = (
    "Give a function that builds it, as in: def build(model=MODEL, tools=TOOLS): return create_agent(model, tools)"
)


@lru_cache(maxsize=16)
def _chat_model(name: str, limit: int | None, client: Any) -> Any:
    options: dict[str, Any] = {"max_tokens": limit} if limit else {}
    provider, model = split(name)
    if client:
        from vf_eval_pipeline.llm.client import http_client

        provider = "openai"
        options |= {"base_url": str(client.base_url), "api_key": client.api_key, "max_retries": 0}
        options["http_async_client"] = http_client()
    try:
        from langchain.chat_models import init_chat_model

        return init_chat_model(model, model_provider=provider, **options)
    except (ImportError, ValueError) as error:
        raise UsageError(f'LangChain cannot use the model "{name}". {describe(error)}') from error


def _model(name: str, limit: int | None) -> Any:
    found = openai_client(name)
    return _chat_model(name, limit, found and found[1])


class _Watcher(BaseCallbackHandler):
    """Sees what sub-agents do too: it adds up their usage, and stops any tool that is no mock."""

    raise_error = run_inline = True

    def __init__(self, mocked: bool) -> None:
        self._mocked = mocked
        self.replies: list[BaseMessage] = []

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        self.replies += [
            reply.message for replies in response.generations for reply in replies if hasattr(reply, "message")
        ]

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, tags: Any = None, **_: Any) -> None:
        name = serialized.get("name")
        if self._mocked and _MOCK not in (tags or ()) and not keeps(str(name), {}):
            raise EvalError(f'The agent tried its own tool "{name}". The factory must use only the tools it is given.')


class Adapter(MockableTarget):
    def __init__(self, label: str, subject: Any) -> None:
        self.label, self._subject = label, subject.compile() if hasattr(subject, "add_node") else subject
        self._parameters = inspect.signature(subject).parameters if inspect.isfunction(subject) else {}
        self.takes_model = "model" in self._parameters
        self.model_advice = _FACTORY
        self._built: dict[object, Any] = {}

    def with_mocks(self, mock_tools: MockTools) -> Target:
        if "tools" not in self._parameters:
            raise DefinitionError(f"mock_tools cannot replace the tools of {self.label}. {_FACTORY}")
        return super().with_mocks(mock_tools)

    def preflight(self, model: str | None) -> None:
        if model:
            check_model(model)
            _model(model, None)
        elif self.takes_model and self._parameters["model"].default is inspect.Parameter.empty:
            raise UsageError(f"{self.label} has no model of its own. Set one with --model.")

    def _default(self, name: str) -> Any:
        default = self._parameters[name].default
        return None if default is inspect.Parameter.empty else default

    def _agent(self, ctx: Context, mocked: bool) -> Any:
        if not self._parameters:
            return self._subject
        key = (ctx.model, ctx.max_output_tokens)
        if mocked or key not in self._built:
            given: dict[str, Any] = {name: self._default(name) for name in self._parameters}
            if ctx.model:
                given["model"] = _model(ctx.model, ctx.max_output_tokens)
            elif ctx.max_output_tokens:
                given["model"] = self._capped(given["model"], ctx.max_output_tokens)
            if mocked:
                return self._subject(**given | {"tools": _tools(given["tools"] or (), ctx)})
            self._built[key] = self._subject(**given)
        return self._built[key]

    def _capped(self, model: Any, limit: int) -> Any:
        if isinstance(model, str):
            return _model(model, limit)
        if not hasattr(model, "max_tokens"):
            raise UsageError(f"The model of {self.label} takes no output limit. Set --model too.")
        return model.model_copy(update={"max_tokens": limit})

    async def invoke(self, example: Example, ctx: Context) -> Result:
        watcher = _Watcher(mocked := self.mock(example, ctx))
        with off_the_clock():
            agent = self._agent(ctx, mocked)
        config = {"callbacks": [watcher], "configurable": {"thread_id": str(uuid4())}}
        state: Any = None
        if "messages" in getattr(agent, "channels", ()):
            messages = conversation_of(example.input)
            ctx.so_far = lambda: result_of(state or {"messages": []}, len(messages), watcher.replies)
            async for state in agent.astream({"messages": messages}, config, stream_mode="values"):  # noqa: B007
                pass
            return ctx.so_far()
        return result_of(await agent.ainvoke(example.input, config), 0, watcher.replies)


def _tools(own: Iterable[Any], ctx: Context) -> list[Any]:
    mocks = ctx.mocks or {}
    real = {getattr(tool, "name", None) or getattr(tool, "__name__", ""): tool for tool in own}
    tools = [tool for name, tool in real.items() if keeps(name, mocks)]
    for name, mock in mocks.items():
        if isinstance(mock, BaseTool):
            tools.append(mock.model_copy(update={"name": name, "tags": [_MOCK]}))
            continue
        shown = convert_to_openai_function(real[name]) if name in real else None
        about, schema = Advert(shown.get("description", ""), shown["parameters"]) if shown else advert_of(mock)
        tools.append(
            StructuredTool(
                name=name, description=about, args_schema=schema, coroutine=caller_of(name, ctx), tags=[_MOCK]
            )
        )
    return tools


def _usage(replies: Iterable[BaseMessage]) -> Usage:
    reported = [usage for reply in replies if (usage := getattr(reply, "usage_metadata", None))]
    return (
        UsageTotal()
        .add(
            Usage(
                input_tokens=usage["input_tokens"],
                output_tokens=usage["output_tokens"],
                total_tokens=usage["total_tokens"],
                reasoning_tokens=usage.get("output_token_details", {}).get("reasoning") or None,
                cache_read_input_tokens=usage.get("input_token_details", {}).get("cache_read") or None,
            )
            for usage in reported
        )
        .total()
    )


def result_of(returned: Any, given: int = 0, replies: Iterable[BaseMessage] = ()) -> Result:
    """From a graph's state, a message or a list of them. The first `given` messages were the input."""
    state = returned if isinstance(returned, dict) else {"messages": returned}
    listed = state.get("messages")
    messages = [listed] if isinstance(listed, BaseMessage) else listed
    if not (isinstance(messages, list) and all(isinstance(message, BaseMessage) for message in messages)):
        return answer_result(returned, usage=_usage(replies))
    calls, answer = Calls(), ""
    for message in messages[given:]:
        if isinstance(message, AIMessage):
            answer = text_in(message.content) or answer
            for call in message.tool_calls:
                calls.made(call["id"], call["name"], call["args"])
        elif isinstance(message, ToolMessage):
            calls.answered(
                message.tool_call_id, text_in(message.content), "error" if message.status == "error" else None
            )
    structured = state.get("structured_response")
    used = [call for call in calls.all if structured is None or call.name != type(structured).__name__]
    usage = _usage(replies or messages[given:])
    return answer_result(answer if structured is None else structured, tool_calls=used, usage=usage)
