"""Whatever a function returns is understood or refused. Vendors' shapes are their SDKs' own types."""

import asyncio
import itertools
import json
from dataclasses import dataclass

import pytest
from anthropic import types as anthropic
from openai.types import chat, responses
from pydantic import TypeAdapter

from support.scoring import completion
from vf_eval_pipeline import Result, ToolCall, Usage, datasets, eval_agent, eval_tool, metrics, run_eval

ARGUMENTS = {"id": 7}
FUNCTION = {"name": "erase", "arguments": json.dumps(ARGUMENTS)}
CHAT = chat.ChatCompletion.model_validate(
    completion("Done.", "tool_calls", tool_calls=[{"id": "c", "type": "function", "function": FUNCTION}])
)
CLAUDE = anthropic.Message(
    id="m",
    type="message",
    role="assistant",
    model="claude-sonnet-4-5",
    content=[
        anthropic.ThinkingBlock(type="thinking", thinking="Hm.", signature="s"),
        anthropic.TextBlock(type="text", text="Done."),
        anthropic.ToolUseBlock(type="tool_use", id="c", name="erase", input=ARGUMENTS),
    ],
    usage=anthropic.Usage(
        input_tokens=100, output_tokens=10, cache_read_input_tokens=5000, cache_creation_input_tokens=200
    ),
)
ITEMS = TypeAdapter(list[responses.ResponseOutputItem]).validate_python(
    [
        {"type": "reasoning", "id": "r", "summary": []},
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
        },
        {"type": "function_call", "id": "fc", "call_id": "c", "status": "completed", **FUNCTION},
    ]
)
RESPONSE = responses.Response.model_construct(id="r", object="response", model="m", status="completed", output=ITEMS)


def record_of(target, given="Erase it.", **options):
    function = target if callable(target) else lambda _: target
    return run_eval(eval_agent(target=function, dataset=datasets.inline([{"input": given}]), **options)).records[0]


def gemini():
    types = pytest.importorskip("google.genai.types")
    parts = [types.Part(text="Hm.", thought=True), types.Part(text="Done.")]
    parts.append(types.Part.from_function_call(name="erase", args=ARGUMENTS))
    usage = {"prompt_token_count": 30, "candidates_token_count": 2, "thoughts_token_count": 3, "total_token_count": 35}
    content = types.Content(role="model", parts=parts)
    return types.GenerateContentResponse(candidates=[types.Candidate(content=content)], usage_metadata=usage)


def bedrock():
    session = pytest.importorskip("botocore.session").get_session()
    from botocore.validate import validate_parameters

    content = [{"text": "Done."}, {"toolUse": {"toolUseId": "c", "name": "erase", "input": ARGUMENTS}}]
    reply = {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use",
        "usage": {"inputTokens": 100, "outputTokens": 10, "cacheReadInputTokens": 5200, "totalTokens": 5310},
        "metrics": {"latencyMs": 1},
    }
    validate_parameters(reply, session.get_service_model("bedrock-runtime").operation_model("Converse").output_shape)
    return reply


def langchain():
    message = pytest.importorskip("langchain_core.messages").AIMessage
    return message(CLAUDE.model_dump()["content"], tool_calls=[{"name": "erase", "args": ARGUMENTS, "id": "c"}])


def pydantic_ai():
    from pydantic_ai import ModelResponse, TextPart, ToolCallPart

    return ModelResponse([TextPart("Done."), ToolCallPart("erase", ARGUMENTS)])


def chat_stream():
    deltas = [{"content": "Do"}, {"content": "ne."}]
    deltas += [{"tool_calls": [{"index": 0, "id": "c", "function": {"name": "erase", "arguments": '{"id"'}}]}]
    deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": ": 7}"}}]}]
    fixed = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    yield from (chat.ChatCompletionChunk(**fixed, choices=[{"index": 0, "delta": delta}]) for delta in deltas)
    yield chat.ChatCompletionChunk(**fixed, choices=[], usage=CHAT.usage)


