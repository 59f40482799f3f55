"""A version of a target that is known before any call, and is the same in every process."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import Any

from vf_eval_pipeline.fingerprint import places
from vf_eval_pipeline.fingerprint.dependencies import Origin
from vf_eval_pipeline.fingerprint.reach import Reach

_ASSIGNING = ast.Assign | ast.AnnAssign | ast.AugAssign


def source_version(origin: Origin, subjects: dict[str, Any]) -> str:
    """Covers the code that it can reach, its constants, what its files read on import, and the setting `code`.

    A constant counts as it is written, since its value may be a time or a random id.
    """
    reach, loading = Reach(origin.root, subjects), origin.loading
    parts = dict(reach.code)
    for file in (file for file in reach.files if file.endswith(".py") and Path(file).is_file()):
        for word, text in _assignments(Path(file).read_bytes()):
            if (name := f"{word} in {places.shown(origin.root, file)}") in reach.values:
                parts[name] = text
    for read, state in list(loading.reads.items()):
        if read.kind == "file" and not reach.files.isdisjoint(loading.readers.get(read, ())):
            parts[places.shown(origin.root, read.name)] = state
    parts |= {places.shown(origin.root, str(file)): places.file_state(str(file)) for file in origin.listed}
    return places.digest(repr(sorted(parts.items())))


@lru_cache(maxsize=32)
def _assignments(source: bytes) -> list[tuple[str, str]]:
    """Each name that a module assigns at its top level, with all that is assigned to it, without comments."""
    try:
        statements = [node for node in ast.parse(source).body if isinstance(node, _ASSIGNING)]
    except SyntaxError:  # It was edited after it loaded.
        return []
    written: dict[str, str] = {}
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                written[node.id] = written.get(node.id, "") + ast.dump(statement)
    return list(written.items())
