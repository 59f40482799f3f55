"""Merging a summarized run's small files, so that no reader sees a row twice or misses one.

Adding a merged file and deleting its parts takes several steps, and a reader that knows nothing of us would count
wrongly between any two. So the merged file is built in a folder of its own, and the two folders change places in one
system call. Object stores have no such call, and their files stay as they are.
"""

import ctypes
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.store.files import File, Files
from vf_eval_pipeline.store.tables import EXECUTIONS, Table
from vf_eval_pipeline.store.writing import GROUP_BYTES, parquet_file

_FEWEST_FILES = 4
_SMALL_BYTES = MIB
_SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_AT_FDCWD = -100


class Merge(NamedTuple):
    """One run's files of one table."""

    table: Table
    folder: str
    paths: list[str]


def merge_of(files: Files, table: Table, found: list[File], records: int) -> Merge | None:
    """The merge of a run's files, if it is worth making and would change no result."""
    paths = [file.path for file in found]
    if not files.is_local or len(found) < _FEWEST_FILES or sum(file.size for file in found) > _SMALL_BYTES * len(found):
        return None
    if not all(path.endswith(".parquet") and path.count("/") == 2 for path in paths):
        return None
    # Of a call that two machines made, the files' order decides which one was scored.
    if table is EXECUTIONS and sum(files.parquet(path).metadata.num_rows for path in paths) != records:
        return None
    return Merge(table, paths[0].rpartition("/")[0], paths)


def compact(files: Files, merge: Merge, aside: str) -> bool:
    """Whether the files were merged. The old ones are left in the folder `aside`, for the caller to remove.

    The merged file has the first one's name and starts with its rows. A reader that listed the old names
    therefore finds all rows or fails on a missing file; under a new name, its listing could come out empty.
    """
    with parquet_file(files, f"{aside}/{merge.paths[0].rpartition('/')[2]}", merge.table) as append:
        for rows in _joined(files, merge.paths):
            append(rows)
    if files.below(merge.folder, "") != merge.paths:  # A worker that was thought lost has written since.
        return False
    with files.translating(f"compact {merge.folder}"):
        return _swap(Path(files.full(aside)), Path(files.full(merge.folder)))


def _joined(files: Files, paths: list[str]) -> Iterator[pa.Table]:
    held, size = [], 0
    for path in paths:
        with files.reading(path):
            file = files.parquet(path)
            for number in range(file.num_row_groups):
                held.append(file.read_row_group(number, use_threads=False))
                size += held[-1].nbytes
                if size >= GROUP_BYTES:
                    yield pa.concat_tables(held)
                    held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _swap(new: Path, old: Path) -> bool:
    """False where the system or the file system cannot swap folders."""
    if sys.platform not in ("linux", "darwin"):
        return False
    descriptor = os.open(new, os.O_RDONLY)
    try:
        os.fsync(descriptor)  # Or a power cut could leave the new folder without its file.
    finally:
        os.close(descriptor)
    system = ctypes.CDLL(None, use_errno=True)
    if hasattr(system, "renameat2"):
        failed = system.renameat2(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _SWAP)
    elif hasattr(system, "renamex_np"):
        failed = system.renamex_np(bytes(new), bytes(old), _SWAP)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV):
        raise OSError(code, os.strerror(code))
    return not failed
