"""The store as programs use it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from filelock import FileLock

from vf_eval_pipeline.core.errors import NotFoundError, StoreError, suggest
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.settings import read_settings
from vf_eval_pipeline.store.baselines import Baselines
from vf_eval_pipeline.store.catalog import Catalog
from vf_eval_pipeline.store.comparisons import Comparisons
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.index import all_runs, update_index
from vf_eval_pipeline.store.records import RunRows
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.store.tables import FORMAT_VERSION, TABLES
from vf_eval_pipeline.store.writing import parquet_file

if TYPE_CHECKING:
    import pandas as pd

    from vf_eval_pipeline.store.query import Parameters

_LOST_INDEX_ROWS = 32  # The index is written again once it lacks more runs than this.


class _Format(msgspec.Struct):
    version: int


class Store:
    """Results as Parquet tables, in a folder or at an object store's URL; by default the project's.

    Opening one writes nothing, unless it has an older format, which is then brought up to date.

        Store().sql("SELECT eval_id, pass_rate FROM latest_runs")
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.files = Files(os.fspath(path or read_settings(Path.cwd()).store_location(Path.cwd())))
        version = self._version()
        self.exists, self._is_copy = version is not None, False
        if version is not None and version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path}: the store has format version {version}, and this version of vf-eval "
                f"reads up to {FORMAT_VERSION}. Upgrade vf-eval-pipeline."
            )
        if version is not None and version < FORMAT_VERSION:
            self._migrate()
        self.catalog = Catalog(self.files)
        self.baselines = Baselines(self.files)
        self.comparisons = Comparisons(self.files)

    def _version(self) -> int | None:
        marker = self.files.read("format.json")
        try:
            return None if marker is None else msgspec.json.decode(marker, type=_Format).version
        except msgspec.DecodeError as error:
            raise StoreError(f"{self.path}/format.json is damaged ({error}). Restore it from a backup.") from error

    def _migrate(self) -> None:
        from vf_eval_pipeline.store.migration import migrate, stand_in_for

        if self.files.is_local and not os.access(self.files.root, os.W_OK, effective_ids=True):
            self.files, self._is_copy = stand_in_for(self.files), True
        with self.files.translating("bring the store to the new format"):
            self.files.scratch.mkdir(parents=True, exist_ok=True)
            with FileLock(self.files.scratch / "migration.lock"):
                if self._version() != FORMAT_VERSION:
                    migrate(self.files)
                    self._write_format()

    def _write_format(self) -> None:
        """Each table gets a file without rows, so that any reader finds its columns."""
        for table in TABLES:
            with parquet_file(self.files, f"{table.name}/columns.parquet", table):
                pass
        self.files.write("format.json", encode(_Format(FORMAT_VERSION)))

    @property
    def path(self) -> str:
        return self.files.location

    def create(self) -> None:
        """Readies the store for a run."""
        if self._is_copy:
            raise StoreError(f"{self.path}: cannot write: Permission denied. Name another store with VF_EVAL_STORE.")
        if not self.exists:
            self._write_format()
            self.exists = True

    def tidy(self) -> None:
        """Brings the index of runs up to date, if it is far behind, and saves the calls of killed runs."""
        self.catalog.save_abandoned()
        with suppress(StoreError):  # A damaged file of an old run must not fail a new one.
            update_index(self.files, _LOST_INDEX_ROWS)

    def rows(self, run: Run) -> RunRows:
        return RunRows(self.files, run)

    def report(self, run_id: str) -> Report:
        """A summarized run by its id, by a part of it that no other has, or "latest"."""
        return self.catalog.find(run_id)

    def records_of(self, report: Report, example_id: str) -> list[Record]:
        """One example's records in a stored run, one for each repetition."""
        assert report.run is not None
        rows = self.rows(report.run)
        ids = rows.examples.ids()
        wanted = ExampleSet(name == example_id for name in ids)
        if not wanted:
            hint = suggest(example_id, ids) if len(ids) <= 10_000 else ""
            raise NotFoundError(f'The run {report.run_id} has no example "{example_id}". {hint}'.strip())
        records = [record for batch in rows.scored(wanted) for record in batch]
        if not records:
            raise NotFoundError(f'The run {report.run_id} left "{example_id}" out. It covers: {report.run.selection}.')
        return records

    def runs(self) -> "pd.DataFrame":
        """The `runs` table, newest first."""
        frame: pd.DataFrame = all_runs(self.files).to_pandas()
        return frame

    def sql(self, query: str, parameters: "Parameters" = None) -> "pd.DataFrame":
        """Answers a query on the tables and views. A list of parameters fills `?`, and a dict fills `$name`."""
        from vf_eval_pipeline.store.query import answer

        frame: pd.DataFrame = answer(self.files, query, parameters, lambda result: result.df())
        return frame

    def fetch(self, query: str, parameters: "Parameters" = None) -> list[dict[str, Any]]:
        """As `sql`, but gives a dict for each row and does not load pandas. Times are datetimes in UTC."""
        from vf_eval_pipeline.store.query import answer, as_dicts

        return answer(self.files, query, parameters, as_dicts)

    def spent(self, run_id: str) -> tuple[float, float]:
        """The tokens and dollars of a run or a suite, with the runs that are named after it."""
        totals = "SELECT sum(tokens) AS tokens, sum(cost_usd) AS cost FROM spend WHERE starts_with(run_id, ?)"
        [row] = self.fetch(totals, [run_id])
        return row["tokens"] or 0, row["cost"] or 0

    def __repr__(self) -> str:
        return f"Store({self.path!r})"
