"""Messages as OpenAI (Chat and Responses), Anthropic, Gemini, Bedrock, LangChain and AG-UI write them, as ours."""

from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.jsonio import Wire, dumps, plain
from vf_eval_pipeline.core.record import ToolCall, ToolStatus
from vf_eval_pipeline.core.result import read_call
from vf_eval_pipeline.messages.media import KINDS, read_media
from vf_eval_pipeline.messages.model import Message, Part, Role
from vf_eval_pipeline.messages.stops import stop_of

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "AIMessageChunk")
_SAYS = ("content", "parts", "tool_calls", "toolCalls", "function_call", "refusal")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = (
    *("function_call", "tool_call", "invalid_tool_call", "server_tool_call", "custom_tool_call", "tool-call"),
    *("tool_use", "server_tool_use", "mcp_tool_use", "mcp_approval_request", "program", "executable_code"),
)
_RESULTS = ("function_response", "program_output", "tool_search_output", "code_execution_result", "tool-result")
# The provider runs these tools itself, and one item holds both the call and its outcome.
_HOSTED = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call")
# A model's reasoning and a provider's bookkeeping: understood, and no part of what anyone said or did.
_REASONING = ("reasoning", "thinking", "redacted_thinking")
_ASIDES = (
    *(*_REASONING, "reasoning_content", "reasoning_deadline", "activity"),
    *("compaction", "compaction_trigger", "configuration_update", "current_time_reminder", "fallback"),
    *("additional_tools", "mcp_list_tools", "mcp_tool_listing", "mcp_approval_response", "cache_point"),
)
_ABOUT_A_PART = ("thought", "thought_signature", "video_metadata", "media_resolution", "part_metadata")
# All the keys that vendors give a text or a file. Data with others, such as a search result, is no part of a message.
_PART_KEYS = {
    *("type", "id", "index", "extras", "metadata", "meta", "cache_control", "prompt_cache_breakpoint", "citations"),
    *("annotations", "logprobs", "parsed", "parsed_output", "detail", "filename", "mime_type", "mimeType"),
    *("source_type", "url", "file_url", "image_url"),
}
_FAILURES: dict[Any, ToolStatus] = {"error": "error", "failed": "error", "denied": "denied", "skipped": "skipped"}
_snake_case = lru_cache(maxsize=1024)(snake_case)


def as_data(value: Any) -> Any:
    """An SDK's object as the dict that it stands for. Anything else stays as it is."""
    if type(value) is dict:
        return value
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return {key: item for key, item in value.model_dump(warnings=False).items() if item is not None}
    if is_dataclass(value) and not isinstance(value, type) and not _is_pydantic_ai(value):
        return {field.name: getattr(value, field.name) for field in fields_of(value)}
    return value


def _is_pydantic_ai(value: Any) -> bool:
    return type(value).__module__ == "pydantic_ai.messages" and hasattr(value, "parts")


def role_of(value: Any) -> Role | None:
    """The speaker, if this is a message. Data that merely has a `role`, such as a user's account, is none."""
    if _is_pydantic_ai(value):
        return "assistant" if value.kind == "response" else "user"
    item = as_data(value)
    if not (isinstance(item, dict) and (any(key in item for key in _SAYS) or item.keys() == {"role"})):
        return None
    role = item.get("role", item.get("type") if item.get("type") in _LANGCHAIN_TYPES else None)
    return _ROLES.get(role) if isinstance(role, str) else None


def label_of(value: Any) -> str:
    """What kind of part this says it is. Gemini's and Bedrock's say it by their only key."""
    block = as_data(value)
    if not isinstance(block, dict):
        return type(value).__name__
    if isinstance(block.get("type"), str):
        return str(block["type"])
    keys = [_snake_case(str(key)) for key, item in block.items() if item is not None]
    return "thinking" if block.get("thought") is True else ", ".join(k for k in keys if k not in _ABOUT_A_PART)


