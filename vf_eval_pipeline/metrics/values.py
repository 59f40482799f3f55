"""An answer and its reference, as the values that metrics compare."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.jsonio import parse, plain
from vf_eval_pipeline.core.metric import Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics.wording import after_thinking

NO_REFERENCE = Score(0.0, False, "The example has no reference to compare with.")
NO_ANSWER = Score(0.0, False, "The target gave no answer to judge.")

_FENCE = re.compile(r"(`{3,}+|~{3,}+)(?:[\w+-]*+[ \t]*+\r?\n|(?i:json)\b)?")
_PYTHON_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s++(?=['"]))?""")


def answer_of(record: Record, thinking: bool = True) -> Any:
    """What the target returned: its text or its value. An object with "text" among other keys stays whole.

    `thinking` keeps what a model thought before its text.
    """
    answer = record.output
    # AG-UI adds its own facts beside the answer.
    if type(answer) is dict and record.execution_input is UNSET and len(answer) == (2 if "agUi" in answer else 1):
        answer = text if type(text := answer.get("text")) is str else answer.get("json", answer)
    return answer if thinking or type(answer) is not str or "<" not in answer else after_thinking(answer)


def values_in(text: str) -> list[Any] | None:
    """The texts, numbers and flags in a JSON object, at any depth and without the keys. None for any other text."""
    if "{" not in text or type(whole := parsed_if_json(unfenced(text))) is not dict:
        return None
    values: list[Any] = []
    waiting = [whole]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        else:
            values.append(value)
    return values


def answer_text(record: Record) -> str:
    answer = answer_of(record)
    return answer if isinstance(answer, str) else canonical(answer)


def unanswered(record: Record) -> bool:
    """Whether the call failed with nothing to show, so that judging it would be money wasted."""
    return record.errored and answer_of(record) in ("", None)


def json_output(record: Record) -> tuple[Any, bool]:
    """The output as a JSON value, and whether it was parsed from text. Raises ValueError."""
    output = record.output
    if isinstance(output, dict) and not record.from_tool:
        if "json" in output:
            return output["json"], False
        if isinstance(output.get("text"), str):
            return parse(unfenced(after_thinking(output["text"]))), True
    return output, False


def structured_output(record: Record) -> Any:
    """As `json_output`, but an object with a "text" or "json" key among others stays that object."""
    output = record.output
    wrapped = answer_of(record) is not output or (type(output) is dict and output.keys() - {"agUi"} == {"text", "json"})
    return json_output(record)[0] if wrapped else output


def unfenced(text: str) -> str:
    """What is inside, if the text is one fenced code block."""
    block = text.strip()
    if block[:1] in "`~" and (opening := _FENCE.match(block)) and block.endswith(opening[1]):
        return block[opening.end() : -len(opening[1])]
    return text


def not_json(record: Record, error: ValueError) -> Score:
    return Score(0.0, False, f"The output is not JSON ({error}): {quoted(record.text)}.")


def parsed_if_json(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return text


def from_cell(value: Any) -> Any:
    """A table's cells are text. This reads one that spells a list or an object, as JSON or as pandas writes them."""
    if type(value) is not str or (text := value.strip())[:1] not in {"[", "{"}:
        return value
    if (read := parsed_if_json(text)) is not text:
        return read
    # NumPy prints ['a' 'b'], which Python would read as the one string "ab".
    text = _PYTHON_STRING.sub(lambda string: f"{string[1]}," if string[2] else string[1], text)
    try:
        read = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return value
    return plain(read) if isinstance(read, list | dict) else value


def acceptable(reference: Any, answer: Any) -> Sequence[Any]:
    """The right answers. For an answer that is text, and not itself a list, a list holds several."""
    if type(reference) is str and "[" not in reference:
        return (reference,)
    listed = from_cell(reference)
    if type(listed) is not list or not listed or type(answer) is not str:
        return (reference,)
    # In a cell, "[1, 2]" is more likely the answer than a choice of two.
    if listed is not reference and not all(type(item) is str for item in listed):
        return (reference,)
    return (reference,) if type(from_cell(unfenced(answer))) is list else listed


def as_flag(reference: Any, answer: Any) -> Any:
    """Against an answer that is true or false, a cell's `TRUE` or `False` is that flag."""
    spelt = reference.strip().lower() if type(answer) is bool and type(reference) is str else None
    return spelt == "true" if spelt in ("true", "false") else reference
