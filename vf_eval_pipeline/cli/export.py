"""`vf-eval export`."""

import click

from vf_eval_pipeline.cli import flags


@click.command("export")
@click.argument("run_id", metavar="RUN")
@click.option("--to", "--export", "ids", metavar="IDS", multiple=True, help="Exporters, with commas.")
@flags.project
@flags.as_json
def command(run_id: str, ids: tuple[str, ...], project: str | None, as_json: bool) -> int:
    """Send a stored run to platforms. One that has it already gets no second copy. Exits 1 if an export fails.

    RUN is a run's id, a part of it that no other has, or "latest".
    """
    from vf_eval_pipeline.cli.output import print_data, reserve_stdout, table
    from vf_eval_pipeline.cli.results import export_lines
    from vf_eval_pipeline.engine.export import ExportPlan, listed
    from vf_eval_pipeline.engine.request import Request
    from vf_eval_pipeline.platforms.registry import BUILT_IN
    from vf_eval_pipeline.project import Project

    if as_json:
        reserve_stdout()
    home, names = Project(project), listed(",".join(ids))
    store = home.store()
    report = store.report(run_id)
    if not names or set(names) - BUILT_IN.keys():
        home.discover()  # Eval files may register exporters.
    problems = ExportPlan(Request(export=tuple(names), require_export=True), home, store, quiet=True).send(report)
    if as_json:
        print_data({"runId": report.run_id, "exports": [export.to_wire() for export in report.exports]})
    else:
        table(None, export_lines(report), indent=0)
    return int(bool(problems))