def is_call(value: Any) -> bool:
    """Whether this is surely a tool call, and not data that has a `type` such as "phone_call"."""
    block = as_data(value)
    if not isinstance(block, dict):
        return False
    label = label_of(block)
    if label == "function":
        return isinstance(block.get("function"), dict) and "arguments" in block["function"]
    if label in _CALLS:
        return "type" not in block or any(key in block for key in ("name", "toolName", "call_id"))
    return label in _HOSTED or (label.endswith("_call") and "call_id" in block and "id" in block)


def is_part(value: Any) -> bool:
    """Whether this is surely text, a file or reasoning as a message's content holds it, with its `type`."""
    block = as_data(value)
    if not (isinstance(block, dict) and isinstance(label := block.get("type"), str)):
        return False
    others = {key for key, item in block.items() if item is not None} - _PART_KEYS
    if label not in KINDS:
        return others in ({"text"}, {"refusal"}) if label in _TEXTS else label in _REASONING
    try:
        media = read_media(label, block)
    except (EvalError, AttributeError, TypeError):
        return label.startswith("input_") or label == "image_url"  # Broken, and surely meant as one.
    return not media.url or isinstance(block.get("source"), dict) or others <= {label}


def is_content(value: Any) -> bool:
    """Whether this is a message's list of parts, without the message around it."""
    return isinstance(value, list | tuple) and all(map(is_part, value)) and any(label_of(p) in _TEXTS for p in value)


def read_messages(items: Any, where: str = "The list") -> list[Message]:
    """Reads messages, or an assistant's loose items, of any vendor. `where` begins an error's message."""
    messages: list[Message] = []
    for message in chain.from_iterable(read_each(items, where)):
        if message.calls and not message.parts and messages and messages[-1].role == "assistant":
            messages[-1].calls += message.calls  # The Responses API lists each call of one reply by itself.
        else:
            messages.append(message)
    return messages


def read_each(items: Any, where: str) -> list[list[Message]]:
    """What each item holds: one message of Anthropic's may be several tools' results."""
    found = []
    for number, item in enumerate(items, 1):
        try:
            found.append(_read(item))
        except EvalError as error:
            raise EvalError(f"{where} cannot be read at item {number}. {error}") from None
        except (AttributeError, LookupError, TypeError) as error:
            raise EvalError(f"{where} has a malformed item {number}: {dumps(item)[:200]}") from error
    return found


def _read(value: Any) -> list[Message]:
    if _is_pydantic_ai(value):
        from vf_eval_pipeline.messages.for_pydantic_ai import read_message

        return read_message(value)
    item = as_data(value)
    role = role_of(item)
    if role is None:
        if isinstance(item, dict) and "role" in item and "type" not in item:
            if item["role"] in _ASIDES:
                return []
            raise EvalError(f"It is no message of a system, user, assistant or tool: {dumps(item)[:200]}")
        return _spoken("assistant", [item])
    if role == "tool":
        return [_result(item)]
    refusal = item.get("refusal") or (item.get("additional_kwargs") or {}).get("refusal")
    content = item.get("content") or item.get("parts") or refusal or []
    if not content and isinstance(item.get("audio"), dict):
        content = item["audio"].get("transcript") or []
    if not isinstance(content, list | tuple):
        content = [content if isinstance(content, str) or is_part(content) or is_call(content) else dumps(content)]
    messages = _spoken(role, content, item.get("name"))
    listed = [*(item.get("tool_calls") or item.get("toolCalls") or ()), *filter(None, [item.get("function_call")])]
    calls = [*map(_call, listed), *(_call(call, invalid=True) for call in item.get("invalid_tool_calls") or ())]
    if calls or not messages:
        ids = {call.id for call in calls} - {None}
        for message in messages:  # LangChain lists a call in the content too.
            message.calls = [call for call in message.calls if call.id not in ids]
        if not messages or messages[-1].role != role:
            messages.append(Message(role, name=item.get("name")))
        messages[-1].calls += calls
    messages[-1].stop = stop_of(item)
    return messages


