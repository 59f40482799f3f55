"""The store as programs use it."""

import os
from typing import TYPE_CHECKING

import msgspec

from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.store.catalog import Catalog
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.records import RunRows
from vf_eval_pipeline.store.tables import FORMAT_VERSION, RUNS, TABLES
from vf_eval_pipeline.store.writing import parquet_file

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_LOCATION = ".veryfront/store"


class _Format(msgspec.Struct):
    version: int


class Store:
    """Results as Parquet tables, in a folder or at an object store's URL. Opening one writes nothing."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.files = Files(os.fspath(path or os.environ.get("VF_EVAL_STORE") or DEFAULT_LOCATION))
        self.catalog = Catalog(self.files)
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
        """Gives each table a file without rows, so that any reader finds its columns from the start."""
        if not self.exists:
            for table in TABLES:
                with parquet_file(self.files, f"{table.name}/columns.parquet", table):
                    pass
            self.files.write("format.json", encode(_Format(FORMAT_VERSION)))
            self.exists = True

    def rows(self, run: Run) -> RunRows:
        return RunRows(self.files, run)

    def report(self, run_id: str) -> Report:
        """A summarized run by its id, by a part of it that no other has, or "latest"."""
        return self.catalog.find(run_id)

    def runs(self) -> "pd.DataFrame":
        """The `runs` table, newest first."""
        import pyarrow as pa

        tables = [self.files.table(path) for path in self.catalog.paths().values()]
        frame: pd.DataFrame = pa.concat_tables([RUNS.schema.empty_table(), *tables]).to_pandas()
        return frame

    def __repr__(self) -> str:
        return f"Store({self.path!r})"
