"""SQL on the store's Parquet files in place, through DuckDB."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import chain, count, islice
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa

from vf_eval_pipeline.core.errors import EvalError, StoreError, UsageError
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.store.catalog import Catalog
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.index import all_runs
from vf_eval_pipeline.store.reading import Values, repeated_calls, values_of
from vf_eval_pipeline.store.tables import EXAMPLES, EXECUTIONS, RUNS, TABLES, Table
from vf_eval_pipeline.store.views import VIEWS

T = TypeVar("T")
Result = duckdb.DuckDBPyRelation
Parameters = Sequence[Any] | Mapping[str, Any] | None

_TABLES = {table.name: table for table in TABLES}
NAMES = (*_TABLES, *VIEWS)
_READING = {duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI}
_WORD = re.compile(rb"\w+")
_FAULTS = (duckdb.Error, OSError, pa.ArrowException)
_RETRIES = 5
_BATCH = 512


class QueryError(EvalError):
    """A query is wrong, or failed."""


@contextmanager
def result(files: Files, query: str, parameters: Parameters = None, runs: Sequence[Run] = ()) -> Iterator[Result]:
    """The query's result, to be fetched within the block. With `runs`, no other run's records are opened."""
    if not runs:
        Catalog(files).save_abandoned()
    with TemporaryDirectory(prefix="vf-eval-query-") as spill, closing(_connect(files, spill)) as connection:
        try:
            _check(connection, query)
            yield _Session(files, connection, runs).bind(query, parameters)
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except _FAULTS as error:
            if isinstance(error, BrokenPipeError):
                raise
            raise _explained(error) from error


def _connect(files: Files, spill: str) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**config, "temp_directory": spill})
    allowed = _literal([files.full("")] if files.is_local else [])
    connection.execute(
        f"SET TimeZone = 'UTC'; SET allowed_directories = {allowed}; "
        "SET enable_external_access = false; SET lock_configuration = true"
    )
    return connection


def _check(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    statements = connection.extract_statements(query)
    if len(statements) != 1:
        raise UsageError(f"Give one SQL statement; this has {len(statements)}.")
    # COPY can also stand inside a statement of another type: after WITH or EXPLAIN ANALYZE, or around PIVOT.
    text = query.encode()
    words = (_WORD.match(text, at) for at, kind in duckdb.tokenize(query) if kind == duckdb.token_type.keyword)
    if statements[0].type not in _READING or any(word and word[0].lower() in (b"copy", b"export") for word in words):
        raise UsageError("A query can only read. To save a result: vf-eval query SQL --format csv > FILE")


class _Vanished(StoreError):
    """A file was pruned or compacted after it was listed."""


def _explained(error: Exception) -> EvalError:
    text = mask(str(error)).strip()
    if isinstance(error, duckdb.PermissionException):
        return QueryError("A query can read only the store. Join other files in pandas, on `Store.sql`'s result.")
    if re.search("No such file|No files found|does not exist '|NO_SUCH_KEY|Path does not exist", text):
        return _Vanished(f"{text}\nIf `vf-eval prune` was at work, run the query again.")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in text:
        text = f"{text.splitlines()[0]} The tables and views are: {', '.join(NAMES)}."
    return QueryError(text)


def answer(
    files: Files, query: str, parameters: Parameters, fetch: Callable[[Result], T], runs: Sequence[Run] = ()
) -> T:
    """`fetch` of the query's result. It starts again if files were pruned or compacted under it."""
    for _ in range(_RETRIES):
        with suppress(_Vanished), result(files, query, parameters, runs) as found:
            return fetch(found)
    with result(files, query, parameters, runs) as found:
        return fetch(found)


class Rows(NamedTuple):
    names: list[str]
    batches: Iterator[list[Values]]


def stream(files: Files, query: str, consume: Callable[[Rows], None]) -> None:
    """Hands over the result in batches. Once the first has arrived, the query cannot start again."""

    def fetch(found: Result) -> None:
        rows = found.iter_rows(_BATCH)
        batches: Iterator[list[Values]] = iter(lambda: list(islice(rows, _BATCH)), [])
        first = list(islice(batches, 1))
        try:
            consume(Rows(_names(found), chain(first, batches)))
        except _FAULTS as error:
            if isinstance(error, BrokenPipeError | duckdb.InterruptException):
                raise
            raise QueryError(str(_explained(error))) from error

    answer(files, query, None, fetch)


