"""What a target may return when it has more to say than an answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, dumps, parse, plain
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.core.usage import Usage


class Result(msgspec.Struct, kw_only=True, repr_omit_defaults=True, gc=False):
    """An answer with what led to it. The record's output is `output`, else an object with `text`, `json` or both.

    ```python
    Result(text="It ships today.", tool_calls=[{"name": "find_order", "input": {"id": 7}}], usage=response.usage)
    ```
    """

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
            tool_calls=trace.get("toolCalls") or wire.get("toolCalls") or (),
            events=trace.get("events") or (),
            usage=wire.get("usage"),
            retrieved_context=wire.get("retrievedContext"),
            citations=wire.get("citations"),
            completed=wire.get("completed"),
            error=dumps(error) if isinstance(error := wire.get("error") or None, dict) else error,
            duration_ms=wire.get("durationMs"),
            tool_call_id=wire.get("toolCallId"),
        )


def loosely_parsed(value: Any) -> Any:
    """Tools' arguments and results often travel as JSON text."""
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        return value


# Each field of a tool call, as vendors and frameworks spell it. The earlier spelling wins.
_SPELLINGS = {
    "name": ("name", "tool_name", "toolName", "tool"),
    "input": ("input", "arguments", "args", "parameters", "tool_input"),
    "output": ("output", "result"),
    "id": ("call_id", "tool_call_id", "toolCallId", "toolUseId", "id"),
    "status": ("status",),
    "error": ("error",),
    "metadata": ("metadata",),
}
_STATUSES = {"success": "ok", "completed": "ok", "failed": "error", "pending": None, "in_progress": None}


def read_call(given: Any) -> ToolCall:
    """A tool call in our spelling or a vendor's, as a dict or an SDK's object. Its other keys go to `metadata`."""
    if isinstance(given, ToolCall):
        given = msgspec.structs.asdict(given)
    rest = dict(given) if isinstance(given, Mapping) else plain(given)
    if not isinstance(rest, dict):
        raise EvalError(f"A tool call is a {type(given).__name__}; it must be a ToolCall or a dict with a name.")
    for wrapper in ("function", "custom"):
        if isinstance(rest.get(wrapper), Mapping):
            rest |= rest.pop(wrapper)
    fields = {}
    for field, spellings in _SPELLINGS.items():
        present = [key for key in spellings if key in rest]
        if key := next((key for key in present if rest[key] is not None), present[0] if present else None):
            fields[field] = loosely_parsed(rest.pop(key)) if key in ("arguments", "args") else rest.pop(key)
    if isinstance(status := fields.get("status"), str):
        fields["status"] = _STATUSES.get(status, status)
    if any([rest.pop("is_error", None), rest.pop("isError", None)]):
        fields["status"] = fields.get("status") if fields.get("status") == "denied" else "error"
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    try:
        call = msgspec.convert(fields, ToolCall)
    except msgspec.ValidationError as error:
        raise EvalError(f"A tool call cannot be read: {error}.") from error
    if others := {key: value for key, value in rest.items() if value is not None and key != "type"}:
        call.metadata = others | (call.metadata or {})
    call.name = call.name.strip()
    return call
