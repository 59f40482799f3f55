"""An AG-UI event stream, as a result."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.record import ToolCall, ToolStatus
from vf_eval_pipeline.core.result import Result, loosely_parsed
from vf_eval_pipeline.core.usage import NO_USAGE, Usage
from vf_eval_pipeline.llm.usage import priced, total_of
from vf_eval_pipeline.messages import Message, read_messages
from vf_eval_pipeline.messages.reading import read_each, result_parts
from vf_eval_pipeline.messages.said import StreamedTexts
from vf_eval_pipeline.messages.transcript import calls_in, pydantic_ai_status, which_are_new
from vf_eval_pipeline.targets.turns import pause_error

_DENIED = re.compile(r"\b(denied|not (allowed|permitted|approved))\b", re.I)


def event_of(name: str, data: str) -> Wire:
    payload = loosely_parsed(data)
    event = payload if isinstance(payload, dict) else {"data": payload}
    kind = str(event.get("type") or name or "message")
    return {**event, "type": kind if kind.isupper() else snake_case(kind).upper()}


def _fail(call: ToolCall, status: ToolStatus) -> None:
    call.status = status
    if status in ("error", "denied"):
        call.error = call.output if isinstance(call.output, str) else dumps(call.output)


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
        if isinstance(content, list) and all(isinstance(part, str) for part in result_parts(content)):
            content = Message("tool", result_parts(content)).text
        given = [event[key] for key in ("result", "output") if key in event]
        call.output, call.status = given[0] if given else loosely_parsed(content), "ok"
        self._by_message[str(event.get("messageId"))] = call
        if event.get("isError") or event.get("error") or event.get("status") in ("error", "denied"):
            _fail(call, "error")
            call.error = event["error"] if isinstance(event.get("error"), str) else call.error
            if event.get("status") == "denied" or _DENIED.search(call.error or ""):
                call.status = "denied"

    def note(self, event: Wire) -> None:
        """A result has no error flag. Pydantic AI sends one after it."""
        with suppress(LookupError, TypeError):
            outcome = loosely_parsed(event["encryptedValue"])["pydantic_ai"]["outcome"]
            _fail(self._by_message[event["entityId"]], pydantic_ai_status(outcome))

    def restate(self, shown: ToolCall) -> None:
        """A call as a snapshot has it, whose tool messages do have an error flag."""
        key = shown.id or shown.name
        if key not in self._by_key:
            self._all.append(self._by_key.setdefault(key, (shown, [])))
        call = self._by_key[key][0]
        if shown.status and (call.status is None or (shown.failed and not call.failed)):
            call.status, call.output, call.error = shown.status, shown.output, shown.error

    def fail(self, call_id: Any, error: Any) -> None:
        if error and (entry := self._by_key.get(str(call_id))) and not entry[0].failed:
            entry[0].status, entry[0].error = "error", str(error)

    def finished(self) -> Iterator[ToolCall]:
        for call, deltas in self._all:
            if call.input is UNSET and any(deltas):
                call.input = loosely_parsed("".join(deltas))
            yield call


def _one_usage(entry: Wire) -> Usage:
    spelled = {
        "cacheCreationInputTokens": entry.get("cacheWriteInputTokens"),
        "cacheReadInputTokens": entry.get("cachedInputTokens"),
    }
    return priced(Usage.of(spelled | entry), entry["model"] if isinstance(entry.get("model"), str) else None)


def _restate(snapshot: list[Wire], sent: list[Wire], calls: _Calls, texts: StreamedTexts) -> None:
    """A snapshot holds the whole thread, with what we sent."""
    groups = read_each(snapshot, "The service's MESSAGES_SNAPSHOT")
    read = [(item, message) for item, group in zip(snapshot, groups, strict=True) for message in group]
    flags, ours = which_are_new([message for _, message in read], read_messages(sent)), {item["id"] for item in sent}
    new = [pair for pair, is_new in zip(read, flags, strict=True) if is_new and pair[0].get("id") not in ours]
    for call in calls_in(message for _, message in new):
        calls.restate(call)
    for item, message in new:
        calls.fail(message.call_id, message.error)
        if message.role == "assistant" and not item.get("subagentRunId"):
            texts.restate(item.get("id"), message.text)


def _usage(event: Wire) -> Usage:
    metadata = event.get("metadata")
    for given in (metadata.get("usage") if isinstance(metadata, dict) else None, metadata, event.get("usage"), event):
        entries = [entry for entry in (given if isinstance(given, list) else [given]) if isinstance(entry, dict)]
        with suppress(EvalError, TypeError):  # A figure that cannot be read is not measured.
            if (total := total_of(map(_one_usage, entries))) != NO_USAGE:
                return total
    return NO_USAGE


def result_of(events: list[Wire], status: int | None, sent: list[Wire]) -> Result:
    calls, texts = _Calls(), StreamedTexts()
    unread = None
    finished: Wire | None = None
    error: Any = None
    usage = NO_USAGE
    for event in events:
        kind = event["type"]
        if kind.startswith("TEXT_MESSAGE_") and not event.get("subagentRunId"):  # A sub-agent's is not the answer.
            texts.take(event)
        elif kind.startswith("TOOL_CALL_"):
            calls.take(event)
        elif kind == "REASONING_ENCRYPTED_VALUE":
            calls.note(event)
        elif kind == "MESSAGES_SNAPSHOT":
            try:
                _restate(event.get("messages") or [], sent, calls, texts)
            except (EvalError, AttributeError, TypeError) as refusal:
                unread = describe(refusal)
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            usage = found if (found := _usage(event)) != NO_USAGE else usage
            if kind == "RUN_FINISHED":
                finished = event
            else:
                error = error or event.get("message") or "The service reported an error."
    made = list(calls.finished())
    about = {"responseStatus": status, "eventTypes": [event["type"] for event in events], "runError": error}
    output = {"text": texts.answer(), "agUi": about}
    if not output["text"] and finished and (value := finished.get("result")) is not None:
        output = {"text" if isinstance(value, str) else "json": value, "agUi": about}
    error = str(error) if error else _unfinished(finished, made) or unread
    return Result(output=output, tool_calls=made, events=events, usage=usage, error=error)


def _unfinished(finished: Wire | None, calls: list[ToolCall]) -> str | None:
    if finished is None:
        return "The stream ended without RUN_FINISHED."
    outcome = finished.get("outcome")
    outcome = outcome if isinstance(outcome, dict) else {"type": outcome}
    if outcome.get("type") == "interrupt" or outcome.get("pendingToolCallIds"):
        return pause_error(call.name for call in calls if call.status is None)
    return 'The run ended as "cancelled".' if outcome.get("type") == "cancelled" else None
