"""Our messages as OpenAI's Chat and Responses APIs, LangChain and AG-UI take them."""

import mimetypes
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from uuid import uuid4

from msgspec import structs

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.messages.model import Media, Message


def given(**members: Any) -> Wire:
    """The members that have a value."""
    return {name: value for name, value in members.items() if value not in (None, "", {}, [])}


def arguments_of(call: ToolCall) -> str:
    return call.input if isinstance(call.input, str) else dumps(call.input)


def only_text(message: Message) -> str:
    if message.has_media:
        raise EvalError(f"This target cannot send a file in a message of the {message.role}. Put it in the user's.")
    return ("\n\n" if message.role == "system" else "").join(map(str, message.parts))


def with_ids(messages: Iterable[Message]) -> Iterator[Message]:
    """Providers want each result to have its call's id and name. Some vendors' messages have only one of them."""
    waiting: list[ToolCall] = []
    for number, message in enumerate(messages):
        calls = [structs.replace(call, id=call.id or f"call_{number}_{at}") for at, call in enumerate(message.calls)]
        waiting += calls
        message = structs.replace(message, calls=calls)
        if message.role == "tool":
            for at, call in enumerate(waiting):
                if call.id == message.call_id if message.call_id else message.name in (None, call.name):
                    message.call_id, message.name = call.id, waiting.pop(at).name
                    break
        yield message


def _content(message: Message, text: str, media: Callable[[Media], Wire]) -> str | list[Wire]:
    if not message.has_media and (message.role != "user" or len(message.parts) < 2):
        return only_text(message) or message.error or ""
    return [{"type": text, "text": part} if isinstance(part, str) else media(part) for part in message.parts]


def _calls(message: Message) -> list[Wire]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}}
        for call in message.calls
    ]


def _filename(media: Media) -> str | None:
    """OpenAI refuses a file's bytes without a name."""
    return media.name or (media.data and f"file{mimetypes.guess_extension(media.media_type or '') or ''}")


def _audio(media: Media) -> Wire:
    form = "wav" if "wav" in (media.media_type or "") else "mp3"
    return {"type": "input_audio", "input_audio": {"data": media.data, "format": form}}


def _chat_media(media: Media) -> Wire:
    if media.kind == "image" and media.address:
        return {"type": "image_url", "image_url": given(url=media.address, detail=media.detail)}
    if media.kind == "audio" and media.data:
        return _audio(media)
    # LangChain's own block, since the Chat API has none for a file at a URL.
    source = given(base64=media.data, url=media.url, file_id=media.file_id, mime_type=media.media_type)
    return {"type": media.kind.replace("document", "file"), **source, **given(filename=_filename(media))}


def as_chat(messages: Iterable[Message]) -> list[Wire]:
    """In the style of OpenAI's Chat API, which LangChain takes too. A failed tool's message has a `status`."""
    return [
        {"role": message.role, "content": _content(message, "text", _chat_media)}
        | given(name=message.name, tool_calls=_calls(message), tool_call_id=message.call_id)
        | given(status=None if message.status == "ok" else message.status)
        for message in with_ids(messages)
    ]


def _responses_media(media: Media) -> Wire:
    if media.kind == "image":
        source = given(image_url=media.address, file_id=media.file_id)
        return {"type": "input_image", **source, "detail": media.detail or "auto"}
    if media.kind == "audio" and media.data:
        return _audio(media)
    data = media.data and media.address
    source = given(file_data=data, file_url=media.url, file_id=media.file_id, filename=data and _filename(media))
    return {"type": "input_file", **source}


def as_responses(messages: Iterable[Message]) -> list[Wire]:
    items: list[Wire] = []
    for message in with_ids(messages):
        content = _content(message, "input_text", _responses_media)
        if message.role == "tool":
            items.append({"type": "function_call_output", "call_id": message.call_id, "output": content})
        elif content or not message.calls:
            items.append({"role": message.role, "content": content})
        items += [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_of(call)}
            for call in message.calls
        ]
    return items


def _ag_ui_media(media: Media) -> Wire:
    kind = "data" if media.data else "url" if media.url else "file"
    value = media.data or media.url or media.file_id
    return {
        "type": media.kind,
        "source": given(type=kind, value=value, mimeType=media.media_type, provider=media.provider),
    }


def as_ag_ui(messages: Iterable[Message]) -> list[Wire]:
    """Each has the protocol's `content`, and its text again as `parts`, which Veryfront's services read."""
    written = []
    for message in with_ids(messages):
        tool = message.role == "tool"
        content = _content(message, "text", _ag_ui_media) if tool or message.role == "user" else only_text(message)
        error = None if message.status == "ok" else message.error or message.text or message.status
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        written.append(
            {"id": str(uuid4()), "role": message.role, "content": content, "parts": parts}
            | given(name=None if tool else message.name, toolCalls=_calls(message))
            | given(toolCallId=message.call_id, error=error)
        )
    return written
