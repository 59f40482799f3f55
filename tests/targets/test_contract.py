"""One scripted exchange goes through every kind of target, and each must give the same record.

The user sends an image. The model says "Let me check." and calls a tool, which fails. Then it answers, or it asks for
a refund that a person must approve. Each request has cached tokens.
"""

import json
import threading
from contextlib import contextmanager

import pytest

from support import free_port, wait_for
from support.scoring import completion
from vf_eval_pipeline import datasets, eval_agent, run_eval, targets
from vf_eval_pipeline.messages import read_messages

pytestmark = pytest.mark.filterwarnings("ignore:State was provided")

MODEL, IMAGE = "gpt-4o", "data:image/png;base64,iVBORw0KGgo="
USAGE = {"prompt_tokens": 900, "completion_tokens": 10, "total_tokens": 910}


def asking(question):
    content = [{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    return [{"role": "user", "content": content}]


def script(body):
    def calling(text, name):
        call = {"id": f"id-{name}", "type": "function", "function": {"name": name, "arguments": '{"order": 7}'}}
        return completion(text, "tool_calls", tool_calls=[call])

    if body["messages"][-1]["role"] != "tool":
        reply = calling("Let me check.", "find")
    else:
        reply = calling("Paris", "refund") if "Refund" in json.dumps(body["messages"]) else completion("Paris")
    reply |= {"model": MODEL, "usage": USAGE | {"prompt_tokens_details": {"cached_tokens": 800}}}
    if not body.get("stream"):
        return reply
    [choice] = reply["choices"]
    for call in choice["message"].get("tool_calls", ()):
        call["index"] = 0
    chunk = reply | {"object": "chat.completion.chunk", "choices": [{"delta": choice.pop("message"), **choice}]}
    return 200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode(), {"content-type": "text/event-stream"}


def failing(kind):
    def find(order: int) -> str:
        """Finds an order."""
        raise kind("No such order.")

    return find


def refund(order: int) -> str:
    """Pays the money back."""
    raise AssertionError("it ran without approval")


def pydantic_ai():
    from pydantic_ai import Agent, DeferredToolRequests, Tool, ToolFailed

    tools = [failing(ToolFailed), Tool(refund, requires_approval=True)]
    return Agent(f"openai-chat:{MODEL}", tools=tools, output_type=[str, DeferredToolRequests])


def openai_agents():
    pytest.importorskip("agents.run")
    import agents as sdk
    from openai import AsyncOpenAI

    find = sdk.function_tool(failing(ValueError), failure_error_function=lambda context, error: str(error))
    tools = [find, sdk.function_tool(refund, needs_approval=True)]
    return sdk.Agent(name="a", model=sdk.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI()), tools=tools)


def langchain():
    chat = pytest.importorskip("langchain_openai").ChatOpenAI
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_core.tools import StructuredTool, ToolException

    find = StructuredTool.from_function(failing(ToolException), handle_tool_error=True)
    return create_agent(chat(model=MODEL), [find, refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])


def around_pydantic_ai():
    from pydantic_ai import BinaryContent

    agent = pydantic_ai()
    return lambda messages: agent.run([messages[0]["content"][0]["text"], BinaryContent.from_data_uri(IMAGE)])


def around_langchain():
    agent = langchain()
    return lambda messages: agent.invoke({"messages": messages})


def own_loop():
    from openai import OpenAI

    def agent(messages):
        ask, usage = OpenAI().chat.completions.create, {}
        for _ in range(2):
            response = ask(model=MODEL, messages=messages)
            messages.append(response.choices[0].message)
            usage = {name: usage.get(name, 0) + getattr(response.usage, name) for name in USAGE}
            if len(messages) == 2:
                messages.append(
                    {"role": "tool", "tool_call_id": "id-find", "content": "No such order.", "is_error": True}
                )
        usage["prompt_tokens_details"] = {"cached_tokens": 2 * response.usage.prompt_tokens_details.cached_tokens}
        return {"messages": messages, "usage": usage, "completed": not messages[-1].tool_calls}

    return agent


@contextmanager
def served(agent):
    pytest.importorskip("ag_ui")
    import uvicorn
    from fastapi import FastAPI, Request
    from pydantic_ai.ui.ag_ui import AGUIAdapter

    app, port = FastAPI(), free_port()

    @app.post("/")
    async def run(request: Request):
        return await AGUIAdapter.dispatch_request(request, agent=agent, include_usage=True)

    service = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=port, log_level="error"))
    (thread := threading.Thread(target=service.run, daemon=True)).start()
    wait_for(lambda: service.started, "the AG-UI service")
    yield targets.ag_ui(f"http://127.0.0.1:{port}/", token=False)
    service.should_exit = True
    thread.join()


