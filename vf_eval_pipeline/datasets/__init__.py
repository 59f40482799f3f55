"""Where examples come from.

`id=`, `input=`, `reference=` and `metadata=` each take a field's name or a function of the row;
`metadata=` also takes a list of names. Files are read when an eval runs, relative to the project.
"""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Unpack

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.factory import require
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.datasets.mapping import Fields
from vf_eval_pipeline.datasets.readers import FrameRows, InlineRows, JsonFile, JsonLinesFile, ParquetFile, YamlFile
from vf_eval_pipeline.datasets.sheets import Columns, CsvFile, ExcelFile
from vf_eval_pipeline.datasets.source import Source

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["csv", "dataframe", "inline", "json", "jsonl", "parquet", "tsv", "xlsx", "yaml"]

FilePath = str | PathLike[str]


def inline(examples: Iterable[Mapping[str, Any] | Example], **fields: Unpack[Fields]) -> Source:
    """Examples written in the eval file: `datasets.inline([{"id": "q1", "input": "Hi", "reference": "Hello"}])`."""
    if isinstance(examples, str | Mapping) or not isinstance(examples, Iterable):
        raise DefinitionError('datasets.inline takes a list of examples, such as [{"id": "q1", "input": "Hi"}].')
    return Source("inline", InlineRows(list(examples)), fields)


def json(path: FilePath, *, key: str | None = None, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    """An array of examples, or an object that holds one: `datasets.json("qa.json", key="splits.test")`.

    Without `key`, the array is the one under `examples`, or the object's only one.
    """
    return Source("json", JsonFile(fspath(path), encoding, _key("json", key)), fields)


def yaml(path: FilePath, *, key: str | None = None, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    """As `json`, in YAML: `datasets.yaml("cases.yaml", key="tests")`. `no`, `007` and `4:30` stay text."""
    return Source("yaml", YamlFile(fspath(path), encoding, _key("yaml", key)), fields)


def jsonl(path: FilePath, *, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    """One object a line: `datasets.jsonl("test.jsonl.gz", input="question", reference="answer")`."""
    return Source("jsonl", JsonLinesFile(fspath(path), encoding), fields)


def csv(
    path: FilePath,
    *,
    columns: Columns = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    **fields: Unpack[Fields],
) -> Source:
    """A table whose cells stay text. The delimiter is whichever of `,` `;` tab and `|` splits the header.

    `columns` names the columns of a file that has no header: `datasets.csv("qa.csv", columns=["input", "reference"])`.
    """
    if delimiter is not None and len(delimiter) != 1:
        raise DefinitionError(f"datasets.csv: delimiter is {delimiter!r}; it must be one character.")
    return Source("csv", CsvFile(fspath(path), encoding, delimiter, _columns("csv", columns)), fields)


def tsv(path: FilePath, *, columns: Columns = None, encoding: str = "utf-8", **fields: Unpack[Fields]) -> Source:
    """As `csv`, with tabs: `datasets.tsv("qa.tsv")`. A quote is text, unless a cell is quoted whole."""
    return csv(path, columns=_columns("tsv", columns), delimiter="\t", encoding=encoding, **fields)


def xlsx(path: FilePath, *, sheet: str | None = None, columns: Columns = None, **fields: Unpack[Fields]) -> Source:
    """The named sheet, or the first that has the input's column: `datasets.xlsx("qa.xlsx", input="Question")`."""
    return Source("xlsx", ExcelFile(fspath(path), sheet=sheet, columns=_columns("xlsx", columns)), fields)


def parquet(path: FilePath, **fields: Unpack[Fields]) -> Source:
    """A file with typed columns, or a folder of them: `datasets.parquet("data/test", input="question")`."""
    return Source("parquet", ParquetFile(fspath(path)), fields)


def dataframe(frame: "pd.DataFrame", **fields: Unpack[Fields]) -> Source:
    """The rows of a pandas DataFrame: `datasets.dataframe(frame, input="question")`."""
    if not hasattr(frame, "itertuples"):
        raise DefinitionError(f"datasets.dataframe takes a pandas DataFrame, not {type(frame).__name__}.")
    return Source("dataframe", FrameRows(frame), fields)


def _key(kind: str, key: str | None) -> str | None:
    require(key is None or (isinstance(key, str) and key), f"datasets.{kind}", f"key is {key!r:.80}; it must be a name")
    return key


def _columns(kind: str, columns: Columns) -> Columns:
    names = columns if isinstance(columns, list | tuple) else ()
    distinct = {name.strip() for name in names if isinstance(name, str)} - {""}
    usable = columns is None or 0 < len(distinct) == len(names)
    require(usable, f"datasets.{kind}", f"columns is {columns!r:.80}; it must be a list with a name for each column")
    return columns
