"""An agent's turn, as a result. Every kind of target ends here, so that one exchange gives one record."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.messages import Message
from vf_eval_pipeline.messages.stops import Stop
from vf_eval_pipeline.messages.transcript import answer_in, calls_in
from vf_eval_pipeline.messages.writing import as_chat


def turn_result(
    messages: Sequence[Message], usage: Usage, *, answer: Any = UNSET, paused: bool = False, stop: Stop | None = None
) -> Result:
    """`messages` are the agent's own. `answer`, text or a value, is for a framework that names it itself.

    `stop` is for a response that says beside its messages what cut it short.
    """
    result = Result(tool_calls=(calls := calls_in(messages)), events=as_chat(messages), usage=usage)
    if paused:
        result.error = pause_error(call.name for call in calls if call.status is None)
    if paused or answer is UNSET:
        result.text = answer_in(messages)
    elif isinstance(answer, str | None):
        result.text = answer
    else:
        result.json = answer
    last = next((message for message in reversed(messages) if message.role == "assistant"), Message("assistant"))
    stop = stop or last.stop
    if stop == "filter":
        result.error = "The provider's content filter withheld the reply."
    elif stop == "limit" and not (last.text.strip() or last.calls or result.json is not UNSET):
        result.error = "The model reached its token limit before it began to answer. Raise the limit."
    return result


def pause_error(tools: Iterable[str]) -> str:
    waiting = ", ".join(dict.fromkeys(tools))
    return f"The run paused {f'for approval of {waiting}' if waiting else 'for a person'}, so it did not complete."
