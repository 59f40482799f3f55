"""Where examples come from.

`id=`, `input=`, `reference=` and `metadata=` each take a field's name or a function of the row;
`metadata=` also takes a list of names. Files are read when an eval runs, relative to the project.
"""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Unpack

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.datasets.mapping import Fields
from vf_eval_pipeline.datasets.readers import FrameRows, InlineRows, JsonFile, JsonLinesFile, ParquetFile
from vf_eval_pipeline.datasets.sheets import CsvFile, ExcelFile
from vf_eval_pipeline.datasets.source import Source

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["csv", "dataframe", "inline", "json", "jsonl", "parquet", "tsv", "xlsx"]

FilePath = str | PathLike[str]


def inline(examples: Iterable[Mapping[str, Any] | Example], **fields: Unpack[Fields]) -> Source:
    if isinstance(examples, str | Mapping) or not isinstance(examples, Iterable):
        raise DefinitionError('datasets.inline takes a list of examples, such as [{"id": "q1", "input": "Hi"}].')
    return Source("inline", InlineRows(list(examples)), fields)


def json(path: FilePath, *, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    """An array of examples, or an object that holds one under `examples`."""
    return Source("json", JsonFile(fspath(path), encoding), fields)


def jsonl(path: FilePath, *, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    return Source("jsonl", JsonLinesFile(fspath(path), encoding), fields)


def csv(path: FilePath, *, delimiter: str | None = None, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    """Cells stay text. The delimiter is whichever of `,` `;` tab and `|` splits the header."""
    if delimiter is not None and len(delimiter) != 1:
        raise DefinitionError(f"datasets.csv: delimiter is {delimiter!r}; it must be one character.")
    return Source("csv", CsvFile(fspath(path), encoding, delimiter), fields)


def tsv(path: FilePath, *, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    return csv(path, delimiter="\t", encoding=encoding, **fields)


def xlsx(path: FilePath, *, sheet: str | None = None, **fields: Unpack[Fields]) -> Source:
    """The named sheet, or the first that has the input's column."""
    return Source("xlsx", ExcelFile(fspath(path), sheet=sheet), fields)


def parquet(path: FilePath, **fields: Unpack[Fields]) -> Source:
    return Source("parquet", ParquetFile(fspath(path)), fields)


def dataframe(frame: "pd.DataFrame", **fields: Unpack[Fields]) -> Source:
    if not hasattr(frame, "itertuples"):
        raise DefinitionError(f"datasets.dataframe takes a pandas DataFrame, not {type(frame).__name__}.")
    return Source("dataframe", FrameRows(frame), fields)
