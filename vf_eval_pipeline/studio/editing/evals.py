"""Creating, finding, updating and deleting evals."""

import re
import unicodedata
from hashlib import sha256
from itertools import count
from pathlib import PurePosixPath

from vf_eval_pipeline.core.errors import NotFoundError, UsageError, suggest
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.project.discovery import shown
from vf_eval_pipeline.studio.editing.bodies import Changes, CreateEval, PreviewEval, UpdateEval
from vf_eval_pipeline.studio.editing.branches import Branch
from vf_eval_pipeline.studio.editing.changes import values_of
from vf_eval_pipeline.studio.editing.declarations import FIELDS, Declarations
from vf_eval_pipeline.studio.editing.document import edit_mode, reasons
from vf_eval_pipeline.studio.editing.edit_file import edited, holds_code, without
from vf_eval_pipeline.studio.editing.new_file import new_source
from vf_eval_pipeline.studio.editing.sources import Files, Listing, SourceEval, SourceFile, Tree
from vf_eval_pipeline.studio.editing.working_tree import WorkingTree
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.workspace import LOCK, Workspace


class BrokenSource(Problem):
    """The eval's file does not load. The problem carries its text, so that it can be mended."""

    def __init__(self, file: SourceFile, message: str) -> None:
        source = {"filePath": file.path, "exportName": "", "content": file.text}
        more = {"source_path": file.path, "source": source, "version": file.version, **edit_mode({"": message})}
        super().__init__(409, "DOES_NOT_LOAD", message, **more)
        self.file = file


def full_id(name: str) -> str:
    return f"eval:{name.removeprefix('eval:').rstrip('/')}"


def file_stem(name: str) -> str:
    """Only ASCII, in which ids stay apart in Dagster. A name that loses letters to that gains a digest."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))
    stem = re.sub("[^a-z0-9]+", "-", plain)[:60].strip("-")
    if stem and not any(c.isalnum() and not c.isascii() for c in plain):
        return stem
    return f"{stem or 'eval'}-{sha256(name.encode()).hexdigest()[:8]}"


class Evals:
    """Those of the working tree, or of a branch."""

    def __init__(self, workspace: Workspace, branch: str | None = None) -> None:
        self._workspace, self._branch = workspace, branch

    def _tree(self, *, create: bool = False) -> Tree:
        if self._branch is None:
            return WorkingTree(self._workspace)
        return Branch(self._workspace, self._branch, create=create)

    def listing(self) -> Listing:
        return self._tree().listing()

    def get(self, name: str) -> SourceEval:
        return _find(self._tree(), name)

    def create(self, body: CreateEval) -> SourceEval:
        source, stem = new_source(values_of(body, self._workspace.root)), file_stem(body.name)
        with LOCK:
            tree = self._tree(create=True)
            found, path = tree.listing(), f"{self._folder()}/{stem}.eval.py".removeprefix("./")
            taken = {slug(each.eval_id): each.file.path for each in found.evals}
            taken |= {slug(failure.eval_id): failure.path for failure in found.failures}
            if other := taken.get(slug(stem)) or (tree.read(path) and path):
                message = f'The id "eval:{stem}" is taken by {other}. Choose another name, or update that eval.'
                raise Problem(409, "ALREADY_EXISTS", message, source_path=other)
            tree.write({path: source.encode()}, f"Add eval:{stem}")
            return _find(tree, stem)

    def update(self, name: str, body: UpdateEval) -> SourceEval:
        with LOCK:
            tree = self._tree()
            found, file = _for_writing(tree, name, body.version, or_broken=body.source is not None)
            new = file.with_text(self._new_text(found, body))
            if new.data != file.data:
                tree.write({file.path: new.data}, f"Update {full_id(name)}")
            # New source may give the eval another id, or another variable.
            in_file = tree.listing().within([file.path])
            same = [e for e in in_file if e.eval_id == full_id(name) or (found and e.variable == found.variable)]
            return next(iter(same + in_file), None) or _undo(tree, file, name)

    def preview(self, body: PreviewEval) -> SourceEval:
        """The eval that a text declares, after the body's changes. Nothing is saved, and none of the text is run."""
        file = SourceFile("", b"").with_text(body.source)
        if fault := file.syntax_error():
            raise _source_only(file, "The form cannot show this source.", {"": fault})
        variable = body.export_name
        if variable not in file.declared and variable not in Declarations(file.text).bound and len(file.declared) == 1:
            variable = next(iter(file.declared))  # It was renamed.
        if variable not in file.declared:
            why = f"It has no plain assignment such as {preview(variable)} = eval_agent(...)."
            raise _source_only(file, "The form cannot show this source.", {"": why})
        if body.model_fields_set & set(FIELDS):
            file = file.with_text(self._changed(SourceEval("", file, variable), body))
        return SourceEval("", file, variable)

    def delete(self, name: str, version: str | None) -> None:
        """Other code in its file stays, and so do its runs."""
        with LOCK:
            tree = self._tree()
            found, file = _for_writing(tree, name, version, or_broken=True)
            others = [each for each in tree.listing().within([file.path]) if not found or each.eval_id != found.eval_id]
            files: Files = {file.path: _without(found, file, others)} if others else _without_last(tree, found, file)
            tree.write(files, f"Remove {full_id(name)}")

    def _new_text(self, found: SourceEval | None, body: UpdateEval) -> str:
        if body.source is None:
            assert found is not None
            return self._changed(found, body)
        if body.version is None or body.model_fields_set != {"source", "version"}:
            raise UsageError("source replaces the whole file. Send it with the version that you read, and no field.")
        return body.source

    def _changed(self, found: SourceEval, body: Changes) -> str:
        if why := reasons(found):
            raise _source_only(found.file, "This eval holds code, so it is edited as source.", why)
        assert found.declaration is not None
        values = values_of(body, self._workspace.root, found.declaration.values)
        return edited(found.file.text, found.variable, values, dict(body.origins.items()))

    def _folder(self) -> str:
        root, folders = self._workspace.root, self._workspace.project.eval_folders
        if folder := next((f for f in folders if f.is_relative_to(root) and not f.is_file()), None):
            return shown(root, folder)
        raise Problem(409, "OUTSIDE_PROJECT", "The setting paths names no folder within the project for a new eval.")


