"""The eval files on a git branch. They are read and committed without a checkout, and never run."""

import os
import subprocess
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from vf_eval_pipeline.core.errors import DefinitionError, NotFoundError, UsageError
from vf_eval_pipeline.core.text import preview, printable
from vf_eval_pipeline.project.discovery import LoadFailure, shown
from vf_eval_pipeline.project.lookup import FOLDERS
from vf_eval_pipeline.studio.editing.references import check_references
from vf_eval_pipeline.studio.editing.sources import Files, Listing, SourceEval, SourceFile
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.workspace import Workspace

_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "vf-eval Studio"), ("EMAIL", "studio@localhost"))
}


class Branch:
    """With `create`, a branch that does not exist begins at the commit that is checked out."""

    def __init__(self, workspace: Workspace, name: str, *, create: bool = False) -> None:
        self._workspace, project = workspace, workspace.project
        self._root, self._name, self._ref = project.root, name, f"refs/heads/{name}"
        self._folders = [PurePosixPath(shown(project.root, folder)) for folder in project.eval_folders]
        odd = name.startswith(("-", "refs/")) or name in ("HEAD", "@") or printable(name) != name
        if odd or not self._succeeds("check-ref-format", self._ref):
            raise UsageError(f'"{preview(name)}" is not a name that git allows for a branch.')
        if not self._succeeds("rev-parse", "--verify", "HEAD"):
            raise Problem(409, "NO_REPOSITORY", "A preview branch needs a git repository with at least one commit.")
        exists = self._succeeds("show-ref", "--verify", self._ref)
        if not (exists or create):
            raise NotFoundError(f'There is no branch "{name}". Creating an eval on it makes one.')
        self._commit = self._line("rev-parse", "--verify", self._ref if exists else "HEAD")
        self._tip = self._commit if exists else ""

    def listing(self) -> Listing:
        found = Listing()
        for path, (_, file) in self._files.items():
            if path_id := self._id_of(PurePosixPath(path)):
                self._add(found, file, path_id)
        found.evals.sort(key=lambda each: each.eval_id)
        return found

    def read(self, path: str) -> SourceFile | None:
        return self._files[path][1] if path in self._files else None

    def write(self, files: Files, message: str) -> None:
        if f"branch {self._ref}".encode() in self._git("worktree", "list", "--porcelain").splitlines():
            advice = "Name another branch, or name none to write in the project's folder."
            raise Problem(409, "BRANCH_CHECKED_OUT", f'The branch "{self._name}" is checked out. {advice}')
        trial, entries, prefix = Listing(), "", self._line("rev-parse", "--show-prefix")
        for path, data in files.items():
            entry = f"0 {'0' * len(self._commit)}"
            if data is not None:
                if self._id_of(PurePosixPath(path)):
                    self._add(trial, SourceFile(path, data), "")
                mode = self._files[path][0] if path in self._files else "100644"
                entry = f"{mode} {self._line('hash-object', '-w', '--stdin', feed=data)}"
            entries += f"{entry}\t{prefix}{path}\0"
        if trial.failures:
            raise DefinitionError(f"Nothing was changed. {trial.failures[0].message}")
        check_references(self._workspace, self.listing().within(files), trial.evals, self._mentions, self._has)
        with TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            self._git("read-tree", self._commit, env=index)
            self._git("update-index", "-z", "--index-info", feed=os.fsencode(entries), env=index)
            tree = self._line("write-tree", env=index)
        commit = self._line("commit-tree", tree, "-p", self._commit, feed=f"{preview(message, 72)}\n".encode())
        self._git("update-ref", "--no-deref", self._ref, commit, self._tip)  # Fails if the branch has moved.
        self._commit = self._tip = commit
        del self._files

    def _has(self, path: str) -> bool:
        return printable(path) == path and self._succeeds("cat-file", "-e", f"{self._commit}:./{path}")

    def _mentions(self, target: str) -> bool:
        """Whether its agents and tools may include this one, which only running them could tell for sure."""
        search = ("grep", "--quiet", "--word-regexp", "--fixed-strings", "-e", target, self._commit, "--", *FOLDERS)
        own_file = any(self._has(f"{folder}/{target}.py") for folder in FOLDERS)
        return own_file or (printable(target) == target and self._succeeds(*search))

    @cached_property
    def _files(self) -> dict[str, tuple[str, SourceFile]]:
        """Each Python file in the eval folders, with its mode. Links are left out."""
        folders = [str(folder) for folder in self._folders if ".." not in folder.parts]
        rows = self._git("ls-tree", "-r", "-z", self._commit, "--", *folders).split(b"\0")
        entries = [(*head.decode().split(), os.fsdecode(path)) for head, _, path in (r.partition(b"\t") for r in rows)]
        wanted = [entry for entry in entries if entry[-1].endswith(".py") and entry[0].startswith("100")]
        blobs = self._git("cat-file", "--batch=%(objectsize)", feed="".join(f"{e[2]}\n" for e in wanted).encode())
        files, start = {}, 0
        for mode, _, _, path in wanted:
            body = blobs.index(b"\n", start) + 1
            end = body + int(blobs[start:body])
            files[path], start = (mode, SourceFile(path, blobs[body:end])), end + 1
        return files

    def _id_of(self, path: PurePosixPath) -> str | None:
        """As discovery would name the file after a checkout."""
        for folder in filter(path.is_relative_to, self._folders):
            inside = path.relative_to(folder.parent if path == folder else folder)
            if not (path.name.startswith("_") or any(part.startswith(".") for part in inside.parts)):
                return f"eval:{str(inside).removesuffix('.py').removesuffix('.eval')}"
        return None

    def _add(self, found: Listing, file: SourceFile, path_id: str) -> None:
        declared = {name: declaration for name, declaration in file.declared.items() if not name.startswith("_")}
        for variable, declaration in declared.items():
            own = declaration.values.get("id", "").strip().removeprefix("eval:")
            eval_id = f"eval:{own}" if own else path_id + (f"/{variable}" if len(declared) > 1 else "")
            found.evals.append(SourceEval(eval_id, file, variable, branch=self._name))
        if not declared and (fault := _fault(file)):
            found.failures.append(LoadFailure(path_id, file.path, f"{file.path}: {fault}"))

    def _run(self, *arguments: str, feed: bytes = b"", env: dict[str, str] | None = None) -> tuple[int, bytes, bytes]:
        environment = {**os.environ, **_AUTHOR, "GIT_LITERAL_PATHSPECS": "1", **(env or {})}
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self._root, env=environment, input=feed, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Problem(409, "GIT_FAILED", f"A preview branch needs git, which did not run: {error}.") from error
        return done.returncode, done.stdout, done.stderr

    def _succeeds(self, *arguments: str) -> bool:
        return self._run(*arguments)[0] == 0

    def _git(self, *arguments: str, feed: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        code, output, complaint = self._run(*arguments, feed=feed, env=env)
        if code:
            why = preview(complaint.decode(errors="replace"), 400)
            raise Problem(409, "GIT_FAILED", f'The branch "{self._name}" is unchanged, because git refused: {why}')
        return output

    def _line(self, *arguments: str, feed: bytes = b"", env: dict[str, str] | None = None) -> str:
        return os.fsdecode(self._git(*arguments, feed=feed, env=env)).removesuffix("\n")


def _fault(file: SourceFile) -> str | None:
    """Of a file in which no eval is to be seen."""
    if fault := file.syntax_error():
        return fault
    if file.path.endswith(".eval.py"):
        return "a branch's code is not run, and the file has no plain assignment such as evaluation = eval_agent(...)."
    return None
