"""Short forms of values, for messages and tables."""

import os
import re
from datetime import UTC, datetime

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    """Spells out the characters that would steer a terminal or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def for_a_log(text: str) -> str:
    """Printable, and in GitHub Actions without what its runner would take for a command."""
    inert = text.replace("::", ":\\:").replace("##[", "##\\[") if os.environ.get("GITHUB_ACTIONS") else text
    return printable(inert)


def preview(text: str, width: int = 80) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: width * 4].split())
    return printable(line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…")


def quoted(text: str, width: int = 80) -> str:
    """The start of a text in quotes, with its white space visible."""
    return repr(text) if len(text) <= width else f"{text[:width]!r}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(milliseconds: float) -> str:
    if milliseconds >= 60_000:
        minutes, seconds = divmod(round(milliseconds / 1000), 60)
        return f"{minutes} min {seconds} s"
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.1f} s"
    return f"{milliseconds:.0f} ms" if milliseconds >= 10 else f"{milliseconds:.2g} ms"


def percent(share: float) -> str:
    """Never rounds a failure up to 100%, nor a pass down to 0%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"


def points(change: float | None) -> str:
    """A change of a rate, in percentage points."""
    if not change:
        return "" if change is None else "0"
    size = abs(change) * 100
    return ("+" if change > 0 else "-") + (f"{size:.1f}" if size >= 0.1 else f"{size:.1g}")


def epoch_ms(iso: str) -> int:
    return round(datetime.fromisoformat(iso).timestamp() * 1000)


def iso_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
