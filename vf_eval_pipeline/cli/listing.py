"""`vf-eval list`."""

import click

from vf_eval_pipeline.cli import flags


@click.command("list")
@flags.project
@flags.as_json
def command(project: str | None, as_json: bool) -> int:
    """List the project's evals. Exits 1 if a file fails to load."""
    return list_evals(project, as_json)


def list_evals(root: str | None, as_json: bool) -> int:
    from vf_eval_pipeline.cli.output import line, print_data, reserve_stdout, table
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.targets.resolve import label_of

    if as_json:
        reserve_stdout()
    project = Project(root)
    found = project.discover()
    if as_json:
        evals = [
            {
                "id": definition.eval_id,
                "name": definition.title,
                "target": label_of(definition),
                "source": {"filePath": definition.source_path, "exportName": definition.export_name},
            }
            for definition in found.evals
        ]
        print_data({"evals": evals, "errors": [{"filePath": f.path, "error": f.message} for f in found.failures]})
    else:
        rows = [(d.eval_id, d.name or "", label_of(d), d.source_path or "") for d in found.evals]
        table(("Eval", "Name", "Target", "File"), rows, indent=0)
        for failure in found.failures:
            line(("Error: ", "bold red"), failure.message)
        if not (found.evals or found.failures):
            line(project.no_evals())
    if note := project.not_run():
        line((note, "yellow"))
    return int(bool(found.failures))
