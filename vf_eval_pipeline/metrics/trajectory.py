"""Comparing the calls that an agent made with the calls expected."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal, get_args

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.errors import DefinitionError, some_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.metric import Metric, Score
from vf_eval_pipeline.core.record import Record, ToolCall
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.metrics.alignment import pair_in_any_order, pair_in_order
from vf_eval_pipeline.metrics.matching import ANY_OF, choices, fits, holds_list
from vf_eval_pipeline.metrics.options import expectation, given, require_choice, require_flags, tool_name
from vf_eval_pipeline.metrics.paths import reader
from vf_eval_pipeline.metrics.values import from_cell, parsed_if_json

Mode = Literal["exact", "in_order", "any_order", "subset"]
Match = Literal["partial", "exact", "name"]

_NAME = "agent.trajectory"
_INPUT_KEYS = ("input", "arguments", "args", "kwargs")
_STEP_KEYS = frozenset(("name", "tool", "type", *_INPUT_KEYS, *ToolCall.__struct_fields__))


class _Step(msgspec.Struct, gc=False):
    name: str
    input: Any
    facts: Sequence[Hashable]
    choosy: bool = False  # Its input has a `$anyOf`, which facts cannot express.
    others: "Sequence[_Step]" = ()  # Steps that will do in its place.


@factory("metrics.agent.trajectory")
def trajectory(
    expected: Sequence[Any] | None = None,
    *,
    expected_from: str | None = None,
    mode: Mode = "exact",
    match: Match = "partial",
    allow_extra: bool = True,
    ignore: Sequence[str] = (),
) -> Metric:
    """Pairs calls with the steps in `expected`, or else in `metadata.expectedTools`, one to one.

    `exact` wants those calls in that order and no others. `in_order` and `any_order` want them all, and allow
    others unless `allow_extra` is off. `subset` allows only expected calls, and wants none of them.
    `{"$anyOf": [...]}` stands for any one of several steps, or of several values in a step's input:

        metrics.agent.trajectory(["search", {"name": "book", "input": {"city": {"$anyOf": ["NYC", "New York"]}}}])
    """
    require_choice(_NAME, "mode", mode, get_args(Mode))
    require_choice(_NAME, "match", match, get_args(Match))
    require_flags(_NAME, allow_extra=allow_extra)
    require(expected is None or expected_from is None, _NAME, "give either expected= or expected_from=")
    require(isinstance(ignore, list | tuple | set), _NAME, f"ignore is {ignore!r:.80}; it must be a list of tools")
    ignored = {tool_name(_NAME, tool) for tool in ignore}
    path = "metadata.expectedTools" if expected_from is None else expected_from
    read = reader(_NAME, "expected_from", path)
    written = expectation(_NAME, "expected", expected)
    try:
        fixed = None if written is None else _steps(written, match, ignored)
    except ValueError as error:
        raise DefinitionError(f"{_NAME}: expected {error}") from error
    pair = pair_in_order if mode in ("exact", "in_order") else pair_in_any_order
    needs_all, forbids_others = mode != "subset", mode in ("exact", "subset") or not allow_extra

    def measure(record: Record) -> Score:
        if (steps := fixed) is None:
            if (listed := read(record)) is UNSET or listed is None or listed == "":
                return Score.skip(f"The example expects nothing at {path}.")
            try:
                steps = _steps(from_cell(listed), match, ignored)
            except ValueError as error:
                return Score.error(f"{path} {error}")
        calls = [call for call in record.trace.tool_calls if call.name not in ignored]
        masks = _fitting(steps, calls, match)
        pairs = pair(masks, len(calls))
        total = max(len(steps) * needs_all, len(calls) * forbids_others)
        evidence: Wire = {"matchedCount": len(pairs), "expectedCount": len(steps), "callCount": len(calls)}
        if len(pairs) == total:
            return Score(1.0, None, None, evidence)
        paired = set(pairs.values())
        missing = [step for n, step in enumerate(steps) if needs_all and n not in paired]
        extra = [call for n, call in enumerate(calls) if forbids_others and n not in pairs]
        evidence |= {"missing": [step.name for step in missing], "unexpected": [call.name for call in extra]}
        if pair is pair_in_order and len(pair_in_any_order(masks, len(calls))) == total:
            why = f"The right calls were made in another order. Out of place: {_listed(missing)}."
        else:
            faults = {"Missing": _listed(missing), "Unexpected": _listed(extra)}
            why = " ".join(f"{kind}: {some}." for kind, some in faults.items() if some)
        return Score(len(pairs) / total, None, why, evidence)

    options = given(
        expected=written,
        expected_from=expected_from,
        mode=mode,
        match=None if match == "partial" else match,
        allow_extra=None if allow_extra else False,
        ignore=sorted(ignored) or None,
    )
    compares_lists = match == "partial" and (fixed is None or any(holds_list(step.input) for step in fixed))
    return Metric(
        _NAME, measure, options, mode.replace("_", " "), default_min=1, version="2" if compares_lists else None
    )


def _steps(listed: Any, match: Match, ignored: set[str]) -> list[_Step]:
    """Raises ValueError."""
    if not isinstance(listed, list):
        raise ValueError(f"is {listed!r:.80}; it must be a list of steps.")
    steps = []
    for item in listed:
        if several := choices(item):
            step, *others = (_step(one, match) for one in several)
            step.others = others
        else:
            step = _step(item, match)
        if step.name not in ignored:
            steps.append(step)
    return steps


def _step(item: Any, match: Match) -> _Step:
    """An unknown key is refused, since a misspelt "input" would let any input pass."""
    fields = item.get("function", item) if isinstance(item, dict) else {"name": item}
    name = fields.get("name", fields.get("tool")) if isinstance(fields, dict) else None
    if not (isinstance(name, str) and name.strip() and fields.keys() <= _STEP_KEYS):
        raise ValueError(f'has {item!r:.80}; a step is a tool\'s name, or {{"name": ..., "input": ...}}.')
    wanted = UNSET
    for key in _INPUT_KEYS:
        if key in fields:
            wanted = fields[key]
            break
    if "arguments" in fields and isinstance(wanted, str):
        wanted = parsed_if_json(wanted)
    step = _Step(name.strip(), wanted, ())
    step.facts = _facts(step.name, wanted, match, step)
    return step


def _facts(name: str, value: Any, match: Match, step: _Step | None = None) -> list[Hashable]:
    """A call that fits a step has all of the step's facts. Unless the step is `choosy`, that is enough."""
    facts: list[Hashable] = [name]
    if value is UNSET or match == "name":
        return facts
    exact = match == "exact"
    pending: list[tuple[tuple[Any, ...], Iterable[tuple[Any, Any]]]] = [((), ((0, value),))]
    for path, members in pending:
        for key, item in members:
            kind = type(item)
            if kind is not dict and kind is not list:
                facts.append((path, key, item, kind is bool))  # Python takes True for 1.
            elif kind is dict and step and ANY_OF in item and choices(item):
                step.choosy = True
            else:
                facts.append((path, key, kind, len(item) if exact or kind is list else None))
                pending.append(((path, key), item.items() if kind is dict else enumerate(item)))
    return facts


