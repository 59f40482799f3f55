"""An answer as a JSON value."""

from typing import Any

from vf_eval_pipeline.core.jsonio import parse
from vf_eval_pipeline.core.metric import Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted

NO_REFERENCE = Score(0.0, False, "The example has no reference to compare with.")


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
    output = record.output
    return output if isinstance(output, dict) and len(output) > 1 else json_output(record)[0]


def not_json(record: Record, error: ValueError) -> Score:
    return Score(0.0, False, f"The output is not JSON ({error}): {quoted(record.text)}.")


def parsed_if_json(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return text
