"""Compare models: the names and files of a comparison, given a run for each model."""

import re
from collections.abc import Sequence
from pathlib import Path

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.engine.files import ReportFiles
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.history.tallies import measures_of
from vf_eval_pipeline.regression.early import LOOKS
from vf_eval_pipeline.regression.models import ModelComparison, compare, require_distinct
from vf_eval_pipeline.regression.policy import Policy
from vf_eval_pipeline.reports import changes
from vf_eval_pipeline.reports.html import write_comparison_html
from vf_eval_pipeline.reports.junit import report_suite, write_junit
from vf_eval_pipeline.reports.output import write_text
from vf_eval_pipeline.reports.reading import read_json
from vf_eval_pipeline.reports.wire import write_json
from vf_eval_pipeline.store import Store


def read_policy(request: Request) -> Policy:
    path = request.comparison_policy
    return Policy.of(read_json(Path(path)), path) if path else Policy()


def folders_of(models: Sequence[str]) -> list[str]:
    """The folder of each model's reports, which also ends its run's id."""
    require_distinct(models)
    taken: dict[str, str] = {}
    folders = [re.sub(r"[^A-Za-z0-9._-]+", "__", model).strip("_")[:150] for model in models]
    for model, folder in zip(models, folders, strict=True):
        if not folder.strip("."):
            raise UsageError(f'"{model}" is no model. Write it as provider/name.')
        if (other := taken.setdefault(folder.lower(), model)) != model:
            raise UsageError(f'"{other}" and "{model}" would share the folder models/{folder}. Compare them apart.')
    return folders


def compare_runs(
    store: Store, names: Sequence[str], reports: Sequence[Report], policy: Policy, request: Request
) -> ModelComparison:
    """The first is the baseline."""
    measures = measures_of(reports[0].run.metrics if reports[0].run else ())
    rule, looks = request.regression_rule or "adaptive", LOOKS if request.stop_early else 1
    comparison = compare(reports, names[0], policy, names, rule, measures, looks)
    for candidate, report in zip(comparison.candidates, reports[1:], strict=True):
        store.comparisons.add("model", report, reports[0].run_id, candidate.to_wire(), reports[0].model)
    return comparison


def write_comparison(files: ReportFiles, comparison: ModelComparison, reports: Sequence[Report]) -> dict[str, str]:
    folder = files.folder
    assert folder is not None
    paths = {
        "directory": folder,
        "comparison": folder / "comparison.json",
        "comparisonMarkdown": folder / "comparison.md",
        "comparisonHtml": folder / "comparison.html",
    }
    wire = comparison.to_wire()
    write_json(paths["comparison"], wire)
    write_text(paths["comparisonMarkdown"], changes.models_markdown(comparison, reports))
    write_comparison_html(paths["comparisonHtml"], wire, reports)
    if files.report:
        write_json(paths.setdefault("report", files.report), wire)
    if files.junit:
        suites = [report_suite(report, name=f"{report.eval_id} {report.model}") for report in reports]
        write_junit(paths.setdefault("junit", files.junit), suites)
    return {name: str(path) for name, path in paths.items()}
