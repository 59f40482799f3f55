"""OpenTelemetry, through its API only: a span for each call, and counters of the results.

They carry ids and outcomes, never an input, an output or an error's text. Unless the program has set up a provider,
the API is not even imported.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vf_eval_pipeline.core.record import Example, Record
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.version import VERSION
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context

_SCOPE = "vf_eval_pipeline"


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


class _Traced(Target):
    def __init__(self, inner: Target, run: Run, tracer: Any) -> None:
        self._inner, self._tracer, self.is_async = inner, tracer, inner.is_async
        self._shared = {"vf_eval.eval_id": run.eval_id, "vf_eval.run_id": run.run_id, "vf_eval.target": run.target}

    @contextmanager
    def _span(self, ctx: Context) -> Iterator[None]:
        own = {**self._shared, "vf_eval.example_id": ctx.example_id, "vf_eval.repetition": ctx.repetition}
        with self._tracer.start_as_current_span(
            "vf_eval.example", attributes=own, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield
            except BaseException as error:
                _mark(span, error)
                raise

    def invoke(self, example: Example, ctx: Context) -> Any:
        if self.is_async:
            return self._awaited(example, ctx)
        with self._span(ctx):
            return self._inner.invoke(example, ctx)

    async def _awaited(self, example: Example, ctx: Context) -> Any:
        with self._span(ctx):
            return await self._inner.invoke(example, ctx)

    def result(self, returned: Any, ctx: Context) -> Result:
        return self._inner.result(returned, ctx)


def _mark(span: Any, error: BaseException) -> None:
    from opentelemetry.trace import StatusCode

    span.set_status(StatusCode.ERROR)
    span.set_attribute("error.type", type(error).__name__)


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
