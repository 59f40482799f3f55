"""What a model's reply cost: the provider's bill where it sends one, else an estimate from a price list."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import structs

from vf_eval_pipeline.core.call import off_the_clock
from vf_eval_pipeline.core.usage import NO_USAGE, Usage, UsageTotal
from vf_eval_pipeline.core.vendor_usage import vendor_figures
from vf_eval_pipeline.messages.reading import as_data

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.usage import RequestUsage, RunUsage

_BEDROCK = re.compile(r"[a-z]+\.[a-z]")  # As in amazon.nova-lite-v1:0.


def usage_of(usage: "RequestUsage | RunUsage") -> Usage:
    """Takes Pydantic AI's `result.usage`. Its cost counts as an estimate, since it does not say who priced it."""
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
    """Takes one response of Pydantic AI's, which does not price a direct request by itself."""
    if response.usage.cost is None and response.model_name:
        with suppress(LookupError, ValueError):
            response.usage.cost = response.cost().total_price
    return usage_of_run(response.usage, [response])


def usage_of_run(total: "RequestUsage | RunUsage", responses: Iterable["ModelResponse"]) -> Usage:
    """The cost is a billed one if OpenRouter reported it for each of the run's requests."""
    usage = usage_of(total)
    billed = sum(r.provider_name == "openrouter" and "cost" in (r.provider_details or {}) for r in responses)
    if billed and billed >= total.requests:
        return structs.replace(usage, cost_usd=usage.estimated_cost_usd, estimated_cost_usd=None)
    return usage


def reported_usage(reported: Any, model: str | None) -> Usage:
    """Any vendor's usage of one request, as a dict or its SDK's object."""
    data = as_data(reported)
    figures = vendor_figures(data if isinstance(data, dict) else getattr(data, "__dict__", {}))
    return priced(Usage.of(figures), model) if any(figures.values()) else NO_USAGE


def priced(usage: Usage, model: str | None) -> Usage:
    """With an estimate, if it has no cost and the price list knows the model."""
    if not model or usage.cost is not None or usage.input_tokens is None or usage.output_tokens is None:
        return usage
    with off_the_clock():  # Loading the list takes longer than some calls.
        import genai_prices
        import genai_prices.data

    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_input_tokens,
        "cache_write_tokens": usage.cache_creation_input_tokens,
    }
    try:
        tokens = genai_prices.Usage(**{name: int(count) for name, count in counts.items() if count})
        price = genai_prices.calc_price(
            tokens, model.rpartition("/")[2], provider_id="aws" if _BEDROCK.match(model) else None
        )
    except (LookupError, ValueError):
        return usage
    return structs.replace(usage, estimated_cost_usd=float(price.total_price))


def total_of(usages: Iterable[Usage]) -> Usage:
    """One call's requests together. A cost that leaves some of them out is no bill."""
    measured = [usage for usage in usages if usage != NO_USAGE]
    total = UsageTotal().add(measured).total()
    if total.cost_usd is not None and any(usage.cost is None for usage in measured):
        return structs.replace(
            total, cost_usd=None, estimated_cost_usd=total.cost_usd + (total.estimated_cost_usd or 0)
        )
    return total
