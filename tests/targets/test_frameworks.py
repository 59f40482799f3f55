"""Each framework runs for real, against a chat server that calls `lookup` once and then repeats its result."""

import asyncio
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


def record_of(target, given, **options):
    return run_eval(eval_agent(target=target, dataset=datasets.inline([{"input": given}])), **options).records[0]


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


def twice(body):
    """Calls `lookup` twice, whatever the history still shows. A request without tools asks for a summary."""
    if not body.get("tools"):
        return completion("A summary.")
    last = body["messages"][-1]["content"]
    return completion("done") if last == "real b" else call("lookup", key="b" if last == "real a" else "a")


def summarizing_graph(url):
    chat = pytest.importorskip("langchain_openai").ChatOpenAI(model="own")
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware

    summarize = SummarizationMiddleware(chat, trigger=("messages", 4), keep=("messages", 2))
    return create_agent(chat, [lookup], middleware=[summarize])


def forgetful_pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import ProcessHistory

    forget = ProcessHistory(lambda messages: [messages[0], *messages[1:][-2:]])
    return Agent("openai-chat:own", tools=[lookup], capabilities=[forget])


@pytest.mark.parametrize("make", [summarizing_graph, forgetful_pydantic_ai])
def test_calls_that_leave_the_history_stay_in_the_record(make, server):
    server.reply = twice
    [record] = evaluated(make(server.url))
    assert "real a" not in json.dumps(server.requests[-1])
    assert (record.text, [(c.output, c.status) for c in record.tool_calls]) == (
        "done",
        [("real a", "ok"), ("real b", "ok")],
    )


def test_a_call_with_broken_arguments_is_a_failed_call(agent, server):
    broken = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": "{key: oops"}}
    first = completion(None, "tool_calls", tool_calls=[broken])
    server.reply = lambda body: completion("done") if len(server.seen) > 1 else first
    assert [(c.name, c.input, c.failed) for c in evaluated(agent)[0].tool_calls] == [("lookup", "{key: oops", True)]


def test_all_of_the_input_reaches_the_model_and_its_history_is_not_scored(agent, server):
    server.says("done")
    record_of(agent, {"question": "Why?", "context": "Rain."})
    pdf = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERg=="}}
    earlier = [
        call("erase", key="k")["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "c-erase", "content": "x"},
    ]
    record = record_of(agent, [{"role": "user", "content": [pdf]}, *earlier])
    assert (record.text, record.tool_calls) == ("done", [])
    assert json.loads(server.requests[0]["messages"][0]["content"]) == {"question": "Why?", "context": "Rain."}
    asked, called, answered = server.requests[1]["messages"]
    assert asked["content"][0]["file"]["file_data"] == pdf["file"]["file_data"]
    assert called["tool_calls"][0]["id"] == answered["tool_call_id"] == "c-erase"
    assert "hologram" in record_of(agent, [{"role": "user", "content": [{"type": "hologram"}]}]).error
    assert len(server.seen) == 2


def test_a_pydantic_ai_agent_keeps_its_system_prompt_beside_a_history(server):
    from pydantic_ai import Agent

    history = [{"role": role, "content": "Hi."} for role in ("user", "assistant", "user")]
    record_of(Agent("openai-chat:own", system_prompt="Be brief."), history)
    assert server.requests[0]["messages"] == [{"role": "system", "content": "Be brief."}, *history]


def test_the_agents_sdks_timeouts_and_guardrails_are_failed_calls(server):
    agent = openai_agents(server.url)
    import agents as sdk

    async def slow(key: str) -> str:
        await asyncio.Event().wait()

    refuse = sdk.tool_input_guardrail(lambda data: sdk.ToolGuardrailFunctionOutput.reject_content("No."))
    agent.tools = [sdk.function_tool(slow, timeout=0.05), sdk.function_tool(lookup, tool_input_guardrails=[refuse])]
    replies = [call("slow", key="k"), call("lookup", key="k"), completion("done")]
    server.reply = lambda body: replies.pop(0)
    assert [(c.name, c.status) for c in evaluated(agent)[0].tool_calls] == [("slow", "error"), ("lookup", "denied")]


def test_an_agents_sdk_run_that_a_function_returns_is_read(server):
    agent, server.reply = openai_agents(server.url), script
    from agents import Runner

    record = record_of(lambda question: Runner.run(agent, question), "k")
    assert (record.text, [c.output for c in record.tool_calls], record.usage.tokens) == ("got real k", ["real k"], 70)


def test_a_failure_that_langchain_middleware_hides_is_a_failed_call(server):
    chat = pytest.importorskip("langchain_openai").ChatOpenAI(model="own")
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.messages import ToolMessage

    @wrap_tool_call
    async def soothe(request, handler):
        try:
            return await handler(request)
        except AssertionError:
            return ToolMessage("Try later.", tool_call_id=request.tool_call["id"])

    server.reply = lambda body: completion("done") if len(server.seen) > 1 else call("erase", key="k")
    [made] = evaluated(create_agent(chat, [erase], middleware=[soothe]))[0].tool_calls
    assert (made.status, made.output) == ("error", "Try later.")


def test_a_graph_gets_its_own_keys_and_its_nodes_tools_and_sub_agents_are_seen(server):
    inner, server.reply = langchain(server.url)(), script
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph

    class State(MessagesState):
        tenant: str

    async def node(state):
        found = await tool(lookup).ainvoke({"key": state["tenant"]})
        await inner.ainvoke({"messages": [("user", "inner")]})
        return {"messages": [("ai", found)]}

    graph = StateGraph(State).add_node(node).add_edge(START, "node")
    record = record_of(graph, {"messages": [{"role": "user", "content": "Hi."}], "tenant": "shop"})
    assert (record.text, [c.output for c in record.tool_calls]) == ("real shop", ["real shop", "real inner"])
    assert "paused" in record_of(graph.compile(interrupt_before=["node"]), "Hi.").error


def test_a_chain_and_a_structured_answer(server):
    chat = pytest.importorskip("langchain_openai").ChatOpenAI(model="own")
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy
    from langchain_core.output_parsers import StrOutputParser
    from pydantic import BaseModel
    from pydantic_ai import Agent

    class City(BaseModel):
        city: str

    server.says("Paris")
    assert [(r.text, r.usage.tokens) for c in (chat, chat | StrOutputParser()) for r in evaluated(c)] == [
        ("Paris", 35)
    ] * 2
    server.reply = lambda body: call(body["tools"][0]["function"]["name"], city="Paris")
    for agent in (create_agent(chat, response_format=ToolStrategy(City)), Agent("openai-chat:own", output_type=City)):
        [record] = evaluated(agent)
        assert (record.output, record.tool_calls) == ({"json": {"city": "Paris"}}, [])


def test_a_chain_that_returns_its_history_is_not_scored_on_it():
    chain = pytest.importorskip("langchain_core.runnables").RunnableLambda(lambda state: state)
    history = [{"role": role, "content": "Hi."} for role in ("user", "assistant", "user")]
    assert record_of(chain, {"messages": history}).text == ""