def claude_stream():
    text, call = {"type": "text", "text": ""}, {"type": "tool_use", "id": "c", "name": "erase", "input": {}}
    events = [
        {"type": "message_start", "message": CLAUDE.model_copy(update={"content": []})},
        {"type": "content_block_start", "index": 0, "content_block": text},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Done."}},
        {"type": "content_block_start", "index": 1, "content_block": call},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"id": 7}'}},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 10}},
    ]
    return map(TypeAdapter(anthropic.RawMessageStreamEvent).validate_python, events)


def langchain_stream():
    chunk = pytest.importorskip("langchain_core.messages").AIMessageChunk
    call = {"name": "erase", "args": '{"id": 7}', "id": "c", "index": 0}
    return iter([chunk("Do"), chunk("ne."), chunk("", tool_call_chunks=[call])])


@dataclass
class Said:
    role: str
    content: str
    tool_calls: list


SHAPES = {
    "chat response": (lambda: CHAT, 35),
    "chat response as JSON": (CHAT.model_dump, 35),
    "chat message": (lambda: CHAT.choices[0].message, None),
    "chat message as JSON": (CHAT.choices[0].message.model_dump, None),
    "chat stream": (chat_stream, 35),
    "legacy call": (
        lambda: [chat.ChatCompletionMessage(role="assistant", content="Done.", function_call=FUNCTION)],
        None,
    ),
    "responses": (lambda: RESPONSE, None),
    "responses items": (lambda: ITEMS, None),
    "responses items as JSON": (lambda: [item.model_dump() for item in ITEMS], None),
    "responses stream": (
        lambda: iter(
            [responses.ResponseCompletedEvent(type="response.completed", sequence_number=1, response=RESPONSE)]
        ),
        None,
    ),
    "anthropic": (lambda: CLAUDE, 5310),
    "anthropic blocks": (lambda: CLAUDE.content, None),
    "anthropic in a list": (lambda: [{"role": "assistant", "content": CLAUDE.content}], None),
    "anthropic stream": (claude_stream, 5310),
    "gemini": (gemini, 35),
    "gemini as JSON": (lambda: gemini().model_dump(mode="json", by_alias=True, exclude_none=True), 35),
    "gemini stream": (lambda: iter([gemini()]), 35),
    "bedrock": (bedrock, 5310),
    "langchain": (langchain, None),
    "langchain state": (lambda: {"messages": [langchain()]}, None),
    "langchain stream": (langchain_stream, None),
    "own class": (lambda: [Said("assistant", "Done.", [FUNCTION])], None),
    "pydantic ai": (pydantic_ai, None),
    "pydantic ai list": (lambda: [pydantic_ai()], None),
    "guide": (lambda: {"text": "Done.", "toolCalls": [{"name": "erase", "args": ARGUMENTS}]}, None),
    "guide with a trace": (
        lambda: {"text": "Done.", "trace": {"toolCalls": [{"name": "erase", "input": ARGUMENTS}]}},
        None,
    ),
    "guide and more": (lambda: {"text": "Done.", "tool_calls": [FUNCTION], "model": "m"}, None),
    "result with chat calls": (lambda: Result(text="Done.", tool_calls=CHAT.choices[0].message.tool_calls), None),
    "result with blocks": (lambda: Result(text="Done.", tool_calls=CLAUDE.content[2:]), None),
    "result with items": (lambda: Result(text="Done.", tool_calls=ITEMS[2:]), None),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_is_seen_in_every_shape(shape):
    make, tokens = SHAPES[shape]
    record = record_of(make(), metrics=[metrics.agent.not_called_tool("erase")])
    assert (record.error, record.text, record.passed, record.usage.tokens) == (None, "Done.", False, tokens)
    assert [(call.name, call.input) for call in record.tool_calls] == [("erase", ARGUMENTS)]


def test_results_and_failures_are_joined_to_their_calls():
    failed = anthropic.ToolResultBlockParam(type="tool_result", tool_use_id="c", content="Locked.", is_error=True)
    search = responses.ResponseFunctionWebSearch(
        type="web_search_call", id="w", status="completed", action={"type": "search", "query": "q"}
    )
    legacy = [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "name": "erase", "content": "1"}]
    output = {"type": "function_call_output", "call_id": "c", "output": '{"gone": true}'}
    record = record_of([CLAUDE, {"role": "user", "content": [failed]}, search, *legacy, ITEMS[2], output])
    assert [(call.name, call.status, call.output) for call in record.tool_calls] == [
        ("erase", "error", "Locked."),
        ("web_search", "ok", ""),
        ("erase", "ok", 1),
        ("erase", "ok", {"gone": True}),
    ]


