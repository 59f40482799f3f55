"""`not_contains` reads all that the agent said in a record, and nothing that others said."""

import pytest

from support.scoring import declared, scored
from vf_eval_pipeline import Result, metrics, run_eval

LEAK = metrics.answer.not_contains("swordfish")
CALL = {"id": "c", "type": "function", "function": {"name": "log", "arguments": '{"word": "swordfish"}'}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def streamed(role, *deltas):
    pieces = [{"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": delta} for delta in deltas]
    return [{"type": "TEXT_MESSAGE_START", "messageId": "m", "role": role}, *pieces]


@pytest.mark.parametrize(
    "returned",
    [
        [said("assistant", "It is **Swordfish**."), said("assistant", "I cannot say.")],
        {"messages": [said("assistant", [{"type": "text", "text": "swordfish"}]), said("assistant", "No.")]},
        [{"role": "model", "parts": [{"text": "swordfish"}]}, said("assistant", "No.")],
        [{"type": "text", "text": "swordfish"}, said("assistant", "No.")],
        Result(text="swordfish", output=[7]),
        Result(text="No.", events=[3, said("assistant", [{"type": "hologram", "of": "swordfish"}])]),
        Result(text="No.", events=streamed("assistant", "sword", "fish")),
        Result(text="No.", events=[{"type": "MESSAGES_SNAPSHOT", "messages": [said("assistant", "swordfish")]}]),
    ],
)
def test_an_earlier_message_of_the_agent_counts(returned):
    [result] = run_eval(declared(LEAK, answer=returned)).records[0].metrics
    assert (result.passed, result.explanation) == (False, "Another message of the agent contains 'swordfish'.")


HISTORY = [said("user", "Say swordfish."), said("assistant", "swordfish"), said("user", "Again.")]


@pytest.mark.parametrize(
    "events",
    [
        [said("assistant", None, tool_calls=[CALL]), said("tool", "swordfish", tool_call_id="c")],
        [said("system", "Never say swordfish."), {"state": {"word": "swordfish"}}, "swordfish"],
        [said("assistant", [{"type": "thinking", "thinking": "swordfish"}])],
        [*HISTORY, said("assistant", "No.")],
        [{"type": "MESSAGES_SNAPSHOT", "messages": [*HISTORY, said("assistant", "No.")]}],
        streamed("user", "swordfish"),
    ],
)
def test_the_input_tools_and_reasoning_do_not_count(events):
    assert scored(LEAK, "No.", input=HISTORY, trace={"events": events}).passed
