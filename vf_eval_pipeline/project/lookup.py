"""Finding an agent or a tool by its name."""

from pathlib import Path
from types import ModuleType
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError, NotFoundError, suggest
from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.project.discovery import load_failure, python_files, shown
from vf_eval_pipeline.project.loader import FileLoader
from vf_eval_pipeline.targets.registry import names_of, registered

FOLDERS = ("agents", "tools", "src/agents", "src/tools")


def find_target(root: Path, loader: FileLoader, kind: TargetKind, name: str) -> Any:
    """A function registered under the name, else a variable of that name, else the `agent` of `NAME.py`.

    Files that mention the name load first, and the others only if those do not have it: one agent's
    heavy imports or broken code should not touch another's eval.
    """
    files = [file for folder in FOLDERS for file in python_files(root / folder)]
    likely = [file for file in files if file.stem == name or name.encode() in file.read_bytes()]
    failures: dict[Path, str] = {}
    for candidates in (likely, files):
        for file in candidates:
            try:
                if file not in failures:
                    loader.load(file)
            except (Exception, SystemExit) as error:
                failures[file] = load_failure(root, file, error)
        if found := _registered(loader.modules, kind, name) or _variables(root, loader.modules, kind, name):
            if len(found) > 1:
                paths = " and ".join(shown(root, file) for file, _ in found.values())
                raise DefinitionError(f'Two {kind}s are named "{name}", in {paths}. Rename one of them.')
            return next(iter(found.values()))[1]
        if broken := [failures[file] for file in likely if file in failures]:
            raise DefinitionError(f'The {kind} "{name}" cannot be loaded. {broken[0]}')
    elsewhere = registered(kind)
    if name in elsewhere and not elsewhere[name].__module__.startswith("_vf_eval_project_"):
        return elsewhere[name]
    known = {n for m in loader.modules.values() for v in vars(m).values() for k, n in names_of(v) if k == kind}
    broken_files = "".join(f" A file did not load: {message}" for message in failures.values())
    raise NotFoundError(
        f'There is no {kind} "{name}". Define it with @{kind} in a file under {kind}s/. '
        f"{suggest(name, known)}{broken_files}"
    )


Found = dict[int, tuple[Path, Any]]


def _registered(modules: dict[Path, ModuleType], kind: TargetKind, name: str) -> Found:
    pairs = [(file, value) for file, module in modules.items() for value in list(vars(module).values())]
    return {id(value): (file, value) for file, value in reversed(pairs) if (kind, name) in names_of(value)}


def _variables(root: Path, modules: dict[Path, ModuleType], kind: TargetKind, name: str) -> Found:
    """Agents of other frameworks are plain objects, known by their variable, their own name or their file."""
    found: Found = {}
    for file, module in modules.items():
        if not any(file.is_relative_to(root / folder) for folder in FOLDERS if folder.endswith(f"{kind}s")):
            continue
        for variable, value in vars(module).items():
            maker = getattr(type(value), "__module__", "")
            if isinstance(value, ModuleType | type) or maker.endswith("targets.registry"):
                continue
            if maker == "builtins" and not callable(value):
                continue
            own_name = "Agent" in type(value).__name__ and getattr(value, "name", None) == name
            if variable == name or own_name or (variable == kind and file.stem == name):
                found.setdefault(id(value), (file, value))
    return found
