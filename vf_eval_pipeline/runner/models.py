"""One eval on several models, side by side."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from vf_eval_pipeline.analysis.models import ModelComparison
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, RunStopped
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import RUN_ID_LENGTH, new_run_id
from vf_eval_pipeline.reports.junit import report_suite, write_junit
from vf_eval_pipeline.reports.wire import write_json
from vf_eval_pipeline.runner.evaluate import Evaluated, Evaluation, Request
from vf_eval_pipeline.stages.execute import execute
from vf_eval_pipeline.stages.files import ReportFiles
from vf_eval_pipeline.stages.launch import Progress
from vf_eval_pipeline.stages.models import compare_runs, folders_of, read_policy, write_comparison
from vf_eval_pipeline.stages.prepare import Preparation, unfinished

RESUME_HINT = "Finished calls are saved. To continue, add --resume to the same command."


@dataclass
class Compared:
    comparison: ModelComparison
    runs: list[Evaluated]
    artifacts: dict[str, str]

    @property
    def reports(self) -> list[Report]:
        return [run.report for run in self.runs]


async def run_models(
    definition: EvalDefinition, request: Request, models: Sequence[str], progresses: Sequence[Progress], folder: Path
) -> list[Evaluated]:
    """Each run's id is that of the request, and then the model's folder. Runs that have begun are continued."""
    requests = []
    for model, name in zip(models, folders_of(models), strict=True):
        own = folder / "models" / name
        options = replace(request.run, model=model, run_id=f"{request.run.run_id}_{name}", resume=None, reuse=None)
        files = {"report_dir": own, "report": own / "report.json", "junit": own / "junit.xml"}
        requests.append(replace(request, run=options, **files))  # type: ignore[arg-type]
        Preparation(request.project, definition, request.store, options).target()
    evaluations = [Evaluation(definition, *pair) for pair in zip(requests, progresses, strict=True)]
    with ExitStack() as claims:
        for evaluation in evaluations:
            claims.enter_context(evaluation.launch.rows.claim())
        # Scoring holds the loop, which would count as latency of a model that is still being called.
        ends = await asyncio.gather(*(execute(e.launch) for e in evaluations), return_exceptions=True)
        for model, end in zip(models, ends, strict=True):
            if isinstance(end, RunStopped):
                raise EvalError(f"{model}: {end.__cause__}\n{RESUME_HINT}") from end
            if isinstance(end, BaseException):
                raise end
        runs = [await evaluation.finish() for evaluation in evaluations]
    for evaluation in evaluations:
        evaluation.close()
    return runs


async def compare_on_models(
    definition: EvalDefinition,
    request: Request,
    models: Sequence[str],
    policy_file: Path | None,
    progresses: Sequence[Progress],
) -> Compared:
    """The first model is the baseline."""
    policy, options = read_policy(policy_file), request.run
    run_id = new_run_id()
    if options.resume:
        run_id = unfinished(request.store, options.resume, definition.eval_id).run_id[:RUN_ID_LENGTH]
    folder = request.report_dir or request.project.report_dir(run_id)
    ReportFiles(folder, request.report, request.junit).check()
    shared = replace(request, run=replace(options, run_id=run_id))
    runs = await run_models(definition, shared, models, progresses, folder)
    reports = [run.report for run in runs]
    comparison = compare_runs(request.store, models, reports, policy)
    artifacts = {"directory": str(folder), **write_comparison(folder, comparison, reports)}
    if request.report:
        write_json(request.report, comparison.to_wire())
        artifacts["report"] = str(request.report)
    if request.junit:
        write_junit(request.junit, [report_suite(r, name=f"{r.eval_id} {r.model}") for r in reports])
        artifacts["junit"] = str(request.junit)
    return Compared(comparison, runs, artifacts)
