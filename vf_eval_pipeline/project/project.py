"""The project as the engine sees it."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import DefinitionError, NotFoundError, some_of, suggest
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.fingerprint.dependencies import Origin
from vf_eval_pipeline.project.discovery import Discovery, discover, eval_files, shown
from vf_eval_pipeline.project.loader import FileLoader
from vf_eval_pipeline.project.lookup import FOLDERS, find_target
from vf_eval_pipeline.project.provenance import provenance
from vf_eval_pipeline.settings import read_settings, variables_from_files

if TYPE_CHECKING:
    from vf_eval_pipeline.store import Store

_loaders: dict[Path, FileLoader] = {}
_SCRIPTS = (".ts", ".tsx", ".mts", ".js", ".mjs")
_IGNORED = "/.gitignore\n/store/\n/dagster/\n/evals/evalrun_*/\n"


class Project:
    """Its provenance is read once, so make a new one to see later edits.

    Loaded files are shared within the process until something that they read changes, or `reload` asks for them anew.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None, *, reload: bool = False) -> None:
        self.root = Path(root or ".").expanduser().resolve()
        if not self.root.is_dir():
            raise NotFoundError(f"The project folder {self.root} does not exist.")
        self.settings = read_settings(self.root)
        self.eval_folders = [(self.root / path).resolve() for path in self.settings.paths]
        if reload or self.root not in _loaders or _loaders[self.root].is_stale():
            _loaders[self.root] = FileLoader(self.root, [*self.eval_folders, *(self.root / f for f in FOLDERS)])
        self._loader = _loaders[self.root]

    def discover(self) -> Discovery:
        """Every eval, sorted by id, and every file that failed to load."""
        return discover(self.root, self._loader, eval_files(self.eval_folders))

    def find(self, name: str) -> EvalDefinition:
        """An eval by its id or its file's path. Other files load only if its own cannot be told from that."""
        files = eval_files(self.eval_folders)
        wanted = files.get((self.root / name).resolve()) or f"eval:{name.removeprefix('eval:')}"
        likely = [file for file, path_id in files.items() if f"{wanted}/".startswith(f"{path_id}/")]
        for only in (likely, None):
            found = discover(self.root, self._loader, files, only)
            if only and found.failures:
                raise DefinitionError(found.failures[0].message)
            if definition := next((d for d in found.evals if d.eval_id == wanted), None):
                return definition
        known = [definition.eval_id.removeprefix("eval:") for definition in found.evals]
        broken = "".join(f"\nA file did not load: {failure.message}" for failure in found.failures)
        hint = suggest(name.removeprefix("eval:"), known) if known or broken else self.no_evals()
        raise NotFoundError(
            f'There is no eval "{name}". {hint}{broken}' + (f"\n{note}" if (note := self.not_run()) else "")
        )

    def not_run(self) -> str | None:
        """Names the evals in TypeScript or JavaScript that have no Python file beside them."""
        found = [file for folder in self.eval_folders for file in folder.rglob("*.eval.*") if file.suffix in _SCRIPTS]
        paths = sorted(shown(self.root, file) for file in found if not file.with_suffix(".py").exists())
        return f"Not run: {some_of(paths)}. Only Python evals run; port each to a .eval.py file." if paths else None

    def no_evals(self) -> str:
        folders = ", ".join(f"{path}/" for path in self.settings.paths)
        return f"No evals were found under {folders} in {self.root}. `vf-eval init` creates an example."

    def lookup(self, kind: TargetKind, name: str) -> Any:
        return find_target(self.root, self._loader, kind, name)

    def store(self, given: "Store | str | os.PathLike[str] | None" = None) -> "Store":
        """The given store, else `VF_EVAL_STORE`, the settings', or `.veryfront/store`."""
        from vf_eval_pipeline.store.store import Store

        if given is not None:
            return given if isinstance(given, Store) else Store(given)
        return Store(self.settings.store_location(self.root))

    def report_dir(self, run_id: str) -> Path:
        return self.root / ".veryfront" / "evals" / run_id

    def acceptance_folder(self, eval_id: str) -> Path:
        """Where the eval's accepted drops are committed."""
        return self.root / "accepted" / safe_name(eval_id)

    def acceptance_files(self, eval_id: str) -> list[str]:
        """Their names, oldest first."""
        return sorted(file.stem for file in self.acceptance_folder(eval_id).glob("*.json"))

    def keep_out_of_git(self) -> None:
        """Results hold prompts and outputs. A baseline that someone saves beside them stays visible to git."""
        with suppress(OSError), (self.root / ".veryfront" / ".gitignore").open("x") as file:
            file.write(_IGNORED)

    @cached_property
    def provenance(self) -> Wire:
        return provenance(self.root, os.environ)

    def own_variables(self) -> set[str]:
        """The variables that its `.env` or its code has set, which another commit may set otherwise."""
        return variables_from_files() | {read.name for read in self._loader.watch.written if read.kind == "variable"}

    def origin(self, *, untouched: bool) -> Origin:
        """How the loaded code came to be. `untouched`: no program has had it in its hands since."""
        declaring = {
            str(file)
            for file, module in self._loader.modules.items()
            if file.name.endswith(".eval.py") or any(type(value) is EvalDefinition for value in vars(module).values())
        }
        listed = sorted(file for glob in self.settings.code for file in self.root.glob(glob) if file.is_file())
        return Origin(self.root, self._loader.watch, declaring, untouched, listed)
