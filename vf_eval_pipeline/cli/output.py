"""Standard output: JSON for programs, tables for people. Users' text is never read as markup."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO

from vf_eval_pipeline.core.text import for_a_log

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Cell = str | tuple[str, str]  # Text, or text and its style.


@cache
def _json_stream() -> BinaryIO:
    sys.stdout.flush()
    return os.fdopen(os.dup(1), "wb")


def reserve_stdout() -> None:
    """From now on only `print_json` reaches standard output; whatever else is printed goes to standard error."""
    _json_stream()
    os.dup2(2, 1)


def print_json(document: Any) -> None:
    from vf_eval_pipeline.reports.wire import json_chunks

    stream = _json_stream()
    stream.writelines(json_chunks(document))
    stream.write(b"\n")
    stream.flush()


def print_data(data: Any) -> None:
    print_json({"success": True, "command": "eval", "data": data})


@cache
def console() -> "Console":
    from rich.console import Console

    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")
    # A log has no width, and wrapping would only break its lines.
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200)


def _text(*cells: Cell) -> "Text":
    from rich.text import Text

    return Text.assemble(*(for_a_log(c) if isinstance(c, str) else (for_a_log(c[0]), c[1]) for c in cells))


def line(*cells: Cell) -> None:
    console().print(_text(*cells), soft_wrap=True)


def table(
    head: Sequence[str] | None, rows: Iterable[Sequence[Cell]], numeric: Sequence[int] = (), indent: int = 2
) -> None:
    from rich.padding import Padding
    from rich.segment import Segment, Segments
    from rich.table import Table

    body = list(rows)
    if not body:
        return
    grid = Table(box=None, show_header=head is not None, header_style="dim", pad_edge=False)
    for column, title in enumerate(head or [""] * len(body[0])):
        grid.add_column(_text(title), justify="right" if column in numeric else "left", overflow="fold")
    for row in body:
        grid.add_row(*map(_text, row))
    lines = console().render_lines(Padding(grid, (0, 0, 0, indent), expand=False), pad=False)
    console().print(Segments([part for parts in lines for part in (*_trimmed(parts), Segment.line())]), end="")


def _trimmed(parts: list[Any]) -> list[Any]:
    while parts and not parts[-1].text.strip():
        parts = parts[:-1]
    return [*parts[:-1], parts[-1]._replace(text=parts[-1].text.rstrip())] if parts else []


def shown_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative
