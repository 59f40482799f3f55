"""Server-sent events, from bytes that arrive in any pieces."""

from collections.abc import Iterator

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.limits import MAX_EVENT_BYTES, MIB


class EventReader:
    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._name = b""
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[tuple[str, str]]:
        """The name and the data of each event that the chunk completes. Lines end in LF, CR or CRLF."""
        if not chunk:
            return
        lines = (chunk.removeprefix(b"\n") if self._after_cr else chunk).splitlines(keepends=True)
        self._after_cr = chunk.endswith(b"\r")
        for piece in lines:
            self._size += len(piece)
            if self._size > MAX_EVENT_BYTES:
                raise EvalError(f"The service sent an event over the limit of {MAX_EVENT_BYTES // MIB} MiB.")
            self._line.append(piece)
            if piece[-1] in b"\r\n":
                line, self._line = b"".join(self._line).rstrip(b"\r\n"), []
                field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
                if field == b"data":
                    self._data.append(value.removeprefix(b" "))
                elif field == b"event":
                    self._name = value.strip()
                elif not line:
                    if self._data:
                        yield self._name.decode(errors="replace"), b"\n".join(self._data).decode(errors="replace")
                    self._data, self._name, self._size = [], b"", 0

    def end(self) -> Iterator[tuple[str, str]]:
        """Some servers leave out the blank line after their last event."""
        self._after_cr = False
        return self.feed(b"\n\n")
