"""A run's paid work as jobs: a call of the target on each example that lacks one, and then its paid metrics."""

import asyncio
import heapq
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from vf_eval_pipeline.core import secrets
from vf_eval_pipeline.core.errors import StopRun, StoreError
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.metric import Metric, Score, as_score, crashed
from vf_eval_pipeline.core.record import MetricResult
from vf_eval_pipeline.core.usage import Usage
from vf_eval_pipeline.engine.budget import Account
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.early_stop import EarlyStop
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.engine.refusals import Refusals
from vf_eval_pipeline.engine.scheduler import Job, Queue
from vf_eval_pipeline.engine.scoring import Scoring
from vf_eval_pipeline.engine.telemetry import instrumented
from vf_eval_pipeline.metrics.values import NO_ANSWER
from vf_eval_pipeline.net.throttle import Throttle
from vf_eval_pipeline.store.examples import example_of
from vf_eval_pipeline.store.executions import began, finished_row
from vf_eval_pipeline.store.records import Placed, record_of, size_of
from vf_eval_pipeline.store.sets import CallSet, ExampleSet
from vf_eval_pipeline.store.tables import (
    DEPENDENCIES,
    EXECUTIONS,
    JUDGEMENTS,
    ExampleRow,
    ExecutionRow,
    JudgementRow,
    StoredCall,
)
from vf_eval_pipeline.targets.context import Context, Setting

_SLOW_MS = 50  # Starting a quicker example early gains nothing.
_MOST_EARLY = 256  # Calls that start out of order. Their outputs are held in memory when the run is read.
_JUDGE_RETRIES = 2  # Where a verdict depends on it, a judge's error is not taken at its first word.
_PAUSE = Job()
_measurement = msgspec.json.Decoder(MetricResult).decode


