"""`vf-eval pull`."""

from pathlib import Path
from typing import Any

import click

from vf_eval_pipeline.cli import flags


@click.command("pull")
@click.argument("platform", type=click.Choice(["mlflow", "langfuse", "braintrust"]))
@click.option("--out", "--output", "-o", "out", required=True, metavar="FILE", help="The JSONL dataset to write.")
@click.option("--limit", type=int, metavar="N", help="Only the newest N.")
@click.option("--filter", "condition", metavar="TEXT", help="A condition, in the platform's own form.")
@click.option("--experiment", metavar="NAME", help="MLflow: the experiment.")
@click.option("--from-project", metavar="NAME", help="Braintrust: the project.")
@click.option("--dataset", metavar="NAME", help="Langfuse: the dataset.")
@click.option(
    "--source", type=click.Choice(["dataset", "traces"]), help="Langfuse: what to pull; by default a dataset."
)
@click.option("--session-id", help="Langfuse traces: only this session's.")
@click.option("--user-id", help="Langfuse traces: only this user's.")
@click.option("--expected-metadata-key", metavar="KEY", help="Langfuse traces: where the reference is.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@flags.project
def command(
    platform: str,
    out: str,
    condition: str | None,
    from_project: str | None,
    force: bool,
    project: str | None,
    **config: Any,
) -> None:
    """Write a platform's traces, or one of its datasets, as a dataset file."""
    from vf_eval_pipeline.cli.output import line
    from vf_eval_pipeline.core.errors import NotFoundError, UsageError
    from vf_eval_pipeline.core.jsonio import encode_lines
    from vf_eval_pipeline.core.lazy import in_batches
    from vf_eval_pipeline.core.text import count
    from vf_eval_pipeline.engine.export import ExportSettings
    from vf_eval_pipeline.platforms.registry import exporter_named
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.reports.output import check_writable, output_file

    if (path := Path(out)).exists() and not force:
        raise UsageError(f"{out} exists. Name another file, or replace it with --force.")
    check_writable(path)
    source: Any = exporter_named(platform, Project(project).settings.section("export", ExportSettings).exporters)
    given = {key: value for key, value in {**config, "project": from_project}.items() if value is not None}
    if not (examples := source.pull_traces(given, condition)):
        raise NotFoundError(f"Nothing on {platform} fits, so {out} was not written.")
    with output_file(path) as file:
        file.writelines(map(encode_lines, in_batches(examples)))
    line(f"Wrote {count(len(examples), 'example')} to {out}.")
