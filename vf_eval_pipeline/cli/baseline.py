"""`vf-eval baseline`."""

from typing import TYPE_CHECKING

import click

from vf_eval_pipeline.cli import flags

if TYPE_CHECKING:
    from vf_eval_pipeline.core.report import Report
    from vf_eval_pipeline.history.reference import History

_EXAMPLES_SHOWN = 20


@click.command("baseline")
@click.argument("name", metavar="[EVAL]", required=False)
@click.option(
    "--accept", is_flag=False, flag_value="latest", metavar="[RUN]", help="Take RUN, or the latest, as the new normal."
)
@click.option("--example", "examples", metavar="ID", multiple=True, help="Accept only this example; repeatable.")
@click.option("--note", default="", metavar="TEXT", help="Why it is accepted.")
@click.option("--to-file", is_flag=True, help="Write the acceptance to a file to commit, and not to the store.")
@click.option(
    "--pin", is_flag=False, flag_value="latest", metavar="[RUN]", help="Compare with RUN, or the latest, from now on."
)
@click.option("--unpin", is_flag=True, help="Compare with the history again.")
@click.option("--model", metavar="PROVIDER/NAME", help="The history of runs with this --model.")
@flags.project
@flags.as_json
def command(
    name: str | None,
    accept: str | None,
    examples: tuple[str, ...],
    note: str,
    to_file: bool,
    pin: str | None,
    unpin: bool,
    model: str | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Show what the next run of EVAL will be compared with, or change that. Without EVAL, list the pins."""
    from vf_eval_pipeline.cli.output import line, print_data, shown_path, table
    from vf_eval_pipeline.history.line import Checkout
    from vf_eval_pipeline.history.reference import History
    from vf_eval_pipeline.project import Project

    if bool(pin) + bool(accept) + unpin > 1:
        raise click.UsageError("Choose one of --pin, --accept and --unpin.")
    if (examples or note or to_file) and not accept:
        raise click.UsageError("--example, --note and --to-file go with --accept.")
    if not name and (unpin or "latest" in (pin, accept)):
        raise click.UsageError("Name the eval, as in: vf-eval baseline EVAL --pin")
    home = Project(project)
    store, chosen = home.store(), pin or accept
    report = store.report(chosen) if chosen and chosen != "latest" else None
    eval_id = f"eval:{name.removeprefix('eval:')}" if name else report.eval_id if report else None
    document: dict[str, object] = {}
    if eval_id:
        variant = report.run.variant if report and report.run else model
        history = History(home, store, eval_id, variant, Checkout.of(home.provenance))
        if chosen and (report := _checked(history, report, chosen)) and pin:
            store.baselines.pin(report)
        elif report and (file := history.acceptances.accept(report, examples, note, in_file=to_file)):
            document["file"] = str(file)
        elif unpin and (found := store.baselines.get(eval_id, variant)):
            store.baselines.unpin(found)
        if accept and report and not as_json:
            written = f" Commit {shown_path(str(document['file']))}." if to_file else ""
            line(
                (f"Accepted {', '.join(examples) + ' of ' if examples else ''}{report.run_id}.", "bold green"), written
            )
        document["reference"] = _show(history, quiet=as_json)
    pins = [found for found in store.baselines.all(eval_id) if (found.pinned or unpin) and model in (None, found.model)]
    if as_json:
        print_data({"baselines": [found.to_wire() for found in pins], **document})
    elif not eval_id:
        table(("Eval", "Model", "Pinned run"), [(p.eval_id, p.model or "", p.run_id) for p in pins], indent=0)
        line("An eval without a pin is compared with its history. To see that: vf-eval baseline EVAL")


def _checked(history: "History", report: "Report | None", name: str) -> "Report":
    """The named run, or else the latest whole one on this line of commits."""
    from vf_eval_pipeline.core.errors import NotFoundError

    report = report or history.latest()
    if report is None or report.eval_id != history.eval_id:
        which = "whole run" if name == "latest" else f'run "{name}"'
        raise NotFoundError(f"{history.eval_id} has no {which} on this line of commits. `vf-eval runs` lists the runs.")
    return report


def _show(history: "History", *, quiet: bool) -> dict[str, object]:
    from vf_eval_pipeline.cli.output import line, table
    from vf_eval_pipeline.core.errors import some_of
    from vf_eval_pipeline.core.text import count, preview

    pin, reference = history.pinned(), history.current()
    records = sorted(reference.records(), key=lambda record: record.passed / (record.calls or 1))
    commits = list(
        dict.fromkeys(p.checkout.sha[:7] for p in map(history.past, reference.runs.ids) if p and p.checkout.sha)
    )
    notes = history.notes(reference)
    if not (quiet or reference):
        line(f"{history.eval_id} has no reference yet. Its next whole run starts one.")
    elif not quiet:
        line((history.eval_id, "bold"), (f"  {history.variant or ''}", "dim"))
        facts = {
            "Pinned": pin and pin.run_id,
            "Runs": f"{reference.runs.count:,}, up to {reference.runs.ids[-1]}",
            "Commits": " to ".join(dict.fromkeys(commits[:1] + commits[-1:])),
            "Left out": reference.left_out and f"{some_of(reference.left_out[::-1], 3)} (worse, and not accepted)",
            "Accepted": "\n".join(notes[-5:]),
            "Flaky": "yes" if reference.flaky else "nothing has shown it",
        }
        table(None, [((label, "dim"), text) for label, text in facts.items() if isinstance(text, str) and text])
        line()
        table(("Example", "Record"), [(preview(r.example_id, 60), str(r)) for r in records[:_EXAMPLES_SHOWN]])
        if len(records) > _EXAMPLES_SHOWN:
            line(
                (f"  and {count(len(records) - _EXAMPLES_SHOWN, 'example')} that did no worse; --json has all.", "dim")
            )
    runs = {
        "runs": reference.runs.count,
        "runIds": reference.runs.ids,
        "leftOut": reference.left_out,
        "commits": commits,
    }
    return {**runs, "flaky": reference.flaky, "accepted": notes, "examples": records}
