"""What an agent said, from the events of its trace: messages in any vendor's shape, or an AG-UI stream."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.messages.inputs import input_messages
from vf_eval_pipeline.messages.model import Message
from vf_eval_pipeline.messages.reading import read_messages, role_of
from vf_eval_pipeline.messages.transcript import answer_in, which_are_new


class StreamedTexts:
    """The assistant's messages in an AG-UI stream, each as its deltas."""

    def __init__(self) -> None:
        self._said: list[list[str]] = []
        self._by_id: dict[str | None, list[str]] = {}
        self._open: str | None = None

    def take(self, event: Wire) -> None:
        self._open = str(event["messageId"]) if event.get("messageId") else self._open
        if event["type"] == "TEXT_MESSAGE_START" or self._open not in self._by_id:
            self._by_id[self._open] = []
            if event.get("role") in (None, "assistant"):
                self._said.append(self._by_id[self._open])
        if isinstance(event.get("delta"), str):
            self._by_id[self._open].append(event["delta"])

    def restate(self, message_id: str | None, text: str) -> None:
        """A snapshot has the last word on a message. Some services give it another id there than in the stream."""
        if message_id is not None and message_id in self._by_id:
            self._by_id[message_id][:] = [text]
        elif not any("".join(deltas) == text for deltas in self._said):
            self._said.append([text])

    def messages(self) -> list[Message]:
        return [Message("assistant", [*deltas]) for deltas in self._said]

    def answer(self) -> str:
        return answer_in(self.messages()).strip()


def said_in(events: Sequence[Any], sent: Any) -> list[str]:
    """The text of each message of the agent, without those that repeat the input `sent`."""
    streamed, items = StreamedTexts(), list[Any]()
    threads = [items]
    for event in (event for event in events if isinstance(event, dict)):
        kind = str(event.get("type"))
        if kind.startswith("TEXT_MESSAGE_"):
            streamed.take(event)
        elif kind == "MESSAGES_SNAPSHOT" and isinstance(event.get("messages"), list):
            threads.append(event["messages"])
        else:
            items.append(event)
    own = streamed.messages() + [message for thread in threads for message in _new(thread, sent)]
    return [message.text for message in own if message.role == "assistant"]


def _new(items: list[Any], sent: Any) -> list[Message]:
    messages = [message for item in items for message in _read(item)]
    history = []
    if any(message.role == "user" for message in messages):
        with suppress(EvalError):
            history = input_messages(sent)
    return [message for message, new in zip(messages, which_are_new(messages, history), strict=True) if new]


def _read(item: Any) -> list[Message]:
    """An event may be anything. An assistant's message that we cannot read counts whole."""
    try:
        return read_messages([item])
    except EvalError:
        return [Message("assistant", [dumps(item)])] if role_of(item) == "assistant" else []