def _fitting(steps: list[_Step], calls: list[ToolCall], match: Match) -> list[int]:
    """For each step, a bit mask of the calls that fit it. An index of facts spares comparing every pair."""
    every = steps + [other for step in steps for other in step.others]
    having = {fact: 0 for step in every for fact in step.facts}
    detailed = {step.name for step in every if step.input is not UNSET}
    for position, call in enumerate(calls):
        bit = 1 << position
        for fact in _facts(call.name, call.input if call.name in detailed else UNSET, match):
            if (mask := having.get(fact)) is not None:
                having[fact] = mask | bit
    return [_mask_of(step, having, calls, match) for step in steps]


def _mask_of(step: _Step, having: dict[Hashable, int], calls: list[ToolCall], match: Match) -> int:
    mask = -1
    for fact in step.facts:
        mask &= having[fact]
    if step.choosy:
        for n, call in enumerate(calls):
            if mask >> n & 1 and (call.input is UNSET or not fits(step.input, call.input, match == "partial")):
                mask ^= 1 << n
    for other in step.others:
        mask |= _mask_of(other, having, calls, match)
    return mask


def _listed(calls: Sequence[_Step | ToolCall]) -> str:
    shown = [
        call.name if call.input is UNSET else f"{call.name} {preview(dumps(call.input), 60)}" for call in calls[:3]
    ]
    return some_of(shown + [""] * (len(calls) - len(shown)), 3)
