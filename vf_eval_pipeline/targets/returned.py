"""What a function returned, as a result: messages, a vendor's response, a result written as a dict, or plain data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.usage import NO_USAGE, Usage
from vf_eval_pipeline.llm.usage import reported_usage, total_of, usage_of_response
from vf_eval_pipeline.messages import Message, input_messages
from vf_eval_pipeline.messages.inputs import is_conversation
from vf_eval_pipeline.messages.reading import as_data, is_call, is_content, label_of, read_each, role_of
from vf_eval_pipeline.messages.stops import stop_of
from vf_eval_pipeline.messages.transcript import which_are_new
from vf_eval_pipeline.targets.frameworks import result_of_run
from vf_eval_pipeline.targets.turns import turn_result
from vf_eval_pipeline.targets.wrapped import calls_within

_WHERE = "What the target returned"
# The keys of a result in the guide's spelling, with the type of each.
_WIRE: dict[str, Any] = {
    **dict.fromkeys(("json", "output"), object),
    **dict.fromkeys(("toolCalls", "retrievedContext", "citations"), list | tuple),
    "text": str,
    "trace": dict,
    "usage": object,
    "durationMs": int | float,
    "completed": bool,
    "error": str | dict,
}
_SNAKE_CASE = {"tool_calls": "toolCalls", "retrieved_context": "retrievedContext"}


def read_returned(returned: Any, sent: Any) -> Result:
    """`sent` is the example's input, as it was before the call."""
    if returned is None:
        return Result()
    if isinstance(returned, str | bytes | bytearray):
        return Result(text=as_text(returned))
    if isinstance(returned, list | tuple):
        if is_conversation(returned) or is_content(returned):
            return _of_messages(returned, sent)
        return _with_its_calls(Result(output=returned), sent)
    if isinstance(returned, BaseException):
        return Result(error=describe(returned))
    if run := result_of_run(returned):
        return run
    data = as_data(returned)
    if isinstance(data, dict):
        if response := _of_response(data):
            return response
        if is_conversation(data.get("messages")):
            return _of_state(data, sent)
    if role_of(data) == "assistant" or is_call(data):
        return _of_messages([data], None)
    result = _of_wire(returned) if type(returned) is dict else None
    return _with_its_calls(result or Result(output=returned), sent)


def _with_its_calls(result: Result, sent: Any) -> Result:
    """Unless the result lists its calls, they are those inside its output, which stays whole."""
    result.tool_calls = result.tool_calls or calls_within(result.output, lambda items: _of_messages(items, sent))
    return result


def as_text(value: str | bytes | bytearray) -> str:
    try:
        return value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError:
        raise EvalError("The target returned bytes that are not UTF-8 text. Return text or a JSON value.") from None


def own_messages(items: Sequence[Any], sent: Any) -> list[list[Message] | None]:
    """What the agent said and did in each item, or None for one that only repeats the input."""
    read = read_each(items, _WHERE)
    messages = [message for group in read for message in group]
    flags = iter(which_are_new(messages, _history(sent) if any(m.role == "user" for m in messages) else []))
    return [([message for message in group if next(flags)] or None) if group else [] for group in read]


def _of_messages(items: Sequence[Any], sent: Any, **ending: Any) -> Result:
    new = own_messages(items, sent)
    own = [item for item, group in zip(items, new, strict=True) if group is not None]
    ending["paused"] = ending.get("paused") or any(label_of(last) == "mcp_approval_request" for last in items[-1:])
    result = turn_result([m for group in new for m in group or ()], total_of(map(usage_of_message, own)), **ending)
    # Dicts are kept as they were written, with whatever else the agent noted in them.
    result.events = own if all(type(item) is dict for item in own) else result.events
    result.usage = None if result.usage == NO_USAGE else result.usage
    return result


def _history(sent: Any) -> list[Message]:
    """The messages in an input. A function may keep its history under any key, and its question under another."""
    with suppress(EvalError):
        if isinstance(sent, dict) and (held := next(filter(is_conversation, sent.values()), None)):
            asked = [Message("user", [sent[key]]) for key in ("question", "prompt") if isinstance(sent.get(key), str)]
            return input_messages(held) + asked
        return input_messages(sent)
    return []


def usage_of_message(item: Any) -> Usage:
    """Anthropic's, LangChain's and Pydantic AI's replies carry their usage."""
    if hasattr(item, "provider_details") and hasattr(item, "usage"):
        return usage_of_response(item)
    message = as_data(item)
    if not isinstance(message, dict):
        return NO_USAGE
    if not (counts := message.get("usage_metadata")):
        return reported_usage(message.get("usage"), message.get("model"))
    about = message.get("response_metadata") or {}
    bill = {**about, **(about.get("token_usage") or {})}
    counts = counts | {key: bill[key] for key in ("cost", "cost_details", "is_byok") if key in bill}
    return reported_usage(counts, about.get("model_name") or about.get("model"))


