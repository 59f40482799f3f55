"""Finds what differs in every process and is no setting: the present time, and ids that were drawn at random."""

import os
import re
import tempfile
import time
from datetime import UTC, datetime

_DAY_S = 86_400
_SHORTEST_READING = 10  # In characters. A shorter number near a clock's reading is a coincidence.
_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]*+[a-f])[0-9a-f]{8,}+"
_CLOCK = r"[T _-]?\d\d[:_-]?\d\d(?:[:_-]?\d\d(?:[._]?\d+)?)?Z?"


class Fleeting:
    """For code that began to load at the time `since`. What the environment holds was given, and so is kept."""

    def __init__(self, since: float) -> None:
        self._now, self._ticks, self._age = time.time(), time.monotonic(), time.time() - since
        self._given = "\n".join(os.environ.values()).lower()
        # The pattern is made anew for each day and hour, so only the present looks like a time.
        moments = [datetime.fromtimestamp(at, zone) for at in (since, self._now) for zone in (None, UTC)]
        times = {rf"{at:%Y}[/_-]?{at:%m}[/_-]?{at:%d}(?:{_CLOCK})?" for at in moments}
        times |= {rf"{at.year}, {at.month}, {at.day}(?:, \d+)*" for at in moments}
        times |= {rf"{at:%H}[:-]?[0-5]\d[:-]?[0-5]\d" for at in moments}
        scratch = rf"{re.escape(tempfile.gettempdir() + os.sep)}[\w.-]*[a-z0-9_]{{8}}"
        choices = "|".join([_ID, scratch, *sorted(times), r"(?P<number>\d++(?:\.\d++)?)"])
        self._pattern = re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])")

    def removed_from(self, text: str) -> str:
        return self._pattern.sub(self._blank, text)

    def _blank(self, found: re.Match[str]) -> str:
        if number := found["number"]:
            return "?" if self._is_reading(number) else number
        return found[0] if found[0].lower() in self._given else "?"

    def _is_reading(self, number: str) -> bool:
        """Whether a number is this process's id, or was read from a clock, in seconds or a part of one."""
        if len(number) < _SHORTEST_READING:
            return number == str(os.getpid())
        seconds = [float(number) / per_second for per_second in (1, 1e3, 1e6, 1e9)]
        return number not in self._given and any(
            -_DAY_S <= self._now - at <= self._age + _DAY_S or 0 <= self._ticks - at <= self._age + 1 for at in seconds
        )
