"""`vf-eval baseline`."""

import click

from vf_eval_pipeline.cli import flags


@click.command("baseline")
@click.argument("name", metavar="[EVAL]", required=False)
@click.option(
    "--pin", is_flag=False, flag_value="latest", metavar="[RUN]", help="Make RUN, or the latest, the baseline."
)
@click.option(
    "--accept",
    is_flag=False,
    flag_value="latest",
    metavar="[RUN]",
    help="Take RUN as the new normal, and let the baseline follow later runs again.",
)
@click.option("--unpin", is_flag=True, help="Let the baseline follow the latest run that was no regression.")
@click.option("--model", metavar="PROVIDER/NAME", help="Only this model's baseline.")
@flags.project
@flags.as_json
def command(
    name: str | None,
    pin: str | None,
    accept: str | None,
    unpin: bool,
    model: str | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Show the pinned baselines, or set one. There is one for each eval and model."""
    from vf_eval_pipeline.cli.output import line, print_data, table
    from vf_eval_pipeline.core.errors import NotFoundError
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.reports.facts import headline

    if bool(pin) + bool(accept) + unpin > 1:
        raise click.UsageError("Choose one of --pin, --accept and --unpin.")
    if not name and (unpin or "latest" in (pin, accept)):
        raise click.UsageError("Name the eval, as in: vf-eval baseline EVAL --pin")
    store = Project(project).store()
    eval_id = name and f"eval:{name.removeprefix('eval:')}"
    if chosen := pin or accept:
        fitting = (r for r in store.catalog.history(eval_id) if r.run and r.run.counts and model in (None, r.model))
        report = next(fitting, None) if chosen == "latest" else store.report(chosen)
        if report is None or eval_id not in (None, report.eval_id):
            raise NotFoundError(f"{eval_id} has no such whole run. `vf-eval runs` lists the runs.")
        pins = [store.baselines.pin(report, pinned=bool(pin))]
    else:
        pins = [found for found in store.baselines.all(eval_id) if found.pinned and model in (None, found.model)]
        pins = list(map(store.baselines.unpin, pins)) if unpin else pins
    if as_json:
        print_data({"baselines": [found.to_wire() for found in pins]})
    elif not pins:
        line("No baseline is pinned, so each run is compared with the latest whole run that was no regression.")
    else:
        rows = []
        for found in pins:
            run = store.catalog.summarized(found.eval_id, found.run_id)
            state, result = "pinned" if found.pinned else "not pinned", headline(run.summary) if run else "missing"
            rows.append((found.eval_id, found.model or "", state, found.run_id, result))
        table(("Eval", "Model", "State", "Run", "Result"), rows, indent=0)
