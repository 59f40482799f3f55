"""An example's input as messages. All of the input is in them."""

import re
from typing import Any

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.messages.media import DATA_URL, KINDS, read_media
from vf_eval_pipeline.messages.model import Media, Message, Part
from vf_eval_pipeline.messages.reading import is_call, is_content, is_part, read_messages, role_of

_PROMPTS = ("prompt", "question", "message", "input")
_IMAGE_KEY = re.compile(r"images?(_?urls?)?", re.I)
_WHERE = "The example's input"


def is_conversation(value: Any) -> bool:
    """Whether this is a list of messages. One that only an agent could have written makes the rest count as such."""
    if not (isinstance(value, list | tuple) and value) or isinstance(value[0], str | int | float | list):
        return False
    roles = [role_of(item) for item in value]
    return all(roles) or "assistant" in roles or any(map(is_call, value))


def input_messages(value: Any) -> list[Message]:
    """What a model is sent for this input: its messages, or else one message from the user.

    `{"question": "Why?"}` is the text "Why?". With more keys than that, the model gets the whole object as JSON.
    """
    if isinstance(value, str) and not DATA_URL.match(value):
        return [Message("user", [value])]
    if is_conversation(value):
        return read_messages(value, _WHERE)
    if is_content(value):
        return read_messages([{"role": "user", "content": value}], _WHERE)
    if isinstance(value, dict):
        if role_of(value) and value.keys() <= {"role", "content", "parts", "name", "id"}:
            return read_messages([value], _WHERE)
        for key in ("messages", *_PROMPTS):
            if is_conversation(value.get(key)):
                rest = {name: item for name, item in value.items() if name != key}
                return _with_rest(read_messages(value[key], _WHERE), rest)
        if len(value) == 1 and (key := next(iter(value))) in _PROMPTS and isinstance(value[key], str):
            return input_messages(value[key])
    return [Message("user", parts_of(value))]


def _with_rest(messages: list[Message], rest: dict[str, Any]) -> list[Message]:
    """What stands beside the messages goes with the user's last one, but for a system prompt."""
    for key in ("instructions", "system"):
        if isinstance(rest.get(key), str):
            messages.insert(0, Message("system", [rest.pop(key)]))
    if rest:
        if not any(message.role == "user" for message in messages):
            messages.append(Message("user"))
        last = next(message for message in reversed(messages) if message.role == "user")
        text, *media = parts_of(rest)
        last.parts[:0] = [f"{text}\n\n", *media]
    return messages


def parts_of(value: Any) -> list[Part]:
    """Any value as JSON, followed by the images and files that were in it."""
    shown, media = split_media(value)
    return [dumps(shown), *media]


def split_media(value: Any) -> tuple[Any, list[Media]]:
    """The value with a label such as "[image 1]" in place of each image and file, and those in order.

    It finds a vendor's content part, a `data:` URL, and a web address under a key such as `image`.
    """
    found: list[Media] = []

    def label(media: Media) -> str:
        found.append(media)
        about = " ".join(filter(None, (media.name, media.url)))
        return f"[{media.kind} {len(found)}{': ' * bool(about)}{about}]"

    def walk(item: Any, key: str) -> Any:
        if isinstance(item, str):
            if DATA_URL.match(item):
                return label(read_media("file", {"url": item}))
            if _IMAGE_KEY.fullmatch(key) and item.startswith(("https://", "http://")):
                return label(read_media("image", {"url": item}))
        elif isinstance(item, list | tuple):
            return [walk(inner, key) for inner in item]
        elif isinstance(item, dict):
            if isinstance(kind := item.get("type"), str) and kind in KINDS and is_part(item):
                words = {name: text for name, text in item.items() if _is_remark(name, text)}
                shown = label(read_media(kind, item))
                return {**words, "file": shown} if words else shown
            return {name: walk(inner, str(name)) for name, inner in item.items()}
        return item

    return walk(value, ""), found


def _is_remark(name: str, value: Any) -> bool:
    """Whether a key of a file's part says something of its own, such as a caption."""
    ours = ("type", "source", "url", "file_url", "file_id", "data", "base64", "text", "filename", "detail")
    return value is not None and name not in KINDS and name not in ours and not name.lower().endswith("type")