def _names(found: Result) -> list[str]:
    """A join may give two columns one name."""
    names: list[str] = []
    for name in found.columns:
        names.append(next(n for n in chain([name], (f"{name}_{i}" for i in count(1))) if n not in names))
    return names


def as_dicts(found: Result) -> list[dict[str, Any]]:
    names = _names(found)
    return [dict(zip(names, row, strict=True)) for row in found.fetchall()]


def _literal(texts: Sequence[str]) -> str:
    return "[" + ", ".join("'" + text.replace("'", "''") + "'" for text in texts) + "]"


class _Session:
    """Defines only the names that a query uses, since each costs a listing."""

    def __init__(self, files: Files, connection: duckdb.DuckDBPyConnection, only: Sequence[Run]) -> None:
        self._files, self._connection, self._only = files, connection, only
        self._defined: set[str] = set()

    def bind(self, query: str, parameters: Parameters) -> Result:
        words = set(re.findall(r"\w+", query.lower()))
        for name in [name for name in NAMES if name in words] or NAMES:
            self._define(name)
        return self._connection.sql(query, params=parameters)

    @cached_property
    def _runs(self) -> pa.Table:
        return all_runs(self._files)

    def _define(self, name: str) -> None:
        if name in self._defined:
            return
        self._defined.add(name)
        if view := VIEWS.get(name):
            for needed in view.needs:
                self._define(needed)
            self._connection.execute(f"CREATE TEMP VIEW {name} AS {view.sql}")
        elif name == RUNS.name:
            self._connection.register(name, self._runs)
        elif name == "_surplus":
            self._define_surplus()
        else:
            table = _TABLES[name.removeprefix("_")]
            self._define_files(name, table, self._summarized(table) if name != table.name else self._all(table))

    def _all(self, table: Table) -> list[str]:
        if not self._only:
            return self._files.below(table.name)
        if table is EXAMPLES:
            return sorted({Examples(self._files, run.eval_id, run.dataset).path for run in self._only})
        return sorted({path for run in self._only for path in self._files.below(f"{table.name}/{run.run_id}")})

    def _summarized(self, table: Table) -> list[str]:
        run_ids = set(self._runs["run_id"].to_pylist())
        return [path for path in self._all(table) if path.split("/")[1] in run_ids]

    def _define_files(self, name: str, table: Table, paths: list[str]) -> None:
        full = [self._files.full(path) for path in paths]
        if not paths:
            self._connection.register(name, pa.Table.from_batches([], table.schema))
        elif self._files.is_local:
            exact = _literal([re.sub(r"[*?\[]", r"[\g<0>]", path) for path in full])
            source = f"read_parquet({exact}, hive_partitioning = false)"
            self._connection.execute(f"CREATE TEMP VIEW {name} AS FROM {source}")
        else:  # DuckDB's own client for object stores is an extension, which it would have to download.
            from pyarrow.dataset import dataset

            self._connection.register(name, dataset(full, table.schema, "parquet", self._files.fs))

    def _define_surplus(self) -> None:
        """Two machines can make one call, if one was thought lost. These are the rows that were not scored."""
        self._connection.execute(
            "CREATE TEMP TABLE _surplus (run_id TEXT, position BIGINT, repetition BIGINT, started_at TIMESTAMPTZ)"
        )
        by_run: dict[str, list[str]] = {}
        for path in self._summarized(EXECUTIONS):
            by_run.setdefault(path.split("/")[1], []).append(path)
        self._define_files("_split", EXECUTIONS, [path for paths in by_run.values() if paths[1:] for path in paths])
        records: dict[str, int] = dict(values_of(self._runs.select(["run_id", "records"])))
        for run_id, calls in self._connection.sql("SELECT run_id, count(*) FROM _split GROUP BY ALL").fetchall():
            if calls > records[run_id]:
                for call in repeated_calls(self._files, by_run[run_id]):
                    self._connection.execute(
                        "INSERT INTO _surplus VALUES (?, ?, ?, to_timestamp(0) + to_milliseconds(?))", [run_id, *call]
                    )
        self._connection.execute("DROP VIEW _split")