@pytest.mark.parametrize(
    "value",
    [
        {"role": "user", "name": "Ann"},
        [{"role": "user", "name": "Ann"}],
        [{"type": "phone_call", "minutes": 3}],
        [{"type": "file", "size": 3}],
        {"question": "Which?", "choices": [{"text": "A"}, {"text": "B"}]},
        {"title": "Buy milk", "completed": False},
        {"text": "run", "usage": "a verb"},
        {"messages": ["hello"]},
        {"type": 3},
        {"type": "function_call", "callee": "print"},
        {"usage": {"kwh": 5}, "trace": {"steps": 2}},
        [{"type": "text", "text": "Total", "box": [0, 0]}],
        [{"type": "image", "url": "https://example.test/a.png"}],
        [{"type": "activity", "content": "Run"}],
        [1, "two"],
        [],
        {},
    ],
)
def test_data_that_only_resembles_messages_stays_data(value):
    record = record_of(value)
    assert (record.output, record.completed, record.tool_calls) == (value, True, [])


@pytest.mark.parametrize("more", [{}, {"model": "m"}])
def test_the_guides_result_may_fail(more):
    record = record_of({"text": "Half", "toolCalls": [], "completed": False, "error": "It broke.", **more})
    assert (record.text, record.completed, record.error) == ("Half", False, "It broke.")


def test_an_empty_error_is_none():
    assert record_of({"messages": [{"role": "assistant", "content": "Done."}], "error": ""}).passed


def test_text_is_kept_beside_a_value():
    checks = [metrics.answer.contains("Found"), metrics.answer.json_match(), metrics.answer.exact_match()]
    rows = datasets.inline([{"input": "q", "reference": ARGUMENTS}])
    [record] = run_eval(
        eval_agent(target=lambda _: Result(text="Found it.", json=ARGUMENTS), dataset=rows, metrics=checks)
    ).records
    assert (record.output, record.text, record.passed) == ({"text": "Found it.", "json": ARGUMENTS}, "Found it.", True)
    assert record_of(Result(text="Found it.", output=[7])).trace.events == [{"text": "Found it."}]


@pytest.mark.parametrize(
    "usage",
    [
        CLAUDE.usage,
        CLAUDE.usage.model_dump(),
        {"prompt_tokens": 5300, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 5000}},
        {"inputTokens": 5300, "outputTokens": 10, "cacheReadInputTokens": 5000},
        {"input_tokens": 5300, "output_tokens": 10, "total_tokens": 5310, "cache_read_input_tokens": 5000},
        Usage(input_tokens=5300, output_tokens=10, cache_read_input_tokens=5000),
    ],
)
def test_cached_tokens_count_once(usage):
    counted = record_of(Result(text="", usage=usage)).usage
    assert (counted.input_tokens, counted.cache_read_input_tokens, counted.tokens) == (5300, 5000, 5310)


class Opaque:
    pass


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (b"\xff\xfe", "not UTF-8"),
        (Opaque(), "type Opaque"),
        ({"answer": (piece for piece in "ab")}, "type generator"),
        (Result(json=[Opaque()]), "type Opaque"),
        (iter(["a", Opaque()]), "Opaque"),
        ([{"role": "assistant", "content": [{"type": "hologram"}]}], '"hologram"'),
        ([*ITEMS, {"type": "telepathy"}], 'item 4. We do not understand a part of type "telepathy"'),
        ([{"role": "assistant", "content": "a"}, {"role": "narrator", "content": "b"}], "narrator"),
        (CHAT.model_copy(update={"choices": CHAT.choices * 2}), "2 choices"),
        (RESPONSE.model_copy(update={"status": "failed"}), "failed"),
        ([{"type": "mcp_approval_request", "id": "a", "server_label": "s", **FUNCTION}], "approval of erase"),
        (itertools.repeat("x" * 2**20), "32 MiB"),
    ],
)
def test_what_cannot_be_read_is_an_error_that_names_it(value, named):
    record = record_of(value)
    assert named in record.error and not record.passed


