"""One eval, through all its stages."""

import logging
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.reports.output import check_writable
from vf_eval_pipeline.reports.wire import report_document, write_json
from vf_eval_pipeline.stages.compare import BaselinePlan, CompareOptions
from vf_eval_pipeline.stages.execute import execute
from vf_eval_pipeline.stages.export import ExportOptions, ExportPlan
from vf_eval_pipeline.stages.files import Findings, ReportFiles
from vf_eval_pipeline.stages.launch import Progress
from vf_eval_pipeline.stages.options import RunOptions
from vf_eval_pipeline.stages.prepare import Preparation
from vf_eval_pipeline.stages.score import score
from vf_eval_pipeline.stages.summarize import check_metadata_keys, summarize
from vf_eval_pipeline.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    project: Project
    store: Store
    run: RunOptions = field(default_factory=RunOptions)
    compare: CompareOptions = field(default_factory=CompareOptions)
    export: ExportOptions = field(default_factory=ExportOptions)
    report_dir: Path | None = None
    default_report_dir: bool = True  # Without a `report_dir`, use one under `.veryfront/evals/`.
    report: Path | None = None
    junit: Path | None = None
    write_baseline: Path | None = None


@dataclass
class Evaluated:
    report: Report
    problems: list[str]  # Why the command should fail; empty when it passes.
    findings: Findings
    artifacts: dict[str, str]


class Evaluation:
    """Making one checks all that can be checked without a paid call. Hold `launch.rows.claim()` for the rest."""

    def __init__(self, definition: EvalDefinition, request: Request, progress: Progress) -> None:
        project, store = request.project, request.store
        self._request, self._progress = request, progress
        self._exports = ExportPlan(request.export, project, store)
        self._baseline = BaselinePlan(request.compare, store, definition.eval_id)
        self._files = files = ReportFiles(request.report_dir, request.report, request.junit)
        files.check()
        if request.write_baseline:
            check_writable(request.write_baseline)
        checks = (self._baseline.check, check_metadata_keys)
        self._preparation = Preparation(project, definition, store, request.run, progress, checks=checks)
        self.launch = self._preparation.launch()
        if request.default_report_dir and not files.folder:
            files.folder = project.report_dir(self.launch.run.run_id)
            files.check()

    async def finish(self) -> Evaluated:
        """Everything after the target's calls."""
        request, progress, files, run = self._request, self._progress, self._files, self.launch.run
        report = request.store.catalog.summarized(run.eval_id, run.run_id) or await self._summarized()
        comparison = await self._baseline.compare(report, self._preparation)
        findings = Findings.of(report, comparison, only_regressions=request.compare.fail_on == "regression")
        problems = list(findings.problems)
        progress.begin("Writing", 0)
        artifacts = files.write(report, findings)
        if path := request.write_baseline:
            write_json(path, report_document(report))
            artifacts["baseline"] = str(path)
            if flaw := "failed" if problems else "is filtered or assembled" if not run.whole else None:
                logger.warning("Warning: the run that was saved as the baseline, in %s, %s.", path, flaw)
        if self._exports.selected:  # The files come first, since an export may hang; then they gain its receipts.
            progress.begin("Exporting", 0)
            problems += await in_thread(partial(self._exports.send, report, request.report))
            files.write(report, findings)
        report.comparison = comparison
        return Evaluated(report, problems, findings, artifacts)

    async def _summarized(self) -> Report:
        summarizer = Summarizer()
        with self._files.results_sinks() as sinks:
            await score(self.launch, [summarizer.add, *sinks])
        return summarize(self.launch, summarizer)

    def close(self) -> None:
        self._request.store.catalog.close(self.launch.run)
        self._progress.run = None


async def evaluate(definition: EvalDefinition, request: Request, progress: Progress | None = None) -> Evaluated:
    evaluation = Evaluation(definition, request, progress or Progress())
    with evaluation.launch.rows.claim():
        await execute(evaluation.launch)
        evaluated = await evaluation.finish()
    evaluation.close()
    return evaluated
