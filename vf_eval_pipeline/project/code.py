"""Which code an eval's outputs depend on, as a digest for each file.

Docs, datasets, tests and other evals do not count, nor do the parts of the eval's own file that only
describe its examples, scoring and scheduling.
"""

import ast
import os
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

from vf_eval_pipeline.core.definition import EvalOptions

_SKIPPED = {"node_modules", "site-packages", "__pycache__", "mlruns"}
_SKIPPED_AT_ROOT = {"tests", "test", "docs", "doc", "benchmarks", "notebooks", "build", "dist", "reports", "deploy"}
_CODE = (".py", ".j2", ".jinja", ".jinja2", ".prompt")
_PROMPT_FOLDERS = ("agents", "tools", "prompts")
_PROMPTS = (*_CODE, ".md", ".txt", ".yaml", ".yml", ".json", ".toml")
_DESCRIPTIVE = {"dataset", *EvalOptions.__annotations__}
_FACTORIES = ("eval_agent", "eval_tool")


def digest(data: bytes) -> str:
    return blake2b(data.replace(b"\r\n", b"\n"), digest_size=8).hexdigest()


def _walk(root: Path) -> Iterator[Path]:
    # A script may run in any folder, such as a home folder, whose whole tree is nobody's project.
    is_project = any((root / name).exists() for name in ("pyproject.toml", ".git", "evals", "agents"))
    for folder, below, names in os.walk(root):
        parts = Path(folder).relative_to(root).parts
        if parts and ("pyvenv.cfg" in names or "conda-meta" in below):
            below.clear()
            continue
        skipped = _SKIPPED if parts else _SKIPPED | _SKIPPED_AT_ROOT
        below[:] = [name for name in below if is_project and name[0] != "." and name not in skipped]
        suffixes = _PROMPTS if any(part in _PROMPT_FOLDERS for part in parts) else _CODE
        yield from (Path(folder, n) for n in names if n.endswith(suffixes) and not n.startswith((".", "README")))


class CodeFiles:
    """The project's code as it was when this was made."""

    def __init__(self, root: Path, eval_folders: Sequence[Path], extra_globs: Sequence[str]) -> None:
        self._shared: dict[str, str] = {}
        self._evals: dict[str, bytes] = {}
        self._with_targets: set[str] = set()
        outside = [file for folder in eval_folders for file in folder.rglob("*.py")]
        for file in {*_walk(root), *outside, *(file for glob in extra_globs for file in root.glob(glob))}:
            if not file.is_file():
                continue
            name, source = Path(os.path.relpath(file, root)).as_posix(), file.read_bytes()
            declares = any(f"{factory}(".encode() in source for factory in _FACTORIES)
            if declares and file.name[0] != "_" and any(map(file.is_relative_to, eval_folders)):
                self._evals[name] = source
                if b"@agent" in source or b"@tool" in source:
                    self._with_targets.add(name)
            else:
                self._shared[name] = digest(source)

    def of(self, source_path: str | None, dataset_path: str | None, by_name: bool) -> dict[str, str]:
        """`by_name`: the target is looked up by its name, so another eval's file may define it."""
        own = {source_path, *(self._with_targets if by_name else ())}
        files = self._shared | {name: _essence(self._evals[name]) for name in self._evals.keys() & own}
        return {name: files[name] for name in sorted(files) if name != dataset_path}


def _essence(source: bytes) -> str:
    """A digest of an eval file without its descriptive keywords, and the plain data that only they use."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return digest(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in _FACTORIES:
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _DESCRIPTIVE]
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    tree.body = [statement for statement in tree.body if not _is_unused_data(statement, used)]
    return digest(ast.unparse(tree).encode("utf-8", "replace"))


def _is_unused_data(statement: ast.stmt, used: set[str]) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, ast.List | ast.ListComp | ast.Tuple):
        return False
    declares = any(getattr(node, "id", getattr(node, "attr", "")) in _FACTORIES for node in ast.walk(statement))
    return not declares and all(isinstance(name, ast.Name) and name.id not in used for name in statement.targets)
