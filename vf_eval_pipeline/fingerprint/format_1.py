"""Checks the fingerprint of a run from a store of format 1, so that such a run can still be resumed or reused.

It has a digest for each file of the project. That of an eval's file leaves out the dataset, metrics and options.
"""

import ast
from pathlib import Path

from vf_eval_pipeline.core.run import FORMAT_1_FILE, Dependencies
from vf_eval_pipeline.fingerprint.places import digest

_FACTORIES = ("eval_agent", "eval_tool")
_COUNTED = ("target", "mock_tools", "input", None)


def changed_files(root: Path, stored: Dependencies) -> list[str]:
    files = {name: old for (kind, name), old in stored.items() if kind == FORMAT_1_FILE}
    return [name for name, old in files.items() if not _matches(root / name, old)]


def _matches(file: Path, old: str) -> bool:
    try:
        source = file.read_bytes().replace(b"\r\n", b"\n")
        return digest(source) == old or digest(_without_options(ast.parse(source))) == old
    except (OSError, SyntaxError, ValueError):
        return False


def _without_options(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _names_a_factory(node.func):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg in _COUNTED]
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    tree.body = [statement for statement in tree.body if not _is_unused_data(statement, used)]
    return ast.unparse(tree)


def _names_a_factory(node: ast.AST) -> bool:
    return getattr(node, "id", getattr(node, "attr", "")) in _FACTORIES


def _is_unused_data(statement: ast.stmt, used: set[str]) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, ast.List | ast.ListComp | ast.Tuple):
        return False
    unused = all(isinstance(name, ast.Name) and name.id not in used for name in statement.targets)
    return unused and not any(map(_names_a_factory, ast.walk(statement)))
