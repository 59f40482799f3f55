"""Score: apply the metrics and the check to the run's stored calls."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from inspect import isawaitable
from typing import Any

from vf_eval_pipeline.core import secrets
from vf_eval_pipeline.core.errors import IncompleteRunError, describe, some_of
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.metrics.checks import CheckContext
from vf_eval_pipeline.stages.judge import Judgements, judge
from vf_eval_pipeline.stages.launch import Launch
from vf_eval_pipeline.stages.telemetry import meters

Sink = Callable[[list[Record]], object]


def require_complete(launch: Launch) -> None:
    if missing := launch.example_ids(launch.lacking()):
        raise IncompleteRunError(
            f"{launch.run.run_id} has no output for {count(len(missing), 'example')}: {some_of(missing)}.", missing
        )


async def score(launch: Launch, sinks: Iterable[Sink] = ()) -> None:
    """Each sink sees the scored records too, in order, which spares it reading them back."""
    require_complete(launch)
    secrets.remember_environment(os.environ)
    metrics, check = _distinct(launch.definition.metrics), launch.definition.check
    if paid := [metric for metric in metrics if metric.paid]:
        await judge(launch, paid)
    launch.progress.begin("Scoring", launch.records)
    judgements, sinks = Judgements(launch), [*sinks, *meters(launch.run)]
    with launch.rows.scoring(launch.part) as save:
        for window in launch.rows.unscored(launch.wanted):
            judgements.advance(window)
            for metric in metrics:
                if metric.paid:
                    for example, record in zip(window.examples, window.records, strict=True):
                        record.metrics.append(judgements.result(example, record, metric))
                else:
                    _measure(metric, window.records)
            for record in window.records if check else ():
                await _check(check, record)
            save(window)
            for sink in sinks:
                sink(window.records)
            launch.progress.done += len(window.records)
            await asyncio.sleep(0)


def _distinct(metrics: Sequence[Metric]) -> list[Metric]:
    """Gives each metric its own key, also where two share a name and options."""
    seen: Counter[str] = Counter()
    distinct = []
    for metric in metrics:
        seen[key := metric.key or metric.name] += 1
        distinct.append(metric if seen[key] == 1 else replace(metric, version=f"{metric.version}/{seen[key]}"))
    return distinct


def _measure(metric: Metric, records: list[Record]) -> None:
    measure, judged = metric.measure, metric.result
    for record in records:
        try:
            result = judged(measure(record))
        except (Exception, SystemExit) as error:
            result = metric.crashed(error)
            metric.blame(record, result)
        record.metrics.append(result)


async def _check(check: Any, record: Record) -> None:
    ctx = CheckContext(record)
    try:
        returned = check(ctx)
        if isawaitable(returned):
            returned = await returned
        if returned is False:
            raise AssertionError("it returned False")
    except (Exception, SystemExit) as error:
        record.completed, record.error = False, record.error or f"check raised {describe(error)}"
    record.checks = ctx.expect.results()
