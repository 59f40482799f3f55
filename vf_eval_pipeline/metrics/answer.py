"""Metrics on the answer itself."""

import re
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical, equal, text_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.metric import Measurement, Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import preview, quoted
from vf_eval_pipeline.metrics.classification import classification
from vf_eval_pipeline.metrics.judged import groundedness
from vf_eval_pipeline.metrics.numeric import numeric
from vf_eval_pipeline.metrics.options import compiled, given, require_flags
from vf_eval_pipeline.metrics.schema import json_schema
from vf_eval_pipeline.metrics.values import NO_REFERENCE, json_output, not_json, parsed_if_json

__all__ = ["classification", "contains", "exact_match", "groundedness", "json_match", "json_schema", "numeric", "regex"]

_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "g": re.NOFLAG, "u": re.NOFLAG}


@factory("metrics.answer.exact_match")
def exact_match() -> Metric:
    """The output's text is the reference's, untrimmed. A structured output is compared whole."""

    def measure(record: Record) -> Measurement:
        output, reference = record.output, record.reference
        if reference is UNSET:
            return NO_REFERENCE
        if type(reference) is dict and type(output) is dict and record.from_tool:
            got, wanted = canonical(output), canonical(reference)
        elif type(output) is dict and output.keys() == {"json"} and output != reference and not record.from_tool:
            got, wanted = canonical(output["json"]), canonical(reference)
        else:
            got, wanted = text_of(output), text_of(reference)
        return got == wanted or Score(0.0, False, f"Expected {quoted(wanted)}, got {quoted(got)}.")

    return Metric("answer.exactMatch", measure)


@factory("metrics.answer.contains")
def contains(text: str | None = None, *, case_sensitive: bool = False) -> Metric:
    """The output holds `text`, or else the reference."""
    name = "answer.contains"
    require(text is None or (isinstance(text, str) and text), name, f"text is {text!r}; it must be some text")
    require_flags(name, case_sensitive=case_sensitive)

    def measure(record: Record) -> Measurement:
        if text is None and record.reference is UNSET:
            return NO_REFERENCE
        needle, output = text or text_of(record.reference), text_of(record.output)
        if not needle or (text is None and record.reference is None):
            return Score(0.0, False, f"The reference is {needle or 'empty'}, so there is nothing to look for.")
        found = needle in output or (not case_sensitive and needle.lower() in output.lower())
        return found or Score(0.0, False, f"The output does not contain {quoted(needle)}.")

    options = given(text=text, case_sensitive=case_sensitive or None)
    return Metric(name, measure, options, label=quoted(text, 40) if text else None)


@factory("metrics.answer.regex")
def regex(pattern: str, *, flags: str = "") -> Metric:
    """The pattern, in Python's syntax, is found anywhere in the output. Flags: `i`, `m`, `s`."""
    name = "answer.regex"
    require(isinstance(flags, str) and set(flags) <= set(_FLAGS), name, f"flags is {flags!r}; use letters of 'ims'")
    search = compiled(name, pattern, sum({_FLAGS[flag] for flag in flags})).search
    miss = Score(0.0, False, f"Nothing in the output matches /{preview(pattern)}/{flags}.")

    def measure(record: Record) -> Measurement:
        return search(text_of(record.output)) is not None or miss

    return Metric(name, measure, given(pattern=pattern, flags=flags or None), f"/{preview(pattern, 40)}/{flags}")


@factory("metrics.answer.json_match")
def json_match(expected: Any = UNSET) -> Metric:
    """The output equals `expected`, or else the reference, as a JSON value.

    An agent's text must be JSON from first character to last. A tool's output is never parsed.
    """
    options = {} if expected is UNSET else {"expected": plain(expected)}

    def measure(record: Record) -> Measurement:
        wanted = options.get("expected", record.reference)
        if wanted is UNSET:
            return NO_REFERENCE
        if isinstance(record.output, dict) and len(record.output) > 1 and equal(record.output, wanted):
            return True  # An object that has a "text" or "json" key among others is still that object.
        try:
            value, parsed = json_output(record)
        except ValueError as error:
            return not_json(record, error)
        if parsed and not options and isinstance(wanted, str):
            wanted = parsed_if_json(wanted)
        return equal(value, wanted) or Score(0.0, False, _difference(wanted, value))

    return Metric("answer.jsonMatch", measure, options)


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
