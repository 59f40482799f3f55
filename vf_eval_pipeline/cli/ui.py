"""`vf-eval ui`."""

import os
import signal
import socket
import sys
from pathlib import Path

import click

from vf_eval_pipeline.cli import flags

_STARTER = Path(__file__).with_name("starter")
_HOST = "127.0.0.1"


@click.command("ui")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@flags.project
def command(port: int, project: str | None) -> None:
    """Start Dagster's webserver and daemon on this machine. Their history is kept in .veryfront/dagster."""
    from vf_eval_pipeline.core.errors import EvalError
    from vf_eval_pipeline.project import Project
    from vf_eval_pipeline.reports.output import write_text

    loaded = Project(project)
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise EvalError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose one with --port."
        ) from error
    os.chdir(loaded.root)
    environment = {"VF_EVAL_DAGSTER_URL": f"http://{_HOST}:{port}", "DAGSTER_DISABLE_TELEMETRY": "1", **os.environ}
    if not environment.get("DAGSTER_HOME"):
        # With DAGSTER_HOME set, Dagster reads only the settings file there.
        home, settings = loaded.root / ".veryfront" / "dagster", Path("dagster.yaml")
        write_text(
            home / "dagster.yaml", (settings if settings.exists() else _STARTER / "dagster.yaml.txt").read_text("utf-8")
        )
        loaded.keep_out_of_git()
        environment["DAGSTER_HOME"] = str(home)
    workspace = Path("workspace.yaml")
    location = ["-w", str(workspace)] if workspace.exists() else ["-m", "vf_eval_pipeline.definitions"]
    click.echo(f"Starting Dagster at http://{_HOST}:{port}. Ctrl-C stops it.")
    # A shell ignores SIGINT for a background job, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    quiet = ["-W", "ignore:Function `dev_command` is superseded"]
    arguments = [sys.executable, "-P", *quiet, "-m", "dagster", "dev", "--host", _HOST, "--port", str(port), *location]
    os.execve(sys.executable, arguments, environment)
