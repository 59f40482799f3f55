"""An answer that is one label. The summary builds its confusion matrix from this metric's evidence."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.metric import Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics.options import given
from vf_eval_pipeline.metrics.paths import follow
from vf_eval_pipeline.metrics.values import NO_REFERENCE, answer_of, parsed_if_json, structured_output

_OTHER, _EMPTY = "(other)", "(empty)"
_LONGEST_LABEL = 100


@factory("metrics.answer.classification")
def classification(labels: Sequence[Any] | None = None, *, field: str | None = None) -> Metric:
    """The output, trimmed, is the reference's label. `field` is the label's dotted path in a JSON output.

    With `labels`, case is ignored, and every answer outside them counts as the one category "(other)".
    """
    name = "answer.classification"
    listed = plain(labels)
    filled = isinstance(listed, list) and listed
    require(listed is None or filled, name, f"labels is {labels!r:.80}; it must be a list of labels")
    named = isinstance(field, str) and field
    require(field is None or named, name, f"field is {field!r:.80}; it must be a key of the output")
    spellings = [_label(label) for label in listed or ()]
    known = {label.lower(): label for label in spellings} | {label: label for label in spellings}
    steps = field.split(".") if field else []

    def measure(record: Record) -> Score:
        reference = record.reference
        if steps and isinstance(whole := parsed_if_json(reference) if type(reference) is str else reference, dict):
            reference = follow(whole, steps)
        if reference is UNSET:
            return NO_REFERENCE
        wanted = _label(reference)
        answer = predicted = _label(_prediction(record, steps))
        if known:
            if not (spelt := known.get(wanted) or known.get(wanted.lower())):
                return Score.error(f"The reference, {quoted(wanted)}, is not one of the labels.")
            wanted, predicted = spelt, known.get(answer) or known.get(answer.lower(), _OTHER)
        elif answer != wanted and len(answer) > _LONGEST_LABEL:
            predicted = _OTHER
        evidence = {"expectedCategory": wanted, "predictedCategory": predicted}
        if predicted == wanted:
            return Score(1.0, True, None, evidence)
        return Score(0.0, False, f"Expected {quoted(wanted)}, got {quoted(answer)}.", evidence)

    return Metric(name, measure, given(labels=listed, field=field), field)


def _prediction(record: Record, steps: list[str]) -> Any:
    if not steps:
        return answer_of(record)
    try:
        return follow(structured_output(record), steps)
    except ValueError:
        return UNSET


def _label(value: Any) -> str:
    return ("" if value is UNSET else text_of(value).strip()) or _EMPTY
