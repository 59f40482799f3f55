"""The store's files, on a disk or an object store. Each appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from vf_eval_pipeline.core.errors import StoreError, describe
from vf_eval_pipeline.core.names import safe_name


class DamagedFileError(StoreError):
    """A file of the store cannot be read."""


class File(NamedTuple):
    path: str
    size: int
    modified: float  # Seconds since 1970.


class Files:
    """Paths are relative to the store's root, with `/`."""

    def __init__(self, location: str) -> None:
        self.is_local = "://" not in location or location.startswith("file://")
        self.location = location
        if not self.is_local:
            from vf_eval_pipeline.store.remote import check_location, without_secrets

            check_location(location, os.environ)
            self.location = without_secrets(location)
        with self.translating("open the store"):
            if "://" in location:
                self.fs, self.root = pafs.FileSystem.from_uri(location)
            else:
                self.fs, self.root = pafs.LocalFileSystem(), Path(location).expanduser().resolve().as_posix()
                self.location = self.root
        # Journals and half-written files need a disk even when the store has none.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "vf-eval"
        self.scratch = Path(self.root) if self.is_local else cache.expanduser() / safe_name(self.location)

    def full(self, path: str) -> str:
        return f"{self.root.rstrip('/')}/{path}"

    @contextmanager
    def translating(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            why = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else describe(error)
            check = "free space and permissions" if self.is_local else "address, bucket and credentials"
            raise StoreError(
                f"{self.location}: cannot {action}: {why.rstrip('.')}. Check the store's {check}, "
                "or name another with VF_EVAL_STORE."
            ) from error

    def exists(self, path: str) -> bool:
        with self.translating(f"look for {path}"):
            return bool(self.fs.get_file_info(self.full(path)).type != pafs.FileType.NotFound)

    def entries(self, folder: str) -> list[File]:
        """Every file below a folder, sorted."""
        with self.translating(f"list {folder}"):
            found = self.fs.get_file_info(pafs.FileSelector(self.full(folder), allow_not_found=True, recursive=True))
        start = len(self.full(""))
        return sorted(File(i.path[start:], i.size, (i.mtime_ns or 0) / 1e9) for i in found if i.is_file)

    def sizes(self, folder: str) -> dict[str, int]:
        return {entry.path: entry.size for entry in self.entries(folder)}

    def below(self, folder: str, suffix: str = ".parquet") -> list[str]:
        return [path for path in self.sizes(folder) if path.endswith(suffix)]

    def read(self, path: str) -> bytes | None:
        with self.translating(f"read {path}"), suppress(FileNotFoundError, NotADirectoryError):
            return bytes(self.fs.open_input_stream(self.full(path)).read())
        return None

    def write(self, path: str, data: bytes) -> None:
        with self.staged(path) as draft:
            draft.write_bytes(data)

    @contextmanager
    def staged(self, path: str) -> Iterator[Path]:
        """A local file to fill, which then takes the place of `path` in one step."""
        draft = self.draft()
        try:
            with self.translating(f"write {path}"):
                yield draft
                self._publish(draft, self.full(path))
        finally:
            draft.unlink(missing_ok=True)

    def draft(self) -> Path:
        with self.translating("write"):
            (self.scratch / "tmp").mkdir(parents=True, exist_ok=True)
        return self.scratch / "tmp" / f"{os.urandom(8).hex()}.part"

    def _publish(self, draft: Path, destination: str) -> None:
        if not self.is_local:
            pafs.copy_files(str(draft), destination, destination_filesystem=self.fs)
            return
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(destination)

    def remove(self, path: str) -> None:
        with self.translating(f"remove {path}"), suppress(FileNotFoundError):
            self.fs.delete_file(self.full(path))

    def remove_folder(self, path: str) -> None:
        """On a disk, the folder leaves in one step."""
        with self.translating(f"remove {path}"), suppress(FileNotFoundError):
            if self.is_local:
                shutil.rmtree(Path(self.full(path)).rename(self.draft()))
            else:
                self.fs.delete_dir(self.full(path))

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise DamagedFileError(
                f"{self.location}/{path}: the file is damaged or gone ({describe(error)}). If `vf-eval prune` was "
                "at work, try again. Otherwise restore it from a backup, or delete it: an unfinished run then "
                "repeats only the calls that it held."
            ) from error

    def parquet(self, path: str) -> pq.ParquetFile:
        with self.reading(path):
            source = self.fs.open_input_file(self.full(path))
            return pq.ParquetFile(source, pre_buffer=not self.is_local, page_checksum_verification=True)

    def table(self, path: str, columns: list[str] | None = None) -> pa.Table:
        with self.reading(path):
            return self.parquet(path).read(columns, use_threads=False)
