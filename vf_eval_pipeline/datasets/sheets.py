"""CSV and Excel files, as people save them: a title may stand above the header, and rows may be empty."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.errors import DatasetError, describe, suggest
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.datasets.mapping import Cells, Fields, SheetCells, find_column, folded
from vf_eval_pipeline.datasets.readers import FileReader, Rows, TextReader

Line = tuple[int, Sequence[Any]]
Columns = Sequence[str] | None
Merged = dict[int, list[tuple[int, int]]]  # By first row: the column's index and the last row.
Formulas = dict[int, list[tuple[int, str]]]  # By row: the column's index and the cell's name.

_HEADER_WITHIN = 30
_CONTROL = re.compile("_x(00[01][0-9A-F])_")  # How a workbook spells a carriage return and its like.
_PADDING = re.compile("[_*].")  # In a number's format, as is the next.
_LITERAL = re.compile(r'"[^"]*"|\\.')
_QUOTED_WHOLE = re.compile(r'"((?:[^"]|"")*+)"')


def _filled(cells: Sequence[Any]) -> list[str]:
    return [name for cell in cells if (name := str(cell).strip())]


def _header(lines: Sequence[Line], fields: Fields) -> tuple[bool, int]:
    """Whether a line has the columns that the eval names, and the header's index.

    Only a title is passed over on the way: lines that are narrower than the header, or end in an empty line.
    With no such line, a title has one cell, or an empty line sets it apart from a wider one.
    """
    wanted = [
        name for role, name in {"input": "input", **fields}.items() if isinstance(name, str) and role != "metadata"
    ]
    rows = [_filled(cells) for _, cells in lines]
    for index, names in enumerate(rows):
        named = wanted and all(find_column(name, names) is not None for name in wanted)
        if named and (all(len(above) < len(names) for above in rows[:index]) or not rows[index - 1]):
            return True, index
    filled = [index for index, names in enumerate(rows) if names]
    for index, below in zip(filled, filled[1:] + filled[-1:], strict=True):
        set_apart = below > index + 1 and len(rows[below]) > len(rows[index])
        if len(rows[index]) > 1 and not set_apart:
            return False, index
    return False, filled[0] if filled else 0


def _table(name: str, lines: Iterable[Line], columns: Columns, *, ragged: bool) -> Rows:
    """Rows under `columns`, or else under the first line."""
    rest = iter(lines)
    number, cells = (0, columns) if columns else next(rest, (0, ()))
    places: dict[str, int] = {}
    for index, cell in enumerate(cells):
        if (title := str(cell).strip()) and places.setdefault(title, index) != index:
            raise DatasetError(
                f'{name}:{number}: two columns are named "{title}". Rename one of them, '
                "or if the file has no header, name its columns with columns=[...]."
            )
    width = max(places.values(), default=-1) + 1
    kind, named_by = (Cells, "columns=") if columns else (SheetCells, "the header")
    unchecked, header = columns, None if columns or width < 2 else cells
    for number, cells in rest:
        if not any(map(str.strip, map(str, cells))):
            continue
        if unchecked and [*map(folded, _filled(cells))] == [*map(folded, unchecked)]:
            raise DatasetError(f"{name}:{number}: the file has a header. Leave out columns=.")
        if cells == header:
            raise DatasetError(f"{name}:{number}: the header is repeated here. Remove the row.")
        unchecked = None
        if (ragged and len(cells) < width) or ((ragged or columns) and len(cells) > width and _filled(cells[width:])):
            raise DatasetError(
                f"{name}:{number}: the row has {count(len(cells), 'cell')} and {named_by} has {width}. "
                "Put quotes around a cell that holds the delimiter, and keep empty cells in place."
            )
        yield number, kind({title: cells[index] if index < len(cells) else "" for title, index in places.items()})


@dataclass
class CsvFile(TextReader):
    delimiter: str | None = None
    columns: Columns = None

    def rows(self, base: Path, fields: Fields) -> Rows:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_EXAMPLE_BYTES))
        with self.open(base, newline="") as text:
            lines = self.lines(text)
            top = list(islice(lines, _HEADER_WITHIN))
            layouts = (self._layout(top, delimiter, fields) for delimiter in self.delimiter or ",;\t|")
            (*_, width), delimiter, start = max(layouts, key=lambda layout: layout[0])
            body = chain(top[start - 1 :], lines)
            if delimiter == "\t":
                split = _tab_separated(body, start, width)
            else:
                # Whoever types "id, input" also types that space in the rows. Elsewhere a leading space is text.
                spaced = not self.columns and any(f"{delimiter} " in header for header in top[start - 1 : start])
                split = self._split(body, delimiter, start, spaced=spaced)
            yield from _table(self.path, split, self.columns, ragged=True)

    def _layout(self, top: list[str], delimiter: str, fields: Fields) -> tuple[tuple[int, ...], str, int]:
        """How well the delimiter fits, ending with the table's width; the delimiter; and the table's first line."""
        sample: list[Line] = []
        with suppress(DatasetError):
            sample.extend(self._split(top, delimiter, strict=False))
        if not sample:
            return (0,), delimiter, 1
        named, index = (False, 0) if self.columns else _header(sample, fields)
        width = len(self.columns or sample[index][1])
        # A delimiter that only occurs inside cells gives rows of uneven width.
        even = sum(len(cells) == width > 1 for _, cells in sample[index:])
        return (named, even, width), delimiter, sample[index][0]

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


def _tab_separated(lines: Iterator[str], number: int, width: int) -> Iterator[Line]:
    """A row for each line, with quotes as text. Only a cell that is quoted whole may hold a tab or a line break."""
    ahead: deque[str] = deque()

    def is_row(line: str) -> bool:
        return width > 1 and line.count("\t") == width - 1 and not line.startswith("\t")

    def remembered() -> Iterator[str]:
        for line in lines:
            ahead.append(line)
            yield line

    def continued(line: str) -> Iterator[str]:
        """The line and those after it, up to one that is as much a row as this one."""
        yield line
        for later in chain(ahead, remembered()):
            if is_row(line) and is_row(later):
                return
            yield later

    while line := ahead.popleft() if ahead else next(lines, ""):
        cells, taken = line.rstrip("\r\n").split("\t"), 1
        if line.startswith('"') or '\t"' in line:
            reader = csv.reader(continued(line), delimiter="\t", strict=True)
            try:
                quoted = next(reader)
            except csv.Error:
                quoted = []
            if len(quoted) >= min(width, len(cells)):
                cells, taken = quoted, reader.line_num
            else:
                cells = [whole[1].replace('""', '"') if (whole := _QUOTED_WHOLE.fullmatch(c)) else c for c in cells]
        yield number, cells
        number += taken
        for _ in range(taken - 1):
            ahead.popleft()


@dataclass
class ExcelFile(FileReader):
    sheet: str | None = None
    columns: Columns = None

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
            sheet, index = self._start(sheets, fields)
            merged, uncalculated = _beyond_values(sheet)
            lines = _unmerged(islice(_lines(sheet), index, None), merged)
            yield from _table(self.path, self._calculated(lines, uncalculated, fields), self.columns, ragged=False)

    def _calculated(self, lines: Iterator[Line], formulas: Formulas, fields: Fields) -> Iterator[Line]:
        """Refuses a formula with no value in a column that the eval may read, since it would pass for an empty cell."""
        given: list[Any] = [
            *{"id": "id", "input": "input", "reference": "reference", "": "metadata", **fields}.values()
        ]
        read = [name for field in given for name in (field if isinstance(field, list | tuple) else [field])]
        titles: Sequence[Any] = self.columns or ()
        for number, cells in lines:
            titles = titles or cells
            for column, place in formulas.get(number, ()):
                title = str(titles[column]) if column < len(titles) else ""
                if title and any(
                    callable(name) or folded(name) in map(folded, (title, title.split(".")[0])) for name in read
                ):
                    raise DatasetError(
                        f"{self.path}, row {number}: the formula in {place} has no saved value. "
                        "Open the workbook in a spreadsheet program and save it, or write the value."
                    )
            yield number, cells

    def _start(self, sheets: list[Any], fields: Fields) -> tuple[Any, int]:
        """The first sheet with the columns that the eval names, or else with anything; and its table's first line."""
        filled = []
        for sheet in sheets:
            top = list(islice(_lines(sheet), _HEADER_WITHIN))
            named, index = (False, 0) if self.columns else _header(top, fields)
            if named:
                return sheet, index
            if any(_filled(cells) for _, cells in top):
                filled.append((sheet, index))
        return filled[0] if filled else (sheets[0], 0)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs save a wrong size, which would cut rows off.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, plain([_cell(cell) for cell in cells])


