"""An answer as a JSON value."""

from typing import Any

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.jsonio import parse
from vf_eval_pipeline.core.metric import Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted

NO_REFERENCE = Score(0.0, False, "The example has no reference to compare with.")
NO_ANSWER = Score(0.0, False, "The target gave no answer to judge.")


def _envelope(record: Record) -> str | None:
    """The key, "text" or "json", if the output only wraps an agent's answer. AG-UI adds its own facts beside it."""
    output = record.output
    if type(output) is not dict or record.from_tool or len(output) - ("agUi" in output) != 1:
        return None
    return "json" if "json" in output else "text" if type(output.get("text")) is str else None


def answer_of(record: Record) -> Any:
    """What the target returned: its text or its value. An object with "text" among other keys stays whole."""
    key = _envelope(record)
    return record.output[key] if key else record.output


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
            return parse(output["text"]), True
    return output, False


def structured_output(record: Record) -> Any:
    """As `json_output`, but an object with a "text" or "json" key among others stays that object."""
    return json_output(record)[0] if _envelope(record) else record.output


def not_json(record: Record, error: ValueError) -> Score:
    return Score(0.0, False, f"The output is not JSON ({error}): {quoted(record.text)}.")


def parsed_if_json(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return text
