"""`vf-eval prune`."""

import sys

import click

from vf_eval_pipeline.cli import flags

_SHOWN = 30


@click.command("prune")
@click.argument("name", metavar="[EVAL]", required=False)
@click.option(
    "--older-than",
    type=click.FloatRange(0),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Age of the runs to remove.",
)
@click.option(
    "--keep",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    metavar="N",
    help="Whole runs to keep of each eval and model.",
)
@click.option("--yes", is_flag=True, help="Do it without asking.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@flags.project
def command(name: str | None, older_than: float, keep: int, yes: bool, dry_run: bool, project: str | None) -> None:
    """Remove old runs from the store, and merge small files. It shows what it will do, and asks.

    Baselines, named experiments and unfinished runs always stay.
    """
    from vf_eval_pipeline.cli.output import line, table
    from vf_eval_pipeline.cli.runs import stored_eval
    from vf_eval_pipeline.core.text import count
    from vf_eval_pipeline.history.prune import Pruning
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.store.index import all_runs

    home = Project(project)
    store = home.store()
    eval_id = stored_eval(name, set(all_runs(store.files)["eval_id"].to_pylist())) if name else None
    plan = Pruning.plan(home, store, days=older_than, keep=keep, eval_id=eval_id)
    table(("To remove", "Eval", "Model"), [(r.run_id, r.eval_id, r.model or "") for r in plan.runs[:_SHOWN]], indent=0)
    if len(plan.runs) > _SHOWN:
        line((f"and {len(plan.runs) - _SHOWN:,} older ones", "dim"))
    for run_id, why in plan.spared.items():
        line((f"{run_id} stays: it is {why}.", "dim"))
    if not (plan.runs or plan.leftovers or plan.merges):
        line(f"Nothing to prune: no run is older than {older_than:g} days and has {keep} newer ones.")
        return
    small = count(sum(len(merge.paths) for merge in plan.merges), "small file")
    removed = f"{count(len(plan.runs), 'run')} and {count(len(plan.leftovers), 'unused file')}"
    line(f"This removes {removed} ({plan.size / 1e6:,.1f} MB), and merges {small}.")
    if dry_run or not (yes or (sys.stdin.isatty() and click.confirm("Go on?"))):
        line("Nothing was changed. To do it, add --yes.")
        return
    merged = plan.carry_out()
    line(f"Removed {count(len(plan.runs), 'run')}, and merged {count(merged, 'file')} away.")
