"""Reads a judging model's reply. Anything but exactly one valid verdict is refused."""

import json
import re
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

_LAST_OBJECT = re.compile(r"(?P<before>[^{]*+)(?P<object>\{.*\})\s*+(?:```)?", re.DOTALL)
_FENCE = re.compile(r"(?:```\w*\s*)?")


class Verdict(NamedTuple):
    score: float
    passed: bool
    explanation: str | None


def read_verdict(reply: str, answer: str) -> Verdict:
    """The one object that ends the reply, after any thinking and any words. Raises ValueError with what is wrong.

    After words, an object that the graded `answer` also holds is a quotation, and no verdict.
    """
    whole = reply.strip()
    for text in (whole, whole.rpartition("</think>")[2]):
        if (found := _LAST_OBJECT.fullmatch(text)) and (fields := _parsed(found["object"])) is not None:
            break
    else:
        raise ValueError("is not one JSON object" if whole else "is empty")
    alone = text is whole and _FENCE.fullmatch(found["before"])
    if not alone and _squeezed(found["object"]) in _squeezed(answer):
        raise ValueError("quotes a verdict from the answer, and gives none of its own")
    score, passed, why = fields.get("score"), fields.get("pass"), fields.get("explanation")
    if isinstance(score, bool) or not (is_number(score) and 0 <= fields["score"] <= 1):
        raise ValueError('has no "score" from 0 to 1')
    if not isinstance(passed, bool):
        raise ValueError('has no "pass" that is true or false')
    return Verdict(float(fields["score"]), passed, why if isinstance(why, str) else None)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError):
        return None


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\", "").split())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("gives a key twice")
    return fields
