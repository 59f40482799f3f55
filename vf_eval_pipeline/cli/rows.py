"""A query's rows as a table, as CSV or as JSON."""

import csv
import re
import sys
from datetime import datetime
from decimal import Decimal
from io import StringIO
from itertools import chain, islice
from typing import Any

import msgspec

from vf_eval_pipeline.cli.output import console, line, table
from vf_eval_pipeline.core.text import count, preview, printable
from vf_eval_pipeline.store.query import Rows

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CELL_WIDTH = 80
_NARROWEST = 16
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def _text(value: Any) -> str:
    return _encode(value).decode() if isinstance(value, bool | list | tuple | dict) else str(value)


def _shown(value: Any, width: int) -> str:
    if isinstance(value, float):
        return f"{value:.2f}".removesuffix(".00") if 100 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "NULL" if value is None else preview(_text(value), width)


def print_table(rows: Rows, limit: int) -> None:
    """Where the columns do not fit side by side, each row becomes a list."""
    values = list(islice(chain.from_iterable(rows.batches), limit + 1))
    more, values = len(values) > limit, values[:limit]
    width = max(_CELL_WIDTH, console().width // len(rows.names))
    cells = [[(_shown(value, width), "dim" if value is None else "") for value in row] for row in values]
    columns = zip(rows.names, *([text for text, _ in row] for row in cells), strict=True)
    # Text may wrap at spaces, but an id or a number that is cut in two cannot be copied.
    needed = sum(2 + max(min(len(t), _NARROWEST) if " " in t else len(t) for t in column) for column in columns)
    if needed <= console().width + 2 or len(rows.names) == 1:
        numeric = [n for n in range(len(rows.names)) if any(type(row[n]) in (int, float, Decimal) for row in values)]
        table(rows.names, cells, numeric, indent=0)
    else:
        for number, row in enumerate(cells, 1):
            line((f"Row {number}", "bold"))
            table(None, [((name, "dim"), cell) for name, cell in zip(rows.names, row, strict=True)])
    note = f"The first {limit:,} rows. For more, use --max-rows or --format csv." if more else count(len(values), "row")
    line((note, "dim"))


def _cell(value: Any) -> str:
    """A spreadsheet would run text that starts like a formula, and a terminal would obey control characters."""
    if not isinstance(value, str):
        return "" if value is None else printable(_text(value))
    text = "\r\n".join(map(printable, value.split("\r\n")))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def print_csv(rows: Rows) -> None:
    for batch in chain([[tuple(rows.names)]], rows.batches):
        text = StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in batch)
        sys.stdout.buffer.write(text.getvalue().encode())
    sys.stdout.buffer.flush()


def print_objects(rows: Rows) -> None:
    """An array, with one object on each line."""
    before = b"["
    for batch in rows.batches:
        objects = (_encode(dict(zip(rows.names, row, strict=True))) for row in batch)
        sys.stdout.buffer.write(before + b",\n".join(objects))
        before = b",\n"
    sys.stdout.buffer.write(b"[]\n" if before == b"[" else b"]\n")
    sys.stdout.buffer.flush()
