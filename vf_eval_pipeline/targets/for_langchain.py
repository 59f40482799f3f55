"""LangChain and LangGraph agents. A built one is fixed, so swapping its model or tools takes a factory."""

import inspect
from collections.abc import Container, Iterable
from functools import cached_property, lru_cache
from typing import Any
from uuid import uuid4

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from vf_eval_pipeline.core.call import off_the_clock
from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError, UsageError, describe
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.llm.models import OpenAIAccess, openai_access, split, variables_of
from vf_eval_pipeline.messages import input_messages
from vf_eval_pipeline.messages.writing import as_chat
from vf_eval_pipeline.targets.base import MockableTarget, Target
from vf_eval_pipeline.targets.context import Context, keeps
from vf_eval_pipeline.targets.langchain_watcher import MOCK, Watcher
from vf_eval_pipeline.targets.mocks import Advert, advert_of, caller_of

# LangChain's names for providers, where they differ from Pydantic AI's.
_PROVIDERS = {
    "google": "google_genai",
    "google-cloud": "google_genai",
    "bedrock": "bedrock_converse",
    "mistral": "mistralai",
}
_FACTORY = (
    "Give a function that builds it, as in: def build(model=MODEL, tools=TOOLS): return create_agent(model, tools)"
)


@lru_cache(maxsize=16)
def _chat_model(name: str, limit: int | None, access: OpenAIAccess | None, _variables: object) -> Any:
    provider, model = split(name)
    options: dict[str, Any] = {"vertexai": True} if provider == "google-cloud" else {}
    if access:
        from openai import AsyncAzureOpenAI

        from vf_eval_pipeline.llm.client import http_client

        options = {"max_retries": 0, "http_async_client": http_client(), "use_responses_api": access.uses_responses}
        if isinstance(access.client, AsyncAzureOpenAI):  # It reads the same variables as our own client.
            provider, options["azure_deployment"] = "azure_openai", model
        else:
            provider = "openai"
            options |= {"base_url": str(access.client.base_url), "api_key": access.client.api_key}
    return _initialized(model, limit, model_provider=_PROVIDERS.get(provider, provider), **options)


def _initialized(model: str, limit: int | None, **options: Any) -> Any:
    try:
        from langchain.chat_models import init_chat_model

        return init_chat_model(model, **options, **({"max_tokens": limit} if limit else dict[str, Any]()))
    except (ImportError, ValueError) as error:
        raise UsageError(f'LangChain cannot use the model "{model}". {describe(error)}') from error


def _model(name: str, limit: int | None) -> Any:
    return _chat_model(name, limit, openai_access(name), variables_of(name))


class Adapter(MockableTarget):
    def __init__(self, label: str, subject: Any) -> None:
        self.label, self._subject = label, subject.compile() if hasattr(subject, "add_node") else subject
        self._parameters = inspect.signature(subject).parameters if inspect.isfunction(subject) else {}
        self.takes_model = "model" in self._parameters
        self.model_advice = _FACTORY

    @cached_property
    def _built(self) -> dict[object, Any]:
        return {}

    def with_mocks(self, mock_tools: MockTools) -> Target:
        if "tools" not in self._parameters:
            raise DefinitionError(f"mock_tools cannot replace the tools of {self.label}. {_FACTORY}")
        return super().with_mocks(mock_tools)

    def preflight(self, model: str | None) -> None:
        if model:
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
            return _initialized(model, limit)
        field = next((name for name in ("max_tokens", "max_output_tokens") if hasattr(model, name)), None)
        if field is None:
            raise UsageError(f"The model of {self.label} takes no output limit. Set --model too.")
        return model.model_copy(update={field: limit})

    async def invoke(self, example: Example, ctx: Context) -> Result:
        watcher = Watcher(mocked := self.mock(example, ctx))
        with off_the_clock():
            agent = self._agent(ctx, mocked)
        config = {"callbacks": [watcher], "configurable": {"thread_id": str(uuid4())}}
        ctx.so_far = watcher.so_far
        if not hasattr(agent, "channels"):
            return watcher.result(await agent.ainvoke(example.input, config), example.input)
        start = _state(example.input, agent.channels) if "messages" in agent.channels else example.input
        async for graph, mode, chunk in agent.astream(start, config, stream_mode=["values", "updates"], subgraphs=True):
            watcher.take(graph, mode, chunk)
        return watcher.result(watcher.state, example.input)


def _state(value: Any, channels: Container[str]) -> dict[str, Any]:
    """Beside `messages`, an input's keys that the graph declares go to its state. The rest is in the messages."""
    own = {}
    if isinstance(value, dict) and "messages" in value:
        own = {key: item for key, item in value.items() if key in channels and key != "messages"}
        value = {key: item for key, item in value.items() if key not in own}
    return {**own, "messages": as_chat(input_messages(value))}


def _tools(own: Iterable[Any], ctx: Context) -> list[Any]:
    mocks = ctx.mocks or {}
    real = {getattr(tool, "name", None) or getattr(tool, "__name__", ""): tool for tool in own}
    tools = [tool for name, tool in real.items() if keeps(name, mocks)]
    for name, mock in mocks.items():
        if isinstance(mock, BaseTool):
            tools.append(mock.model_copy(update={"name": name, "tags": [MOCK]}))
            continue
        shown = convert_to_openai_function(real[name]) if name in real else None
        about, schema = Advert(shown.get("description", ""), shown["parameters"]) if shown else advert_of(mock)
        tools.append(
            StructuredTool(
                name=name, description=about, args_schema=schema, coroutine=caller_of(name, ctx), tags=[MOCK]
            )
        )
    return tools
