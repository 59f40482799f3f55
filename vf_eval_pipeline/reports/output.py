"""Writing a report file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vf_eval_pipeline.core.errors import StoreError


@contextmanager
def _translating(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"{path}: cannot write the file: {error.strerror}. Free some space, or name another path."
        ) from error


def _is_stream(path: Path) -> bool:
    """/dev/stdout and its like must be written to, never replaced."""
    return (path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm")) or path.is_fifo()


def check_writable(path: Path) -> None:
    """Finds out before the first paid call."""
    if path.is_dir():
        raise StoreError(f"{path} is a folder. Name a file.")
    with _translating(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _is_stream(path):
            _draft(path).touch()
            _draft(path).unlink()


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.part")


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    with _translating(path):
        if _is_stream(path):
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _draft(path).open("wb") as file:
                yield file
            _draft(path).replace(path)
        finally:
            _draft(path).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with output_file(path) as file:
        file.write(text.encode("utf-8", "replace"))
