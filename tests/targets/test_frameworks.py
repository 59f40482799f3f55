"""Each framework runs for real, against a chat server that calls `lookup` once and then repeats its result."""

import json

import pytest

from support.scoring import completion
from vf_eval_pipeline import EvalError, datasets, eval_agent, run_eval


def lookup(key: str) -> str:
    """Finds a value."""
    return f"real {key}"


def erase(key: str) -> str:
    """Destroys a value."""
    raise AssertionError("a real tool ran under mocks")


def pydantic_ai(url):
    from pydantic_ai import Agent

    return Agent("openai-chat:own", tools=[lookup, erase])


def openai_agents(url):
    pytest.importorskip("agents.run")  # Plain `agents` would find the folder of example agents.
    import agents as sdk
    from openai import AsyncOpenAI

    model = sdk.OpenAIChatCompletionsModel("own", AsyncOpenAI(base_url=url))
    return sdk.Agent(name="a", model=model, tools=[sdk.function_tool(lookup), sdk.function_tool(erase)])


def langchain(url):
    chat = pytest.importorskip("langchain_openai").ChatOpenAI
    from langchain.agents import create_agent

    def make(model=None, tools=(lookup, erase)):
        return create_agent(model or chat(model="own", base_url=url), list(tools))

    return make


def call(name, **arguments):
    made = {"id": f"c-{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return completion(None, "tool_calls", tool_calls=[made])


def script(body):
    last = body["messages"][-1]
    return completion(f"got {last['content']}") if last["role"] == "tool" else call("lookup", key=last["content"])


@pytest.fixture(params=[pydantic_ai, openai_agents, langchain])
def agent(request, server):
    server.reply = script
    return request.param(server.url)


def evaluated(target, examples=1, mock_tools=None, **options):
    dataset = datasets.inline([{"id": f"k{n}", "input": f"k{n}"} for n in range(examples)])
    return run_eval(
        eval_agent(target=target, dataset=dataset, mock_tools=mock_tools, concurrency=20), **options
    ).records


def offered(server):
    return {tool["function"]["name"] for body in server.requests for tool in body.get("tools", ())}


def test_the_answer_the_calls_and_the_usage_need_no_glue(agent, server):
    [record] = evaluated(agent)
    assert (record.error, record.text) == (None, "got real k0")
    assert [(c.name, c.input, c.output, c.status) for c in record.tool_calls] == [
        ("lookup", {"key": "k0"}, "real k0", "ok")
    ]
    assert record.usage.total_tokens == 2 * completion("")["usage"]["total_tokens"]


def test_20_calls_at_once_each_see_only_their_own_mocks(agent, server):
    evaluated(agent)
    server.seen.clear()
    server.delay = 1.5
    records = evaluated(agent, 20, lambda example: {"lookup": lambda key: f"mock {example.id} {key}"})
    assert [record.text for record in records] == [f"got mock k{n} k{n}" for n in range(20)]
    assert (server.most_open, offered(server)) == (20, {"lookup"})
    server.delay = 0
    assert evaluated(agent)[0].text == "got real k0"


def test_a_tool_that_raises_is_a_failed_call(agent, server):
    server.reply = lambda body: completion("done") if body["messages"][-1]["role"] == "tool" else call("erase", key="k")
    assert [(c.name, c.status) for c in evaluated(agent)[0].tool_calls] == [("erase", "error")]


def test_the_model_and_the_output_cap_reach_the_request(agent, server):
    evaluated(agent, model="openai/other", max_output_tokens=77)
    sent = {(body["model"], body.get("max_completion_tokens") or body.get("max_tokens")) for body in server.requests}
    assert sent == {("other", 77)}


def test_mocks_hold_through_a_hand_off(server):
    specialist = openai_agents(server.url)
    front = specialist.clone(name="front", tools=[], handoffs=[specialist])

    def reply(body):
        if "transfer_to_a" in json.dumps(body["tools"]):
            return call("transfer_to_a")
        return script(body) if body["messages"][-1].get("tool_call_id") == "c-lookup" else call("lookup", key="x")

    server.reply = reply
    assert evaluated(front, mock_tools={"lookup": "mocked"})[0].text == "got mocked"
    assert "erase" not in offered(server)


def test_an_mcp_server_is_not_started_under_mocks_and_skills_stay(server):
    pytest.importorskip("fastmcp")
    from pydantic_ai import Agent, mcp

    def load_skill(name: str) -> str:
        return name

    server.reply = script
    unreachable = mcp.MCPToolset("http://127.0.0.1:9/mcp")
    agent = Agent("openai-chat:own", tools=[load_skill, erase], toolsets=[unreachable])
    assert evaluated(agent, mock_tools={"lookup": "mocked"})[0].text == "got mocked"
    assert offered(server) == {"lookup", "load_skill"}


def test_a_target_that_cannot_take_a_model_says_so(server):
    for target in (lambda question: question, lambda question, ctx: question, langchain(server.url)()):
        with pytest.raises(EvalError, match="model"):
            evaluated(target, model="openai/other")
    assert not server.seen
