"""Token counts as vendors report them. Ours count cached tokens within the input, and reasoning within the output."""

from collections.abc import Mapping
from typing import Any

# Each figure's paths, in OpenAI's, Anthropic's, Gemini's, Bedrock's, Ollama's, LangChain's and Pydantic AI's usage.
_PATHS = {
    "input_tokens": "input_tokens inputTokens prompt_tokens promptTokens prompt_token_count promptTokenCount "
    "prompt_eval_count",
    "output_tokens": "output_tokens outputTokens completion_tokens completionTokens candidates_token_count "
    "candidatesTokenCount eval_count",
    "total_tokens": "total_tokens totalTokens total_token_count totalTokenCount",
    "reasoning_tokens": "completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens "
    "output_tokens_details.thinking_tokens output_token_details.reasoning output_reasoning_tokens "
    "thoughts_token_count thoughtsTokenCount",
    "cache_read_input_tokens": "cache_read_input_tokens cacheReadInputTokens prompt_tokens_details.cached_tokens "
    "input_tokens_details.cached_tokens input_token_details.cache_read cache_read_tokens cached_content_token_count "
    "cachedContentTokenCount",
    "cache_creation_input_tokens": "cache_creation_input_tokens cacheCreationInputTokens cacheWriteInputTokens "
    "prompt_tokens_details.cache_write_tokens input_tokens_details.cache_write_tokens "
    "input_token_details.cache_creation cache_write_tokens",
}
_STEPS = [(figure, *path.partition(".")[::2]) for figure, paths in _PATHS.items() for path in paths.split()]


def vendor_figures(usage: Mapping[str, Any]) -> dict[str, Any]:
    """The figures in a vendor's usage, under the names of `Usage`."""
    found: dict[str, Any] = {}
    for figure, key, inner in _STEPS:
        if key in usage and figure not in found:
            value = usage[key]
            if inner:
                value = value.get(inner) if isinstance(value, Mapping) else getattr(value, inner, None)
            if type(value) in (int, float) and (value or figure in ("input_tokens", "output_tokens")):
                found[figure] = value
    if "input_tokens" in found and "output_tokens" in found:
        cached = found.get("cache_read_input_tokens", 0) + found.get("cache_creation_input_tokens", 0)
        anthropic = "total_tokens" not in found and (
            "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
        )
        # Anthropic and Bedrock leave cached tokens out of the input, and Gemini its thoughts out of the output.
        if anthropic or found.get("total_tokens") == found["input_tokens"] + found["output_tokens"] + cached:
            found["input_tokens"] += cached
            found["total_tokens"] = found["input_tokens"] + found["output_tokens"]
        found["output_tokens"] += usage.get("thoughts_token_count") or usage.get("thoughtsTokenCount") or 0
    return found | _cost(usage)


def _cost(usage: Mapping[str, Any]) -> dict[str, float]:
    """OpenRouter's `cost` is what it billed. Pydantic AI's may be from a price list."""
    cost = usage.get("cost")
    if isinstance(cost, bool) or not hasattr(cost, "__float__"):
        return {}
    if "cache_read_tokens" in usage or "details" in usage:
        return {"estimated_cost_usd": float(cost)}  # type: ignore[arg-type]
    # With the user's own key at the provider, `cost` is only OpenRouter's fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return {} if upstream is None else {"cost_usd": float(cost) + upstream}  # type: ignore[arg-type]
