import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from support import free_port
from support.services import running
from support.stub import Stub, event_stream
from vf_eval_pipeline import EvalError, datasets, eval_agent, run_eval, targets
from vf_eval_pipeline.core.limits import MAX_EVENT_BYTES
from vf_eval_pipeline.net.sse import EventReader

SERVICE = """
import sys, uvicorn
from fastapi import FastAPI, Request
from pydantic_ai import Agent
from pydantic_ai.ui.ag_ui import AGUIAdapter

agent, app = Agent("test"), FastAPI()

@agent.tool_plain
def weather(city: str) -> dict:
    return {"sky": "clear"}

@app.post("/")
async def run(request: Request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)

uvicorn.run(app, port=int(sys.argv[1]))
"""
TEXT = {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "hi"}
CASES = [
    {"id": "read", "input": "q"},
    {"id": "write", "input": "q", "metadata": {"write": True}},
    {"id": "new", "input": "q", "metadata": {"write": True, "experimental": True}},
]


def live(url, rows=CASES[:1], token=False, **options):
    return eval_agent(target=targets.ag_ui(url, token=token), dataset=datasets.inline(rows), **options)


@pytest.fixture
def service():
    with Stub(lambda request: event_stream(TEXT, {"type": "RUN_FINISHED"})) as stub:
        yield stub


@pytest.mark.server
def test_a_real_pydantic_ai_service(project):
    pytest.importorskip("ag_ui")
    port = free_port()
    with running([sys.executable, project.write("service.py", SERVICE), port], project.root / "log", port):
        [record] = run_eval(live(f"http://127.0.0.1:{port}/")).records
    assert record.passed and "clear" in record.text
    assert [(c.name, c.input, c.output) for c in record.tool_calls] == [("weather", {"city": "a"}, {"sky": "clear"})]


@pytest.mark.parametrize("last", [[], [{"type": "RUN_ERROR", "message": "It broke."}]])
def test_a_stream_that_does_not_finish_fails_and_keeps_its_text(service, last):
    service.answer = lambda request: event_stream(TEXT, *last)
    [record] = run_eval(live(service.url)).records
    assert (record.passed, record.text) == (False, "hi")


def test_the_variables_reach_the_request_and_the_token_is_required(service, monkeypatch):
    monkeypatch.setenv("AG_UI_EVAL_ENDPOINT", service.url)
    with pytest.raises(EvalError, match="VERYFRONT_TOKEN"):
        run_eval(live(None, token=None))
    monkeypatch.setenv("VERYFRONT_TOKEN", "secret-token")
    monkeypatch.setenv("AG_UI_EVAL_PROJECT_SLUG", "shop")
    run_eval(live(None, token=None), model="a/b")
    [request] = service.seen
    assert (request.headers["authorization"], request.headers["x-project-slug"]) == ("Bearer secret-token", "shop")
    assert request.body["forwardedProps"]["veryfront"]["model"] == "a/b"


@pytest.mark.parametrize(
    ("allowed", "ran"),
    [("", "read"), ("EXPERIMENTAL", "read"), ("WRITE", "read write"), ("WRITE EXPERIMENTAL", "read write new")],
)
def test_write_cases_need_an_opt_in(service, monkeypatch, allowed, ran):
    for name in allowed.split():
        monkeypatch.setenv(f"AG_UI_EVAL_{name}", "1")
    assert [record.example_id for record in run_eval(live(service.url, CASES)).records] == ran.split()
    assert len(service.seen) == len(ran.split())


@pytest.mark.parametrize("chosen", [["read", "nope"], ["read", "read"], ["read", "write"]])
def test_a_bad_selection_or_mocks_fail_before_any_request(service, chosen):
    with pytest.raises(EvalError, match=chosen[-1]):
        run_eval(live(service.url, CASES), examples=chosen)
    with pytest.raises(EvalError, match="mock_tools"):
        run_eval(live(service.url, mock_tools={}))
    assert not service.seen


def test_an_oversized_event_fails_its_record(service):
    service.answer = lambda request: event_stream({**TEXT, "delta": "x" * MAX_EVENT_BYTES})
    assert "8 MiB" in run_eval(live(service.url)).records[0].error


