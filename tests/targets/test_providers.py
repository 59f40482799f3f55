"""`--model` reaches each provider as its own client would, here on a loopback server."""

import pytest

from support.scoring import completion
from vf_eval_pipeline import datasets, eval_agent, run_eval
from vf_eval_pipeline.llm import get_model

BILLED = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35, "cost": 0.25}


def lookup(key: str) -> str:
    """Finds a value."""
    return key


def pydantic_ai():
    from pydantic_ai import Agent

    return Agent(tools=[lookup])


def openai_agents():
    pytest.importorskip("agents.run")
    import agents as sdk

    return sdk.Agent(name="a", tools=[sdk.function_tool(lookup)])


def langchain():
    pytest.importorskip("langchain_openai")
    from langchain.agents import create_agent

    return lambda model, tools: create_agent(model, [lookup])


def record_of(target, **options):
    return run_eval(eval_agent(target=target, dataset=datasets.inline([{"input": "q"}])), **options).records[0]


def either_api(body):
    if "messages" in body:
        return completion("Paris")
    content = [{"type": "output_text", "text": "Paris", "annotations": []}]
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
    return {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed", "output": output}


@pytest.mark.parametrize("make", [pydantic_ai, openai_agents, langchain])
def test_a_compatible_server_gets_chat_unless_the_name_or_the_model_needs_responses(make, server):
    server.reply = either_api
    for model in ("openai/llama", "openai-responses:llama", "openai/gpt-5.6"):
        assert record_of(make(), model=model).text == "Paris"
    assert [request.path for request in server.seen] == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


def test_openai_itself_gets_the_responses_api(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    models = [get_model("openai/gpt-4o"), get_model("openai/gpt-4o", "https://eu.api.openai.com/v1")]
    assert [type(model).__name__ for model in models] == ["OpenAIResponsesModel"] * 2
    assert type(get_model("openai-chat:gpt-4o")).__name__ == "OpenAIChatModel"


@pytest.mark.parametrize("make", [pydantic_ai, openai_agents, langchain])
def test_azure_gets_its_deployment_version_and_key(make, server, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-0123456789")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    server.reply = either_api
    assert record_of(make(), model="azure/mine").text == "Paris"
    [request] = server.seen
    assert (request.path, request.query) == ("/openai/deployments/mine/chat/completions", {"api-version": "2024-10-21"})
    assert request.headers["api-key"] == "azure-0123456789"


@pytest.mark.parametrize("make", [pydantic_ai, langchain])
@pytest.mark.filterwarnings("ignore:Inheritance class")
def test_google(make, server, monkeypatch):
    pytest.importorskip("langchain_google_genai")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url.removesuffix("/v1"))
    monkeypatch.setenv("GOOGLE_API_KEY", "google-0123456789")
    assert get_model("google/gemini-test").base_url.startswith("http://127.0.0.1")
    reply = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Paris"}]}, "finishReason": "STOP"}]}
    server.reply = lambda body: reply
    assert record_of(make(), model="google/gemini-test", max_output_tokens=77).text == "Paris"
    [request] = server.seen
    assert request.path.endswith("/models/gemini-test:generateContent")
    assert (request.headers["x-goog-api-key"], request.body["generationConfig"]["maxOutputTokens"]) == (
        "google-0123456789",
        77,
    )


@pytest.mark.parametrize("make", [pydantic_ai, langchain])
def test_bedrock(make, server, monkeypatch):
    pytest.importorskip("langchain_aws")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url.removesuffix("/v1"))
    for name, value in {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert get_model("bedrock/amazon.nova-lite-v1:0").base_url.startswith("http://127.0.0.1")
    server.reply = lambda body: {
        "output": {"message": {"role": "assistant", "content": [{"text": "Paris"}]}},
        "stopReason": "end_turn",
        "usage": {"inputTokens": 30, "outputTokens": 5, "totalTokens": 35},
        "metrics": {"latencyMs": 1},
    }
    record = record_of(make(), model="bedrock/amazon.nova-lite-v1:0")
    assert (record.text, record.usage.tokens, server.seen[0].path.rpartition("/")[2]) == ("Paris", 35, "converse")
    assert record.usage.estimated_cost_usd > 0


def through_openrouter(url):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    return Agent(OpenRouterModel("openai/gpt-4o", provider=OpenRouterProvider(openai_client=AsyncOpenAI(base_url=url))))


def test_openrouters_bill_is_a_cost_and_no_estimate(server):
    server.reply = lambda body: completion("Paris") | {"usage": BILLED, "model": "openai/gpt-4o", "provider": "OpenAI"}
    records = [record_of(through_openrouter(server.url)), record_of(lambda _: server.reply(None))]
    records += [record_of(make(), model="openai/gpt-4o") for make in (openai_agents, langchain)]
    assert [(record.usage.cost, record.usage.estimated_cost_usd) for record in records] == [(0.25, None)] * 4


@pytest.mark.parametrize("make", [openai_agents, langchain])
def test_a_priced_run_goes_on_under_a_cost_limit(make, server):
    server.reply = lambda body: completion("Paris") | {"model": "gpt-4o"}
    evaluation = eval_agent(target=make(), dataset=datasets.inline([{"input": n} for n in "abc"]), concurrency=1)
    assert run_eval(evaluation, model="openai/gpt-4o", max_cost=1).summary.passed == 3
