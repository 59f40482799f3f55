"""A progress bar on standard error, and a word on resuming after Ctrl-C."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from vf_eval_pipeline.core.errors import resume_hint
from vf_eval_pipeline.core.text import count, printable
from vf_eval_pipeline.stages.launch import Progress


@contextmanager
def showing(*progresses: Progress, hint: str | None = None) -> Iterator[None]:
    """Draws a bar for each, if someone is watching. `hint` replaces the usual advice on resuming."""
    try:
        with _bars(progresses) if sys.stderr.isatty() else nullcontext():
            yield
    except KeyboardInterrupt as interrupt:
        if run := next((progress.run for progress in progresses if progress.run), None):
            interrupt.add_note(hint or resume_hint(run.eval_id, run.run_id))
        raise


def _bars(progresses: tuple[Progress, ...]) -> AbstractContextManager[object]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    from vf_eval_pipeline.cli.output import console

    def draw() -> Table:
        grid = Table.grid(padding=(0, 1))
        for progress in progresses:
            name = " ".join(filter(None, [progress.run.eval_id, progress.run.model])) if progress.run else ""
            grid.add_row(
                Text(printable(f"{progress.stage} {name}")),
                ProgressBar(progress.total or None, progress.done, width=30),
                Text(f"{progress.done:,}/{progress.total:,}" if progress.total else ""),
                Text(count(progress.errors, "error") if progress.errors else "", "red"),
            )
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