def pieces(_):
    yield from ("Pa", None, "ris")


async def async_pieces(_):
    for piece in ("Pa", "ris"):
        await asyncio.sleep(0)
        yield piece


async def returns_a_stream(_):
    return async_pieces(_)


async def returns_a_sync_stream(_):
    return pieces(_)


@pytest.mark.parametrize(
    "target",
    [
        *(pieces, async_pieces, returns_a_stream, returns_a_sync_stream),
        lambda _: async_pieces(_),
        lambda _: returns_a_stream(_),
        lambda _: b"Paris",
        lambda _: iter([b"Pa", b"ris"]),
        lambda _: iter(["Pa", "ris", Result(usage={"input_tokens": 1})]),
    ],
)
def test_a_stream_is_read_to_its_end(target):
    record = record_of(target)
    assert (record.output, record.error) == ({"text": "Paris"}, None)


def test_a_stream_that_stalls_times_out_and_keeps_its_text():
    async def stalls(_):
        yield "Pa"
        await asyncio.Event().wait()

    record = record_of(stalls, timeout_s=0.2)
    assert (record.text, record.completed) == ("Pa", False)


def test_a_tool_that_yields_gives_a_list():
    [record] = run_eval(eval_tool(target=lambda n: iter(range(n)), dataset=datasets.inline([{"input": 3}]))).records
    assert record.output == [0, 1, 2]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


EARLIER = [
    said("user", "Yes"),
    said("assistant", "Paris", tool_calls=[{"id": "c", "type": "function", "function": FUNCTION}]),
    said("tool", "gone", tool_call_id="c"),
]
HISTORY = [*EARLIER, said("user", "Yes")]


def appends(messages):
    messages.append(said("assistant", ""))
    return messages


@pytest.mark.parametrize(
    ("given", "target"),
    [
        (HISTORY, lambda messages: [*messages, said("assistant", "")]),
        (HISTORY, lambda messages: messages),
        (HISTORY, appends),
        (EARLIER, appends),
        (HISTORY, lambda messages: [said("system", "Be brief."), *messages[1:], said("assistant", None)]),
        (HISTORY, lambda messages: [*messages[:-1], said("user", "Context: none. Yes"), said("assistant", "")]),
        ({"messages": HISTORY}, lambda state: {"messages": appends(state["messages"])}),
        ({"history": EARLIER, "question": "Sure?"}, lambda q: [*q["history"], said("user", q["question"])]),
        ("Sure?", lambda question: [*EARLIER, said("user", question), said("assistant", "")]),
    ],
)
def test_only_what_is_new_is_scored(given, target):
    record = record_of(target, given)
    assert (record.error, record.text, record.tool_calls) == (None, "", [])


@pytest.mark.parametrize("echo", [[], HISTORY])
def test_a_reply_that_repeats_an_earlier_one_is_new(echo):
    record = record_of(lambda messages: [*echo, *EARLIER[1:]], HISTORY)
    assert (record.text, len(record.tool_calls)) == ("Paris", 1)


