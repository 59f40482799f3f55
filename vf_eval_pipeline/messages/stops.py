"""Why a model's reply ended early, in each vendor's words."""

from typing import Any, Literal

Stop = Literal["filter", "limit"]

_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "block_reason", "blockReason")
_HOLDERS = ("response_metadata", "prompt_feedback", "promptFeedback")
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "limit"),
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "refusal"), "filter"),
    **dict.fromkeys(("safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii"), "filter"),
}


def stop_named(reason: Any) -> Stop | None:
    return _STOPS.get(reason.lower()) if isinstance(reason, str) else None


def stop_of(reply: Any) -> Stop | None:
    """What cut a message, a choice or a response short, if anything did."""
    if not isinstance(reply, dict):
        return None
    if isinstance(details := reply.get("incomplete_details"), dict):
        return stop_named(details.get("reason"))
    stops = (
        stop_named(reply[key]) if key in _KEYS else stop_of(reply[key]) for key in reply if key in _KEYS + _HOLDERS
    )
    return next(filter(None, stops), None)
