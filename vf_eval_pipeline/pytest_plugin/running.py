"""Takes the chosen evals and examples through the engine, as one command with one budget and one scheduler."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, RunStopped, UsageError, resume_hint
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.launch import Outcome, launch
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.project.discovery import Discovery, LoadFailure
from vf_eval_pipeline.pytest_plugin.flags import fields, flag_of
from vf_eval_pipeline.reports.suite import SuiteEntry, child_folder

_MOST_OPEN = 32


class Choice(NamedTuple):
    subject: EvalDefinition | LoadFailure
    examples: tuple[str, ...]  # Empty for all of them.


class ChosenEvals(Project):
    """A project whose suite is the evals that pytest has chosen."""

    chosen: Discovery | None = None

    def discover(self) -> Discovery:
        return self.chosen or super().discover()

    def choose(self, choices: Sequence[Choice]) -> None:
        subjects = [choice.subject for choice in choices]
        self.chosen = Discovery(
            [subject for subject in subjects if isinstance(subject, EvalDefinition)],
            [subject for subject in subjects if isinstance(subject, LoadFailure)],
        )


async def carry_out(command: Command, choices: Sequence[Choice]) -> tuple[Outcome, list[SuiteEntry]]:
    """Returns an entry for each choice too, in their order. Raises what would stop `vf-eval run` with a wrong flag."""
    run_id = new_run_id()
    folder = Path(command.request.report_dir or command.project.report_dir(run_id))
    if len(choices) == 1:
        entries = [await _alone(command, choices[0], run_id, folder, only=True)]
        return _outcome(entries, folder), entries
    for field in fields():
        if (field.option.one_eval or field.name == "report") and getattr(command.request, field.name):
            raise UsageError(f"{flag_of(field)} applies to one eval. Name its file: pytest --evals FILE ...")
    if any(choice.examples for choice in choices):
        if command.request.write_baseline:
            raise UsageError("--evals-write-baseline needs whole evals. Choose files, and no single examples.")
        entries = await _filtered(command, choices, run_id, folder)
        return _outcome(entries, folder), entries
    stops: dict[str, str] = {}

    def ended(evaluation: Evaluation, error: EvalError | None) -> None:
        if error:
            stops[evaluation.run.eval_id] = _told(command, error, evaluation.run.eval_id)

    outcome = await launch(command, None, ended=ended)
    keys = [(choice.subject.eval_id, isinstance(choice.subject, LoadFailure)) for choice in choices]
    order = sorted(range(len(choices)), key=keys.__getitem__)  # As the suite sorts them.
    entries = [entry for _, entry in sorted(zip(order, outcome.entries, strict=True), key=lambda pair: pair[0])]
    for entry in entries:
        entry.problems = [stops[entry.eval_id]] if entry.eval_id in stops else entry.problems
    return outcome, entries


async def _filtered(command: Command, choices: Sequence[Choice], run_id: str, folder: Path) -> list[SuiteEntry]:
    """A suite has one selection for all its evals, so here each is launched with its own."""
    entries: dict[int, SuiteEntry] = {}
    room = asyncio.Semaphore(_MOST_OPEN)

    async def one(at: int) -> None:
        async with room:
            own = folder / child_folder(at + 1, choices[at].subject.eval_id)
            entries[at] = await _alone(command, choices[at], f"{run_id}_{at + 1:03}", own)

    limits = [command.request.concurrency or getattr(choice.subject, "concurrency", 1) for choice in choices]
    await asyncio.gather(*(one(at) for at, limit in enumerate(limits) if limit > 1))
    for at in range(len(choices)):
        if at not in entries:  # As in a suite, one that allows a single call runs alone.
            command.scheduler.concurrency = 1
            await one(at)
    return [entries[at] for at in range(len(choices))]


async def _alone(command: Command, choice: Choice, run_id: str, folder: Path, *, only: bool = False) -> SuiteEntry:
    subject, examples = choice
    if isinstance(subject, LoadFailure):
        return SuiteEntry(subject.eval_id, subject.path, None, [subject.message])
    request = command.request.but(examples=examples, report_dir=str(folder))
    own = Command(request, command.project, command.store, command.front_end)
    own.budget, own.scheduler, own.progress = command.budget, command.scheduler, command.progress
    try:
        outcome = await launch(own, subject, run_id=run_id)
    except EvalError as error:
        if only and isinstance(error, UsageError):
            raise
        return SuiteEntry(subject.eval_id, subject.title, None, [_told(command, error, subject.eval_id)])
    [report] = outcome.reports
    return SuiteEntry(subject.eval_id, subject.title, report.target, outcome.problems, report, outcome.artifacts)


def _outcome(entries: list[SuiteEntry], folder: Path) -> Outcome:
    reports = [entry.report for entry in entries if entry.report]
    problems = [problem for entry in entries for problem in entry.problems]
    is_one_run = len(reports) == len(entries) == 1
    artifacts = {"directory": str(folder)} if reports or folder.is_dir() else {}
    return Outcome(reports, problems, artifacts, entries=[] if is_one_run else entries)


def _told(command: Command, error: EvalError, eval_id: str) -> str:
    return "\n".join([error.cause, *hints(command, eval_id)]) if isinstance(error, RunStopped) else str(error)


def hints(command: Command, eval_id: str | None = None) -> list[str]:
    """How to go on with each unfinished run. pytest cannot resume, so these name the command."""
    root = command.project.root
    runs = [progress.run for progress in command.progress if progress.run.role == "main"]
    elsewhere = None if root == Path.cwd().resolve() else str(root)
    return [resume_hint(run.eval_id, run.run_id, "cli", elsewhere) for run in runs if eval_id in (None, run.eval_id)]
