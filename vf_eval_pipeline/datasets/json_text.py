"""JSON in a dataset, where a key given twice would lose one of its values."""

import json
import re
from typing import Any

from jiter import from_json

from vf_eval_pipeline.core.jsonio import parse
from vf_eval_pipeline.core.text import preview


class RepeatedKeyError(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f'the key "{preview(key)}" is given twice in one object. Remove or rename one of them.')
        self.lineno: int | None = None


def parse_unique(text: str) -> Any:
    """As `parse`, and raises RepeatedKeyError."""
    try:
        return from_json(text.encode(), allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as refusal:
        place = re.search(r"duplicate key .* at line (\d+)", str(refusal))
    value = parse(text)  # It words errors better, and accepts half a surrogate pair and deeper nesting.
    try:
        json.loads(text, object_pairs_hook=_require_unique)
    except RepeatedKeyError as error:
        error.lineno = int(place[1]) if place else None
        raise
    return value


def _require_unique(members: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in members:
        if key in seen:
            raise RepeatedKeyError(key)
        seen.add(key)
