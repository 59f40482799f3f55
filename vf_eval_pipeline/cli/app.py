"""The command group, and how errors become messages and exit codes."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from vf_eval_pipeline.core.version import VERSION

# Each command is `command` in its module.
COMMANDS = {
    "run": ("run", "Run one eval, or all of them."),
    "list": ("listing", "List the project's evals."),
    "init": ("init", "Start a project with an example eval."),
    "ui": ("ui", "Open Dagster's UI, with its daemon."),
    "score": ("score", "Score a stored run's outputs with today's metrics."),
    "compare": ("compare", "Compare two stored runs or report files."),
    "baseline": ("baseline", "Pin or show an eval's baseline."),
    "bisect": ("bisect", "Find the commit behind a regression."),
    "runs": ("runs", "List stored runs."),
    "show": ("show", "Show a stored run, or one example of it."),
    "query": ("query", "Ask the store a question in SQL."),
    "prune": ("prune", "Remove old runs, and compact small files."),
    "export": ("export", "Send a stored run to a platform."),
    "pull": ("pull", "Turn a platform's history into a dataset."),
    "studio": ("studio", "Open Studio, and serve the eval API."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            ctx.fail(f"There is no command {cmd_name!r}. The commands are: {', '.join(COMMANDS)}.")
        command: click.Command = import_module(f"vf_eval_pipeline.cli.{COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, about) for name, (_, about) in COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, message="vf-eval %(version)s")
@click.option("--project", metavar="DIR", help="The project's folder; by default the working directory.")
@click.pass_context
def app(ctx: click.Context, project: str | None) -> None:
    """Find out whether your agent got worse."""
    ctx.obj = project


def main() -> NoReturn:
    # Records are short-lived and hold no cycles, so frequent collections would only cost time.
    gc.set_threshold(100_000, 20, 100)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own holds on to 50 to 150 MB more.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = app.main(prog_name="vf-eval", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    except click.Abort as abort:
        notes = getattr(abort.__cause__, "__notes__", [])
        click.echo(" ".join(["Stopped.", *notes]), err=True)
        code = 130
    except Exception as error:
        code = _report(error)
    gc.freeze()  # Spares the interpreter's exit a walk over every loaded module.
    sys.exit(code or 0)


def _report(error: Exception) -> int:
    from vf_eval_pipeline.cli.output import print_json
    from vf_eval_pipeline.core.errors import EvalError, UsageError
    from vf_eval_pipeline.core.secrets import mask, remember_environment
    from vf_eval_pipeline.core.text import for_a_log

    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        error = UsageError(error.format_message() + (f" See `{context.command_path} --help`." if context else ""))
    if not isinstance(error, EvalError):
        raise error
    remember_environment(os.environ)
    message = mask(str(error))
    if "--json" in sys.argv:
        problem = {"code": error.code, "slug": error.code.lower().replace("_", "-"), "message": message}
        print_json({"success": False, "command": "eval", "error": problem})
    else:
        click.echo(f"{click.style('Error:', fg='red', bold=True)} {for_a_log(message)}", err=True)
    return error.exit_code
