"""Tool calls inside a value that is otherwise plain data, as in `(text, calls)` or `{"response": completion}`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.core.result import Result, read_call
from vf_eval_pipeline.messages.inputs import is_conversation
from vf_eval_pipeline.messages.reading import as_data, is_call, role_of
from vf_eval_pipeline.targets.frameworks import result_of_run

Reader = Callable[[Sequence[Any]], Result]

_SCALARS = frozenset({str, int, float, bool, type(None)})
_ARGUMENTS = frozenset({"arguments", "args", "tool_input"})


def calls_within(value: Any, read_messages: Reader) -> list[ToolCall]:
    """The calls at any depth. One that has an id counts once, in however many places it is kept."""
    calls: list[ToolCall] = []
    known: set[str] = set()
    with suppress(RecursionError):  # Such a value is refused when it is stored.
        for group in _groups(value, read_messages):
            keyed = [(dumps([call.id, call.name, call.input or None]), call) for call in group]
            calls += [call for key, call in keyed if key not in known]
            known |= {key for key, call in keyed if call.id}
    return calls


def _groups(value: Any, read_messages: Reader) -> Iterator[list[ToolCall]]:
    data = as_data(value)
    with suppress(EvalError):  # Data may only resemble messages. Its parts are looked at instead.
        if (calls := _stated(value, data, read_messages)) is not None:
            yield [*map(read_call, calls)]
            return
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else ():
        if type(item) not in _SCALARS:
            yield from _groups(item, read_messages)


def _stated(value: Any, data: Any, read_messages: Reader) -> Sequence[Any] | None:
    """The calls of a value whose shape we know. None for any other."""
    if isinstance(value, list | tuple):
        return read_messages(value).tool_calls if is_conversation(value) else None
    if isinstance(value, ToolCall):
        return [value]
    if type(value) is not dict and (result := value if isinstance(value, Result) else result_of_run(value)):
        return result.tool_calls
    if role_of(data) == "assistant" or is_call(data):
        return read_messages([data]).tool_calls
    if not isinstance(data, dict):
        return None
    listed = data.get("tool_calls") or data.get("toolCalls")
    return listed if isinstance(listed, list | tuple) else [data] if _is_bare_call(data) else None


def _is_bare_call(data: Wire) -> bool:
    """A name with an object of arguments. A test case has a `name` and an `input` too, but other keys beside them."""
    if "input" not in data and _ARGUMENTS.isdisjoint(data):
        return False
    try:
        call = read_call(data)
    except EvalError:
        return False
    return isinstance(call.input, dict) and not ("input" in data and call.metadata)
