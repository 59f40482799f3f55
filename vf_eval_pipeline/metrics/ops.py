"""Limits on time, tokens and money. A figure that was not measured never meets its limit."""

from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.metric import Measurement, Metric, verdict
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import duration
from vf_eval_pipeline.metrics.options import given, require_amounts

__all__ = ["cost", "latency", "tokens"]


@factory("metrics.ops.latency")
def latency(max_ms: float) -> Metric:
    require(max_ms is not None, "ops.latency", "give max_ms=")
    require_amounts("ops.latency", max_ms=max_ms)
    limit = duration(max_ms)

    def measure(record: Record) -> Measurement:
        took = record.duration_ms
        why = "" if took <= max_ms else f"Took {took:,.1f} ms; the limit is {max_ms:,} ms."
        return verdict(not why, why, {"durationMs": took, "maxMs": max_ms})

    return Metric("ops.latency", measure, {"max_ms": max_ms}, f"≤ {limit}")


@factory("metrics.ops.tokens")
def tokens(*, max_total: int | None = None, max_input: int | None = None, max_output: int | None = None) -> Metric:
    options = given(max_total=max_total, max_input=max_input, max_output=max_output)
    require(options, "ops.tokens", "give max_total=, max_input= or max_output=")
    require_amounts("ops.tokens", **options)
    limits = {name.removeprefix("max_"): limit for name, limit in options.items()}
    wire_limits = {f"max{kind.title()}": limit for kind, limit in limits.items()}

    def measure(record: Record) -> Measurement:
        usage = record.usage
        used = {"total": usage.tokens, "input": usage.input_tokens, "output": usage.output_tokens}
        faults = [
            f"The target reported no {kind} tokens."
            if amount is None
            else f"Used {amount:,} {kind} tokens; the limit is {limit:,}."
            for kind, limit in limits.items()
            if (amount := used[kind]) is None or amount > limit
        ]
        return verdict(not faults, " ".join(faults), {"usage": usage, "limits": wire_limits})

    return Metric("ops.tokens", measure, options, ", ".join(f"{kind} ≤ {n:,}" for kind, n in limits.items()))


@factory("metrics.ops.cost")
def cost(max_usd: float) -> Metric:
    """Reads the billed amount, else the charge, the reported cost, the provider's cost. Never an estimate."""
    require(max_usd is not None, "ops.cost", "give max_usd=")
    require_amounts("ops.cost", max_usd=max_usd)

    def measure(record: Record) -> Measurement:
        usage = record.usage
        spent = usage.cost
        evidence = given(costUsd=spent, maxUsd=max_usd, costSource=usage.cost_source)
        if spent is None:
            estimated = "" if usage.estimated_cost_usd is None else " An estimated price does not count."
            return verdict(False, f"The target reported no cost.{estimated}", evidence)
        return verdict(spent <= max_usd, f"Cost ${spent:g}; the limit is ${max_usd:g}.", evidence)

    return Metric("ops.cost", measure, {"max_usd": max_usd}, f"≤ ${max_usd:g}")
