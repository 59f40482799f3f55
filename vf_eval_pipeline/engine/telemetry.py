"""OpenTelemetry, through its API only: a span for each call, and counters of the results.

They carry ids, outcomes and token counts, never an input, an output or an error's text. Unless the program has set up a
provider, the API is not even imported.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.record import Example, Record
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.core.version import VERSION
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context

_SCOPE = "vf_eval_pipeline"
# The names of OpenTelemetry's conventions for generative AI, where ours differ.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gen_ai",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
}
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
    "cache_read_input_tokens": "cache_read.input_tokens",
    "cache_creation_input_tokens": "cache_creation.input_tokens",
}


def _provider(module: str, kind: str) -> Any:
    name = f"opentelemetry.{module}"
    if name not in sys.modules and not os.environ.get(f"OTEL_PYTHON_{kind.upper()}_PROVIDER"):
        return None
    provider = getattr(__import__(name, fromlist=["_"]), f"get_{kind}_provider")()
    return None if any(word in type(provider).__name__ for word in ("Proxy", "NoOp")) else provider


def active_trace() -> dict[str, str] | None:
    api = sys.modules.get("opentelemetry.trace")
    span = api and api.get_current_span().get_span_context()
    return {"traceId": f"{span.trace_id:032x}", "spanId": f"{span.span_id:016x}"} if span and span.is_valid else None


def instrumented(target: Target, run: Run) -> Target:
    provider = _provider("trace", "tracer")
    return _Traced(target, run, provider.get_tracer(_SCOPE, VERSION)) if provider else target


def _about(run: Run) -> dict[str, str]:
    kind, _, name = run.target.partition(":")
    if run.target_kind == "tool":
        said = {"operation.name": "execute_tool", "tool.name": name or kind}
    elif kind == "model":
        said = {"operation.name": "chat"}
    else:
        said = {"operation.name": "invoke_agent", "agent.name": name or kind}
    if run.model:
        *provider, said["request.model"] = re.split("[/:]", run.model, maxsplit=1)
        if provider:
            said["provider.name"] = _PROVIDERS.get(provider[0], provider[0])
    own = {"vf_eval.eval_id": run.eval_id, "vf_eval.run_id": run.run_id, "vf_eval.target": run.target}
    return own | {f"gen_ai.{key}": value for key, value in said.items()}


@dataclass
class _OpenSpan:
    span: Any
    returned_ns: int | None = None


class _Traced(Target):
    """A span stays open until its call's result is read, since only that has the usage."""

    def __init__(self, inner: Target, run: Run, tracer: Any) -> None:
        self._inner, self._tracer, self.is_async, self._shared = inner, tracer, inner.is_async, _about(run)
        self._open: dict[tuple[str, int], _OpenSpan] = {}

    @contextmanager
    def _span(self, ctx: Context) -> Iterator[None]:
        from opentelemetry.trace import use_span

        own = {**self._shared, "vf_eval.example_id": ctx.example_id, "vf_eval.repetition": ctx.repetition}
        call = _OpenSpan(self._tracer.start_span("vf_eval.example", attributes=own))
        self._open[ctx.example_id, ctx.repetition] = call
        try:
            with use_span(call.span, record_exception=False, set_status_on_exception=False):
                yield
        except BaseException as error:
            self._end(ctx, type(error).__name__)
            raise
        call.returned_ns = time.time_ns()

    def _end(self, ctx: Context, failure: str | None, usage: Any = None) -> None:
        from opentelemetry.trace import StatusCode

        if not (call := self._open.pop((ctx.example_id, ctx.repetition), None)):
            return
        if failure:
            call.span.set_status(StatusCode.ERROR)
            call.span.set_attribute("error.type", failure)
        with suppress(EvalError, TypeError):  # The record says what is wrong with a usage.
            counted = Usage.of(usage)
            for ours, theirs in _TOKENS.items():
                if (tokens := getattr(counted, ours)) is not None:
                    call.span.set_attribute(f"gen_ai.usage.{theirs}", round(tokens))
        call.span.end(call.returned_ns)

    def invoke(self, example: Example, ctx: Context) -> Any:
        if self.is_async:
            return self._awaited(example, ctx)
        with self._span(ctx):
            return self._inner.invoke(example, ctx)

    async def _awaited(self, example: Example, ctx: Context) -> Any:
        with self._span(ctx):
            return await self._inner.invoke(example, ctx)

    def result(self, returned: Any, ctx: Context) -> Result:
        try:
            result = self._inner.result(returned, ctx)
        except BaseException as error:
            self._end(ctx, type(error).__name__)
            raise
        self._end(ctx, "_OTHER" if result.error is not None or result.completed is False else None, result.usage)
        return result


def meters(run: Run) -> list[Callable[[list[Record]], None]]:
    if not (provider := _provider("metrics", "meter")):
        return []
    meter = provider.get_meter(_SCOPE, VERSION)
    results = meter.create_counter("vf_eval_result_total", description="Records, by outcome.")
    durations = meter.create_histogram("vf_eval_duration_ms", "ms", "The target's latency.")

    def count(records: list[Record]) -> None:
        for record in records:
            outcome = "passed" if record.passed else "error" if record.errored else "failed"
            labels = {"eval_id": run.eval_id, "target_kind": run.target_kind, "outcome": outcome}
            results.add(1, labels)
            durations.record(record.duration_ms, labels)

    return [count]
