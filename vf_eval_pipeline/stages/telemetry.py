"""OpenTelemetry: a span for each call, and counters of the results."""

from collections.abc import Callable

from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.targets.base import Target


def instrumented(target: Target, run: Run) -> Target:
    return target


def meters(run: Run) -> list[Callable[[list[Record]], None]]:
    return []
