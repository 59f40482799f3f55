"""Our messages as Pydantic AI's, and back. Importing this loads that library."""

import binascii
from base64 import b64decode
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_ai import messages as theirs

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.result import read_call
from vf_eval_pipeline.messages.inputs import parts_of
from vf_eval_pipeline.messages.media import read_media
from vf_eval_pipeline.messages.model import Message, Part
from vf_eval_pipeline.messages.stops import stop_named
from vf_eval_pipeline.messages.transcript import pydantic_ai_status
from vf_eval_pipeline.messages.writing import arguments_of, only_text, with_ids

_URLS: dict[str, Callable[..., theirs.UserContent]] = {
    "image": theirs.ImageUrl,
    "audio": theirs.AudioUrl,
    "video": theirs.VideoUrl,
    "document": theirs.DocumentUrl,
}
_OUTCOMES: dict[str, Any] = {"ok": "success", "error": "failed", "denied": "denied", "skipped": "skipped"}


def prompt_of(value: Any) -> list[theirs.UserContent]:
    """Any value as a user's prompt: its JSON, and then each image and file that the JSON names as "[image 1]".

    ```python
    request = ModelRequest([UserPromptPart(prompt_of({"input": case.input, "answer": case.text}))])
    ```
    """
    return [*map(content_of, parts_of(value))]


def content_of(part: Part) -> theirs.UserContent:
    if isinstance(part, str):
        return part
    options: dict[str, Any] = {"vendor_metadata": {"detail": part.detail} if part.detail else None}
    if part.url:
        return _URLS[part.kind](part.url, media_type=part.media_type, **options)
    if part.file_id:
        provider: Any = part.provider
        media_type = part.media_type or ("image/png" if part.kind == "image" else None)  # Only its family is used.
        return theirs.UploadedFile(part.file_id, provider, media_type=media_type, **options)
    try:
        data = b64decode(part.data or "", validate=True)
    except (binascii.Error, ValueError):
        raise EvalError(f"The data of the input's {part.kind} is not valid base64.") from None
    return theirs.BinaryContent(data, media_type=part.media_type or "", identifier=part.name, **options)


def user_prompt(message: Message) -> str | list[theirs.UserContent]:
    return [*map(content_of, message.parts)] if message.has_media or len(message.parts) > 1 else message.text


def history_of(messages: Iterable[Message]) -> list[theirs.ModelMessage]:
    history: list[theirs.ModelMessage] = []
    for message in with_ids(messages):
        if message.role == "assistant":
            said = [theirs.TextPart(text)] if (text := only_text(message)) else []
            made = [theirs.ToolCallPart(call.name, arguments_of(call), call.id or "") for call in message.calls]
            history.append(theirs.ModelResponse([*said, *made]))
            continue
        part: theirs.ModelRequestPart
        if message.role == "tool":
            content, outcome = user_prompt(message) or message.error or "", _OUTCOMES[message.status]
            part = theirs.ToolReturnPart(message.name or "", content, message.call_id or "", outcome=outcome)
        elif message.role == "user":
            part = theirs.UserPromptPart(user_prompt(message))
        else:
            part = theirs.SystemPromptPart(only_text(message))
        history.append(theirs.ModelRequest([part]))
    return history


def read_message(message: theirs.ModelMessage) -> list[Message]:
    """What was said and done. The other parts are reasoning, and the library's own instructions to the model."""
    read: list[Message] = []
    for part in message.parts:
        if isinstance(part, theirs.BaseToolReturnPart):
            content = [part.model_response_str(wrap_if_error=False), *map(_part, part.files)]
            status = pydantic_ai_status(part.outcome)
            read.append(Message("tool", content, call_id=part.tool_call_id, status=status, name=part.tool_name))
        elif isinstance(part, theirs.UserPromptPart):
            items = [part.content] if isinstance(part.content, str) else part.content
            read.append(Message("user", [_part(item) for item in items if not isinstance(item, theirs.CachePoint)]))
        elif isinstance(part, theirs.SystemPromptPart):
            read.append(Message("system", [part.content]))
        elif isinstance(part, theirs.TextPart | theirs.FilePart | theirs.SpeechPart | theirs.BaseToolCallPart):
            role: Any = getattr(part, "speaker", "assistant")
            if not read or read[-1].role != role:
                read.append(Message(role))
            if isinstance(part, theirs.BaseToolCallPart):
                call = {"name": part.tool_name, "arguments": part.args or {}, "id": part.tool_call_id}
                read[-1].calls.append(read_call(call))
            else:
                read[-1].parts.append(_part(part.content))
    if isinstance(message, theirs.ModelResponse) and (stop := stop_named(message.finish_reason)):
        if not read or read[-1].role != "assistant":
            read.append(Message("assistant"))
        # The library files a model's own refusal under the content filter, and keeps its words aside.
        if refusal := (message.provider_details or {}).get("refusal"):
            read[-1].parts.append(str(refusal))
        else:
            read[-1].stop = stop
    return read


def _part(content: Any) -> Part:
    if isinstance(content, theirs.BinaryContent):
        return read_media("file", {"data": content.data, "media_type": content.media_type})
    if isinstance(content, theirs.FileUrl):
        return read_media(type(content).__name__.removesuffix("Url").lower(), {"url": content.url})
    if isinstance(content, theirs.UploadedFile):
        return read_media("file", {"file_id": content.file_id, "provider": content.provider_name})
    text = getattr(content, "content", content)
    return text if isinstance(text, str) else dumps(text)
