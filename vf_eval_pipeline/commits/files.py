"""A commit's checkout beside the user's: where things were then, what both share, and what they must not."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vf_eval_pipeline.commits.repository import Repository
from vf_eval_pipeline.core.run import Dependencies
from vf_eval_pipeline.fingerprint.dependencies import AT_LOAD, files_of, missing_of
from vf_eval_pipeline.fingerprint.places import OURS, file_state, is_users, shown
from vf_eval_pipeline.project import Project

IF_IGNORED = (
    "If git ignores a file that both versions should read, list it in the setting `code`, and start a new run. "
    "Remove one that is a cache."
)


class OldFiles:
    """Making one links the keys, and the ignored files that are sure to be no work of today's agent."""

    def __init__(self, project: Project, repository: Repository, sha: str, top: Path) -> None:
        self._project, self._repository, self.top = project, repository, top
        self._renamed = repository.renamed_since(sha)
        self._was_at = self._project_folder()
        self.root = self.then(project.root)
        ignored = (path for path in repository.ignored if not str(path).startswith(OURS))
        keys = [p for p in ignored if p.name.startswith(".env") or not (is_users(str(p)) or p.name == "__pycache__")]
        variables = project.root / ".env"
        self._link([*keys, *([] if repository.files("HEAD", variables) else [variables])])
        self._link(filter(repository.ignores, project.origin(untouched=True).listed))

    def _project_folder(self) -> Path:
        """Where the project was, if its evals have moved with it."""
        root = self._project.root
        for now, was in self._renamed.items():
            if now.is_relative_to(root) and any(map(now.is_relative_to, self._project.eval_folders)):
                inside = now.relative_to(root).parts
                if was.parts[-len(inside) :] == inside:
                    return was.parents[len(inside) - 1]
        return root

    def then(self, path: Path) -> Path:
        """The place in the commit's checkout of one in the user's."""
        root, top = self._project.root, self._repository.top
        was = self._renamed.get(path) or (self._was_at / path.relative_to(root) if path.is_relative_to(root) else path)
        return self.top / was.relative_to(top) if was.is_relative_to(top) else path

    def share(self, used: Dependencies) -> None:
        """Links generated modules, and what an eval's file reads for itself. What the agent reads may be its cache."""
        safe = {entry: d for entry, d in used.items() if entry[0] == "module" or entry[0].startswith(AT_LOAD)}
        self._link(filter(self._repository.ignores, files_of(safe, self._project.root)))

    def _link(self, paths: Iterable[Path]) -> None:
        """Not copies, so that no key is written anywhere."""
        for path in paths:
            if path.exists() and not (link := self.then(path)).exists():
                with suppress(OSError):  # The agent then says what it lacks.
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)

    def foreign(self, used: Dependencies) -> str | None:
        """The proof that it is the old code: whatever it read in the user's checkout is the same in the commit."""
        repository = self._repository
        for path in files_of(used, self.root):
            in_todays = path.is_relative_to(repository.top) and not repository.ignores(path)
            if in_todays and file_state(str(path)) != file_state(str(self.then(path))):
                return (
                    f"It reads {path} from today's checkout, and that file has changed. "
                    "Name it by a path that is relative to the code or to the working directory."
                )
        return None

    def lacking(self, used: Dependencies) -> str | None:
        """An agent that looked for an ignored file in vain may have gone on without it, and so done worse."""
        for path in missing_of(used, self.root):
            for old, new in ((self.root, self._project.root), (self.top, self._repository.top)):
                here = new / path.relative_to(old) if path.is_relative_to(old) else None
                if here and here.exists() and self._repository.ignores(here):
                    return f"It looked for {shown(self._project.root, str(here))}, which git ignores. {IF_IGNORED}"
        return None
