"""Makes imports find a commit's own modules, however today's are installed."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.fingerprint.places import is_users

_DEEPEST = 6


def redirect(top: Path, checkout: Path, search_path: Sequence[str]) -> None:
    """A package that was installed from the user's checkout, `top`, now comes from `checkout`, or not at all."""
    installed = []
    for found, source in _installed_from(top):
        for name in _top_level(found):
            if folder := _holding(name, checkout / source.relative_to(top)) or _holding(name, checkout):
                installed.append(str(folder))
            else:
                sys.modules[name] = None  # type: ignore[assignment]
    own = (path for path in map(Path, sys.path) if path.is_relative_to(top) and is_users(f"{path}{os.sep}"))
    for_programs = [*installed, *(str(checkout / path.relative_to(top)) for path in own)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*for_programs, os.environ.get("PYTHONPATH")]))
    sys.path[:] = [*installed, *search_path]
    sys.path_importer_cache.clear()


def require_current(top: Path) -> None:
    """Refuses to go on if what runs here is an installed copy of the user's code that has fallen behind."""
    for found, source in _installed_from(top):
        for name in _top_level(found) & sys.modules.keys():
            folder, loaded = _holding(name, source), next(iter(getattr(sys.modules[name], "__path__", ())), None)
            if not is_users(loaded or getattr(sys.modules[name], "__file__", None) or "") and folder:
                for file in (file for file in found.files or () if file.parts[0] in (name, f"{name}.py")):
                    if (folder / file).is_file() and (folder / file).read_bytes() != file.read_binary():
                        raise EvalError(
                            f"The installed {found.name} differs from {folder / file}, so the change would not be "
                            "tested. Install it again, or as editable."
                        )


def _installed_from(top: Path) -> Iterator[tuple[Distribution, Path]]:
    """Each with the folder that it was built from."""
    for found in distributions():
        url = urlsplit(json.loads(found.read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file" and (source := Path(url2pathname(url.path)).resolve()).is_relative_to(top):
            yield found, source if source.is_dir() else top


def _holding(name: str, home: Path) -> Path | None:
    """The nearest folder that has a module or a package of this name."""
    for depth in range(_DEEPEST):
        above = "[!.]*/" * depth
        packages = (p for p in home.glob(f"{above}{name}") if p.is_dir() and not (p / "pyproject.toml").exists())
        if places := sorted(p for p in (*home.glob(f"{above}{name}.py"), *packages) if is_users(str(p))):
            return next((p for p in places if "build" not in p.relative_to(home).parts), places[0]).parent
    return None


def _top_level(found: Distribution) -> set[str]:
    names = (found.read_text("top_level.txt") or "").split()
    names = names or [file.parts[0].removesuffix(".py") for file in found.files or () if file.suffix == ".py"]
    return set(filter(str.isidentifier, names)) - {"vf_eval_pipeline"}
