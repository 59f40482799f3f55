"""Chat messages in OpenAI's style, as Pydantic AI's."""

from collections.abc import Iterable

from pydantic_ai import messages as parts

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.targets.messages import text_in


def history_of(messages: Iterable[Wire]) -> list[parts.ModelMessage]:
    history: list[parts.ModelMessage] = []
    names: dict[str, str] = {}
    for message in messages:
        role, text = message["role"], text_in(message.get("content") or "")
        if role == "assistant":
            calls = [(call["id"], call["function"]) for call in message.get("tool_calls") or ()]
            names |= {call_id: function["name"] for call_id, function in calls}
            made = [parts.ToolCallPart(f["name"], f.get("arguments"), call_id) for call_id, f in calls]
            history.append(parts.ModelResponse([*([parts.TextPart(text)] if text else []), *made]))
        elif role == "tool":
            call_id = message["tool_call_id"]
            history.append(parts.ModelRequest([parts.ToolReturnPart(names.get(call_id, ""), text, call_id)]))
        else:
            part = parts.UserPromptPart(text) if role == "user" else parts.SystemPromptPart(text)
            history.append(parts.ModelRequest([part]))
    return history
