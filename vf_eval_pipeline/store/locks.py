"""A lock that its holder's death releases."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from vf_eval_pipeline.core.errors import StoreError


class BusyError(StoreError):
    """Another process holds the lock."""


@contextmanager
def exclusive(path: Path, busy: str) -> Iterator[None]:
    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError(busy) from None
    try:
        yield
    finally:
        lock.release()
