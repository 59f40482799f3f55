"""An answer that is one label. The summary builds its confusion matrix from this metric's evidence."""

from collections.abc import Sequence
from functools import cache, lru_cache
from string import ascii_uppercase
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.metric import Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics.labels import Labels, undecorated, whole_numbers
from vf_eval_pipeline.metrics.options import given, picker
from vf_eval_pipeline.metrics.paths import follow
from vf_eval_pipeline.metrics.values import NO_REFERENCE, acceptable, answer_of, from_cell, structured_output
from vf_eval_pipeline.metrics.wording import folded

_OTHER, _EMPTY = "(other)", "(empty)"
_LONGEST_LABEL = 100
_LABELS_KEPT = 1024  # A few labels recur in every example.


@factory("metrics.answer.classification")
def classification(
    labels: Sequence[Any] | None = None, *, field: str | None = None, pattern: str | None = None
) -> Metric:
    r"""The output gives the reference's label, as in `B`, `**B**`, `B) Paris` or `Answer: B`.

    With `labels`, an answer that gives none of them, or two, counts as the one category "(other)". `field` is the
    label's dotted path in a JSON output. `pattern` narrows the output to its last match (to the first group, if it
    has one):

        metrics.answer.classification(["yes", "no"], pattern=r"(?i)\b(yes|no)\b")
    """
    name = "answer.classification"
    listed = plain(labels)
    filled = isinstance(listed, list) and listed
    require(listed is None or filled, name, f"labels is {labels!r:.80}; it must be a list of labels")
    named = isinstance(field, str) and field
    require(field is None or named, name, f"field is {field!r:.80}; it must be a key of the output")
    known = Labels(map(_label, listed)) if listed else None
    steps = field.split(".") if field else []
    pick = None if pattern is None else picker(name, pattern)

    @lru_cache(maxsize=_LABELS_KEPT)
    def label_of(reference: str) -> str | None:
        return known.spelt(_label(reference)) if known else _label(reference)

    def measure(record: Record) -> Score:
        reference = record.reference
        if steps and isinstance(whole := from_cell(reference), dict):
            reference = follow(whole, steps)
        if reference is UNSET:
            return NO_REFERENCE
        value = _prediction(record, steps) if steps else answer_of(record, thinking=False)
        answer = _label(value)
        if pick and not (answer := (pick(answer) or "").strip()):
            answer = _OTHER
        accepted = []
        for one in acceptable(reference, value):
            if not (label := label_of(one if type(one) is str else _label(one))):
                return Score.error(f"The reference, {quoted(_label(one))}, is not one of the labels.")
            accepted.append(label)
        if answer in accepted:
            predicted = answer
        else:
            predicted = (known.given_by(answer) or _OTHER) if known else _unlisted(answer, accepted)
        if predicted in accepted:
            return _right(predicted)
        why = f"Expected {quoted(accepted[0])}, got {quoted(answer)}."
        if pick and answer == _OTHER:
            why = f"Nothing in the output matches /{pattern}/."
        return Score(0.0, False, why, {"expectedCategory": accepted[0], "predictedCategory": predicted})

    return Metric(name, measure, given(labels=listed, field=field, pattern=pattern), field)


@lru_cache(maxsize=_LABELS_KEPT)
def _right(label: str) -> Score:
    return Score(1.0, True, None, {"expectedCategory": label, "predictedCategory": label})


def _prediction(record: Record, steps: list[str]) -> Any:
    try:
        return follow(structured_output(record), steps)
    except ValueError:
        return UNSET


def _label(value: Any) -> str:
    return (value if type(value) is str else "" if value is UNSET else text_of(value)).strip() or _EMPTY


@cache
def _letters() -> Labels:
    return Labels(ascii_uppercase)


def _unlisted(answer: str, accepted: list[str]) -> str:
    """The answer's label where the labels are not known. A reference of one letter means multiple choice."""
    if answer in (_OTHER, _EMPTY):
        return answer
    wanted = accepted[0]
    if len(wanted) == 1 and _letters().spelt(wanted) and (letter := _letters().given_by(answer)):
        answer = letter if wanted.isupper() else letter.lower()
    bare = answer if answer.isidentifier() else undecorated(answer) or answer
    forms = whole_numbers(folded(answer)), folded(bare)
    for label in accepted:
        if whole_numbers(folded(label)) in forms:
            return label
    return bare if len(bare) <= _LONGEST_LABEL else _OTHER
