"""A message and its parts."""

from typing import Literal

from msgspec import Struct

from vf_eval_pipeline.core.record import ToolCall, ToolStatus
from vf_eval_pipeline.messages.stops import Stop

Role = Literal["system", "user", "assistant", "tool"]
MediaKind = Literal["image", "audio", "video", "document"]


class Media(Struct, frozen=True, repr_omit_defaults=True):
    """An image or a file. Exactly one of `data`, `url` and `file_id` says where it is."""

    kind: MediaKind
    data: str | None = None  # In base64.
    url: str | None = None
    file_id: str | None = None  # Of an upload to `provider`.
    provider: str | None = None
    media_type: str | None = None
    name: str | None = None
    detail: str | None = None  # The resolution at which OpenAI looks at an image.

    @property
    def address(self) -> str | None:
        """Its URL, which is a `data:` URL if the bytes are here."""
        return self.url if self.data is None else f"data:{self.media_type};base64,{self.data}"


Part = str | Media


class Message(Struct, repr_omit_defaults=True):
    """An assistant's message may make `calls`. A tool's message is the result of the call `call_id`."""

    role: Role
    parts: list[Part] = []
    calls: list[ToolCall] = []
    call_id: str | None = None
    status: ToolStatus = "ok"
    error: str | None = None  # Why the tool failed, if `parts` do not say it.
    name: str | None = None
    stop: Stop | None = None  # What cut an assistant's message short.

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def has_media(self) -> bool:
        return any(isinstance(part, Media) for part in self.parts)
