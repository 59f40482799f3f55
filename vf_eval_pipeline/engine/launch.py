"""A command's runs, side by side: one eval, a suite, or one eval on several models."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, NotFoundError, RunStopped, UsageError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.engine import models
from vf_eval_pipeline.engine.baseline_file import with_files
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.early_stop import compared
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.export import ExportPlan
from vf_eval_pipeline.engine.files import ReportFiles
from vf_eval_pipeline.engine.plan import Planner
from vf_eval_pipeline.engine.request import Request, options
from vf_eval_pipeline.engine.runs import unfinished
from vf_eval_pipeline.project.discovery import LoadFailure
from vf_eval_pipeline.regression.models import ModelComparison
from vf_eval_pipeline.reports.suite import SuiteEntry, child_folder, suite_document, write_suite
from vf_eval_pipeline.targets.resolve import label_of

_MOST_OPEN = 32  # Runs that are under way at once. Each holds a few files open.

Ended = Callable[[Evaluation, EvalError | None], None]


@dataclass
class Outcome:
    """What a command came to. It passes if it has no problems."""

    reports: list[Report]
    problems: list[str]
    artifacts: dict[str, str]
    models: ModelComparison | None = None
    suite: Wire | None = None
    entries: list[SuiteEntry] = field(default_factory=list)


async def launch(
    command: Command, subject: EvalDefinition | str | None, *, run_id: str | None = None, ended: Ended | None = None
) -> Outcome:
    """Runs an eval, or with None every eval. `ended` hears of each run of a suite as it ends."""
    with command.closing:
        return await _launch(command, subject, run_id, ended)


async def _launch(
    command: Command, subject: EvalDefinition | str | None, run_id: str | None, ended: Ended | None
) -> Outcome:
    suite_id = None
    if command.request.resume:
        subject, suite_id = _resumed(command, subject)
    request = command.request
    if subject is None:
        found = command.project.discover()
        return await run_suite(command, [*found.evals, *found.failures], suite_id or new_run_id(), ended)
    definition = command.project.find(subject) if isinstance(subject, str) else subject
    if request.baseline_model:
        return await _run_models(command, definition, suite_id or new_run_id())
    evaluation = Evaluation(Planner(command, definition, request, run_id or new_run_id()))
    evaluation.begin()
    report = await evaluation.carry_out()
    _close(command, [evaluation])
    return Outcome([report], report.problems, evaluation.artifacts)


def _resumed(command: Command, subject: EvalDefinition | str | None) -> tuple[EvalDefinition | str | None, str | None]:
    """Takes up the stored request. Without an eval's name, a run of a suite stands for the whole suite."""
    given = command.request
    definition = command.project.find(subject) if isinstance(subject, str) else subject
    run = unfinished(command.store, given.resume or "", definition.eval_id if definition else None)
    request = given.over(Request.from_stored(run.request).but(reuse=None))
    whole = run.suite_id and (request.baseline_model or (definition is None and run.role == "main"))
    if whole:
        command.ask(request.but(resume=None))
    else:
        request = request.but(
            resume=run.run_id, model=given.model or run.variant, candidate_models=(), set_baseline=None
        )
        command.ask(request.but(report_dir=given.report_dir, junit=given.junit) if run.suite_id else request)
    if command.budget.limited and given.max_tokens is None and given.max_cost is None:
        command.budget.tokens, command.budget.cost = command.store.spent(run.suite_id or run.run_id)
    return None if whole and not request.baseline_model else definition or run.eval_id, run.suite_id if whole else None


async def side_by_side(command: Command, evaluations: Sequence[Evaluation], ended: Ended) -> None:
    """Together they have as many calls in flight as the largest may. One that allows a single call runs alone."""
    for evaluation in evaluations:
        evaluation.begin()
    room = asyncio.Semaphore(_MOST_OPEN)

    async def carry_out(evaluation: Evaluation) -> None:
        async with room:
            try:
                await evaluation.carry_out()
            except EvalError as error:
                ended(evaluation, error)
            else:
                ended(evaluation, None)

    sharing = [evaluation for evaluation in evaluations if evaluation.plan.concurrency > 1]
    for group in [sharing, *([evaluation] for evaluation in evaluations if evaluation not in sharing)]:
        command.scheduler.concurrency = max((evaluation.plan.concurrency for evaluation in group), default=1)
        async with asyncio.TaskGroup() as tasks:
            for evaluation in group:
                tasks.create_task(carry_out(evaluation))


def _close(command: Command, evaluations: Sequence[Evaluation]) -> None:
    """Only once the command's own files are written, so that a kill before then can still be resumed."""
    for evaluation in evaluations:
        evaluation.close()
    command.store.tidy()


