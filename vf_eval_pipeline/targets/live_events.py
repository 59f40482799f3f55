"""An AG-UI event stream, as a result."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.usage import NO_USAGE, Usage, UsageTotal
from vf_eval_pipeline.targets.messages import PYDANTIC_AI_FAILURES, fail, loosely_parsed, text_in

_DENIED = re.compile(r"\b(denied|not (allowed|permitted|approved))\b", re.I)


def event_of(name: str, data: str) -> Wire:
    payload = loosely_parsed(data)
    event = payload if isinstance(payload, dict) else {"data": payload}
    kind = str(event.get("type") or name or "message")
    return {**event, "type": kind if kind.isupper() else snake_case(kind).upper()}


class _Calls:
    def __init__(self) -> None:
        self._all: list[tuple[ToolCall, list[str]]] = []
        self._by_key: dict[str, tuple[ToolCall, list[str]]] = {}
        self._by_message: dict[str, ToolCall] = {}

    def take(self, event: Wire) -> None:
        step, call_id, name = (
            event["type"].removeprefix("TOOL_CALL_"),
            event.get("toolCallId"),
            event.get("toolCallName"),
        )
        key = str(call_id or name or "")
        entry = self._by_key.get(key) if key else self._all[-1] if self._all else None
        if entry is None or step == "START" or (step == "CHUNK" and name and entry[0].status):
            entry = self._by_key[key] = (ToolCall("unknown", id=str(call_id) if call_id else None), [])
            self._all.append(entry)
        call, deltas = entry
        call.name = str(name or call.name)
        if "input" in event:
            call.input = loosely_parsed(event["input"])
        if step == "RESULT":
            self._answer(call, event)
        else:
            deltas += [
                event[key] for key in ("delta", "inputTextDelta", "argsDelta") if isinstance(event.get(key), str)
            ][:1]

    def _answer(self, call: ToolCall, event: Wire) -> None:
        content = event.get("content")
        texts = isinstance(content, list) and content and all(isinstance(p, dict) and "text" in p for p in content)
        given = [event[key] for key in ("result", "output") if key in event]
        call.output, call.status = given[0] if given else loosely_parsed(text_in(content) if texts else content), "ok"
        self._by_message[str(event.get("messageId"))] = call
        if event.get("isError") or event.get("error") or event.get("status") in ("error", "denied"):
            fail(call, "error")
            call.error = event["error"] if isinstance(event.get("error"), str) else call.error
            if event.get("status") == "denied" or _DENIED.search(call.error or ""):
                call.status = "denied"

    def note(self, event: Wire) -> None:
        """A result has no error flag. Pydantic AI sends one after it, and a snapshot's tool messages have one."""
        with suppress(LookupError, TypeError):
            outcome = loosely_parsed(event["encryptedValue"])["pydantic_ai"]["outcome"]
            fail(self._by_message[event["entityId"]], PYDANTIC_AI_FAILURES[outcome])
        messages = event.get("messages")
        for message in messages if isinstance(messages, list) else ():
            if (
                isinstance(message, dict)
                and message.get("error")
                and (entry := self._by_key.get(str(message.get("toolCallId"))))
            ):
                entry[0].status, entry[0].error = "error", str(message["error"])

    def finished(self) -> Iterator[ToolCall]:
        for call, deltas in self._all:
            if call.input is UNSET and any(deltas):
                call.input = loosely_parsed("".join(deltas))
            yield call


def _usage(event: Wire) -> Usage:
    metadata = event.get("metadata")
    for given in (metadata.get("usage") if isinstance(metadata, dict) else None, metadata, event.get("usage"), event):
        entries = [entry for entry in (given if isinstance(given, list) else [given]) if isinstance(entry, dict)]
        with suppress(EvalError, TypeError):  # A figure that cannot be read is not measured.
            usages = [Usage.of({"cacheCreationInputTokens": e.get("cacheWriteInputTokens"), **e}) for e in entries]
            if (total := UsageTotal().add(usages).total()) != NO_USAGE:
                return total
    return NO_USAGE


def result_of(events: list[Wire], status: int | None) -> Result:
    calls, texts = _Calls(), []
    finished: Wire | None = None
    error: Any = None
    usage = NO_USAGE
    for event in events:
        kind = event["type"]
        if kind in ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK"):
            if isinstance(event.get("delta"), str) and not event.get("subagentRunId"):
                texts.append(event["delta"])
        elif kind.startswith("TOOL_CALL_"):
            calls.take(event)
        elif kind in ("REASONING_ENCRYPTED_VALUE", "MESSAGES_SNAPSHOT"):
            calls.note(event)
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            usage = found if (found := _usage(event)) != NO_USAGE else usage
            if kind == "RUN_FINISHED":
                finished = event
            else:
                error = error or event.get("message") or "The service reported an error."
    outcome = finished and finished.get("outcome")
    ending = outcome.get("type") if isinstance(outcome, dict) else outcome
    unfinished = "The stream ended without RUN_FINISHED." if finished is None else None
    if ending in ("interrupt", "cancelled"):
        unfinished = f"The run ended as {dumps(ending)}."
    about = {"responseStatus": status, "eventTypes": [event["type"] for event in events], "runError": error}
    return Result(
        output={"text": "".join(texts).strip(), "agUi": about},
        tool_calls=list(calls.finished()),
        events=events,
        usage=usage,
        error=str(error) if error else unfinished,
    )