def _find(tree: Tree, name: str) -> SourceEval:
    found, wanted = tree.listing(), full_id(name)
    if match := next((each for each in found.evals if each.eval_id == wanted), None):
        return match
    for failure in found.failures:
        if f"{wanted}/".startswith(f"{failure.eval_id}/") and (file := tree.read(failure.path)):
            raise BrokenSource(file, failure.message)
    hint = suggest(wanted[:200], [each.eval_id for each in found.evals])
    raise NotFoundError(f'There is no eval "{preview(wanted)}". {hint}')


def _for_writing(
    tree: Tree, name: str, version: str | None, *, or_broken: bool
) -> tuple[SourceEval | None, SourceFile]:
    found: SourceEval | None
    try:
        file = (found := _find(tree, name)).file
    except BrokenSource as broken:
        if not or_broken and version in (None, broken.file.version):
            raise
        found, file = None, broken.file
    if version not in (None, file.version):
        message = f"{file.path} has changed since you read it. Read it again, and repeat your change."
        raise Problem(409, "STALE_VERSION", message, source_path=file.path, version=file.version)
    return found, file


def _undo(tree: Tree, file: SourceFile, name: str) -> SourceEval:
    tree.write({file.path: file.data}, f"Restore {full_id(name)}")
    raise UsageError(f"Nothing was changed, because {file.path} would define no eval. Delete the eval instead.")


def _without(found: SourceEval | None, file: SourceFile, others: list[SourceEval]) -> bytes:
    if found is None or found.declaration is None:
        why = reasons(found) if found else {"": "The file does not load in full."}
        raise _source_only(file, f"{file.path} holds other evals too, so remove this one in the source.", why)
    text = without(file.text, found.variable)
    last = others[0]
    if len(others) == 1 and last.declaration and not last.declaration.names_itself:
        # An eval that is alone in its file is named after the file, and would lose its history.
        text = edited(text, last.variable, {"id": last.eval_id})
    return file.with_text(text).data


def _without_last(tree: Tree, found: SourceEval | None, file: SourceFile) -> Files:
    """A `.eval.py` file must define an eval, so what is left of one gets a name that discovery passes over."""
    rest = file  # All of it, where the eval cannot be told from the other code.
    if found and found.declaration:
        rest = file.with_text(without(file.text, found.variable))
        if not holds_code(rest.text):
            return {file.path: None}
        if not file.path.endswith(".eval.py"):
            return {file.path: rest.data}
    path = PurePosixPath(file.path)
    stem = path.stem.removesuffix(".eval")
    names = (str(path.with_name(f"{'_' * marks}{stem}.py")) for marks in count(1))
    return {next(name for name in names if tree.read(name) is None): rest.data, file.path: None}


def _source_only(file: SourceFile, message: str, why: dict[str, str]) -> Problem:
    more = edit_mode(why)
    detail = " ".join([message, *more["source_only_reasons"]])
    return Problem(409, "SOURCE_ONLY", detail, source_path=file.path, **more)
