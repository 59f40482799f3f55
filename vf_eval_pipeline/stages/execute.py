"""Execute: call the target on every example that the run has no output for."""

import asyncio
import os
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from vf_eval_pipeline.core import secrets
from vf_eval_pipeline.core.errors import RunStopped, StopRun, StoreError, describe
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.usage import NO_USAGE, Usage
from vf_eval_pipeline.stages.launch import Launch
from vf_eval_pipeline.stages.pool import Limits, Pool
from vf_eval_pipeline.stages.telemetry import instrumented
from vf_eval_pipeline.store.examples import example_of
from vf_eval_pipeline.store.executions import fill
from vf_eval_pipeline.store.reading import Values, windows
from vf_eval_pipeline.store.tables import EXECUTIONS, ExecutionRow
from vf_eval_pipeline.targets.context import Context, Setting

Job = tuple[Values, Example, Context]


def limits_of(launch: Launch, calls: int) -> Limits:
    definition, budget = launch.definition, launch.budget
    admit = budget.check if budget.limited else None
    lanes, resumed = min(launch.concurrency, calls), launch.resumed
    return Limits(lanes, definition.timeout_s, definition.requests_per_minute, admit, resumed)


async def execute(launch: Launch) -> int:
    """Returns the number of calls made. The caller holds the claim on the launch's part."""
    target, run, progress, budget = launch.target, launch.run, launch.progress, launch.budget
    if target is None:
        return 0
    target = instrumented(target, run)
    done = launch.rows.executed()
    lacking = launch.lacking(done)
    step = run.repetitions
    calls = sum((int.from_bytes(lacking) & ~int.from_bytes(done[r::step])).bit_count() for r in range(step))
    progress.begin("Running", launch.records, launch.records - calls)
    secrets.remember_environment(os.environ)
    limit = run.fingerprint.settings.get("max_output_tokens")
    setting = Setting(launch.project.lookup, asyncio.get_running_loop(), run.model, limit)
    journal = launch.rows.journal(EXECUTIONS, launch.part)
    empty = '{"text":""}' if run.target_kind == "agent" else "null"

    def finish(job: Job, value: Any, error: BaseException | None, seconds: float) -> None:
        (position, name, content, _, _, _), _, ctx = job
        started = int((time.time() - seconds) * 1000)
        row = ExecutionRow(
            position, ctx.repetition, name, content, started, int(seconds * 1e6) / 1000, empty, "", False
        )
        try:
            result = target.result(value if error is None else Result(error=describe(error)), ctx)
            fill(row, result, ctx.tool_calls, ctx.tool_input)
        except Exception as refusal:
            row.completed, row.error = False, describe(refusal)
        journal.append(row)
        progress.done += 1
        progress.errors += not row.completed
        if budget.limited:
            usage = msgspec.json.decode(row.usage, type=Usage) if row.usage else NO_USAGE
            budget.spend(usage, expected=row.completed)

    jobs = _jobs(launch, lacking, done, setting)
    pool = Pool(
        jobs, lambda job: target.invoke(job[1], job[2]), finish, limits_of(launch, calls), blocking=not target.is_async
    )
    try:
        with journal:
            await pool.run()
        if launch.options.model and "model" not in setting.read and progress.errors < calls == launch.records:
            raise StopRun(
                f"{target.label} never read ctx.model, so these outputs may not be those of {run.model}. "
                "Pass ctx.model to your model call, or continue if they are."
            )
    except (StopRun, StoreError) as stop:
        raise RunStopped(str(stop), run.eval_id, run.run_id, run.launched_by) from stop
    return calls


def _jobs(launch: Launch, lacking: bytearray, done: bytearray, setting: Setting) -> Iterator[Job]:
    examples, step = launch.rows.examples.ordered(), launch.run.repetitions
    repetitions = range(1, step + 1)
    for start, stop in windows(lacking, examples.row_bytes):
        for values in examples.take(start, stop):
            if lacking[values[0]]:
                for repetition in repetitions:
                    if not done[values[0] * step + repetition - 1]:
                        example = example_of(values)
                        yield values, example, Context(setting, example.id, repetition, example.metadata)
