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
    from vf_eval_pipeline.cli.output import print_data
    from vf_eval_pipeline.cli.results import show_comparison
    from vf_eval_pipeline.engine.request import Request
    from vf_eval_pipeline.history.comparing import compare_stored
    from vf_eval_pipeline.history.reference import named
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.regression.deltas import Tolerances
    from vf_eval_pipeline.reports import changes
    from vf_eval_pipeline.reports.output import write_text

    home, request = Project(project), Request.of(options, "cli")
    store, rule = home.store(), request.regression_rule or "adaptive"
    old = named(store, baseline)
    new = named(store, current, old.eval_id)
    comparison = compare_stored(
        home, store, new, old, rule=rule, tolerances=Tolerances(**request.thresholds), by=request.by
    )
    assert comparison is not None
    if markdown_file:
        write_text(Path(markdown_file), changes.section(comparison) + "\n")
    if as_json:
        print_data({"baseline": comparison.to_wire()})
    else:
        show_comparison(comparison)
    return int(comparison.fails)
