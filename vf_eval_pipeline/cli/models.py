"""`vf-eval run --baseline-model`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from vf_eval_pipeline.cli.output import line, print_data, shown_path, table
from vf_eval_pipeline.cli.progress import showing
from vf_eval_pipeline.cli.run import start
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.reports import changes
from vf_eval_pipeline.reports.wire import report_document
from vf_eval_pipeline.runner.models import RESUME_HINT, compare_on_models
from vf_eval_pipeline.stages.launch import Progress

_CONFLICTING = ("model", "baseline", "write_baseline", "reuse", "regression_rule", "fail_on")
_TONES = {"promote-candidate": "bold green", "keep-baseline": "bold", "needs-review": "bold yellow"}


def run_models(
    name: str | None,
    baseline: str | None,
    candidates: Sequence[str],
    policy: str | None,
    *,
    options: dict[str, Any],
    as_json: bool,
) -> int:
    if not (name and baseline and candidates):
        raise click.UsageError("To compare models: vf-eval run EVAL --baseline-model MODEL --candidate-model MODEL.")
    for key, value in options.items():
        if value is not None and (key in _CONFLICTING or key.endswith("_threshold")):
            raise click.UsageError(f"--{key.replace('_', '-')} does not go with --baseline-model.")
    request, models = start(options, as_json), [model.strip() for model in (baseline, *candidates)]
    definition, progresses = request.project.find(name), [Progress() for _ in models]
    with showing(*progresses, hint=RESUME_HINT):
        compared = run_sync(
            compare_on_models(definition, request, models, Path(policy) if policy else None, progresses)
        )
    comparison = compared.comparison
    problems = [f"{run.report.model}: {problem}" for run in compared.runs for problem in run.problems]
    if as_json:
        reports = list(map(report_document, compared.reports))
        verdict = {"problems": problems, "artifacts": compared.artifacts}
        print_data({"reports": reports, "comparison": comparison.to_wire(), **verdict})
    else:
        line((definition.eval_id, "bold"))
        for rows in changes.model_tables(comparison, compared.reports):
            line()
            table(*rows)
        line()
        line((changes.advice(comparison), _TONES[comparison.recommendation.decision]))
        for problem in problems:
            line(("FAILED", "bold red"), f"  {problem}")
        line(("Reports: ", "dim"), shown_path(compared.artifacts["directory"]))
    return int(bool(problems))
