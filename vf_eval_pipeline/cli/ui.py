"""`vf-eval ui`."""

import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import click

from vf_eval_pipeline.cli import flags

_STARTER = Path(__file__).with_name("starter")
_HOST = "127.0.0.1"
_UNREAD_SETTINGS = b"Found a dagster instance configuration value"  # Dagster does read them, from our copy.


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
    environment = {"DAGSTER_DISABLE_TELEMETRY": "1", **os.environ, "VF_EVAL_UI_ADDRESS": f"http://{_HOST}:{port}"}
    if own_home := not environment.get("DAGSTER_HOME"):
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
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _relay_output(hidden=_UNREAD_SETTINGS if own_home else None)
    python = [sys.executable, "-P", "-W", "ignore:Function `dev_command` is superseded"]
    options = ["--host", _HOST, "--port", str(port), "--log-level", "warning", *location]
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], environment)


def _relay_output(hidden: bytes | None) -> None:
    """Passes what Dagster prints through a child, which falls silent at Ctrl-C.

    The terminal interrupts all of Dagster's processes at once, and each would report that the others are gone.
    """
    source, sink = os.pipe()
    if os.fork():
        for stream in (1, 2):
            os.dup2(sink, stream)
        return
    os.close(sink)
    with os.fdopen(source, "rb") as lines:
        with suppress(KeyboardInterrupt, OSError):
            for line in lines:
                if not (hidden and hidden in line):
                    click.echo(line, nl=False, err=True)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        lines.read()
    os._exit(0)