def _spoken(role: Role, content: Any, name: str | None = None) -> list[Message]:
    """One speaker's content, cut at each tool's result."""
    messages: list[Message] = []

    def current() -> Message:
        if not messages or messages[-1].role != role:
            messages.append(Message(role, name=name))
        return messages[-1]

    for block in map(as_data, content):
        if isinstance(block, str):
            current().parts.append(block)
            continue
        label = label_of(block)
        if label in _RESULTS or label.endswith(("tool_result", "_call_output")):
            messages.append(_result(_inner(block, label)))
        elif label in _CALLS or label.endswith("_call") or is_call(block):
            current().calls.append(call := _call(block, invalid=label == "invalid_tool_call"))
            if label in _HOSTED and block.get("status") in (None, "completed", "failed"):
                messages.append(_result({**block, "call_id": call.id, "content": None}))
        elif label not in _ASIDES:
            current().parts += _parts(block, label)
    return messages


def _inner(block: Wire, label: str) -> Wire:
    """The fields of a part that has no `type`, which are under its only key."""
    return block if "type" in block else next(item for key, item in block.items() if _snake_case(key) == label)


def _parts(block: Any, label: str) -> list[Part]:
    if label in _TEXTS and isinstance(text := block.get("text", block.get("refusal")), str):
        return [text]
    if label in ("json", "search_result"):
        return [dumps(_inner(block, label))]
    if label in KINDS:
        about = [block["context"]] if block.get("context") else []
        return [*about, read_media(label, block if "type" in block else _inner(block, label))]
    raise EvalError(f'We do not understand a part of type "{label}".')


def _call(value: Any, *, invalid: bool = False) -> ToolCall:
    block = as_data(value)
    label = label_of(block)
    fields = {**_inner(block, label)} if label in _CALLS else {**block}
    if not fields.get("name") and (label.endswith("_call") or label in _CALLS) and "toolName" not in fields:
        # A built-in tool has no name, and its arguments lie beside its id.
        given = next((fields[key] for key in ("arguments", "args", "action", "operation") if fields.get(key)), None)
        beside = {key: fields[key] for key in ("queries", "code", "actions", "revised_prompt") if fields.get(key)}
        fields |= {"name": label.removesuffix("_call"), "arguments": given or beside}
    # Here a status tells how far the model got in writing the call, not how the tool fared.
    read = read_call({key: item for key, item in fields.items() if key != "status"})
    call = ToolCall(read.name, {} if read.input in (UNSET, None, "") else plain(read.input), id=read.id)
    if invalid:
        call.status, call.error = "error", read.error or "The model wrote arguments that are not valid JSON."
    return call


def _result(block: Wire) -> Message:
    ids = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
    holders = ("content", "output", "response", "result", "results", "outputs", "tools")
    content = next((block[key] for key in holders if block.get(key) is not None), None)
    error = block.get("error")
    failed = error or block.get("is_error") or (isinstance(content, dict) and _is_failure(content, block))
    return Message(
        "tool",
        result_parts(content),
        call_id=next((block[key] for key in ids if block.get(key)), None),
        status=_FAILURES.get(block.get("status")) or ("error" if failed else "ok"),
        error=error if isinstance(error, str) and error else dumps(error) if isinstance(error, dict) else None,
        name=block.get("name"),
    )


def _is_failure(content: Wire, block: Wire) -> bool:
    """Anthropic's own tools say so in the type of their result, and Gemini's under the key `error`."""
    return str(content.get("type")).endswith("_result_error") or ("response" in block and bool(content.get("error")))


def result_parts(content: Any) -> list[Part]:
    """A tool may return any data. Only a list that is all text and files is read as parts."""
    if content is None or isinstance(content, str):
        return [content] if content else []
    if isinstance(content, list) and content:
        blocks = [(block, label_of(block)) for block in map(as_data, content)]
        if all((is_part(block) and label not in _ASIDES) or _is_bare(block, label) for block, label in blocks):
            return [part for block, label in blocks for part in _parts(block, label)]
    return [dumps(content)]


def _is_bare(block: Any, label: str) -> bool:
    """Whether this is one of Bedrock's `{"text": ...}` and `{"json": ...}`."""
    return label in ("text", "json") and block.keys() == {label} and isinstance(block[label], str | dict)
