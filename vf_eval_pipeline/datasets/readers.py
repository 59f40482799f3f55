"""Readers of rows. Each numbers its rows, and can say where a number lies."""

import codecs
import gzip
import json
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from vf_eval_pipeline.core.errors import DatasetError, describe, some_of
from vf_eval_pipeline.core.jsonio import parse, plain
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES, MAX_JSON_FILE_BYTES, MIB
from vf_eval_pipeline.datasets.json_text import RepeatedKeyError, parse_unique
from vf_eval_pipeline.datasets.mapping import Cells, Fields, nested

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
        narrow = {name: str for name, kind in frame.dtypes.items() if kind.kind == "f" and kind.itemsize < 8}
        # Widened as it is, a 32-bit 2.7 would become 2.700000047683716.
        wide = frame.astype(dict.fromkeys(narrow, "float32")).astype(narrow).astype(dict.fromkeys(narrow, float))
        cells = wide.astype(object).where(frame.notna(), None)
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
            file, codec = self.file(base), "utf-8-sig" if codec == "utf-8" else codec
            opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
            with opener(file, "rt", encoding=codec, newline=newline) as text:
                yield text
        except UnicodeError as error:
            raise DatasetError(
                f"{self.path}: the file is not {self.encoding} text. Save it as UTF-8, or name its encoding, "
                'as in encoding="cp1252" or encoding="utf-16".'
            ) from error
        except (OSError, EOFError, zlib.error) as error:
            why = getattr(error, "strerror", None) or error
            raise DatasetError(f"{self.path}: cannot read the file: {why}.") from error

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
                    row = parse_unique(line)
                except RepeatedKeyError as error:
                    raise DatasetError(f"{self.path}:{number}: {error}") from error
                except ValueError as error:
                    whole = line.strip() in ("[", "{")
                    hint = "Read a whole-file array with datasets.json." if whole else "Write one object a line."
                    raise DatasetError(f"{self.path}:{number}: not valid JSON: {_why(error)}. {hint}") from error
                yield number, row


@dataclass
class DocumentFile(TextReader):
    """A file that is read whole, and has an array of examples at its top or under `key`."""

    key: str | None = None

    def text(self, base: Path, limit: int) -> str:
        with self.open(base) as file:
            if self.file(base).stat().st_size <= limit and len(text := file.read(limit + 1)) <= limit:
                return text
        raise DatasetError(f"{self.path}: the file is read whole, up to {limit // MIB} MiB. Use JSONL.")

    def array(self, document: Any) -> tuple[str | None, list[Any]]:
        """Where the examples are, and the examples. With no `key`, they are under `examples`, or the only array."""
        if isinstance(document, list) and self.key is None:
            return None, document
        if not isinstance(document, dict):
            wanted = f'an object with the key "{self.key}"' if self.key else "an array of examples"
            raise DatasetError(f"{self.path}: expected {wanted}.")
        arrays = [key for key, value in document.items() if isinstance(value, list)]
        key = self.key or (arrays[0] if len(arrays) == 1 and "examples" not in document else "examples")
        if not isinstance(items := document[key] if key in document else nested(document, key), list):
            raise DatasetError(
                f'{self.path}: there is no array under "{key}"; the keys are {some_of(list(document)) or "none"}. '
                'Name the one that has the examples with key="...".'
            )
        return key, items


class YamlFile(DocumentFile):
    _LARGEST = 32 * MIB  # Parsed, it takes about fifty times that.

    def rows(self, base: Path, fields: Fields) -> Rows:
        from vf_eval_pipeline.datasets.yaml_file import Document

        document = Document(self.path, self.text(base, self._LARGEST))
        levels = (self.key or "").count(".") + 1
        return document.rows(self.array(document.outline(document.root, levels))[1] if document.root else [])


class JsonFile(DocumentFile):
    _GAP = re.compile(r"[\s,:]*")

    def rows(self, base: Path, fields: Fields) -> Rows:
        try:
            document = parse_unique(self.text(base, MAX_JSON_FILE_BYTES).rstrip() or "[]")
        except RepeatedKeyError as error:
            where = f"{self.path}:{error.lineno}" if error.lineno else self.path
            raise DatasetError(f"{where}: {error}") from error
        except ValueError as error:
            where = f"{self.path}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else self.path
            hint = " Read one object a line with datasets.jsonl." if "Extra data" in str(error) else ""
            raise DatasetError(f"{where}: not valid JSON: {_why(error)}.{hint}") from error
        return enumerate(self.array(document)[1], 1)

    def line(self, base: Path, number: int) -> int:
        """Walks the text again, which only an error needs."""
        text = self.text(base, MAX_JSON_FILE_BYTES)
        key = self.array(document := parse(text))[0]
        start = len(text) - len(text.lstrip())
        for step in [] if key is None else [key] if key in document else key.split("."):
            members = self._parts(text, start)
            start = {name: at for (name, _), (_, at) in zip(members, members, strict=True)}[step]
        _, start = next(islice(self._parts(text, start), number - 1, None))
        return text.count("\n", 0, start) + 1

    def _parts(self, text: str, opening: int) -> Iterator[tuple[Any, int]]:
        """Each item, or each key and each value, of what opens there, with its position."""
        end, read = opening + 1, json.JSONDecoder().raw_decode
        while (gap := self._GAP.match(text, end)) and text[gap.end()] not in "]}":
            value, end = read(text, gap.end())
            yield value, gap.end()


def _widened(batch: Any) -> Any:
    """32-bit columns go through their digits, or 2.7 would become 2.700000047683716."""
    import pyarrow as pa

    columns = [c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in batch.columns]
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


class ParquetFile(FileReader):
    def rows(self, base: Path, fields: Fields) -> Rows:
        import pyarrow as pa
        import pyarrow.parquet as pq

        root = self.file(base)
        try:
            files = sorted(root.rglob("*.parquet")) if root.is_dir() else [root]
            batches = (batch for file in files for batch in pq.ParquetFile(file).iter_batches(256))
            rows = (row for batch in batches for row in plain(_widened(batch).to_pylist(maps_as_pydicts="strict")))
            yield from enumerate(map(Cells, rows), 1)
        except (pa.ArrowException, OSError) as error:
            raise DatasetError(f"{self.path}: cannot read it as Parquet: {describe(error)}") from error