class Calls:
    """Each result is journaled as it arrives. A record goes to `scoring` once its paid metrics are in."""

    def __init__(self, command: Command, plan: Plan, scoring: Scoring, rank: int, stop: EarlyStop | None) -> None:
        self._command, self.plan, self._scoring, self._stop = command, plan, scoring, stop
        run, tracking = plan.run, plan.tracking
        self.target = plan.target and instrumented(plan.target, run)
        limit = run.fingerprint.settings.get("max_output_tokens")
        self.setting = Setting(tracking.lookup, asyncio.get_running_loop(), run.model, limit)
        self.made = self._errors = 0
        self._paid = [(metric, tracking.judgement_names(metric)) for metric in tracking.metrics if metric.paid]
        self._journals = {t.name: plan.rows.journal(t, plan.part) for t in (DEPENDENCIES, EXECUTIONS, JUDGEMENTS)}
        self._noted: set[str] = set()
        self._account = Account(command.budget) if command.budget.limited else None
        self.queue = Queue(
            self._jobs(),
            plan.concurrency,
            plan.definition.timeout_s,
            Throttle(plan.per_minute),
            Refusals(suspicious=not plan.resumed),
            rank,
            self._account.check if self._account else None,
            self._within_window if stop else scoring.has_room,
        )

    def _within_window(self) -> bool:
        assert self._stop is not None
        return self.queue.in_flight + self._scoring.waiting < self._stop.window and self._scoring.has_room()

    async def run(self) -> None:
        plan = self.plan
        secrets.remember_environment(os.environ)
        plan.tracking.begin_calls()
        with ExitStack() as journals:
            for journal in self._journals.values():
                journals.enter_context(journal)
            await self._command.scheduler.run(self.queue)
        ignored = plan.run.variant and plan.run.role != "follow-up" and "model" not in self.setting.read
        if ignored and self._errors < self.made == plan.records:
            raise StopRun(
                f"{plan.run.target} never read ctx.model, so these outputs may not be those of {plan.run.model}. "
                "Pass ctx.model to your model call, or continue if they are."
            )

    def _jobs(self) -> Iterator[Job]:
        """The slow examples first, or those of a random order, and then the others as the dataset has them."""
        plan, stop, done, begun = self.plan, self._stop, self.plan.rows.executed(), set[int]()
        if stop:
            yield from self._in_order(earlier := done.begun() & plan.wanted, done, begun)
            yield from (_PAUSE for _ in iter(lambda: self._scoring.waiting, 0))
            begun.update(earlier)
            first: Iterable[tuple[float, ExampleRow]] = ((0, example) for example in stop.examples(earlier))
        else:
            first = self._slow_examples(done) if self.target and plan.concurrency > 1 else []
        for seconds, example in first:
            begun.add(example.position)
            yield from (_TargetCall(self, example, n + 1, seconds) for n in range(plan.repetitions(example.position)))
        if not (stop and stop.stopped):
            yield from self._in_order(plan.wanted, done, begun)

    def _in_order(self, wanted: ExampleSet, done: CallSet, begun: set[int]) -> Iterator[Job]:
        """A stored call goes on to its metrics at once."""
        plan, rows, has_stored = self.plan, self.plan.rows, bool(len(done))
        stored, judgements = rows.calls(wanted), rows.judgements(wanted)
        judged: tuple[tuple[int, int], list[JudgementRow]] | None = ((-1, 0), [])
        for example in rows.examples.rows(wanted):
            position = example.position
            for repetition in range(1, 1 if position in begun else plan.repetitions(position) + 1):
                if not (has_stored and done.has(position, repetition)):
                    yield _TargetCall(self, example, repetition)
                    continue
                place = (position, repetition)
                call = next(call for call in stored if (call.position, call.repetition) == place)
                while judged and judged[0] < place:
                    judged = next(judgements, None)
                self._arrived(example, call, judged[1] if judged and judged[0] == place else [])
                if len(self.queue.urgent) >= plan.concurrency or not self._scoring.has_room():
                    yield _PAUSE

    def _slow_examples(self, done: CallSet) -> list[tuple[float, ExampleRow]]:
        """Those that were slowest in the eval's last whole run and have not begun, with their seconds."""
        plan, store = self.plan, self._command.store
        try:
            last = store.catalog.latest_counted(plan.run.eval_id, plan.run.variant)
            if not (last and last.run and (self._paid or last.summary.duration.max_ms > _SLOW_MS)):
                return []
            known = store.rows(last.run).durations_ms()
        except StoreError:  # A damaged file of an old run must not stop a new one.
            return []
        names = enumerate(plan.rows.examples.ids())
        slow = ((known[name], at) for at, name in names if known.get(name, 0) > _SLOW_MS and at in plan.wanted)
        reps = range(1, plan.run.repetitions + 1)
        most = max(_MOST_EARLY, 2 * plan.concurrency) // plan.run.repetitions
        times = {at: ms for ms, at in heapq.nlargest(most, slow) if not any(done.has(at, n) for n in reps)}
        examples = plan.rows.examples.rows(ExampleSet.of(times, plan.run.dataset.examples))
        slowest = sorted(examples, key=lambda row: times[row.position], reverse=True)
        # The quicker half does not go ahead of other runs' calls, so that evals end one after the other.
        return [(times[row.position] / 1000 * (2 * n < len(slowest)), row) for n, row in enumerate(slowest)]

    def called(self, example: ExampleRow, row: ExecutionRow) -> None:
        self._save(EXECUTIONS.name, row)
        self.made += 1
        self._errors += not row.completed
        self._arrived(example, row, [], fresh=True)

    def _arrived(
        self, example: ExampleRow, call: StoredCall, known: list[JudgementRow], *, fresh: bool = False
    ) -> None:
        record = record_of(self.plan.run.eval_id, example, call)
        placed = Placed(example.position, example.content_hash, example.case_hash, record)
        if fresh and self._account:
            self._account.spend(record.usage, answered=record.completed)
        if not self._paid:
            self._scoring.add(placed, size_of(example, call))
            return
        awaited = _Awaited(placed, size_of(example, call), call.started_at, dict.fromkeys(range(len(self._paid))))
        jobs = []
        for number, (metric, names) in enumerate(self._paid):
            rows = [row for row in known if row.metric in names and row.call_started_at in (None, call.started_at)]
            if rows:
                latest = max(rows, key=lambda row: (not _measurement(row.result).errored, row.started_at or 0))
                awaited.results[number] = metric.result(_score_of(_measurement(latest.result)))
            else:
                jobs.append(_Judgement(self, awaited, metric, number))
        awaited.open = len(jobs)
        self.queue.urgent.extend(jobs)
        if not jobs:
            self._judged_fully(awaited)

    def judged(self, job: "_Judgement", score: Score, raised: bool, seconds: float) -> None:
        awaited, metric = job.awaited, job.metric
        placed, record = awaited.placed, awaited.placed.record
        said = (score.value, score.passed, score.explanation, score.evidence, score.skipped, score.errored, score.usage)
        measured = dumps(MetricResult(metric.name, metric.family, metric.severity, None, None, *said))
        where = (placed.position, record.repetition, record.example_id, placed.content_hash)
        times = (began(seconds), seconds * 1000, awaited.call_started_at)
        name = self.plan.tracking.judgement_name(metric)
        if score != NO_ANSWER:  # For that, no judge was asked.
            self._save(JUDGEMENTS.name, JudgementRow(*where, name, measured, raised, *times))
        self.spend(score.usage)
        if score.errored and self._command.request.compares and job.tries <= _JUDGE_RETRIES:
            self.queue.urgent.append(job)
            return
        with awaited.lock:
            awaited.results[job.number] = metric.result(score)
            awaited.open -= 1
            if not awaited.open:
                self._judged_fully(awaited)

    def spend(self, usage: Usage | None) -> None:
        if usage and self._account:
            self._account.spend(usage, answered=False)

    def _judged_fully(self, awaited: "_Awaited") -> None:
        awaited.placed.record.metrics = [result for result in awaited.results.values() if result]
        self._scoring.add(awaited.placed, awaited.size)

    def _save(self, table: str, row: ExecutionRow | JudgementRow) -> None:
        """What a call depends on reaches the disk before its result does."""
        tracking = self.plan.tracking
        if len(self.setting.read) > len(self._noted):
            self._noted = set(self.setting.read)
            for part in self._noted - {"model"}:
                tracking.target.add("given", part)
        if tracking.has_news:
            for news in tracking.news():
                self._journals[DEPENDENCIES.name].append(news)
            if edited := tracking.edited():
                self.queue.stop = StopRun(f"Stopped, as {edited[0]} was changed while calls were reading it.")
        self._journals[table].append(row)


