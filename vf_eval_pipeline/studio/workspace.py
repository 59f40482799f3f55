"""The project that a server serves, as its files read now."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.project.discovery import Discovery
from vf_eval_pipeline.project.lookup import FOLDERS
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.studio.settings import StudioSettings

_OURS = Path(__file__).parents[1]
# Loading changes the import state of the whole process. Writers hold it too, so no reader sees a draft.
LOCK = threading.RLock()


class Workspace:
    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.project = Project(root)
        self.root = self.project.root
        self.settings = self.project.settings.section("studio", StudioSettings)
        self.reference = self.settings.project_reference or self.root.name
        self._found = Discovery()
        self._stamps: dict[Path, tuple[int, ...]] | None = None
        self._imported: dict[str, Path] = {}  # The project's ordinary modules that its evals import.

    def store(self) -> Store:
        return self.project.store()

    def discovery(self) -> Discovery:
        """The evals, loaded again only if a file has changed."""
        with LOCK:
            stamps = self._stamp()
            if stamps != self._stamps:
                self._load()
                self._stamps = self._stamp() | stamps
            return self._found

    def forget(self) -> None:
        """Makes the next look load the files, whatever their times say."""
        self._stamps = None

    def lookup(self, kind: TargetKind, name: str) -> Any:
        """An agent or a tool, for which their files are run."""
        with LOCK, self._noting_imports():
            return self.project.lookup(kind, name)

    def _load(self) -> None:
        for name in self._imported:
            sys.modules.pop(name, None)
        with self._noting_imports():
            self.project = Project(self.root, reload=True)
            self._found = self.project.discover()

    @contextmanager
    def _noting_imports(self) -> Iterator[None]:
        before = set(sys.modules)
        try:
            yield
        finally:
            self._note(sys.modules.keys() - before)

    def _note(self, modules: set[str]) -> None:
        for name in modules:
            file = Path(getattr(sys.modules.get(name), "__file__", None) or _OURS)
            if file.is_relative_to(self.root) and not file.is_relative_to(_OURS) and "site-packages" not in file.parts:
                self._imported[name] = file

    def _stamp(self) -> dict[Path, tuple[int, ...]]:
        folders = [*self.project.eval_folders, *(self.root / name for name in FOLDERS)]
        files = {file for folder in folders for file in (folder.rglob("*.py") if folder.is_dir() else [folder])}
        # A file that failed to load may be mended by a module that did not exist, or did not import.
        nearby = [*self.root.glob("*.py"), *self.root.glob("[!.]*/*.py")] if self._found.failures else []
        stamps: dict[Path, tuple[int, ...]] = {}
        for file in {self.root / "pyproject.toml", *files, *nearby, *self._imported.values()}:
            with suppress(OSError):
                stat = file.stat()
                stamps[file] = (stat.st_mtime_ns, stat.st_size, stat.st_ino)
        return stamps
