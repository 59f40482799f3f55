"""Comparing the number in an answer with the number expected."""

import re
from decimal import Context, Decimal
from itertools import repeat
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.metric import Measurement, Metric, Score, is_number
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics.numerals import bare_list, final_number, last_line, listed_numbers
from vf_eval_pipeline.metrics.options import given, picker, require_amounts
from vf_eval_pipeline.metrics.values import NO_REFERENCE, from_cell, values_in
from vf_eval_pipeline.metrics.wording import after_thinking

_SPREADSHEET_ERROR = re.compile(r"\s*(?:#[A-Z/0]+[!?]|Err:\d+)\s*")
_SURE_DIGITS = Context(prec=15)  # A float is printed with up to 17, of which the last two may be rounding noise.


@factory("metrics.answer.numeric")
def numeric(
    expected: float | None = None, *, tolerance: float = 0, relative_tolerance: float = 0, pattern: str | None = None
) -> Metric:
    r"""The output's last number equals `expected`, or else the reference's last number.

    Numbers are read as people write them: `1,000`, `1 1/2`, `\frac{3}{4}`, `6.02 x 10^23`, `1.5 million`.
    `pattern` narrows the output to its last match (to the first group, if it has one):

        metrics.answer.numeric(pattern=r"Total: (.*)", relative_tolerance=0.01)
    """
    name = "answer.numeric"
    require_amounts(name, tolerance=tolerance, relative_tolerance=relative_tolerance)
    usable = expected is None or (is_number(expected) and not isinstance(expected, bool))
    require(usable, name, f"expected is {expected!r:.80}; it must be a number")
    pick = None if pattern is None else picker(name, pattern)
    absolute, relative = Decimal(str(tolerance)), Decimal(str(relative_tolerance))

    def close(got: Decimal | str, wanted: Decimal | str) -> bool:
        if isinstance(got, str) or isinstance(wanted, str):
            return False
        return abs(_without_noise(got) - _without_noise(wanted)) <= max(absolute, relative * abs(wanted))

    def measure(record: Record) -> Measurement:
        reference = from_cell(record.reference) if expected is None else expected
        if reference is UNSET:
            return NO_REFERENCE
        numbers = []
        for one in reference if type(reference) is list and reference else (reference,):
            if (number := _expected_number(one)) is None:
                return Score.error(f"The reference, {quoted(text_of(one))}, is not a number. Correct the example.")
            numbers.append(number)
        answer = after_thinking(text_of(record.output))
        text = pick(answer) if pick else answer
        if text is None:
            return Score(0.0, False, f"Nothing in the output matches /{pattern}/.")
        # A text gives one number at most. An object's fields have no order, so each gives its own.
        if (fields := values_in(text)) is None:
            got = final_number(text)
        elif len(found := {*map(final_number, map(text_of, fields))} - {None}) > 1:
            return Score.error(
                f"The output is an object with several numbers: {quoted(text)}. "
                """Pick the answer out, as in pattern='"total":([^,]*)'."""
            )
        else:
            got = next(iter(found), None)
        if got is None:
            return Score(0.0, False, f"There is no number in {quoted(text)}.")
        if got in numbers or any(map(close, repeat(got), numbers)):
            return True
        if type(got) is str and got == listed_numbers(text_of(reference)):  # A reference needs no box around its list.
            return True
        if str in map(type, numbers) and listed_numbers(last_line(text)) in numbers:  # Nor does an answer.
            return True
        return Score(0.0, False, f"Expected {' or '.join(map(str, numbers)):.80}, got {got!s:.80}.")

    options = given(
        expected=expected, tolerance=tolerance or None, relative_tolerance=relative_tolerance or None, pattern=pattern
    )
    return Metric(name, measure, options, version="2")


def _without_noise(number: Decimal) -> Decimal:
    """0.3 for 0.30000000000000004. A number that is merely long, as 1234567890123456.7 is, stays as it is."""
    if (short := _SURE_DIGITS.normalize(number)) == number:
        return number
    _, digits, exponent = number.as_tuple()
    noisy = len(digits) in (16, 17) and int(exponent) < 0 and len(short.as_tuple().digits) <= 12
    return short if noisy else number


def _expected_number(reference: Any) -> Decimal | str | None:
    text = text_of(reference)
    if ("#" in text or ":" in text) and _SPREADSHEET_ERROR.fullmatch(text):
        return None
    return bare_list(text) or final_number(text)
