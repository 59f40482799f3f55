"""`vf-eval runs`."""

from typing import TYPE_CHECKING, Any

import click

from vf_eval_pipeline.cli import flags

if TYPE_CHECKING:
    from vf_eval_pipeline.cli.output import Cell

_COLUMNS = [
    *("run_id", "eval_id", "model", "status", "started_at", "records", "passed", "failed", "errors", "pass_rate"),
    *("p95_ms", "total_tokens", "cost_usd", "git_sha", "git_branch", "git_dirty", "origin", "filtered", "assembled"),
    *("role", "variant", "suite_id", "parent_run_id", "counts", "decided"),
]


@click.command("runs")
@click.argument("name", metavar="[ID]", required=False)
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many runs to list.")
@flags.project
@flags.as_json
def command(name: str | None, limit: int, project: str | None, as_json: bool) -> None:
    """List the stored runs of one eval or of all, newest first, and those that are unfinished."""
    from vf_eval_pipeline.cli.output import line, print_data, shown_path
    from vf_eval_pipeline.core.text import count
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.store.index import all_runs

    store = Project(project).store()
    pending, runs = list(store.catalog.resumable()), all_runs(store.files).select([*_COLUMNS, "run"]).to_pylist()
    decided = {run["run_id"] for run in runs if run["decided"] is not False}
    pending = [run for run in pending if run.run_id not in decided]
    if name:
        eval_id = stored_eval(name, {*(run["eval_id"] for run in runs), *(run.eval_id for run in pending)})
        runs = [run for run in runs if run["eval_id"] == eval_id]
        pending = [run for run in pending if run.eval_id == eval_id]
    if as_json:
        unfinished = [{"runId": r.run_id, "evalId": r.eval_id, "startedAt": r.started_at} for r in pending]
        listed = [{_camel(column): run[column] for column in _COLUMNS} for run in runs[:limit]]
        print_data({"runs": listed, "total": len(runs), "unfinished": unfinished})
        return
    if not (runs or pending):
        line(f"There are no runs in {shown_path(store.path)} yet. `vf-eval run` makes one.")
    _print([_cells(run) for run in runs[:limit]])
    if len(runs) > limit:
        line((f"and {count(len(runs) - limit, 'older run')}; --limit shows more.", "dim"))
    if pending:
        line(("Unfinished", "yellow"), ": running now, or waiting for `vf-eval run --resume RUN`")
        for run in pending[:limit]:
            line(f"  {run.run_id}  {run.eval_id.removeprefix('eval:')}")


def stored_eval(name: str, known: set[str]) -> str:
    """The id of an eval that has runs. Its file may be gone."""
    from vf_eval_pipeline.core.errors import NotFoundError, suggest

    name = name.removeprefix("eval:")
    if f"eval:{name}" not in known:
        hint = suggest(name, [eval_id.removeprefix("eval:") for eval_id in known])
        raise NotFoundError(f'The store has no run of an eval "{name}". {hint}')
    return f"eval:{name}"


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def _cells(run: dict[str, Any]) -> "dict[str, Cell]":
    import msgspec

    from vf_eval_pipeline.cli.results import STYLES
    from vf_eval_pipeline.core.run import Run
    from vf_eval_pipeline.core.text import count, duration, percent
    from vf_eval_pipeline.reports.facts import kinds, money

    status = "undecided" if run["decided"] is False else run["status"]
    notes = [run["errors"] and count(run["errors"], "error"), *kinds(msgspec.json.decode(run["run"], type=Run))]
    return {
        "Run": run["run_id"],
        "Eval": run["eval_id"].removeprefix("eval:"),
        "Model": run["model"] or "",
        "Status": "" if run["role"] == "follow-up" else (status, STYLES[status]),
        "Passed": f"{run['passed']:,}/{run['records']:,}",
        "Rate": percent(run["pass_rate"]),
        "p95": "" if run["p95_ms"] is None else duration(run["p95_ms"]),
        "Cost": "" if run["cost_usd"] is None else money(run["cost_usd"]),
        "Commit": f"{run['git_sha'][:7]}{'*' * bool(run['git_dirty'])}" if run["git_sha"] else "",
        "Note": (note, "yellow") if (note := ", ".join(filter(None, notes))) else "",
    }


def _print(rows: "list[dict[str, Cell]]") -> None:
    """Leaves out empty columns, and in a narrow terminal the lesser ones, so that an id stays in one piece."""
    from vf_eval_pipeline.cli.output import console, table

    widths: dict[str, int] = {}
    for title in rows[0] if rows else ():
        if longest := max(len(cell if isinstance(cell := row[title], str) else cell[0]) for row in rows):
            widths[title] = max(longest, len(title))
    for lesser in ("p95", "Cost", "Commit", "Rate", "Model"):
        if sum(widths.values()) + 2 * (len(widths) - 1) > console().width:
            widths.pop(lesser, None)
    numeric = [n for n, title in enumerate(widths) if title in ("Passed", "Rate", "p95", "Cost")]
    table(list(widths), [[row[title] for title in widths] for row in rows], numeric, indent=0)
