"""Loads a project's files by path.

`agents`, `evals` and `tools` are also the names of installed packages, so these files never take their
natural module names. They live in a private package. An import by the natural name gets the same
module, and only where nothing installed has that name.
"""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source, module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from types import ModuleType

from vf_eval_pipeline.fingerprint.places import file_of
from vf_eval_pipeline.fingerprint.watching import Read, Watch, watched

_numbers = count(1)
_loading = threading.RLock()


class _Alias(Loader):
    def __init__(self, owner: "FileLoader", file: Path) -> None:
        self._owner, self._file = owner, file

    def exec_module(self, module: ModuleType) -> None:
        # The import system hands out whatever is in sys.modules once this returns.
        sys.modules[module.__name__] = self._owner.load(self._file)
        self._owner.aliases[module.__name__] = self._file


class FileLoader(MetaPathFinder):
    def __init__(self, root: Path, folders: Sequence[Path]) -> None:
        self._root, self._folders = root, folders
        self._package = f"_vf_eval_project_{next(_numbers)}"
        self._beside: list[Path] = []  # Folders of loaded files, the latest first.
        self._started: dict[Path, tuple[bytes, ModuleType]] = {}
        self.modules: dict[Path, ModuleType] = {}  # In the order in which they finished loading.
        self.aliases: dict[str, Path] = {}
        self.watch = Watch()  # What loading has read.
        self._imported: set[str] = set()  # The user's other modules, which loading has imported.
        sys.modules[self._package] = package = ModuleType(self._package)
        package.__path__ = [str(root)]

    def activate(self) -> None:
        """Makes this the project whose files plain imports find."""
        if self in sys.meta_path:
            return
        for other in [finder for finder in sys.meta_path if isinstance(finder, FileLoader)]:
            other.deactivate()
        sys.meta_path.insert(0, self)
        self._added = [str(p) for p in (self._root, self._root / "src") if p.is_dir() and str(p) not in sys.path]
        sys.path.extend(self._added)

    def deactivate(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            sys.path[:] = [entry for entry in sys.path if entry not in self._added]
        for name in self.aliases:
            sys.modules.pop(name, None)
        self.aliases.clear()
        while self._imported:
            sys.modules.pop(self._imported.pop(), None)

    def is_stale(self) -> bool:
        """Whether a file or a variable that loading read has changed since."""
        changed = [read for read, state in list(self.watch.reads.items()) if read.state() != state]
        for read in changed:
            if read.kind == "module":  # Cached bytecode misses an edit of the same size within one second.
                with suppress(OSError):
                    Path(cache_from_source(read.name)).unlink()
        return bool(changed)

    def load(self, file: Path) -> ModuleType:
        """Runs the file once, and again only if its text has changed."""
        with _loading:
            self.activate()
            source = file.read_bytes()
            if file in self._started and self._started[file][0] == source:
                return self._started[file][1]
            before = set(sys.modules)
            self._enter(file.parent)
            inside = file.is_relative_to(self._root)
            parts = file.relative_to(self._root).with_suffix("").parts if inside else (file.stem,)
            name = ".".join([self._package, *(part.replace(".", "_") for part in parts)])
            spec = spec_from_file_location(name, file)
            assert spec is not None
            module = sys.modules[name] = module_from_spec(spec)
            self._started[file] = (source, module)
            try:
                code = compile(source, file, "exec", dont_inherit=True)
                self.watch.begin()
                with watched(self.watch):
                    exec(code, module.__dict__)
            except BaseException:
                del self._started[file]
                sys.modules.pop(name, None)
                raise
            finally:
                self._imported |= {name for name in sys.modules.keys() - before if self._can_reload(name)}
            self.watch.note(own := Read("module", str(file)), own.state())
            self.modules[file] = module
            return module

    def _can_reload(self, name: str) -> bool:
        file = file_of(name)
        return bool(file and not name.startswith(self._package) and (file.endswith(".py") or Path(file).is_dir()))

    def _enter(self, folder: Path) -> None:
        """Two folders may each have a `_helpers.py`; a file gets the one beside it."""
        self._beside = [folder, *(other for other in self._beside if other != folder)]
        for name, file in list(self.aliases.items()):
            if "." not in name and file.parent != folder and (folder / f"{name}.py").is_file():
                sys.modules.pop(name, None)
                del self.aliases[name]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        first, *rest = name.split(".")
        if not rest:
            bases = [*self._beside, *self._folders]
        elif first == self._package:
            bases = [self._root]
        else:
            bases = [base for base in (self._root, self._root / "src") if base / first in self._folders]
        *folders, stem = rest if first == self._package else [first, *rest]
        for base in bases:
            file = base.joinpath(*folders, f"{stem}.py")
            if file.is_file() and any(map(file.is_relative_to, self._folders)):
                usual = PathFinder.find_spec(name, path)
                installed = usual and usual.origin and Path(usual.origin).resolve() != file
                if installed or name in sys.builtin_module_names:
                    return None
                return ModuleSpec(name, _Alias(self, file), origin=str(file))
            if (
                rest
                and first != self._package
                and file.with_suffix("").is_dir()
                and not PathFinder.find_spec(name, path)
            ):
                # A package inside `agents/`, when an installed library has taken that name.
                return PathFinder.find_spec(name, [str(file.parent)])
        return None
