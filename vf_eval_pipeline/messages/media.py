"""Images, sound, video and documents, as each vendor writes them."""

import mimetypes
import re
from base64 import b64encode
from typing import Any, cast

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.messages.model import Media, MediaKind

DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w-]+=[\w-]+)*;base64,")
KINDS: dict[str, MediaKind] = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(
        ("document", "file", "input_file", "text-plain", "binary", "container_upload", "inline_data", "file_data"),
        "document",
    ),
}
_MEDIA_TYPE = ("media_type", "mime_type", "mimeType", "mediaType")
_DATA = ("data", "base64", "bytes", "file_data")
_URL = ("url", "image_url", "file_url", "file_uri", "fileUri", "uri")
# Gemini's SDK writes the alphabet for URLs, which other providers refuse.
_STANDARD_BASE64 = str.maketrans("-_", "+/", "\r\n ")


def read_media(label: str, block: Wire) -> Media:
    """`label` is one of `KINDS`. Vendors nest the same few fields under it, or under `source`."""
    fields = _merged(block, label)
    fields = _merged(fields, "source")
    if "value" in fields:  # AG-UI
        fields[{"data": "data", "url": "url"}.get(fields["type"], "file_id")] = fields["value"]
    data, url, media_type = (_first(fields, names) for names in (_DATA, _URL, _MEDIA_TYPE))
    name = _first(fields, ("filename", "title", "name"))
    if fields.get("type") in ("text", "text-plain") and (text := fields.get("text", fields.get("data"))):
        data, media_type = text.encode(), "text/plain"
    if isinstance(data, bytes):
        data = b64encode(data).decode()
    if inline := DATA_URL.match(data or url or ""):
        data, url, media_type = inline.string[inline.end() :], None, inline[1]
    if not media_type and (file := f"file.{fields['format']}" if fields.get("format") else name):
        media_type = "audio/wav" if file.endswith(".wav") else mimetypes.guess_type(file)[0]
    if data and not media_type:
        raise EvalError(f'A part of type "{label}" does not say what its data is. Write it as data:TYPE;base64,DATA.')
    if url and not url.lower().startswith(("https://", "http://", "gs://", "s3://")):
        raise EvalError(f"A model cannot open {quoted(url)}. Give a web address, or data:TYPE;base64,DATA.")
    if not (data or url or fields.get("file_id")):
        raise EvalError(f'A part of type "{label}" has no data, URL or file id that we can read.')
    family = (media_type or "").partition("/")[0]
    kind = cast(MediaKind, family) if family in ("image", "audio", "video") else KINDS[label]
    if data:
        return Media(kind, data.translate(_STANDARD_BASE64), None, None, None, media_type, name, fields.get("detail"))
    provider = None if url else fields.get("provider") or ("anthropic" if "source" in block else "openai")
    return Media(kind, None, url, None if url else fields["file_id"], provider, media_type, name, fields.get("detail"))


def _merged(fields: Wire, key: str) -> Wire:
    inner = fields.get(key)
    if isinstance(inner, str):
        inner = {"file_data" if key == "file_data" else "url": inner}
    return {name: value for name, value in fields.items() if name != key} | inner if inner else dict(fields)


def _first(fields: Wire, names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name)), None)