def _beyond_values(sheet: Any) -> tuple[Merged, Formulas]:
    """Merged cells and formulas that were never calculated. Streaming, openpyxl gives both as empty cells."""
    from xml.etree.ElementTree import iterparse

    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    merged: Merged = {}
    formulas: Formulas = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            space, _, tag = element.tag.rpartition("}")
            if tag == "mergeCell":
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                if left and top and bottom:
                    merged.setdefault(top, []).append((left - 1, bottom))
            elif tag == "c" and element.find(f"{space}}}f") is not None:
                if element.get("t", "n") == "n" and not element.findtext(f"{space}}}v") and (place := element.get("r")):
                    row, column = coordinate_to_tuple(place)
                    formulas.setdefault(row, []).append((column - 1, place))
            elif tag == "row":
                element.clear()
    return merged, formulas


def _unmerged(lines: Iterable[Line], merged: Merged) -> Iterator[Line]:
    """A cell that spans several rows holds for each of them that has anything else."""
    spanning: dict[int, tuple[int, Any]] = {}
    for number, cells in lines:
        spanning = {column: span for column, span in spanning.items() if number <= span[0]}
        if spanning and _filled(cells):
            cells = [*cells, *[""] * (max(spanning) + 1 - len(cells))]
            for column, (_, value) in spanning.items():
                cells[column] = value
        spanning |= {column: (last, cells[column]) for column, last in merged.get(number, ()) if column < len(cells)}
        yield number, cells


def _cell(cell: Any) -> Any:
    value = cell.value
    if type(value) in (int, float):
        return _shown(value, cell.number_format)
    if isinstance(value, str):
        return _CONTROL.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return "" if value is None else value


def _shown(number: float, form: str) -> float | str:
    """A number, or its text where the format changes what a reader takes it for: `50%`, `00501`."""
    if "%" in (form := _PADDING.sub("", form)):
        times = 100 if "%" in _LITERAL.sub("", form) else 1
        return f"{(Decimal(f'{number:.15g}') * times).normalize():f}%"
    padded = len(form) > 1 and not form.strip("0") and number >= 0 and number % 1 == 0
    return str(int(number)).zfill(len(form)) if padded else number
