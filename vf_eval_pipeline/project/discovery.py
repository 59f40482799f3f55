"""Finding the evals in a project's files."""

import os
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import describe
from vf_eval_pipeline.project.loader import FileLoader


@dataclass(frozen=True)
class LoadFailure:
    eval_id: str  # The id that the file's eval would have had.
    path: str
    message: str


@dataclass
class Discovery:
    evals: list[EvalDefinition] = field(default_factory=list)
    failures: list[LoadFailure] = field(default_factory=list)


def python_files(folder: Path) -> list[Path]:
    """Those that are not hidden and whose names do not start with `_`."""
    if folder.is_file():
        return [folder]
    found = (file for file in folder.rglob("*.py") if not file.name.startswith("_"))
    return sorted(f for f in found if not any(part.startswith(".") for part in f.relative_to(folder).parts))


def eval_files(folders: Sequence[Path]) -> dict[Path, str]:
    """Each eval file, with the id that its path gives."""
    files = {}
    for folder in folders:
        for file in python_files(folder):
            relative = file.relative_to(folder if folder.is_dir() else folder.parent).as_posix()
            files[file] = f"eval:{relative.removesuffix('.py').removesuffix('.eval')}"
    return files


def shown(root: Path, file: Path | str) -> str:
    return Path(os.path.relpath(file, root)).as_posix()


def load_failure(root: Path, file: Path, error: BaseException) -> str:
    """`file:line: what`, at the innermost line of the project's own code."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{shown(root, error.filename)}:{error.lineno or 1}: SyntaxError: {error.msg}"
    ours = Path(__file__).parents[1]
    where = shown(root, file)
    for frame in traceback.extract_tb(error.__traceback__):
        source = Path(frame.filename)
        own = source.is_relative_to(root) and "site-packages" not in source.parts and not source.is_relative_to(ours)
        if own or source == file:
            where = f"{shown(root, source)}:{frame.lineno}"
    return f"{where}: {describe(error)}"


def discover(root: Path, loader: FileLoader, files: dict[Path, str], only: Sequence[Path] | None = None) -> Discovery:
    found = Discovery()
    loaded = set()
    for file in files if only is None else only:
        try:
            loader.load(file)
            loaded.add(file)
        except (Exception, SystemExit) as error:
            found.failures.append(LoadFailure(files[file], shown(root, file), load_failure(root, file, error)))
    by_id: dict[str, EvalDefinition] = {}
    claimed: set[int] = set()  # An eval that one file imports from another belongs to the other.
    for file, module in loader.modules.items():
        if file not in files:
            continue
        path = shown(root, file)
        own = list(_definitions(module, claimed))
        if file not in loaded:
            continue
        if not own and file.name.endswith(".eval.py"):
            message = f"{path}: the file defines no eval. Assign one, as in evaluation = eval_agent(...)."
            found.failures.append(LoadFailure(files[file], path, message))
        for variable, definition in own:
            eval_id = definition.eval_id if definition.id else files[file] + (f"/{variable}" if len(own) > 1 else "")
            if other := by_id.get(eval_id):
                message = f'{path}: the id "{eval_id}" is already used in {other.source_path}. Rename one of them.'
                found.failures.append(LoadFailure(eval_id, path, message))
            else:
                by_id[eval_id] = replace(definition, id=eval_id, source_path=path, export_name=variable)
    found.evals = [by_id[eval_id] for eval_id in sorted(by_id)]
    return found


def _definitions(module: ModuleType, claimed: set[int]) -> Iterator[tuple[str, EvalDefinition]]:
    public = [(name, value) for name, value in vars(module).items() if not name.startswith("_")]
    listed = [
        (f"{name}/{number}", item)
        for name, value in public
        if isinstance(value, list | tuple) and value and isinstance(value[0], EvalDefinition)
        for number, item in enumerate(value, 1)
    ]
    for name, value in public + listed:
        if isinstance(value, EvalDefinition) and id(value) not in claimed:
            claimed.add(id(value))
            yield name, value
