"""What a LangChain agent does, noted as it happens: its final state may have been summarized or trimmed."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from msgspec import UNSET

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.record import ToolCall
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.llm.usage import total_of
from vf_eval_pipeline.messages import Message, read_messages
from vf_eval_pipeline.messages.reading import result_parts
from vf_eval_pipeline.messages.transcript import answer_in
from vf_eval_pipeline.targets.context import keeps
from vf_eval_pipeline.targets.returned import own_messages, usage_of_message
from vf_eval_pipeline.targets.turns import turn_result

MOCK = "vf-eval-mock"
_WHERE = "The agent's messages"


class Watcher(BaseCallbackHandler):
    """Reads each state of a graph and its sub-graphs. Callbacks add the tools that leave no message there."""

    raise_error = run_inline = True

    def __init__(self, mocked: bool) -> None:
        self._mocked = mocked
        self.state: Any = None
        self._paused = False
        self._usages: list[Usage] = []
        self._log: list[Message] = []
        self._seen: dict[object, Any] = {}  # By id. A message without one is kept, so that its address stays its own.
        self._given: set[object] | None = None
        self._runs: dict[UUID, Message] = {}  # Each run of a tool, as a message that calls it.
        self._outcomes: dict[str | None, Message] = {}  # How those ended, until a state shows it.

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        self._usages += [usage_of_message(getattr(replies[0], "message", None)) for replies in response.generations]

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **more: Any) -> None:
        name = str(serialized.get("name"))
        if self._mocked and MOCK not in (more.get("tags") or ()) and not keeps(name, {}):
            raise EvalError(f'The agent tried its own tool "{name}". The factory must use only the tools it is given.')
        arguments = input_str if more.get("inputs") is None else plain(more["inputs"])
        call = ToolCall(name, arguments, id=more.get("tool_call_id") or str(run_id))
        self._runs[run_id] = Message("assistant", calls=[call])
        self._log.append(self._runs[run_id])

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if isinstance(output, ToolMessage):
            self._ended(run_id, read_messages([output], _WHERE)[0])
        else:
            self._ended(run_id, Message("tool", result_parts(plain(output))))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not type(error).__module__.startswith("langgraph.errors"):  # Those steer the graph, as a pause does.
            self._ended(run_id, Message("tool", status="error", error=describe(error)))

    def _ended(self, run_id: UUID, outcome: Message) -> None:
        if run := self._runs.get(run_id):
            outcome.call_id = run.calls[0].id
            self._outcomes[outcome.call_id] = outcome

    def take(self, graph: tuple[str, ...], mode: str, chunk: Any) -> None:
        """One event of a graph's stream. `graph` is empty for the outermost."""
        self._paused |= not graph and isinstance(chunk, dict) and "__interrupt__" in chunk
        if mode != "values":
            return
        self.state = self.state if graph else chunk
        new = {key: item for key, item in _keyed(chunk).items() if key not in self._seen}
        self._seen |= new
        if self._given is None:  # The first state is the input.
            self._given = set(new)
            return
        for message in _read(new):
            # Middleware may catch a tool's exception, and answer with a message that looks like success.
            outcome = self._outcomes.pop(message.call_id, None) if message.role == "tool" else None
            if outcome and outcome.status == "error":
                message.status, message.error = "error", outcome.error
            self._log.append(message)

    def _messages(self, handed_in: str | None = None) -> list[Message]:
        """`handed_in` names the tool by which the model gave a structured answer, which is no use of a tool."""
        runs = {id(run) for run in self._runs.values()}
        shown = {call.id for message in self._log if id(message) not in runs for call in message.calls}
        messages = [m for m in self._log if id(m) not in runs or m.calls[0].id not in shown]
        for message in messages:
            message.calls = [call for call in message.calls if call.name != handed_in]
        return [m for m in (*messages, *self._outcomes.values()) if m.role in ("assistant", "tool")]

    def so_far(self) -> Result:
        return turn_result(self._messages(), total_of(self._usages))

    def result(self, returned: Any, sent: Any) -> Result:
        """`returned` is the final state, or what a chain gave for the input `sent`."""
        answer = returned
        listed = [returned] if isinstance(returned, BaseMessage) else returned
        if self._given is None:  # It is no graph, so we have seen none of its messages.
            if isinstance(listed, list) and listed and all(isinstance(item, BaseMessage) for item in listed):
                returned = {"messages": listed}
            held = _keyed(returned)
            own = own_messages(_items(held), sent)
            self._seen = {key: item for (key, item), new in zip(held.items(), own, strict=True) if new is None}
            self._given = set(self._seen)
            self.take((), "values", returned)
        structured = returned.get("structured_response") if isinstance(returned, dict) else None
        if structured is not None:
            answer = structured
        elif held := _keyed(returned):
            answer = answer_in(_read({key: item for key, item in held.items() if key not in self._given}))
        messages = self._messages(None if structured is None else type(structured).__name__)
        usage = total_of(self._usages or (usage_of_message(m) for k, m in self._seen.items() if k not in self._given))
        return turn_result(messages, usage, answer=UNSET if self._paused else answer, paused=self._paused)


def _keyed(state: Any) -> dict[object, Any]:
    messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
    return {getattr(item, "id", None) or id(item): item for item in messages} if isinstance(messages, list) else {}


def _items(messages: dict[object, Any]) -> list[Any]:
    """A state without LangGraph's reducer may hold `("ai", "text")` or a bare string."""
    return [convert_to_messages([item])[0] if isinstance(item, tuple | str) else item for item in messages.values()]


def _read(messages: dict[object, Any]) -> list[Message]:
    return read_messages(_items(messages), _WHERE)