def _of_state(state: Wire, sent: Any) -> Result:
    """A graph's final state, or any other object that has `messages`."""
    rest = {key: value for key, value in state.items() if key != "messages"}
    structured = rest.pop("structured_response", None)
    answer = {} if structured is None else {"answer": structured}
    result = _of_messages(state["messages"], sent, paused=rest.pop("__interrupt__", None) is not None, **answer)
    result.tool_calls = [call for call in result.tool_calls if getattr(call, "name", 0) != type(structured).__name__]
    said = Result.from_wire({key: value for key, value in rest.items() if _fits(key, value)})
    result.tool_calls = said.tool_calls or result.tool_calls
    for field in ("text", "usage", "retrieved_context", "citations", "completed", "error"):
        if (value := getattr(said, field)) is not None:
            setattr(result, field, value)
    result.events = [*result.events, {"state": rest}] if rest else result.events
    return result


def _of_response(response: Wire) -> Result | None:
    """The whole reply of a vendor's API, where that is more than one message."""
    first = next((key for key in ("choices", "candidates") if _are_replies(response.get(key))), None)
    reply = response
    if first:
        if len(response[first]) > 1:
            raise EvalError(f"The target returned a response with {len(response[first])} {first}. Return one of them.")
        reply = response[first][0]
        said = reply.get("message") or reply.get("content") or {"content": reply.get("text")}
        items = [{"content": None, **said, "role": "assistant"}]
    elif response.get("object") == "response" and isinstance(response.get("output"), list):
        items = response["output"]
    elif "stopReason" in response and isinstance(response.get("output"), dict):
        items = [response["output"].get("message")]
    elif "done" in response and role_of(response.get("message")) == "assistant":
        items = [response["message"]]
    elif stop_of(response.get("prompt_feedback") or response.get("promptFeedback")):
        items = []
    else:
        return None
    result = _of_messages(items, None, stop=stop_of(reply) or stop_of(response))
    counts = response.get("usage") or response.get("usage_metadata") or response.get("usageMetadata") or response
    model = response.get("model") or response.get("model_version") or response.get("modelVersion")
    result.usage = reported_usage(counts, model)
    if response.get("error") or response.get("status") in ("failed", "cancelled", "queued", "in_progress"):
        result.error = f"The response is {response.get('status', 'failed')}: {dumps(response.get('error'))}"
    return result


def _are_replies(value: Any) -> bool:
    """A quiz may have `choices` too."""
    if not (isinstance(value, list) and value and isinstance(first := value[0], dict)):
        return False
    return (
        "finish_reason" in first
        or "finishReason" in first
        or bool(role_of(first.get("message") or first.get("content")))
    )


def _fits(key: str, value: Any) -> bool:
    """Whether a result could have this. Somebody's data may have a `usage` or a `trace` too."""
    if key == "usage" and value:
        return not isinstance(value, str | int | float | list) and Usage.of(value) != NO_USAGE
    if key == "trace" and isinstance(value, dict):
        return value.keys() <= {"toolCalls", "events"}
    return key in _WIRE and (value is None or isinstance(value, _WIRE[key]))


def _executed(steps: Any) -> list[Wire]:
    """The calls of LangChain's `AgentExecutor`, which lists each action with its result."""
    pairs = [step for step in steps if isinstance(step, list | tuple) and len(step) == 2] if type(steps) is list else []
    return [
        {"name": action["tool"], "input": action["tool_input"], "output": output}
        for given, output in pairs
        if isinstance(action := as_data(given), dict) and action.keys() >= {"tool", "tool_input"}
    ]


def _of_wire(given: Wire) -> Result | None:
    """A dict with only the guide's keys is a result. One that has others too stays the output, whole."""
    spelled = {_SNAKE_CASE.get(key, key): value for key, value in given.items()}
    if calls := _executed(given.get("intermediate_steps")):
        spelled["toolCalls"] = calls
    known = {key: value for key, value in spelled.items() if _fits(key, value)}
    if known and known.keys() == given.keys():
        return Result.from_wire(known)
    traced = known.get("toolCalls") or known.get("retrievedContext") or "toolCalls" in (known.get("trace") or ())
    if traced or known.keys() >= {"text", "completed", "error"}:
        return Result.from_wire(known | {"output": given, "text": None})
    return None
