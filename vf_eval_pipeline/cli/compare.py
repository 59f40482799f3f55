"""`vf-eval compare`."""

from pathlib import Path
from typing import Any

import click

from vf_eval_pipeline.cli import flags


@click.command("compare")
@click.argument("baseline")
@click.argument("current")
@flags.of_request(lambda field: field.name in ("regression_rule", "by") or field.name.endswith("_threshold"))
@click.option("--markdown", "markdown_file", metavar="FILE", help="Also write the comparison as Markdown.")
@flags.project
@flags.as_json
def command(
    baseline: str, current: str, markdown_file: str | None, project: str | None, as_json: bool, **options: Any
) -> int:
    """Compare CURRENT with BASELINE. Each is a stored run or a report file. No target is called.

    Exits 1 for a regression, and when errors leave too little to compare.
    """
    from vf_eval_pipeline.analysis.baseline import Comparer
    from vf_eval_pipeline.analysis.deltas import Tolerances
    from vf_eval_pipeline.cli.output import print_data
    from vf_eval_pipeline.cli.results import show_comparison
    from vf_eval_pipeline.engine import baselines
    from vf_eval_pipeline.engine.request import Request
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.reports import changes
    from vf_eval_pipeline.reports.output import write_text

    store, tolerances, by = Project(project).store(), Tolerances(**Request.of(options, "cli").thresholds), options["by"]  # type: ignore[arg-type]
    old = baselines.named(store, baseline)
    new = baselines.named(store, current, old.eval_id)
    if options["regression_rule"] == "adaptive":
        comparison = baselines.adaptive(store, new, old, tolerances, by).comparison()
    else:
        comparison = Comparer(new, old, tolerances, options["regression_rule"] or "strict", by).comparison()
    if markdown_file:
        write_text(Path(markdown_file), changes.section(comparison) + "\n")
    if as_json:
        print_data({"baseline": comparison.to_wire()})
    else:
        show_comparison(comparison)
    return int(comparison.fails)
