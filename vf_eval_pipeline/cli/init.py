"""`vf-eval init`."""

from pathlib import Path

import click

from vf_eval_pipeline.cli import flags

_STARTER = Path(__file__).with_name("starter")
_SUFFIX = ".txt"  # Keeps the starter's Python files from being taken for the package's own.


@click.command("init")
@click.argument("folder", metavar="[DIR]", required=False)
@flags.project
def command(folder: str | None, project: str | None) -> int:
    """Add an example agent, dataset and eval to DIR. They run without a key. No file is overwritten."""
    from vf_eval_pipeline.cli.output import line
    from vf_eval_pipeline.reports.output import write_text

    root = Path(folder or project or ".")
    for source in sorted(_STARTER.rglob(f"*{_SUFFIX}")):
        name = source.relative_to(_STARTER).as_posix().removesuffix(_SUFFIX)
        if (root / name).exists():
            line(("kept    ", "yellow"), name)
        else:
            write_text(root / name, source.read_text("utf-8"))
            line(("created ", "green"), name)
    line()
    line(
        "Next: ",
        (f"{f'cd {root} && ' if root != Path() else ''}vf-eval run", "bold"),
        ", then ",
        ("vf-eval ui", "bold"),
    )
    return 0
