"""Eval files and the evals in them, wherever they are kept."""

import io
import tokenize
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Protocol

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import DefinitionError, describe
from vf_eval_pipeline.project.discovery import LoadFailure
from vf_eval_pipeline.studio.editing.declarations import Declaration, Declarations

Files = dict[str, bytes | None]  # By path. None removes the file.
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)  # All that Python's parser raises.


@dataclass(frozen=True)
class SourceFile:
    path: str  # From the project's root.
    data: bytes

    @cached_property
    def version(self) -> str:
        return sha256(self.data).hexdigest()[:32]

    @cached_property
    def text(self) -> str:
        return self.data.decode(_encoding(self.data), "replace")

    @cached_property
    def declared(self) -> dict[str, Declaration]:
        try:
            return Declarations(self.text).by_variable
        except UNPARSABLE:
            return {}

    def syntax_error(self) -> str | None:
        try:
            compile(self.data, self.path, "exec", dont_inherit=True)
        except UNPARSABLE as error:
            line = f"Line {error.lineno}: {error.msg}." if isinstance(error, SyntaxError) and error.lineno else None
            return line or f"Python cannot read it: {describe(error)}."
        return None

    def with_text(self, text: str) -> "SourceFile":
        """In the encoding that the text declares, and with a byte-order mark if there was one."""
        if (text := text.removeprefix("\ufeff")) == self.text:
            return self
        marked = _encoding(self.data) == "utf-8-sig"
        encoding = _encoding(text.encode("utf-8-sig" if marked else "utf-8", "replace"))
        try:
            return SourceFile(self.path, text.encode(encoding))
        except UnicodeError as error:
            raise DefinitionError(
                f"{self.path}: the text cannot be saved in the file's encoding, {encoding}."
            ) from error


def _encoding(data: bytes) -> str:
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        b" ".decode(encoding, "replace")  # Some codecs are not for text.
    except (SyntaxError, LookupError, UnicodeError):
        return "utf-8"
    return encoding


@dataclass(frozen=True)
class SourceEval:
    eval_id: str
    file: SourceFile
    variable: str
    definition: EvalDefinition | None = None  # A branch's code is never run, so its evals have none.
    branch: str | None = None

    @property
    def declaration(self) -> Declaration | None:
        return self.file.declared.get(self.variable)


@dataclass
class Listing:
    evals: list[SourceEval] = field(default_factory=list)
    failures: list[LoadFailure] = field(default_factory=list)

    def within(self, paths: Container[str]) -> list[SourceEval]:
        return [each for each in self.evals if each.file.path in paths]


class Tree(Protocol):
    """The working tree, or a branch."""

    def listing(self) -> Listing: ...

    def read(self, path: str) -> SourceFile | None: ...

    def write(self, files: Files, message: str) -> None:
        """Raises, and changes nothing, if an eval file would not load, or would name what does not exist."""
        ...
