"""`vf-eval query`."""

import sys

import click

from vf_eval_pipeline.cli import flags


@click.command("query")
@click.argument("sql")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option("--max-rows", type=click.IntRange(1), default=100, show_default=True, help="Rows that a table shows.")
@flags.project
def command(sql: str, form: str, max_rows: int, project: str | None) -> None:
    """Answer SQL, in DuckDB's dialect, from the store. With - as SQL, read it from standard input.

    \b
    Views:  records, latest_runs, trend, example_history, flaky_examples, spend
    Tables: runs, examples, executions, scores, verdicts, judgements, dependencies, comparisons, experiments
    To see the columns: vf-eval query "DESCRIBE records"
    """
    from vf_eval_pipeline.cli.rows import print_csv, print_objects, print_table
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.store.query import Rows, stream

    def write(rows: Rows) -> None:
        if form == "table":
            print_table(rows, max_rows)
        else:
            (print_csv if form == "csv" else print_objects)(rows)

    store = Project(project).store()
    stream(store.files, sys.stdin.read() if sql == "-" else sql, write)
    if not store.exists:
        click.echo(f"There is no store at {store.path} yet. `vf-eval run` makes it.", err=True)