async def run_suite(
    command: Command, items: Sequence[EvalDefinition | LoadFailure], suite_id: str, ended: Ended | None = None
) -> Outcome:
    """An eval that fails or breaks does not stop the rest. Runs that the suite has begun are continued."""
    request, project, started_at = command.request, command.project, iso_now()
    in_dagster = ("model", "max_output_tokens") if command.front_end == "dagster" else ()
    single = [
        f.flag for f in options("cli") if f.option.one_eval and getattr(request, f.name) and f.name not in in_dagster
    ]
    single += ["--report"] * bool(request.report)
    if single:
        raise UsageError(f"{single[0]} applies to one eval. Name it: vf-eval run EVAL {single[0]} ...")
    if not items:
        raise NotFoundError(project.no_evals())
    command.whole_suite = True
    folder = Path(request.report_dir or project.report_dir(suite_id))
    ExportPlan(request, project, command.store)
    files = ReportFiles.of(request.but(report_dir=str(folder)))
    begun = {run.eval_id: run.run_id for run in command.store.catalog.members(suite_id)}
    entries: list[SuiteEntry] = []
    evaluations: dict[Evaluation, SuiteEntry] = {}
    for number, item in enumerate(sorted(items, key=lambda item: item.eval_id), 1):
        if isinstance(item, LoadFailure):
            entries.append(SuiteEntry(item.eval_id, item.path, None, [item.message]))
            continue
        entries.append(entry := SuiteEntry(item.eval_id, item.title, label_of(item), []))
        own = with_files(request, item.eval_id, suite=True)
        own = own.but(report_dir=str(folder / child_folder(number, item.eval_id)), junit=None)
        run_id = begun.get(item.eval_id) or (new_run_id() if begun else f"{suite_id}_{number:03}")
        try:
            evaluation = Evaluation(Planner(command, item, own, run_id, suite_id=suite_id), quiet=True)
            evaluation.rank, evaluations[evaluation] = number, entry
        except EvalError as error:
            entry.problems = [str(error)]

    def note(evaluation: Evaluation, error: EvalError | None) -> None:
        entry = evaluations[evaluation]
        if error:
            entry.problems = [str(error)]
        else:
            entry.report, entry.problems, entry.artifacts = (
                evaluation.report,
                evaluation.report.problems,
                evaluation.artifacts,
            )
        if ended:
            ended(evaluation, error)

    await side_by_side(command, list(evaluations), note)
    document = suite_document(suite_id, started_at, iso_now(), entries)
    artifacts = write_suite(folder, document, entries, files.junit)
    _close(command, [evaluation for evaluation, entry in evaluations.items() if entry.report])
    problems = [f"{entry.eval_id}: {problem}" for entry in entries for problem in entry.problems]
    return Outcome([e.report for e in entries if e.report], problems, artifacts, suite=document, entries=entries)


async def _run_models(command: Command, definition: EvalDefinition, suite_id: str) -> Outcome:
    request = command.request
    names = [request.baseline_model or "", *request.candidate_models]
    folder = Path(request.report_dir or command.project.report_dir(suite_id))
    files, policy = ReportFiles.of(request.but(report_dir=str(folder))), models.read_policy(request)
    evaluations = candidates(command, definition, names, suite_id, folder)
    if request.stop_early:
        stops = compared([each.plan for each in evaluations], suite_id, strict=request.regression_rule == "strict")
        for evaluation, stop in zip(evaluations, stops, strict=True):
            evaluation.stop = stop
    reports = await run_candidates(command, evaluations)
    comparison = models.compare_runs(command.store, names, reports, policy, request)
    artifacts = models.write_comparison(files, comparison, reports)
    _close(command, evaluations)
    problems = [f"{report.model}: {problem}" for report in reports for problem in report.problems]
    return Outcome(reports, problems, artifacts, models=comparison)


def candidates(
    command: Command,
    definition: EvalDefinition,
    names: Sequence[str],
    suite_id: str,
    folder: Path,
    parent: str | None = None,
) -> list[Evaluation]:
    """A run of the eval on each model, with its reports under `folder`. Those that have begun are continued."""
    begun = {run.variant: run.run_id for run in command.store.catalog.members(suite_id)}
    unjudged = dict.fromkeys(f"baseline_{name}" for name in command.request.thresholds)
    shared = command.request.but(
        resume=None, reuse=None, baseline=None, set_baseline=None, fail_on=None, regression_rule=None, **unjudged
    )
    evaluations, dataset = list[Evaluation](), None
    for model, name in zip(names, models.folders_of(names), strict=True):
        own = folder / "models" / name
        request = shared.but(
            model=model, report_dir=str(own), report=str(own / "report.json"), junit=str(own / "junit.xml")
        )
        run_id = begun.get(model, f"{suite_id}_{name}")
        planner = Planner(command, definition, request, run_id, "candidate", suite_id, parent, dataset)
        evaluations.append(Evaluation(planner, quiet=bool(evaluations)))
        dataset = planner.dataset
    return evaluations


async def run_candidates(command: Command, evaluations: Sequence[Evaluation]) -> list[Report]:
    errors: list[tuple[Evaluation, EvalError | None]] = []
    await side_by_side(command, evaluations, lambda *end: errors.append(end))
    for evaluation, error in errors:
        if isinstance(error, RunStopped):
            raise RunStopped(f"{evaluation.run.model}: {error.cause}", command.resume_hint(evaluation.run)) from error
        if error:
            raise error
    return [evaluation.report for evaluation in evaluations]