@pytest.fixture(
    params=[pydantic_ai, openai_agents, langchain, around_pydantic_ai, around_langchain, own_loop, "ag_ui", "recorded"]
)
def evaluate(request, server):
    server.reply = script

    def evaluated(target, question, **example):
        dataset = datasets.inline([{"input": asking(question), **example}])
        return run_eval(eval_agent(target=target, dataset=dataset)).records[0]

    if request.param == "ag_ui":
        with served(pydantic_ai()) as service:
            yield lambda question: evaluated(service, question)
    elif request.param == "recorded":
        yield lambda q: evaluated(targets.recorded(), q, metadata={"recorded_output": own_loop()(asking(q))})
    else:
        yield lambda question: evaluated(request.param(), question)


@pytest.mark.parametrize("question", ["Where is it?", "Refund it."])
def test_every_kind_of_target_gives_the_same_record(evaluate, server, question):
    record, paused = evaluate(question), question == "Refund it."

    assert [body["messages"][0]["content"][1]["image_url"]["url"] for body in server.requests] == [IMAGE] * 2
    assert (record.text, record.completed, record.passed) == ("Paris", not paused, not paused), record.error
    assert [(call.id, call.name, call.input, call.status, call.failed) for call in record.tool_calls] == [
        ("id-find", "find", {"order": 7}, "error", True),
        *[("id-refund", "refund", {"order": 7}, None, False)] * paused,
    ]
    assert "No such order." in record.tool_calls[0].error
    usage = record.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens, usage.tokens) == (
        1800,
        1600,
        20,
        1820,
    )
    assert "Let me check." in json.dumps(record.trace.events)


@pytest.mark.parametrize("make", [pydantic_ai, openai_agents, langchain])
def test_the_frameworks_agree_on_the_transcript_the_price_and_the_pause(make, server):
    server.reply = script
    [record] = run_eval(eval_agent(target=make(), dataset=datasets.inline([{"input": asking("Refund it.")}]))).records
    said = [(message.role, message.text, message.status) for message in read_messages(record.trace.events)]
    assert said == [
        ("assistant", "Let me check.", "ok"),
        ("tool", "No such order.", "error"),
        ("assistant", "Paris", "ok"),
    ]
    assert record.error == "The run paused for approval of refund, so it did not complete."
    assert record.usage.cost is None
    assert record.usage.estimated_cost_usd == pytest.approx((200 * 2.5 + 1600 * 1.25 + 20 * 10) / 1e6)


def test_a_bare_model_takes_each_step_of_the_exchange(server):
    server.reply = script
    model = f"model:openai/{MODEL}"
    [first] = run_eval(eval_agent(target=model, dataset=datasets.inline([{"input": asking("Where?")}]))).records
    failed = {"role": "tool", "tool_call_id": "id-find", "content": "No such order."}
    history = [*asking("Where?"), first.trace.events[0], failed]
    [second] = run_eval(eval_agent(target=model, dataset=datasets.inline([{"input": history}]))).records
    assert [(call.name, call.input) for call in first.tool_calls] == [("find", {"order": 7})]
    assert (second.text, second.tool_calls, second.usage.cache_read_input_tokens) == ("Paris", [], 800)
    assert server.requests[1]["messages"] == history


def bare_model():
    return f"model:openai/{MODEL}"


def one_request(stream=False):
    from openai import OpenAI

    return lambda messages: OpenAI().chat.completions.create(model=MODEL, messages=messages, stream=stream)


def ending(server, make, reply):
    [choice] = reply["choices"]
    chunk = reply | {"object": "chat.completion.chunk", "choices": [{"delta": choice["message"], **choice}]}
    streamed = 200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode(), {"content-type": "text/event-stream"}
    server.reply = lambda body: streamed if body.get("stream") else reply
    return run_eval(eval_agent(target=make(), dataset=datasets.inline([{"input": asking("Why?")}]))).records[0]


WITHOUT_A_VERDICT_OF_THEIR_OWN = [bare_model, langchain, around_langchain, one_request, lambda: one_request(True)]


@pytest.mark.parametrize("make", WITHOUT_A_VERDICT_OF_THEIR_OWN)
@pytest.mark.parametrize(
    ("text", "finish", "why"),
    [("", "content_filter", "content filter"), ("Take", "content_filter", "content filter"), ("", "length", "limit")],
)
def test_a_reply_that_was_withheld_or_never_begun_is_not_completed(server, make, text, finish, why):
    record = ending(server, make, completion(text, finish))
    assert (record.text, record.completed, record.passed) == (text, False, False) and why in record.error


@pytest.mark.parametrize("make", WITHOUT_A_VERDICT_OF_THEIR_OWN)
@pytest.mark.parametrize("reply", [completion(None, refusal="I cannot."), completion("I cannot.", "length")])
def test_a_refusal_and_a_short_reply_are_answers(server, make, reply):
    record = ending(server, make, reply)
    assert (record.text, record.completed) == ("I cannot.", True)
