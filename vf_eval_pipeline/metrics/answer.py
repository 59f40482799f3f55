"""Metrics on the answer itself."""

import re
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical, equal, text_of
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.jsonio import parse, plain
from vf_eval_pipeline.core.metric import Measurement, Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import preview, quoted
from vf_eval_pipeline.metrics.numeric import numeric
from vf_eval_pipeline.metrics.options import given, require

__all__ = ["contains", "exact_match", "json_match", "numeric", "regex"]

_NO_REFERENCE = Score(0.0, False, "The example has no reference to compare with.")
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "g": re.NOFLAG, "u": re.NOFLAG}


def exact_match() -> Metric:
    """The output's text is the reference's, untrimmed. A tool's object is compared whole."""

    def measure(record: Record) -> Measurement:
        output, reference = record.output, record.reference
        if reference is UNSET:
            return _NO_REFERENCE
        if type(reference) is dict and type(output) is dict and record.from_tool:
            got, wanted = canonical(output), canonical(reference)
        else:
            got, wanted = text_of(output), text_of(reference)
        return got == wanted or Score(0.0, False, f"Expected {quoted(wanted)}, got {quoted(got)}.")

    return Metric("answer.exactMatch", measure)


def contains(text: str | None = None, *, case_sensitive: bool = False) -> Metric:
    """The output holds `text`, or else the reference."""
    name = "answer.contains"
    require(text is None or (isinstance(text, str) and text), name, f"text is {text!r}; it must be some text")

    def measure(record: Record) -> Measurement:
        if text is None and record.reference in (UNSET, None, ""):
            return _NO_REFERENCE
        needle, output = text or text_of(record.reference), text_of(record.output)
        found = needle in output or (not case_sensitive and needle.lower() in output.lower())
        return found or Score(0.0, False, f"The output does not contain {quoted(needle)}.")

    options = given(text=text, case_sensitive=case_sensitive or None)
    return Metric(name, measure, options, label=quoted(text, 40) if text else None)


def regex(pattern: str, *, flags: str = "") -> Metric:
    """The pattern, in Python's syntax, is found anywhere in the output. Flags: `i`, `m`, `s`."""
    name = "answer.regex"
    require(isinstance(pattern, str) and pattern, name, f"pattern is {pattern!r}; it must be some text")
    require(isinstance(flags, str) and set(flags) <= set(_FLAGS), name, f"flags is {flags!r}; use letters of 'ims'")
    try:
        search = re.compile(pattern, sum({_FLAGS[flag] for flag in flags})).search
    except re.error as error:
        raise DefinitionError(f"{name}: {pattern!r} is not a regular expression: {error}.") from error
    miss = Score(0.0, False, f"Nothing in the output matches /{preview(pattern)}/{flags}.")

    def measure(record: Record) -> Measurement:
        return search(text_of(record.output)) is not None or miss

    return Metric(name, measure, given(pattern=pattern, flags=flags or None), f"/{preview(pattern, 40)}/{flags}")


def json_match(expected: Any = UNSET) -> Metric:
    """The output equals `expected`, or else the reference, as a JSON value.

    An agent's text must be JSON from first character to last. A tool's output is never parsed.
    """
    options = {} if expected is UNSET else {"expected": plain(expected)}

    def measure(record: Record) -> Measurement:
        wanted = options.get("expected", record.reference)
        if wanted is UNSET:
            return _NO_REFERENCE
        if isinstance(record.output, dict) and len(record.output) > 1 and equal(record.output, wanted):
            return True  # An object that has a "text" or "json" key among others is still that object.
        try:
            value, parsed = json_output(record)
        except ValueError as error:
            return Score(0.0, False, f"The output is not JSON ({error}): {quoted(record.text)}.")
        if parsed and not options and isinstance(wanted, str):
            wanted = _parsed_if_json(wanted)
        return equal(value, wanted) or Score(0.0, False, _difference(wanted, value))

    return Metric("answer.jsonMatch", measure, options)


def json_output(record: Record) -> tuple[Any, bool]:
    """The output as a JSON value, and whether it was parsed from text. Raises ValueError."""
    output = record.output
    if isinstance(output, dict) and not record.from_tool:
        if "json" in output:
            return output["json"], False
        if isinstance(output.get("text"), str):
            return parse(output["text"]), True
    return output, False


def _parsed_if_json(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return text


def _difference(wanted: Any, got: Any, path: str = "") -> str:
    """Names the first place where two unequal values part."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key in {**wanted, **got}:
            if key not in got or key not in wanted:
                return f"{path}{key} is {'missing' if key in wanted else 'not expected'}."
            if not equal(wanted[key], got[key]):
                return _difference(wanted[key], got[key], f"{path}{key}.")
    where = f" at {path[:-1]}" if path else ""
    return f"Expected {wanted!r:.80}{where}, got {got!r:.80}."
