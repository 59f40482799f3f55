"""Runs a commit's agents for the process that started it. `agent.Commit` is that other side."""

import asyncio
import inspect
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec

from vf_eval_pipeline.commits.imports import redirect
from vf_eval_pipeline.commits.repository import Repository
from vf_eval_pipeline.commits.wire import Answer, Call, Cancel, Load
from vf_eval_pipeline.core import secrets
from vf_eval_pipeline.core.call import CallClock, current_clock
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, NotFoundError, StopRun, describe
from vf_eval_pipeline.core.jsonio import encode, plain
from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.core.threads import in_thread, run_sync
from vf_eval_pipeline.fingerprint import watching
from vf_eval_pipeline.fingerprint.dependencies import Tracker
from vf_eval_pipeline.net.faults import ours, status_of, unreachable
from vf_eval_pipeline.net.throttle import Throttle, current_throttle
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store.executions import finished_row
from vf_eval_pipeline.store.records import record_of
from vf_eval_pipeline.store.tables import ExampleRow
from vf_eval_pipeline.targets.context import Context, Setting
from vf_eval_pipeline.targets.resolve import resolve


class _Agent:
    def __init__(self, project: Project, definition: EvalDefinition, asked: Load) -> None:
        self._project = project
        self._kind, self._throttle = definition.target_kind, Throttle()
        self.target = target = resolve(definition, project.lookup)
        if (asked.model or asked.max_output_tokens) and not target.takes_model:
            raise EvalError(f"{target.label} cannot take a model or an output limit.")
        target.preflight(asked.model)
        self.tracker = Tracker.of_target(project.origin(untouched=True), target)
        self.tracker.watch.begin()
        model = asked.model or target.default_model
        self.setting = Setting(self._lookup, asyncio.get_running_loop(), model, asked.max_output_tokens)

    def _lookup(self, kind: TargetKind, name: str) -> Any:
        self.tracker.follow(kind, name, found := self._project.lookup(kind, name))
        return found

    async def call(self, asked: Call) -> Answer:
        example, target, answer = asked.example, self.target, Answer(asked.number)
        ctx, value, error = Context(self.setting, example.id, asked.repetition, example.metadata), None, None
        current_throttle.set(self._throttle)
        current_clock.set(clock := CallClock())
        with watching.watched(self.tracker.watch):
            try:
                start = partial(target.invoke, example, ctx)
                value = start() if target.is_async else await in_thread(start)
                value = await value if inspect.isawaitable(value) else value
            except (Exception, SystemExit) as raised:
                error = ours(raised)
                answer.status, answer.unreachable = status_of(error), unreachable(error)
                answer.stops = isinstance(error, StopRun)
                answer.problem = describe(error) if isinstance(error, ImportError | SyntaxError) else None
        place = ExampleRow(0, example.id, "", "", "", "null", None, "{}")  # The other side knows the example.
        outcome = partial(target.outcome, value, error, ctx)
        row = finished_row(place, self._kind, asked.repetition, clock.elapsed_s(), outcome)
        answer.record, answer.used = record_of(asked.eval_id, place, row), list(self.tracker.news())
        return answer


def _definition(project: Project, asked: Load) -> EvalDefinition | None:
    try:
        return project.find(asked.eval_id)
    except NotFoundError:
        found = project.discover()
        beside = [each for each in found.evals if project.root / (each.source_path or "") == Path(asked.file)]
        same = [each for each in beside if each.export_name == asked.variable]
        if found.failures and not same:
            raise
        return next(iter(same), None)


def _load(root: Path, asked: Load, agents: dict[str, _Agent]) -> Answer:
    try:
        if not root.is_dir():
            return Answer(asked.number)
        project = Project(root)
        secrets.remember_environment(os.environ)
        if (definition := _definition(project, asked)) is None:
            return Answer(asked.number)
        agents[asked.eval_id] = agent = _Agent(project, definition, asked)
        target, used = agent.target, list(agent.tracker.news())
        return Answer(asked.number, used, None, target.label, agent.setting.model, plain(target.settings()))
    except (Exception, SystemExit) as error:
        return Answer(asked.number, problem=describe(error))


async def _serve(root: Path, questions: IO[bytes], answers: IO[bytes]) -> None:
    agents: dict[str, _Agent] = {}
    calls: dict[int, asyncio.Task[None]] = {}

    def tell(answer: Answer) -> None:
        answers.write(encode(answer) + b"\n")
        answers.flush()

    async def call(asked: Call) -> None:
        try:
            tell(await agents[asked.eval_id].call(asked))
        except Exception as error:
            tell(Answer(asked.number, problem=describe(error)))
        finally:
            del calls[asked.number]

    while line := await in_thread(questions.readline):
        asked = msgspec.json.decode(line, type=Load | Call | Cancel)
        if isinstance(asked, Load):
            tell(_load(root, asked, agents))
        elif isinstance(asked, Call):
            calls[asked.number] = asyncio.create_task(call(asked))
        elif asked.number in calls:
            calls[asked.number].cancel()


def main() -> None:
    """Its arguments: the user's checkout, the commit's, the project in that one, and its `sys.path`."""
    top, checkout, root = map(Path, sys.argv[1:4])
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What an agent prints is no answer.
    redirect(top, checkout, sys.argv[4:])
    del sys.argv[1:]
    try:
        run_sync(_serve(root, questions, answers))
    finally:  # The other side may have been killed.
        os.chdir(top)
        Repository(top).discard(checkout)
        shutil.rmtree(checkout.parent, ignore_errors=True)
