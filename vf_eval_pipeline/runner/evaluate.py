"""One eval, through all its stages."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.stages.execute import execute
from vf_eval_pipeline.stages.export import ExportOptions, ExportPlan
from vf_eval_pipeline.stages.files import Findings, ReportFiles
from vf_eval_pipeline.stages.launch import Launch, Progress
from vf_eval_pipeline.stages.options import RunOptions
from vf_eval_pipeline.stages.prepare import Preparation
from vf_eval_pipeline.stages.score import score
from vf_eval_pipeline.stages.summarize import summarize
from vf_eval_pipeline.store import Store


@dataclass(frozen=True, kw_only=True)
class Request:
    project: Project
    store: Store
    run: RunOptions = field(default_factory=RunOptions)
    export: ExportOptions = field(default_factory=ExportOptions)
    report_dir: Path | None = None
    default_report_dir: bool = True  # Without a `report_dir`, use one under `.veryfront/evals/`.
    report: Path | None = None
    junit: Path | None = None


@dataclass
class Evaluated:
    report: Report
    problems: list[str]  # Why the command should fail; empty when it passes.
    findings: Findings
    artifacts: dict[str, str]


async def evaluate(definition: EvalDefinition, request: Request, progress: Progress | None = None) -> Evaluated:
    project, store = request.project, request.store
    progress = progress or Progress()
    exports = ExportPlan(request.export, project, store)
    files = ReportFiles(request.report_dir, request.report, request.junit)
    files.check()
    launch = Preparation(project, definition, store, request.run, progress).launch()
    if request.default_report_dir and not files.folder:
        files.folder = project.report_dir(launch.run.run_id)
        files.check()
    with launch.rows.claim():
        report = store.catalog.summarized(launch.run.eval_id, launch.run.run_id) or await _run(launch, files)
        findings = Findings(report.problems)
        problems = list(report.problems)
        progress.begin("Writing", 0)
        artifacts = files.write(report, findings)
        if exports.selected:  # The files come first, since an export may hang; then they gain its receipts.
            progress.begin("Exporting", 0)
            problems += await in_thread(partial(exports.send, report, request.report))
            files.write(report, findings)
    store.catalog.close(launch.run)
    progress.run = None
    return Evaluated(report, problems, findings, artifacts)


async def _run(launch: Launch, files: ReportFiles) -> Report:
    await execute(launch)
    summarizer = Summarizer()
    with files.results_sinks() as sinks:
        await score(launch, [summarizer.add, *sinks])
    return summarize(launch, summarizer)
