"""What a list of messages amounts to: which of them are new, the answer, and the tool calls with their results."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

from msgspec import structs

from vf_eval_pipeline.core.record import ToolCall, ToolStatus
from vf_eval_pipeline.core.result import loosely_parsed
from vf_eval_pipeline.messages.model import Message
from vf_eval_pipeline.messages.writing import as_chat

_OUTCOMES: dict[str, ToolStatus] = {"success": "ok", "denied": "denied", "skipped": "skipped"}


def pydantic_ai_status(outcome: str) -> ToolStatus:
    """Pydantic AI's outcome of a tool call, such as "retried", as our status. Its AG-UI services send these too."""
    return _OUTCOMES.get(outcome, "error")


def _said(message: Message) -> tuple[str, ...]:
    return (message.role, message.text.strip(), *(call.name for call in message.calls))


def which_are_new(returned: Sequence[Message], sent: Sequence[Message]) -> list[bool]:
    """For each message that an agent returned, whether it is the agent's own and no echo of what it was sent."""
    keys, history = [*map(_said, returned)], [_said(message) for message in sent if message.role != "system"]
    if not history:
        return [True] * len(returned)
    # All is old up to the input's last message. If that says what an earlier one said, as "Yes" may, count them.
    echoes = [at for at, key in enumerate(keys) if key == history[-1]][: history.count(history[-1])]
    end = echoes[-1] if echoes and any(message.role == "user" for message in returned[: echoes[-1] + 1]) else -1
    # The agent may have rewritten that message. Then what it repeats before the user's last one is old.
    asked = max((at for at, message in enumerate(returned) if message.role == "user"), default=-1)
    unseen, new = Counter(history), []
    for at, key in enumerate(keys):
        unseen[key] -= 1
        new.append(at > end and (at >= asked or unseen[key] < 0))
    return new


def answer_in(messages: Iterable[Message]) -> str:
    """The last thing that the assistant said in its last turn."""
    answer, asked = "", False
    for message in messages:
        if message.role == "assistant":
            answer, asked = message.text if asked or message.text.strip() else answer, False
        asked = asked or message.role == "user"
    return answer


def calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    """Each call with its result. One that got none has no status."""
    calls: list[ToolCall] = []
    waiting: defaultdict[str | None, deque[ToolCall]] = defaultdict(deque)
    for message in messages:
        for call in message.calls:
            calls.append(structs.replace(call))
            waiting[call.id or call.name].append(calls[-1])
        # Models reuse ids, so a result answers the oldest open call that has its id, or else its name.
        if message.role == "tool" and (found := waiting[message.call_id] or waiting[message.name]):
            _answer(found.popleft(), message)
    return calls


def _answer(call: ToolCall, result: Message) -> None:
    call.output = as_chat([result])[0]["content"] if result.has_media else loosely_parsed(result.text)
    call.status = call.status or result.status
    if result.status in ("error", "denied"):
        call.error = result.error or result.text or call.error
