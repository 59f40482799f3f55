"""A target that streams is read to its end, and its pieces are joined into what it would have returned."""

from collections.abc import AsyncIterable, Iterable
from typing import Any

from msgspec import UNSET, structs

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.limits import MAX_OUTPUT_BYTES, MIB
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.messages.inputs import is_conversation
from vf_eval_pipeline.messages.reading import as_data, label_of
from vf_eval_pipeline.targets.returned import as_text

_MOST_PIECES = 500_000


class Pieces(list[Any]):
    """What a stream gave so far. One that never ends is refused."""

    _size = 0

    def read(self, stream: Iterable[Any]) -> "Pieces":
        for piece in stream:
            self._take(piece)
        return self

    async def read_async(self, stream: AsyncIterable[Any]) -> "Pieces":
        async for piece in stream:
            self._take(piece)
        return self

    def _take(self, piece: Any) -> None:
        self._size += len(piece) if isinstance(piece, str | bytes) else 0
        if self._size > MAX_OUTPUT_BYTES or len(self) >= _MOST_PIECES:
            self.clear()
            raise EvalError(
                f"The stream is over the limit of {MAX_OUTPUT_BYTES // MIB} MiB or {_MOST_PIECES:,} pieces."
            )
        self.append(piece)

    def text(self) -> str:
        return "".join(piece for piece in self if isinstance(piece, str))


def joined(stream: Pieces) -> Any:
    pieces = [piece for piece in stream if piece is not None]  # A chunk's `delta.content` is often None.
    if all(isinstance(piece, str) for piece in pieces):
        return stream.text()
    if all(isinstance(piece, bytes) for piece in pieces):
        return as_text(b"".join(pieces))
    *earlier, last = pieces
    if isinstance(last, Result) and all(isinstance(piece, str) for piece in earlier):
        return structs.replace(last, text=stream.text()) if last.text is None and last.output is UNSET else last
    if all(type(piece).__name__ == "AIMessageChunk" for piece in pieces):
        return pieces[0] + pieces[1:]
    if is_conversation(pieces):
        return pieces
    chunks = [*map(as_data, pieces)]
    if all(isinstance(chunk, dict) for chunk in chunks):
        if all("choices" in chunk for chunk in chunks):
            return _chat_completion(chunks)
        if chunks[0].get("type") == "message_start":
            return _anthropic_message(chunks)
        if any("candidates" in chunk for chunk in chunks):
            return _gemini_response(chunks)
        if str(chunks[-1].get("type")).startswith("response.") and "response" in chunks[-1]:
            return chunks[-1]["response"]
    odd = next(piece for piece in pieces if not isinstance(piece, str))
    raise EvalError(
        f'The target\'s stream has a piece that we cannot read ({type(odd).__name__}: "{label_of(odd)}"). '
        "Yield text, messages or a model's chunks."
    )


def _chat_completion(chunks: list[Wire]) -> Wire:
    texts: list[str] = []
    calls: dict[int, Wire] = {}
    finish = None
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        if choice.get("index"):
            raise EvalError("The target's stream has several choices. Ask the model for one.")
        delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
        texts.append(delta.get("content") or delta.get("refusal") or choice.get("text") or "")
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for piece in delta.get("tool_calls") or legacy:
            call = calls.setdefault(piece.get("index") or 0, {"id": piece.get("id"), "name": "", "arguments": ""})
            function = piece.get("function") or {}
            call["name"] = function.get("name") or call["name"]
            call["arguments"] += function.get("arguments") or ""
    message = {"role": "assistant", "content": "".join(texts), "tool_calls": list(calls.values())}
    usage = next((chunk["usage"] for chunk in reversed(chunks) if chunk.get("usage")), None)
    reply = {"message": message, "finish_reason": finish}
    return {"choices": [reply], "usage": usage, "model": chunks[-1].get("model")}


def _anthropic_message(events: list[Wire]) -> Wire:
    message, blocks = events[0]["message"], dict[int, Wire]()
    usage = dict(message.get("usage") or {})
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = {**event["content_block"]}
        elif event["type"] == "content_block_delta":
            block, delta = blocks[event["index"]], event["delta"]
            if delta["type"] == "text_delta":
                block["text"] += delta["text"]
            elif delta["type"] == "input_json_delta":
                block.pop("input", None)
                block["arguments"] = block.get("arguments", "") + delta["partial_json"]
        elif event["type"] == "message_delta":
            message = {**message, "stop_reason": (event.get("delta") or {}).get("stop_reason")}
            usage |= {key: count for key, count in event["usage"].items() if count is not None}
    return {**message, "content": list(blocks.values()), "usage": usage}


def _gemini_response(chunks: list[Wire]) -> Wire:
    replies = [candidate for chunk in chunks for candidate in chunk.get("candidates") or ()]
    parts = [part for reply in replies for part in (reply.get("content") or {}).get("parts") or ()]
    last = replies[-1] if replies else {}
    return {**chunks[-1], "candidates": [{**last, "content": {"role": "model", "parts": parts}}]}
