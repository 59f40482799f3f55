"""Comparing the number in an answer with the number expected."""

import re
from decimal import Decimal
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.metric import Measurement, Metric, Score, is_number, verdict
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics.options import compiled, given, require_amounts

# A minus counts only where it cannot be a hyphen or a subtraction, as it is in "A-5" and "8-5".
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])[-\u2212][$€£¥]?)?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}(?!\d))++|\d++)(?:\.\d++)?|(?<![\w.])\.\d++)"
    r"(?P<power>[eE][-+]?\d{1,3}\b)?"
    r"(?:/(?P<over>0*+[1-9]\d*+))?",
    re.ASCII,
)


@factory("metrics.answer.numeric")
def numeric(
    expected: float | None = None, *, tolerance: float = 0, relative_tolerance: float = 0, pattern: str | None = None
) -> Metric:
    """The output's last number equals `expected`, or else the reference's last number.

    `pattern` narrows the output to its last match (to the first group, if it has one). Commas group
    thousands, and `3/4` is a fraction.
    """
    name = "answer.numeric"
    require_amounts(name, tolerance=tolerance, relative_tolerance=relative_tolerance)
    usable = expected is None or (is_number(expected) and not isinstance(expected, bool))
    require(usable, name, f"expected is {expected!r:.80}; it must be a number")
    picker = None if pattern is None else compiled(name, pattern)
    absolute, relative = Decimal(str(tolerance)), Decimal(str(relative_tolerance))

    def measure(record: Record) -> Measurement:
        wanted = _last_number(record.reference if expected is None else expected)
        if wanted is None:
            return Score(0.0, False, "The example has no reference with a number in it.")
        text = record.text
        if picker:
            matches = list(picker.finditer(text))
            if not matches:
                return Score(0.0, False, f"Nothing in the output matches /{pattern}/.")
            text = matches[-1][min(picker.groups, 1)] or ""
        got = _last_number(text)
        if got is None:
            return Score(0.0, False, f"There is no number in {quoted(text)}.")
        close = got == wanted or abs(got - wanted) <= max(absolute, relative * abs(wanted))
        return verdict(close, f"Expected {wanted!s:.80}, got {got!s:.80}.")

    options = given(
        expected=expected, tolerance=tolerance or None, relative_tolerance=relative_tolerance or None, pattern=pattern
    )
    return Metric(name, measure, options)


def _last_number(value: Any) -> Decimal | None:
    found = [] if value is UNSET else _NUMBER.findall(text_of(value))
    if not found:
        return None
    minus, digits, power, over = found[-1]
    number = Decimal(("-" if minus else "") + digits.replace(",", "") + power)
    return number / Decimal(over) if over else number
