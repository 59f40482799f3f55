"""A finished call as a row of `executions`."""

import time
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.jsonio import checked_json, decode, encode
from vf_eval_pipeline.core.metric import is_number
from vf_eval_pipeline.core.outcomes import was_error
from vf_eval_pipeline.core.record import Record, TargetKind, ToolCall, Trace
from vf_eval_pipeline.core.result import Result, read_call
from vf_eval_pipeline.core.secrets import holds_key, mask, without_keys
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.store.tables import ExampleRow, ExecutionRow

Outcome = tuple[Result, list[ToolCall], Any]  # With the tool calls that were traced, and a tool's input.


def _json(value: Any, what: str) -> str:
    document = checked_json(value, what)
    return checked_json(without_keys(decode(document)), what) if holds_key(document) else document


def _list(items: Any, what: str) -> str:
    if not isinstance(items, list | tuple):
        raise EvalError(f"{what} is a {type(items).__name__}; it must be a list.")
    return _json(items, what)


def _count(amount: float | None) -> int | None:
    return None if amount is None else round(amount)


def fill(row: ExecutionRow, result: Result, traced: list[ToolCall], tool_input: Any) -> None:
    """Puts a result into its row, the output first: if a later part is refused, the output stays."""
    events = result.events
    if result.text is not None and not isinstance(result.text, str):
        raise EvalError(f"text is a {type(result.text).__name__}; pass a value that is not text as json=.")
    if result.output is not UNSET:
        row.output = _json(result.output, "output")
        row.output_text = text_of(decode(row.output))
        if result.text and result.text != row.output_text:
            events = [*(events or ()), {"text": result.text}]
    elif result.json is not UNSET:
        row.output = _json(
            {"text": result.text, "json": result.json} if result.text else {"json": result.json}, "output"
        )
        output = decode(row.output)
        row.output_text = output.get("text") or text_of(output["json"])
    elif result.text is not None:
        row.output, row.output_text = checked_json({"text": result.text}, "output"), result.text
        if holds_key(row.output):
            row.output_text = without_keys(result.text)
            row.output = checked_json({"text": row.output_text}, "output")
    if result.error is not None:
        row.error = mask(str(result.error))
    row.completed = row.error is None if result.completed is None else bool(result.completed)
    if result.usage is not None:
        usage = Usage.of(result.usage)
        row.usage, row.cost_usd = encode(usage).decode(), usage.cost
        row.input_tokens, row.output_tokens = _count(usage.input_tokens), _count(usage.output_tokens)
        row.total_tokens = _count(usage.tokens)
    if tool_input is not UNSET:
        row.execution_input = _json(tool_input, "tool's input")
    if traced or result.tool_calls or events:
        calls = [*traced, *map(read_call, result.tool_calls or ())]
        for call in calls:
            call.error = call.error and mask(call.error)
        row.trace = _json(Trace(list(events or ()), calls), "trace")
    if result.retrieved_context is not None:
        row.retrieved_context = _list(result.retrieved_context, "retrieved_context")
    if result.citations is not None:
        row.citations = _list(result.citations, "citations")
    if result.duration_ms is not None:
        if not (is_number(result.duration_ms) and result.duration_ms >= 0):
            raise EvalError(f"duration_ms is {result.duration_ms!r}; it must be a number, zero or more.")
        row.duration_ms = float(result.duration_ms)


def new_row(example: ExampleRow, repetition: int, started_at: int, duration_ms: float, output: str) -> ExecutionRow:
    """A call that has not completed, until it is filled."""
    timed = (example.position, repetition, started_at, duration_ms)
    return ExecutionRow(
        *timed, output, False, example_id=example.example_id, content_hash=example.content_hash, output_text=""
    )


def finished_row(
    example: ExampleRow, kind: TargetKind, repetition: int, seconds: float, outcome: Callable[[], Outcome]
) -> ExecutionRow:
    """A call that has just ended. If its outcome cannot be read or stored, that is its error."""
    empty = '{"text":""}' if kind == "agent" else "null"
    row = new_row(example, repetition, began(seconds), int(seconds * 1e6) / 1000, empty)
    try:
        fill(row, *outcome())
    except Exception as refusal:
        row.completed, row.error = False, describe(refusal)
    return row


def began(seconds_ago: float) -> int:
    return int((time.time() - seconds_ago) * 1000)


def result_of(record: Record) -> Result:
    """What a target would return to give this record."""
    return Result(
        output=record.output,
        tool_calls=record.tool_calls,
        events=record.trace.events,
        usage=record.usage,
        retrieved_context=record.retrieved_context,
        citations=record.citations,
        completed=not was_error(record),
        error=record.error,
        duration_ms=record.duration_ms,
    )


def row_of(record: Record, example: ExampleRow, started_at: int) -> ExecutionRow:
    row = new_row(example, record.repetition, started_at, record.duration_ms, "null")
    fill(row, result_of(record), [], record.execution_input)
    return row