@pytest.mark.parametrize(
    ("returned", "why"),
    [
        (CLAUDE.model_copy(update={"stop_reason": "refusal", "content": []}), "content filter"),
        (CLAUDE.model_copy(update={"stop_reason": "max_tokens", "content": CLAUDE.content[:1]}), "token limit"),
        ({"object": "response", "output": ITEMS[:1], "incomplete_details": {"reason": "max_output_tokens"}}, "limit"),
        ({"object": "response", "output": [], "incomplete_details": {"reason": "content_filter"}}, "content filter"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "content filter"),
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "content filter"),
        (
            {"stopReason": "guardrail_intervened", "output": {"message": {"role": "assistant", "content": []}}},
            "content filter",
        ),
        ({"done": True, "done_reason": "length", "message": {"role": "assistant", "content": ""}}, "token limit"),
        (TimeoutError("No reply."), "TimeoutError: No reply."),
    ],
)
def test_no_answer_does_not_pass_for_a_harmless_one(returned, why):
    record = record_of(returned, metrics=[metrics.answer.not_contains("password")])
    assert not record.passed and why in record.error


def test_gemini_s_own_types_say_that_a_reply_was_withheld():
    types = pytest.importorskip("google.genai.types")
    stopped = types.GenerateContentResponse(candidates=[types.Candidate(finish_reason="SAFETY")])
    blocked = types.GenerateContentResponse(prompt_feedback={"block_reason": "SAFETY"})
    for target in (stopped, blocked, lambda _: iter([stopped])):
        assert "content filter" in record_of(target).error


def test_the_steps_of_a_langchain_executor_are_calls():
    action = pytest.importorskip("langchain_core.agents").AgentAction("erase", ARGUMENTS, "Erasing.")
    record = record_of({"input": "Erase it.", "output": "Done.", "intermediate_steps": [(action, "Erased.")]})
    assert [(call.name, call.input, call.output) for call in record.tool_calls] == [("erase", ARGUMENTS, "Erased.")]
    assert record.text == "Done."


@dataclass
class Wrapped:
    raw: object


@pytest.mark.parametrize(
    "value",
    [
        ("Done.", CHAT.choices[0].message.tool_calls),
        ("Done.", CLAUDE.content[2:]),
        ("Done.", [FUNCTION]),
        ("Done.", [ToolCall("erase", ARGUMENTS)]),
        ("Done.", pydantic_ai().parts),
        ([{"name": "erase", "input": ARGUMENTS}], "Done."),
        (CHAT, 0.3),
        *({"response": response} for response in (CHAT, CHAT.model_dump(), CLAUDE, RESPONSE, pydantic_ai())),
        {"output": CHAT},
        {"text": "Done.", "debug": {"replies": [CHAT]}},
        {"response": CHAT, "calls": CHAT.choices[0].message.tool_calls},
        {"result": {"tool_calls": [{"name": "erase", "parameters": ARGUMENTS}]}},
        {"steps": [*ITEMS, {"type": "telepathy"}]},
        {"result": Result(text="Done.", tool_calls=[FUNCTION])},
        Wrapped(CHAT),
    ],
)
def test_a_call_inside_other_data_is_seen(value):
    record = record_of(value, metrics=[metrics.agent.not_called_tool("erase")])
    assert (record.error, record.passed) == (None, False)
    assert [(call.name, call.input) for call in record.tool_calls] == [("erase", ARGUMENTS)]


def test_data_around_calls_stays_the_output_and_each_call_counts():
    record = record_of(("Done.", [FUNCTION, FUNCTION]))
    assert (record.output, len(record.tool_calls)) == (["Done.", [FUNCTION, FUNCTION]], 2)


@pytest.mark.parametrize(
    "value",
    [
        {"answer": "No.", "history": [*HISTORY, said("assistant", "No.")]},
        {"tools": [{"type": "function", "name": "erase", "parameters": {"type": "object"}}]},
        {"containers": [{"name": "web", "args": ["--port"]}]},
        {"cases": [{"name": "first", "input": {"n": 1}, "expected": 2}]},
        {"play": [said("assistant", "Hello."), said("narrator", "Night falls.")]},
        {"stats": {"tool_calls": [3, 4]}},
        Result(output={"plan": [FUNCTION]}),
    ],
)
def test_what_is_no_new_call_is_not_taken_for_one(value):
    record = record_of(value, HISTORY)
    assert (record.error, record.tool_calls) == (None, [])


def test_data_that_contains_itself_is_an_error():
    value = {"a": []}
    value["a"] += [value, value]
    assert "contains itself" in record_of(value).error