def _score_of(stored: MetricResult) -> Score:
    return Score(
        stored.score, stored.passed, stored.explanation, stored.evidence, stored.usage, stored.skipped, stored.errored
    )


class _TargetCall(Job):
    __slots__ = ("_calls", "_ctx", "_example", "_row", "blocking", "expected_s", "watch")
    paid = True

    def __init__(self, calls: Calls, row: ExampleRow, repetition: int, expected_s: float = 0) -> None:
        assert calls.target is not None
        self._calls, self._row, self._example = calls, row, example_of(row)
        self._ctx = Context(
            calls.setting, row.example_id, calls.plan.after_repetition + repetition, self._example.metadata
        )
        self.blocking, self.expected_s, self.watch = (
            not calls.target.is_async,
            expected_s,
            calls.plan.tracking.target.watch,
        )

    def start(self) -> Any:
        assert self._calls.target is not None
        return self._calls.target.invoke(self._example, self._ctx)

    def finish(self, value: Any, error: BaseException | None, seconds: float) -> None:
        calls, example, ctx = self._calls, self._row, self._ctx
        assert calls.target is not None
        outcome = partial(calls.target.outcome, value, error, ctx)
        repetition = ctx.repetition - calls.plan.after_repetition
        calls.called(example, finished_row(example, calls.plan.run.target_kind, repetition, seconds, outcome))

    def too_late(self, value: Any) -> None:
        assert self._calls.target is not None
        self._calls.spend(Usage.of(self._calls.target.result(value, self._ctx).usage or {}))


@dataclass
class _Awaited:
    """A record whose paid metrics are not all in."""

    placed: Placed
    size: int
    call_started_at: int
    results: dict[int, MetricResult | None]
    open: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Judgement(Job):
    paid = True

    def __init__(self, calls: Calls, awaited: _Awaited, metric: Metric, number: int) -> None:
        self._calls, self.awaited, self.metric, self.number, self.tries = calls, awaited, metric, number, 0
        self.blocking, self.watch = not metric.is_async, calls.plan.tracking.judge(metric).watch

    def start(self) -> Any:
        self.tries += 1
        return self.metric.measure(self.awaited.placed.record)

    def finish(self, value: Any, error: BaseException | None, seconds: float) -> None:
        self._calls.judged(self, as_score(value) if error is None else crashed(error), error is not None, seconds)

    def too_late(self, value: Any) -> None:
        self._calls.spend(as_score(value).usage)
