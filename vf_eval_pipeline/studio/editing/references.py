"""Checks, on saving, that an eval's target and dataset exist. What the eval named before is not checked again."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from vf_eval_pipeline.core.errors import DefinitionError, NotFoundError, suggest
from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.project.discovery import shown
from vf_eval_pipeline.studio.editing.catalogue import target_entries
from vf_eval_pipeline.studio.editing.sources import SourceEval
from vf_eval_pipeline.studio.workspace import Workspace

_MOST_SUGGESTED = 1000


def check_references(
    workspace: Workspace,
    before: Iterable[SourceEval],
    after: Iterable[SourceEval],
    has_target: Callable[[str], bool] = lambda _: False,
    has_file: Callable[[str], bool] = lambda _: False,
) -> None:
    """The two functions tell what a branch has, which the project's folder may lack."""
    known = {each.variable: each for each in before}
    for new in after:
        old = known.get(new.variable)
        if (target := _target(new)) and not (old and target == _target(old)):
            _check_target(workspace, *target, has_target)
        if (dataset := _dataset(new)) and not (old and dataset == _dataset(old)):
            _check_dataset(workspace.root, new, has_file)


def _target(found: SourceEval) -> tuple[TargetKind, str] | None:
    if definition := found.definition:
        return (definition.target_kind, definition.target) if isinstance(definition.target, str) else None
    declared = found.declaration
    return (declared.kind, declared.values["target"]) if declared and "target" in declared.values else None


def _dataset(found: SourceEval) -> object:
    """What changes when the dataset does."""
    written = found.declaration and found.declaration.values.get("dataset")
    return written or (found.definition and found.definition.dataset.path)


def _check_target(workspace: Workspace, kind: TargetKind, target: str, on_branch: Callable[[str], bool]) -> None:
    prefix, colon, name = target.strip().partition(":")
    if not colon:
        prefix, name = kind, prefix
    if prefix == "model":
        from vf_eval_pipeline.llm.models import split

        split(name)
        return
    if prefix != kind or not name:
        raise DefinitionError(f'The target "{preview(target)}" must be agent:NAME, tool:NAME or model:PROVIDER/NAME.')
    if on_branch(name) or any(entry["target"] == f"{kind}:{name}" for entry in target_entries(workspace.root)):
        return
    try:
        # It is there, though it does not load here: it may need a key that only its runs have.
        with suppress(DefinitionError):
            workspace.lookup(kind, name)
    except NotFoundError as error:
        raise DefinitionError(str(error)) from error


def _check_dataset(root: Path, found: SourceEval, on_branch: Callable[[str], bool]) -> None:
    written = found.declaration.values if found.declaration else {}
    dataset = found.definition.dataset if found.definition else written["dataset"].build()
    path = dataset.path
    if path and on_branch(path):
        return
    if path and not (root / Path(path).expanduser()).exists():
        raise DefinitionError(f'There is no dataset "{preview(path)}". {_advice(root, path)}')
    # A file's first example shows whether its format and its fields' names are right, however long it is.
    for _ in islice(dataset.entries(root), 1 if path else None):
        pass


def _advice(root: Path, path: str) -> str:
    folders = {root / "datasets", root / PurePosixPath(path).parent}
    files = (file for folder in folders if folder.is_relative_to(root) for file in folder.glob("[!.]*.*"))
    nearby = [shown(root, file) for file in islice(files, _MOST_SUGGESTED) if file.suffix not in (".py", ".toml")]
    hint = f"{suggest(path, nearby)} " if nearby else ""
    return f"{hint}Put the file in the project first, and give its path from the project's folder."
