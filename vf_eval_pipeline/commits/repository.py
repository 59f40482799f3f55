"""The git repository that a project lies in, and a second checkout of it."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, UsageError

_DEEPEN = "Fetch the whole history with `git fetch --unshallow`; in GitHub Actions, set `fetch-depth: 0`."


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = self.top = root
        try:
            self.top = Path(self.git("rev-parse", "--show-toplevel")).resolve()
        except EvalError as error:
            raise NotFoundError(f"{root} must be in a git repository to be compared by commit. {error}") from error

    def git(self, *arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}", *arguments]
        try:
            done = subprocess.run(command, cwd=self.top, capture_output=True, stdin=subprocess.DEVNULL, env=outside())
        except OSError as error:
            raise EvalError(f"git cannot be run: {error.strerror}. Install it.") from error
        if done.returncode:
            raise EvalError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).rstrip("\n")

    @cached_property
    def _shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def commit(self, name: str) -> str:
        """The full hash."""
        with suppress(EvalError):
            return self.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if self._shallow:
            raise NotFoundError(f'git knows no commit "{name}" here. This clone is shallow. {_DEEPEN}')
        raise UsageError(f'git knows no commit "{name}" here. Check the name, or fetch it.')

    def merge_base(self, name: str, head: str = "HEAD") -> str:
        commits = self.commit(name), self.commit(head)
        with suppress(EvalError):
            return self.git("merge-base", *commits)
        why = f"This clone is shallow. {_DEEPEN}" if self._shallow else "Their histories are unrelated."
        raise NotFoundError(f'"{name}" and {head} have no merge base here. {why}')

    def line(self, good: str, bad: str) -> list[str]:
        """From one commit to a later one, both included. A merged branch counts as its merge."""
        if good == bad or self.merge_base(good, bad) != good:
            raise UsageError(f"The good commit, {good[:7]}, is not an ancestor of the bad one, {bad[:7]}.")
        return [good, *self.git("rev-list", "--reverse", "--first-parent", f"{good}..{bad}").split()]

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def subject(self, commit: str) -> str:
        return self.git("show", "--no-patch", "--no-show-signature", "--format=%s", commit)

    def files(self, commit: str, folder: Path) -> list[Path]:
        """Those that the commit has under a folder of the working tree."""
        listed = self.git("ls-tree", "-r", "-z", "--name-only", commit, "--", str(folder))
        return [self.top / name for name in listed.split("\0") if name]

    def renamed_since(self, commit: str) -> dict[Path, Path]:
        """Where each file of the working tree was in the commit, if that was elsewhere."""
        listed = self.git("diff", "-z", "--name-status", "--find-renames=30%", "--diff-filter=R", commit, "--")
        parts = listed.split("\0")
        return {self.top / now: self.top / was for was, now in zip(parts[1::3], parts[2::3], strict=False)}

    @cached_property
    def ignored(self) -> set[Path]:
        """The files that git ignores. A folder stands for all that is in it."""
        listed = self.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return {self.top / name for name in listed.split("\0") if name}

    def ignores(self, path: Path) -> bool:
        return not self.ignored.isdisjoint([path, *path.parents])

    @contextmanager
    def worktree(self, commit: str) -> Iterator[Path]:
        """The commit's files, with those of its submodules, in a folder of their own."""
        with (
            TemporaryDirectory(prefix="vf-eval-", ignore_cleanup_errors=True) as parent,
            self._checked_out(commit, Path(parent).resolve() / self.top.name) as folder,
        ):
            yield folder

    @contextmanager
    def _checked_out(self, commit: str, folder: Path) -> Iterator[Path]:
        self.git("worktree", "add", "--quiet", "--detach", str(folder), commit)
        with ExitStack() as undo:
            undo.callback(self.discard, folder)
            for entry in self.git("ls-tree", "-r", "-d", "-z", commit).split("\0"):
                about, _, name = entry.partition("\t")
                if " commit " in about and (self.top / name / ".git").exists():
                    undo.enter_context(Repository(self.top / name)._checked_out(about.split()[2], folder / name))
            yield folder

    def discard(self, folder: Path) -> None:
        with suppress(EvalError):  # git forgets it by itself, once the folder is gone.
            self.git("worktree", "remove", "--force", str(folder))


def outside() -> dict[str, str]:
    """The environment without what a git hook is given, which would point a second checkout at the user's index."""
    return {
        k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")
    }