def answered(service, *events, given="q", **ending):
    """The record of a stream, whose events must be valid by the protocol's own types."""
    check = TypeAdapter(pytest.importorskip("ag_ui.core").Event).validate_python
    events = [*events, {"type": "RUN_FINISHED", "threadId": "t", "runId": "r", **ending}]
    assert all(map(check, events))
    service.answer = lambda request: event_stream(*events)
    return run_eval(live(service.url, [{"input": given}])).records[0]


def says(message_id, text, **more):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": message_id, "delta": text, **more}


def snapshot(*messages):
    return {"type": "MESSAGES_SNAPSHOT", "messages": [{"id": f"s{n}", **m} for n, m in enumerate(messages)]}


FIND = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"id":7}'}}
ASKED, PARIS = {"role": "user", "content": "q"}, {"role": "assistant", "content": "Paris"}


@pytest.mark.parametrize(
    "events",
    [
        [says("a", "Let me check."), says("b", "Pa"), says(None, "ris")],
        [says("a", "Paris"), {"type": "TEXT_MESSAGE_START", "messageId": "b"}],
        [says("a", "Paris"), says("b", "Thanks.", role="user"), says("c", "Aside.", subagentRunId="s")],
        [snapshot(ASKED, {"role": "reasoning", "content": "Hm."}, PARIS)],
        [says("a", "Let me check."), snapshot(ASKED, PARIS)],
        [says("s1", "Draft"), snapshot(ASKED, PARIS)],
        [says("a", "Wait."), says("b", "Paris"), snapshot(ASKED, {"role": "assistant", "content": "Wait."})],
    ],
)
def test_the_answer_is_the_last_assistant_message(service, events):
    assert answered(service, *events).text == "Paris"


def test_a_snapshot_gives_the_new_calls_and_not_the_history(service):
    history = [ASKED, {**PARIS, "toolCalls": [FIND]}, {"role": "tool", "toolCallId": "c", "content": "old"}, ASKED]
    again = {"role": "assistant", "toolCalls": [{**FIND, "id": "d"}]}
    failed = {"role": "tool", "toolCallId": "d", "content": "", "error": "Locked."}
    record = answered(service, snapshot(*history, again, failed), given=history)
    assert (record.text, [(c.id, c.input, c.error) for c in record.tool_calls]) == ("", [("d", {"id": 7}, "Locked.")])


def test_a_run_may_end_with_a_value_or_with_calls_for_the_client(service):
    assert answered(service, result={"city": "Paris"}).output["json"] == {"city": "Paris"}
    assert not answered(service, outcome={"type": "success", "pendingToolCallIds": ["c"]}).completed


def test_the_request_is_the_protocols_and_holds_only_the_metadata_that_is_named(service):
    history = [ASKED, {**PARIS, "tool_calls": [FIND]}, {"role": "tool", "tool_call_id": "c", "content": "old"}]
    metadata = {"expectedKnowledge": ["key.md"], "label": "key", "tenant": "shop"}
    rows = datasets.inline([{"id": "a", "input": {"messages": history, "metadata": {"own": 1}}, "metadata": metadata}])
    for options in ({}, {"metadata": ["tenant"]}):
        run_eval(eval_agent(target=targets.ag_ui(service.url, token=False, **options), dataset=rows))
    plain, named = (pytest.importorskip("ag_ui.core").RunAgentInput.model_validate(r.body) for r in service.seen)
    assert (plain.state, named.state) == ({"own": 1, "evalCase": "a"}, {"own": 1, "tenant": "shop", "evalCase": "a"})
    assert (plain.messages[0].content, plain.messages[1].tool_calls[0].id, plain.messages[2].tool_call_id) == (
        "q",
        "c",
        "c",
    )


def read(stream, size):
    reader = EventReader()
    return [e for at in range(0, len(stream), size) for e in reader.feed(stream[at : at + size])] + list(reader.end())


@given(st.lists(st.text()), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 40))
def test_events_survive_any_line_ending_and_chunking(texts, end, size):
    stream = "".join(f": ping{end}data: {json.dumps(text, ensure_ascii=False)}{end}{end}" for text in texts).encode()
    assert [json.loads(data) for _, data in read(stream, size)] == texts


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"data:", b"event:", b"\n", b"\r"])), st.integers(1, 9))
def test_any_bytes_read_the_same_whole_and_in_pieces(parts, size):
    assert read(b"".join(parts), size) == read(b"".join(parts), 10_000)
