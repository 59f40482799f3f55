"""Reads a judging model's reply. Anything but exactly one valid verdict is refused."""

import json
from typing import Any, NamedTuple

from vf_eval_pipeline.core.metric import is_number

# The explanation comes first, so that the model reasons before it decides.
SCHEMA = {
    "type": "object",
    "properties": {
        "explanation": {"type": "string", "maxLength": 600},
        "score": {"type": "number", "minimum": 0, "maximum": 1},
        "pass": {"type": "boolean"},
    },
    "required": ["explanation", "score", "pass"],
    "additionalProperties": False,
}


class Verdict(NamedTuple):
    score: float
    passed: bool
    explanation: str | None


def read_verdict(reply: str) -> Verdict:
    """Raises ValueError with what is wrong. A verdict is never picked out of prose, which may quote the answer."""
    text = reply.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    try:
        fields = json.loads(text, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError("is not one JSON object" if text else "is empty")
    score, passed, why = fields.get("score"), fields.get("pass"), fields.get("explanation")
    if isinstance(score, bool) or not (is_number(score) and 0 <= fields["score"] <= 1):
        raise ValueError('has no "score" from 0 to 1')
    if not isinstance(passed, bool):
        raise ValueError('has no "pass" that is true or false')
    return Verdict(float(fields["score"]), passed, why if isinstance(why, str) else None)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("gives a key twice")
    return fields
