"""Chat messages in OpenAI's style: from an example's input, and into a result."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from vf_eval_pipeline.core.jsonio import Wire, dumps, parse, plain
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.core.result import Result

_ROLES = {"system", "developer", "user", "assistant", "tool"}
PYDANTIC_AI_FAILURES = dict.fromkeys(("failed", "retried", "interrupted"), "error") | {
    "denied": "denied",
    "skipped": "skipped",
}


def is_conversation(value: Any) -> bool:
    return type(value) is list and bool(value) and all(_role(item) in _ROLES for item in value)


def _role(message: Any) -> str | None:
    role = message.get("role") if isinstance(message, dict) else getattr(message, "role", None)
    return role if isinstance(role, str) else None


def conversation_of(value: Any) -> list[Wire]:
    """The input's messages, or else one from the user."""
    messages = value.get("messages") if isinstance(value, dict) else value
    if is_conversation(messages):
        return list(messages or ())
    texts = (
        (value.get(key) for key in ("prompt", "question", "message", "input")) if isinstance(value, dict) else [value]
    )
    text = next((text for text in texts if isinstance(text, str)), None)
    return [{"role": "user", "content": dumps(value) if text is None else text}]


def text_in(content: Any) -> str:
    """A message's content is text, or a list of parts."""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else str(part.get("text") or "") for part in content)
    return "" if content is None else str(content)


def loosely_parsed(value: Any) -> Any:
    """Tools' arguments and results often travel as JSON text."""
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        return value


class Calls:
    """Joins results to calls. Models reuse ids, so a result answers the oldest open call that has its id."""

    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self._open: defaultdict[Any, deque[ToolCall]] = defaultdict(deque)

    def made(self, call_id: str | None, name: str, arguments: Any) -> ToolCall:
        self.all.append(
            call := ToolCall(name, {} if arguments in (None, "") else loosely_parsed(arguments), id=call_id)
        )
        self._open[call_id].append(call)
        return call

    def answered(self, call_id: str | None, output: Any, failure: str | None = None) -> ToolCall | None:
        """`failure` is "error", "denied" or "skipped"; the output then says why."""
        if not self._open[call_id]:
            return None
        call = self._open[call_id].popleft()
        call.output, call.status = loosely_parsed(output), "ok"
        if failure:
            fail(call, failure)
        return call


def fail(call: ToolCall, status: Any) -> None:
    call.status = status
    if status != "skipped":
        call.error = call.output if isinstance(call.output, str) else dumps(call.output)


def result_of(messages: Iterable[Any]) -> Result:
    """The answer is the assistant's last text."""
    calls, text, events = Calls(), "", plain(list(messages))
    for message in events:
        content = message.get("content")
        if message["role"] == "assistant":
            text = text_in(content) or text
            for call in message.get("tool_calls") or ():
                function = call.get("function") or call
                calls.made(call.get("id"), function["name"], function.get("arguments", function.get("args")))
        elif message["role"] == "tool":
            failed = message.get("is_error") or message.get("error") or message.get("status") == "error"
            output = content if isinstance(content, dict) else text_in(content)
            calls.answered(message.get("tool_call_id"), output, "error" if failed else None)
    return Result(text=text, tool_calls=calls.all, events=events)
