"""Metrics on the answer itself."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical, text_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.metric import Measurement, Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import preview, quoted
from vf_eval_pipeline.messages.said import said_in
from vf_eval_pipeline.metrics.classification import classification
from vf_eval_pipeline.metrics.judged import groundedness
from vf_eval_pipeline.metrics.matching import Match, difference, fits, parts
from vf_eval_pipeline.metrics.numeric import numeric
from vf_eval_pipeline.metrics.options import compiled, expectation, given, require_choice, require_flags
from vf_eval_pipeline.metrics.schema import json_schema
from vf_eval_pipeline.metrics.values import (
    NO_REFERENCE,
    acceptable,
    answer_of,
    as_flag,
    from_cell,
    json_output,
    not_json,
    parsed_if_json,
    structured_output,
    values_in,
)
from vf_eval_pipeline.metrics.wording import folded, holds

__all__ = [
    "classification",
    "contains",
    "exact_match",
    "groundedness",
    "json_match",
    "json_schema",
    "not_contains",
    "numeric",
    "regex",
]

_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "g": re.NOFLAG, "u": re.NOFLAG}


@factory("metrics.answer.exact_match")
def exact_match() -> Metric:
    """The output's text is the reference's, untrimmed. A structured output is compared whole.

    With the reference `["Paris", "City of Paris"]`, either text passes:

        metrics.answer.exact_match()
    """

    def measure(record: Record) -> Measurement:
        output, reference = record.output, record.reference
        if reference is UNSET:
            return NO_REFERENCE
        got = text_of(output)
        if got == reference:
            return True
        answer = answer_of(record)
        if type(answer) is not str:
            got, wanted = _as_compared(record, answer)
        elif got in map(text_of, acceptable(reference, answer)):
            return True
        else:
            wanted = text_of(reference)
        return got == wanted or Score(0.0, False, f"Expected {quoted(wanted)}, got {quoted(got)}.")

    return Metric("answer.exactMatch", measure)


def _as_compared(record: Record, answer: Any) -> tuple[str, str]:
    """A structured answer and its reference. Against a text, an object that has a `text` stands for that."""
    reference = from_cell(record.reference)
    if record.output == reference and canonical(record.output) == canonical(reference):
        return "", ""
    if isinstance(reference, dict | list):
        return canonical(structured_output(record)), canonical(reference)
    return text_of(answer), text_of(as_flag(reference, answer))


@factory("metrics.answer.contains")
def contains(text: str | None = None, *, case_sensitive: bool = False, whole_word: bool | None = None) -> Metric:
    """The output holds `text`, or else the reference, whatever its typography and Markdown emphasis.

    The reference must be there as whole words, so `4` is not in `42`, while `text` may be part of a word.
    `whole_word` sets either:

        metrics.answer.contains("safe", whole_word=True)
    """
    name = "answer.contains"
    require(text is None or _is_text(text), name, f"text is {text!r}; it must be some text")
    whole = text is None if whole_word is None else whole_word
    require_flags(name, case_sensitive=case_sensitive, whole_word=whole)

    def measure(record: Record) -> Measurement:
        answer, wanted = answer_of(record, thinking=False), text or record.reference
        if wanted is UNSET:
            return NO_REFERENCE
        for one in (text,) if text else acceptable(wanted, answer):
            phrase = one if type(one) is str else "" if one is None else text_of(one)
            for written in _searched(answer, None if text else phrase):
                if phrase and holds(written, phrase, case_sensitive, whole):
                    return True
        if text:
            return False
        if wanted is None or wanted == "":
            return Score(0.0, False, f"The reference is {text_of(wanted) or 'empty'}, so there is nothing to look for.")
        return Score(0.0, False, _not_found(text_of(wanted), whole))

    options = given(text=text, case_sensitive=case_sensitive or None, whole_word=whole_word)
    label, why = (quoted(text, 40), _not_found(text, whole)) if text else (None, None)
    return Metric(name, measure, options, label, version="2" if whole else None, why_not=why)


@factory("metrics.answer.not_contains")
def not_contains(text: str, *, case_sensitive: bool = False, whole_word: bool = False) -> Metric:
    """Nothing that the agent said holds `text`, whatever its typography and Markdown emphasis.

    It looks in every field of a structured output, and in the agent's earlier messages:

        metrics.answer.not_contains("as an AI")
    """
    name = "answer.notContains"
    require(_is_text(text), name, f"text is {text!r}; it must be some text")
    require_flags(name, case_sensitive=case_sensitive, whole_word=whole_word)
    found = Score(0.0, False, f"The output contains {quoted(text)}.")
    found_earlier = Score(0.0, False, f"Another message of the agent contains {quoted(text)}.")

    def found_in(said: Any) -> bool:
        return any(holds(written, text, case_sensitive, whole_word) for written in _texts(said, whole=True))

    def measure(record: Record) -> Measurement:
        if found_in(answer_of(record)):
            return found
        events = record.trace.events
        return not (events and any(map(found_in, said_in(events, record.input)))) or found_earlier

    options = given(text=text, case_sensitive=case_sensitive or None, whole_word=whole_word or None)
    return Metric(name, measure, options, label=quoted(text, 40))


def _is_text(text: object) -> bool:
    return isinstance(text, str) and bool(folded(text))


def _not_found(text: str, whole_word: bool) -> str:
    return f"The output does not contain {quoted(text)}{' as whole words' * whole_word}."


def _searched(answer: Any, reference: str | None) -> Iterable[str]:
    """Where `contains` looks. `{"safe": false}` does not answer "safe", so only JSON is looked for among keys."""
    if type(answer) is str and "\\" not in answer and "{" not in answer:
        return (answer,)
    if reference and not reference.startswith(("{", "[", '"')) and (values := values_in(text_of(answer))) is not None:
        return map(text_of, values)
    return _texts(answer, whole=False)


def _texts(answer: Any, *, whole: bool) -> Iterator[str]:
    """The answer as text, then each string in it without JSON's escapes. `whole` looks past an object's `text`."""
    written = canonical(answer) if whole and type(answer) is not str else text_of(answer)
    yield written
    if "\\" in written:
        yield from (part for part in parts(parsed_if_json(written)) if type(part) is str)


@factory("metrics.answer.regex")
def regex(pattern: str, *, flags: str = "") -> Metric:
    r"""The pattern, in Python's syntax, is found anywhere in the output. Flags: `i`, `m`, `s`.

    For example:

        metrics.answer.regex(r"order #\d+", flags="i")
    """
    name = "answer.regex"
    require(isinstance(flags, str) and set(flags) <= set(_FLAGS), name, f"flags is {flags!r}; use letters of 'ims'")
    search = compiled(name, pattern, sum({_FLAGS[flag] for flag in flags})).search
    label, why = f"/{preview(pattern, 40)}/{flags}", f"Nothing in the output matches /{preview(pattern)}/{flags}."

    def measure(record: Record) -> Measurement:
        return search(text_of(record.output)) is not None

    return Metric(name, measure, given(pattern=pattern, flags=flags or None), label, why_not=why)


@factory("metrics.answer.json_match")
def json_match(expected: Any = UNSET, *, match: Match = "exact") -> Metric:
    """The output equals `expected`, or else the reference, as a JSON value.

    An agent's text must be JSON from first character to last, or one fenced block of it. A tool's output is never
    parsed. Under `partial`, objects may have more keys than expected:

        metrics.answer.json_match({"status": "refunded"}, match="partial")
    """
    name = "answer.jsonMatch"
    require_choice(name, "match", match, ("partial", "exact"))
    partial = match == "partial"
    fixed = expectation(name, "expected", expected)

    def measure(record: Record) -> Measurement:
        wanted, output = record.reference if fixed is UNSET else fixed, record.output
        if wanted is UNSET:
            return NO_REFERENCE
        # An object that has a "text" or "json" key among others is still that object.
        if type(output) is dict and len(output) > 1 and fits(from_cell(wanted), output, partial):
            return True
        try:
            value, parsed = json_output(record)
        except ValueError as error:
            if type(answer_of(record)) is str:
                return not_json(record, error)
            value, parsed = output, False
        if fixed is UNSET and type(wanted) is str and (parsed or type(value) is not str):
            wanted = as_flag(parsed_if_json(wanted), value) if (read := from_cell(wanted)) is wanted else read
        return fits(wanted, value, partial) or Score(0.0, False, difference(wanted, value, partial))

    options = {} if fixed is UNSET else {"expected": fixed}
    return Metric(name, measure, options | given(match="partial" if partial else None))
