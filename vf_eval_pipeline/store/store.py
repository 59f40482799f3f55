"""The store as programs use it."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from vf_eval_pipeline.core.errors import NotFoundError, StoreError, suggest
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.store.baselines import Baselines
from vf_eval_pipeline.store.catalog import Catalog
from vf_eval_pipeline.store.comparisons import Comparisons
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.records import RunRows
from vf_eval_pipeline.store.tables import FORMAT_VERSION, TABLES
from vf_eval_pipeline.store.writing import parquet_file

if TYPE_CHECKING:
    import pandas as pd

    from vf_eval_pipeline.store.query import Parameters

DEFAULT_LOCATION = ".veryfront/store"


class _Format(msgspec.Struct):
    version: int


class Store:
    """Results as Parquet tables, in a folder or at an object store's URL. Opening one writes nothing."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.files = Files(os.fspath(path or os.environ.get("VF_EVAL_STORE") or DEFAULT_LOCATION))
        self.catalog = Catalog(self.files)
        self.baselines = Baselines(self.files)
        self.comparisons = Comparisons(self.files)
        marker = self.files.read("format.json")
        self.exists = marker is not None
        try:
            version = msgspec.json.decode(marker, type=_Format).version if marker else FORMAT_VERSION
        except msgspec.DecodeError as error:
            raise StoreError(f"{self.path}/format.json is damaged ({error}). Restore it from a backup.") from error
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path}: the store has format version {version}, and this version of vf-eval "
                f"reads up to {FORMAT_VERSION}. Upgrade vf-eval-pipeline."
            )

    @property
    def path(self) -> str:
        return self.files.location

    def create(self) -> None:
        """Readies the store for a run. Each table gets a file without rows, so that any reader finds its columns."""
        if not self.exists:
            for table in TABLES:
                with parquet_file(self.files, f"{table.name}/columns.parquet", table):
                    pass
            self.files.write("format.json", encode(_Format(FORMAT_VERSION)))
            self.exists = True
        elif os.urandom(1)[0] < 16:  # Looking costs a listing, so one run in sixteen does it for all.
            from vf_eval_pipeline.store.index import update_index

            with suppress(StoreError):  # A damaged file of an old run must not stop a new one.
                update_index(self.files, tolerance=32)

    def rows(self, run: Run) -> RunRows:
        return RunRows(self.files, run)

    def report(self, run_id: str) -> Report:
        """A summarized run by its id, by a part of it that no other has, or "latest"."""
        return self.catalog.find(run_id)

    def records_of(self, report: Report, example_id: str) -> list[Record]:
        """One example's records in a stored run, one for each repetition."""
        assert report.run is not None
        rows = self.rows(report.run)
        ids = [name for (name,) in rows.examples.column("example_id")]
        wanted = bytearray(name == example_id for name in ids)
        if 1 not in wanted:
            hint = suggest(example_id, ids) if len(ids) <= 10_000 else ""
            raise NotFoundError(f'The run {report.run_id} has no example "{example_id}". {hint}'.strip())
        records = [record for batch in rows.scored(wanted) for record in batch]
        if not records:
            raise NotFoundError(f'The run {report.run_id} left "{example_id}" out. It covers: {report.run.selection}.')
        return records

    def runs(self) -> "pd.DataFrame":
        """The `runs` table, newest first."""
        from vf_eval_pipeline.store.index import all_runs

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

    def __repr__(self) -> str:
        return f"Store({self.path!r})"
