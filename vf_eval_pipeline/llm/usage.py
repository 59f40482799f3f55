"""Pydantic AI's usage, as ours."""

from contextlib import suppress
from typing import TYPE_CHECKING

from vf_eval_pipeline.core.usage import NO_USAGE, Usage

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.usage import RequestUsage, RunUsage


def usage_of(usage: "RequestUsage | RunUsage") -> Usage:
    """Takes `response.usage` or `result.usage`. The cost in it is from a price list, so it is only an estimate."""
    if not (usage.input_tokens or usage.output_tokens):
        return NO_USAGE
    return Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        reasoning_tokens=usage.output_reasoning_tokens or None,
        cache_read_input_tokens=usage.cache_read_tokens or None,
        cache_creation_input_tokens=usage.cache_write_tokens or None,
        estimated_cost_usd=None if usage.cost is None else float(usage.cost),
        usage_capture_status="partial" if usage.unmeasured_requests else None,
    )


def usage_of_response(response: "ModelResponse") -> Usage:
    """For a direct request, which Pydantic AI does not price by itself."""
    if response.usage.cost is None and response.model_name:
        with suppress(LookupError, ValueError):
            response.usage.cost = response.cost().total_price
    return usage_of(response.usage)
