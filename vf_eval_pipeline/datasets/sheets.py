"""CSV and Excel files, as people save them: a title may stand above the header, and rows may be empty."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.errors import DatasetError, describe, suggest
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES
from vf_eval_pipeline.datasets.mapping import Cells, Fields, find_column
from vf_eval_pipeline.datasets.readers import FileReader, Rows, TextReader

Line = tuple[int, Sequence[Any]]

_HEADER_WITHIN = 30


def _filled(cells: Sequence[Any]) -> list[str]:
    return [name for cell in cells if (name := str(cell).strip())]


def _header(lines: list[Line], fields: Fields) -> tuple[tuple[int, int], int]:
    """How well the best line fits as the header, and its index.

    The header is the first line that has the most of the wanted columns. Where functions hide which
    are wanted, it is the first line as wide as the widest.
    """
    named = [
        {"id": "id", "input": "input", "reference": "reference", **fields}.get(role) for role in Fields.__annotations__
    ]
    wanted = [name for name in named if isinstance(name, str)]
    fits = []
    for _, cells in lines:
        names = _filled(cells)
        fits.append((sum(find_column(name, names) is not None for name in wanted), len(names)))
    if not fits:
        return (0, 0), 0
    most = max(fits)[0]
    best = next(fit for fit in fits if fit[0] == most) if most else max(fits)
    if not most and best[1] > 1:
        best = next(fit for fit in fits if fit[1] > 1 and 2 * fit[1] > best[1])
    return best, fits.index(best)


def _table(name: str, lines: Iterable[Line], *, ragged: bool) -> Rows:
    """Rows under the header, which is the first line."""
    rest = iter(lines)
    number, cells = next(rest, (0, ()))
    columns = [(index, title) for index, cell in enumerate(cells) if (title := str(cell).strip())]
    titles = [title for _, title in columns]
    if repeated := next((title for title in titles if titles.count(title) > 1), None):
        raise DatasetError(f'{name}:{number}: two columns are named "{repeated}". Rename one of them.')
    width = columns[-1][0] + 1 if columns else 0
    for number, cells in rest:
        if not any(map(str.strip, map(str, cells))):
            continue
        if ragged and (len(cells) < width or _filled(cells[width:])):
            raise DatasetError(
                f"{name}:{number}: the row has {len(cells)} cells and the header has {width}. "
                "Put quotes around a cell that holds the delimiter, and keep empty cells in place."
            )
        yield number, Cells({title: cells[index] if index < len(cells) else "" for index, title in columns})


@dataclass
class CsvFile(TextReader):
    delimiter: str | None = None

    def rows(self, base: Path, fields: Fields) -> Rows:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_EXAMPLE_BYTES))
        with self.open(base, newline="") as text:
            lines = self.lines(text)
            top = list(islice(lines, _HEADER_WITHIN))
            options = []
            for delimiter in self.delimiter or ",;\t|":
                sample: list[Line] = []
                with suppress(DatasetError):
                    sample.extend(self._split(top, delimiter, strict=False))
                fit, index = _header(sample, fields)
                # A delimiter that only occurs inside cells gives rows of uneven width.
                even = sum(len(cells) == len(sample[index][1]) > 1 for _, cells in sample[index:])
                options.append(((fit[0], even, fit[1]), delimiter, sample[index][0] if sample else 1))
            _, delimiter, start = max(options, key=lambda option: option[0])
            # Whoever types "id, input" also types that space in the rows. Elsewhere a leading space is text.
            spaced = any(f"{delimiter} " in header for header in top[start - 1 : start])
            body = self._split(chain(top[start - 1 :], lines), delimiter, start, spaced=spaced)
            yield from _table(self.path, body, ragged=True)

    def _split(
        self, lines: Iterable[str], delimiter: str, first: int = 1, strict: bool = True, spaced: bool = False
    ) -> Iterator[Line]:
        reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=spaced)
        number = first
        try:
            for cells in reader:
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            raise DatasetError(
                f"{self.path}:{number}: cannot split the row: {error}. "
                'Close each quote, and write "" for one inside a cell.'
            ) from error


@dataclass
class ExcelFile(FileReader):
    sheet: str | None = None

    def rows(self, base: Path, fields: Fields) -> Rows:
        from openpyxl import load_workbook

        file = self.file(base)
        try:
            book = load_workbook(file, read_only=True, data_only=True)
        except Exception as error:
            raise DatasetError(f"{self.path}: cannot read it as an .xlsx workbook: {describe(error)}") from error
        with closing(book):
            if self.sheet is not None and self.sheet not in book.sheetnames:
                raise DatasetError(
                    f'{self.path}: there is no sheet "{self.sheet}". {suggest(self.sheet, book.sheetnames)}'
                )
            sheets = [book[self.sheet]] if self.sheet else book.worksheets
            found = [(_header(list(islice(_lines(s), _HEADER_WITHIN)), fields), s) for s in sheets]
            (_, index), sheet = max(found, key=lambda option: (option[0][0][0], option[0][0][1] > 0))
            yield from _table(self.path, islice(_lines(sheet), index, None), ragged=False)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs save a wrong size, which would cut rows off.
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, plain([_cell(cell) for cell in cells])


def _cell(value: Any) -> Any:
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return "" if value is None else value
