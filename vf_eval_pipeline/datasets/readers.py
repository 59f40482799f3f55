"""Readers of rows. Each numbers its rows, and can say where a number lies."""

import codecs
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from vf_eval_pipeline.core.errors import DatasetError, describe
from vf_eval_pipeline.core.jsonio import parse, plain
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES, MAX_JSON_FILE_BYTES, MIB
from vf_eval_pipeline.datasets.mapping import Cells, Fields

Rows = Iterator[tuple[int, Any]]


class Reader(ABC):
    path: str | None
    unit = "row"

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def rows(self, base: Path, fields: Fields) -> Rows: ...

    def locate(self, base: Path, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def place(self, base: Path, number: int) -> str:
        return f"by {self.unit} {number}"


@dataclass
class InlineRows(Reader):
    items: list[Any]
    path = None
    name = "The inline dataset"
    unit = "example"

    def rows(self, base: Path, fields: Fields) -> Rows:
        return enumerate(self.items, 1)


@dataclass(eq=False)
class FrameRows(Reader):
    frame: Any
    path = None
    name = "The DataFrame"

    def rows(self, base: Path, fields: Fields) -> Rows:
        frame = self.frame if self.frame.index.name is None else self.frame.reset_index()
        columns = [str(name) for name in frame.columns]
        cells = frame.astype(object).where(frame.notna(), None)
        for number, values in enumerate(cells.itertuples(index=False, name=None), 1):
            yield number, Cells(zip(columns, plain(values), strict=True))


@dataclass
class FileReader(Reader):
    path: str
    encoding: str = "utf-8"

    @property
    def name(self) -> str:
        return self.path

    def file(self, base: Path) -> Path:
        file = base / Path(self.path).expanduser()
        if not file.exists():
            raise DatasetError(f"{self.path}: no such dataset file. A relative path starts at {base.resolve()}.")
        return file


class TextReader(FileReader):
    def line(self, base: Path, number: int) -> int:
        return number

    def locate(self, base: Path, number: int) -> str:
        return f"{self.path}:{self.line(base, number)}"

    def place(self, base: Path, number: int) -> str:
        return f"on line {self.line(base, number)}"

    @contextmanager
    def open(self, base: Path, newline: str | None = None) -> Iterator[TextIO]:
        try:
            codec = codecs.lookup(self.encoding).name
        except LookupError:
            raise DatasetError(f'{self.path}: there is no encoding "{self.encoding}".') from None
        try:
            with self.file(base).open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline=newline) as text:
                yield text
        except UnicodeError as error:
            raise DatasetError(
                f"{self.path}: the file is not {self.encoding} text. Save it as UTF-8, or name its encoding, "
                'as in encoding="cp1252" or encoding="utf-16".'
            ) from error
        except OSError as error:
            raise DatasetError(f"{self.path}: cannot read the file: {error.strerror}.") from error

    def lines(self, text: TextIO) -> Iterator[str]:
        for number, line in enumerate(iter(partial(text.readline, MAX_EXAMPLE_BYTES + 1), ""), 1):
            if len(line) > MAX_EXAMPLE_BYTES:
                raise DatasetError(
                    f"{self.path}:{number}: the line is longer than the limit of {MAX_EXAMPLE_BYTES // MIB} MiB."
                )
            yield line


def _why(error: Exception) -> str:
    return f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else str(error)


class JsonLinesFile(TextReader):
    def rows(self, base: Path, fields: Fields) -> Rows:
        with self.open(base) as text:
            for number, line in enumerate(self.lines(text), 1):
                if line.isspace():
                    continue
                try:
                    row = parse(line)
                except ValueError as error:
                    whole = line.strip() in ("[", "{")
                    hint = "Read a whole-file array with datasets.json." if whole else "Write one object a line."
                    raise DatasetError(f"{self.path}:{number}: not valid JSON: {_why(error)}. {hint}") from error
                yield number, row


class JsonFile(TextReader):
    _SEPARATOR = re.compile(r"[\s,]*")

    def _text(self, base: Path) -> str:
        if self.file(base).stat().st_size > MAX_JSON_FILE_BYTES:
            raise DatasetError(
                f"{self.path}: a JSON file is read whole, up to {MAX_JSON_FILE_BYTES // MIB} MiB. Use JSONL."
            )
        with self.open(base) as text:
            return text.read()

    def rows(self, base: Path, fields: Fields) -> Rows:
        try:
            document = parse(self._text(base).rstrip() or "[]")
        except ValueError as error:
            where = f"{self.path}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else self.path
            hint = " Read one object a line with datasets.jsonl." if "Extra data" in str(error) else ""
            raise DatasetError(f"{where}: not valid JSON: {_why(error)}.{hint}") from error
        items = document.get("examples") if isinstance(document, dict) else document
        if not isinstance(items, list):
            raise DatasetError(f'{self.path}: expected an array of examples, or {{"examples": [...]}}.')
        return enumerate(items, 1)

    def line(self, base: Path, number: int) -> int:
        """Walks the text again, which only an error needs."""
        text = self._text(base)
        opening = re.search(r'\A\s*\[|"examples"\s*:\s*\[', text)
        start = end = opening.end() if opening else 0
        for _ in range(number):
            start = end + len(gap[0] if (gap := self._SEPARATOR.match(text, end)) else "")
            end = json.JSONDecoder().raw_decode(text, start)[1]
        return text.count("\n", 0, start) + 1


class ParquetFile(FileReader):
    def rows(self, base: Path, fields: Fields) -> Rows:
        import pyarrow as pa
        import pyarrow.parquet as pq

        root = self.file(base)
        try:
            files = sorted(root.rglob("*.parquet")) if root.is_dir() else [root]
            batches = (batch for file in files for batch in pq.ParquetFile(file).iter_batches(256))
            rows = (row for batch in batches for row in plain(batch.to_pylist(maps_as_pydicts="strict")))
            yield from enumerate(map(Cells, rows), 1)
        except (pa.ArrowException, OSError) as error:
            raise DatasetError(f"{self.path}: cannot read it as Parquet: {describe(error)}") from error
