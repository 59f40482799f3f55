"""What a target may return when it has more to say than an answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.core.usage import Usage


class Result(msgspec.Struct, kw_only=True, repr_omit_defaults=True, gc=False):
    """The record's output is `output`, else `{"json": json}`, else `{"text": text}`."""

    text: str | None = None
    json: Any = UNSET
    output: Any = UNSET
    tool_calls: Sequence[ToolCall | Mapping[str, Any]] = ()
    events: Sequence[Any] = ()
    usage: Usage | Mapping[str, Any] | None = None
    retrieved_context: Sequence[Any] | None = None
    citations: Sequence[Any] | None = None
    completed: bool | None = None  # By default, true unless there is an error.
    error: str | None = None
    duration_ms: float | None = None  # By default, the call's wall time.
    tool_call_id: str | None = None

    @classmethod
    def from_wire(cls, wire: Wire | str) -> "Result":
        """Takes an agent's or a tool's adapter result, in camelCase."""
        if isinstance(wire, str):
            return cls(text=wire)
        trace = wire.get("trace") or {}
        return cls(
            text=wire.get("text"),
            json=wire.get("json", UNSET),
            output=wire.get("output", UNSET),
            tool_calls=trace.get("toolCalls") or (),
            events=trace.get("events") or (),
            usage=wire.get("usage"),
            retrieved_context=wire.get("retrievedContext"),
            citations=wire.get("citations"),
            completed=wire.get("completed"),
            error=wire.get("error"),
            duration_ms=wire.get("durationMs"),
            tool_call_id=wire.get("toolCallId"),
        )


def answer_result(answer: Any, **more: Any) -> Result:
    """An agent's answer, which is text or a structured value."""
    return Result(text=answer, **more) if isinstance(answer, str | None) else Result(json=answer, **more)


def checked_call(given: ToolCall | Mapping[str, Any]) -> ToolCall:
    fields = msgspec.structs.asdict(given) if isinstance(given, ToolCall) else given
    try:
        call = msgspec.convert(fields, ToolCall)
    except msgspec.ValidationError as error:
        raise EvalError(f"The target returned a tool call that cannot be read: {error}.") from error
    call.name = call.name.strip()
    return call
