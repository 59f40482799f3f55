"""`[tool.vf-eval]` in the project's `pyproject.toml`, and the variables in its `.env`."""

import os
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import field

from vf_eval_pipeline.core.errors import DefinitionError

T = TypeVar("T")

_from_files: dict[str, tuple[Path, str]] = {}  # The variables that a `.env` has set: which file, and to what.


class Section(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    """Base of the settings and of their tables."""


class Settings(Section):
    paths: list[str] = field(default_factory=lambda: ["evals"])  # Where eval files are.
    store: str | None = None
    code: list[str] = field(default_factory=list)  # Globs of files that decide outputs, but are read unseen.
    # The layer that uses a table checks it, through `section`.
    dagster: dict[str, Any] = field(default_factory=dict)
    export: dict[str, Any] = field(default_factory=dict)
    studio: dict[str, Any] = field(default_factory=dict)

    def store_location(self, root: Path) -> str:
        """`VF_EVAL_STORE`, else the setting, else the default. A relative path starts at the project."""
        location = os.environ.get("VF_EVAL_STORE") or self.store or ".veryfront/store"
        return location if "://" in location else str(root / Path(location).expanduser())

    def section(self, name: str, shape: type[T]) -> T:
        return _checked(getattr(self, name), shape, f"tool.vf-eval.{name}")


def _checked(table: Any, shape: type[T], name: str) -> T:
    if isinstance(table, dict):
        table = {key.replace("_", "-"): value for key, value in table.items()}
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        known = ", ".join(getattr(shape, "__struct_encode_fields__", ()))
        raise DefinitionError(f"pyproject.toml, [{name}]: {error}. Its keys are {known}.") from error


def _load_variables(file: Path) -> None:
    """The environment wins. What an earlier reading set does not count as that, so an edit takes effect."""
    values: dict[str, str | None] = {}
    if file.is_file():
        from dotenv import dotenv_values

        try:
            values = dotenv_values(file, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise DefinitionError(f"{file}: cannot read the variables: {error}. Save it as UTF-8.") from error
    for name, (source, was) in list(_from_files.items()):
        ours = os.environ.get(name) == was
        if ours and source == file and values.get(name) is None:
            del os.environ[name]
        if not ours or name not in os.environ:
            _from_files.pop(name, None)
    for name, value in values.items():
        if value is not None and (name in _from_files or name not in os.environ):
            os.environ[name], _from_files[name] = value, (file, value)


def variables_from_files() -> set[str]:
    return set(_from_files)


def read_settings(root: Path) -> Settings:
    """Also puts the project's `.env` into the environment, where keys and the other settings are looked for."""
    _load_variables(root.expanduser().resolve() / ".env")
    try:
        document = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))
    except FileNotFoundError:
        return Settings()
    except (OSError, ValueError) as error:
        raise DefinitionError(f"{root / 'pyproject.toml'}: cannot read the settings: {error}.") from error
    return _checked(document.get("tool", {}).get("vf-eval", {}), Settings, "tool.vf-eval")
