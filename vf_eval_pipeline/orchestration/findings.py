"""The last two assets: what a summarized run means, and where it goes."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from vf_eval_pipeline.analysis.baseline import Comparison
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import RUN_ID_LENGTH
from vf_eval_pipeline.orchestration import metadata
from vf_eval_pipeline.orchestration.metadata import Metadata
from vf_eval_pipeline.orchestration.step import Step
from vf_eval_pipeline.reports import changes, markdown
from vf_eval_pipeline.runner.evaluate import Request
from vf_eval_pipeline.runner.models import run_models
from vf_eval_pipeline.stages import baselines
from vf_eval_pipeline.stages.export import ExportPlan
from vf_eval_pipeline.stages.files import Findings, ReportFiles
from vf_eval_pipeline.stages.launch import Progress
from vf_eval_pipeline.stages.models import compare_runs, write_comparison


def comparison(step: Step) -> Iterator[Any]:
    report = step.report()
    assert report.run is not None
    compared = step.handover.comparison = step.wait(step.baseline_plan().compare(report, step.preparation()))
    entries = {**_of_comparison(compared), **metadata.of_run(step.store, report.run)}
    if step.options.candidate_models:
        entries |= _with_candidates(step, report)
    if (choice := step.options.set_baseline) != "no":
        step.store.baselines.pin(report, pinned=choice == "pin")
        entries["baseline_from_now_on"] = report.run_id
    said = [changes.VERDICTS[compared.verdict] + ".", *compared.reasons[:3]] if compared else [entries["verdict"]]
    check = dg.AssetCheckResult(
        passed=not (compared and compared.fails),
        check_name="no_regression",
        description=markdown.text(" ".join(said), 1000),
        metadata={"run_id": report.run_id},
    )
    yield dg.MaterializeResult(metadata=entries, check_results=[check])


def _of_comparison(compared: Comparison | None) -> Metadata:
    if compared is None:
        return {"verdict": "There is no earlier run to compare with."}
    return {
        "verdict": compared.verdict,
        "rule": f"{compared.rule} ({compared.rule_reason})",
        "baseline_run_id": compared.baseline_run_id,
        "pass_rate_delta": float(compared.pass_rate_delta),
        "p_value": compared.paired.p_value,
        "newly_failing": len(compared.new_failed_examples),
        "fixed": len(compared.fixed_examples),
        "comparison": dg.MetadataValue.md(changes.section(compared)),
    }


def _with_candidates(step: Step, report: Report) -> Metadata:
    candidates, folder = step.options.candidate_models, step.project.report_dir(report.run_id)
    options = step.preparation(report.run_id[:RUN_ID_LENGTH]).options
    request = Request(project=step.project, store=step.store, run=options, export=step.options.for_export())
    runs = step.wait(run_models(step.definition, request, candidates, [Progress() for _ in candidates], folder))
    reports = [report, *(run.report for run in runs)]
    compared = compare_runs(step.store, [report.model or metadata.OWN_MODEL, *candidates], reports, step.policy())
    paths = write_comparison(folder, compared, reports)
    return {
        "recommendation": changes.advice(compared),
        "models": dg.MetadataValue.md(changes.models_markdown(compared, reports)),
        **{name: dg.MetadataValue.path(path) for name, path in paths.items() if name != "comparison"},
    }


def exports(step: Step) -> Iterator[Any]:
    report = step.report()
    assert report.run is not None
    files = step.handover.files or ReportFiles(step.project.report_dir(report.run_id))
    findings = Findings.of(report, step.handover.comparison or baselines.standing(step.store, report.run_id))
    paths = files.write(report, findings)
    plan = ExportPlan(step.options.for_export(), step.project, step.store, quiet=True)
    problems = plan.send(report) if plan.selected else []
    if plan.selected:
        files.write(report, findings)
    entries: Metadata = {name: dg.MetadataValue.path(path) for name, path in paths.items()}
    for export in report.exports:
        url = export.receipt and export.receipt.url
        outcome = "sent" if export.ok else f"failed: {export.error}"
        entries[f"export {export.exporter_id}"] = dg.MetadataValue.url(url) if url else outcome
    if problems:
        raise dg.Failure(" ".join(problems), metadata=entries)
    yield dg.MaterializeResult(metadata={**entries, **metadata.of_run(step.store, report.run)})
