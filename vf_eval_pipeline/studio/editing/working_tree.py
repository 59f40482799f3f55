"""The eval files in the project's folder."""

import stat
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.reports.output import output_file
from vf_eval_pipeline.studio.editing.references import check_references
from vf_eval_pipeline.studio.editing.sources import Files, Listing, SourceEval, SourceFile
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.workspace import LOCK, Workspace

_parsed_once = lru_cache(maxsize=1024)(SourceFile)


class WorkingTree:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def listing(self) -> Listing:
        with LOCK:
            found = self._workspace.discovery()
            files = {path: self.read(path) for path in {str(definition.source_path) for definition in found.evals}}
        evals = [
            SourceEval(definition.eval_id, file, str(definition.export_name), definition)
            for definition in found.evals
            if (file := files[str(definition.source_path)])
        ]
        return Listing(evals, found.failures)

    def read(self, path: str) -> SourceFile | None:
        try:
            return _parsed_once(path, (self._workspace.root / path).read_bytes())
        except OSError:
            return None

    def write(self, files: Files, message: str) -> None:
        root = self._workspace.root
        for path in files:
            if not (root / path).resolve().is_relative_to(root):
                raise Problem(409, "OUTSIDE_PROJECT", f"{path} leads out of the project, so Studio does not write it.")
        with LOCK, ExitStack() as undo:
            before = self.listing()
            for path, data in files.items():
                old = self.read(path)
                self._put(root / path, data)
                undo.callback(self._put, root / path, old.data if old else None)
            after = self.listing()
            broken = {failure.path for failure in before.failures} - files.keys()
            if failure := next((each for each in after.failures if each.path not in broken), None):
                raise DefinitionError(f"Nothing was changed, because a file would not load. {failure.message}")
            check_references(self._workspace, before.within(files), after.within(files))
            undo.pop_all()

    def _put(self, file: Path, data: bytes | None) -> None:
        self._workspace.forget()
        if data is None:
            try:
                return file.unlink()
            except OSError as error:
                raise Problem(409, "NOT_WRITABLE", f"{file.name} cannot be removed: {error.strerror}.") from error
        mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else None
        with output_file(file) as output:
            output.write(data)
        return None if mode is None else file.chmod(mode)
