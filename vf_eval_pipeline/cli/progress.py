"""A progress bar on standard error, and a word on resuming after Ctrl-C."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from vf_eval_pipeline.core.text import count, printable
from vf_eval_pipeline.engine.command import Command

_MOST_BARS = 12


@contextmanager
def showing(command: Command) -> Iterator[None]:
    """Draws a bar for each run that is under way, if someone is watching."""
    try:
        with _bars(command) if sys.stderr.isatty() else nullcontext():
            yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(command.resume_hint())
        raise


def _bars(command: Command) -> AbstractContextManager[object]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    from vf_eval_pipeline.cli.output import console

    def draw() -> Table:
        grid = Table.grid(padding=(0, 1))
        under_way = [progress for progress in list(command.progress) if progress.stage != "Done"]
        for progress in under_way[:_MOST_BARS]:
            run = progress.run
            stage = "Following up" if run.role == "follow-up" else progress.stage
            stage = f"Calling {run.provenance['git']['sha'][:7]} of" if run.origin == "probe" else stage
            grid.add_row(
                Text(printable(" ".join(filter(None, [stage, run.eval_id, run.model])))),
                ProgressBar(progress.total or None, progress.done, width=20),
                Text(f"{progress.done:,}/{progress.total:,}" if progress.total else "", justify="right"),
                Text(f"{progress.passed:,} passed" if progress.done else "", "green", justify="right"),
                Text(f"{progress.failed:,} failed" if progress.failed else "", "red"),
                Text(f"({count(progress.errors, 'error')})" if progress.errors else "", "red"),
            )
        if len(under_way) > _MOST_BARS:
            grid.add_row(Text(f"and {len(under_way) - _MOST_BARS:,} more", "dim"))
        return grid

    # On one terminal, results must pass through the bar's console, or they would be drawn over.
    shared = sys.stdout.isatty()
    return Live(
        console=console() if shared else Console(stderr=True),
        get_renderable=draw,
        refresh_per_second=8,
        transient=True,
        redirect_stdout=shared,
    )
