"""Paid metrics, such as judges. They run like target calls: concurrently, timed, and journaled."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import isawaitable
from typing import Any

import msgspec

from vf_eval_pipeline.core.errors import RunStopped, StopRun, StoreError
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.core.record import MetricResult, Record
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.stages.execute import limits_of
from vf_eval_pipeline.stages.launch import Launch
from vf_eval_pipeline.stages.pool import Pool
from vf_eval_pipeline.store.reading import Values
from vf_eval_pipeline.store.records import Window
from vf_eval_pipeline.store.tables import JUDGEMENTS, JudgementRow

Job = tuple[Values, Record, Metric]

_result = msgspec.json.Decoder(MetricResult).decode


def _name(metric: Metric) -> str:
    return f"{metric.key or metric.name} {metric.severity}"


def reusable(metrics: Sequence[Metric]) -> Callable[[str, str], bool]:
    """Which of another run's judgements still hold. A function of the user's may have changed unseen."""
    names = {_name(metric) for metric in metrics if metric.floor}
    return lambda name, result: name in names and not _result(result).errored


class Judgements:
    """The stored results of paid metrics, read in step with the records."""

    def __init__(self, launch: Launch) -> None:
        self._rows = launch.rows.ordered(JUDGEMENTS, "repetition", "metric", "result", "raised")
        self._known: dict[Values, Values] = {}

    def advance(self, window: Window) -> None:
        self._known = {row[:3]: row[3:] for row in self._rows.take(window.start, window.stop)}

    def has(self, example: Values, record: Record, metric: Metric) -> bool:
        return (example[0], record.repetition, _name(metric)) in self._known

    def result(self, example: Values, record: Record, metric: Metric) -> MetricResult:
        text, raised = self._known[example[0], record.repetition, _name(metric)]
        result = _result(text)
        if raised:
            metric.blame(record, result)
        return result


async def judge(launch: Launch, metrics: Sequence[Metric]) -> None:
    """Gets every result of these metrics that the run does not have yet."""
    progress, journal = launch.progress, launch.rows.journal(JUDGEMENTS, launch.part)
    total = launch.records * len(metrics)
    progress.begin("Judging", total)

    def jobs() -> Iterator[Job]:
        known = Judgements(launch)
        for window in launch.rows.unscored(launch.wanted):
            known.advance(window)
            for example, record in zip(window.examples, window.records, strict=True):
                for metric in metrics:
                    if known.has(example, record, metric):
                        progress.done += 1
                    else:
                        yield example, record, metric

    async def start(job: Job) -> Any:
        _, record, metric = job
        measured = metric.measure(record) if metric.is_async else await in_thread(partial(metric.measure, record))
        return await measured if isawaitable(measured) else measured

    def finish(job: Job, measured: Any, error: BaseException | None, _: float) -> None:
        (position, name, content, *_rest), record, metric = job
        result = metric.result(measured) if error is None else metric.crashed(error)
        raised = error is not None
        journal.append(JudgementRow(position, record.repetition, name, content, _name(metric), dumps(result), raised))
        progress.done += 1
        if result.usage:
            launch.budget.spend(result.usage)

    try:
        with journal:
            await Pool(jobs(), start, finish, limits_of(launch, total)).run()
    except (StopRun, StoreError) as stop:
        raise RunStopped(str(stop), launch.run.eval_id, launch.run.run_id, launch.run.launched_by) from stop
