"""Makes imports find a commit's own modules, however today's are installed."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from vf_eval_pipeline.fingerprint.places import is_users


def redirect(top: Path, checkout: Path, search_path: Sequence[str]) -> None:
    """What `search_path` or an installed package takes from the user's checkout, `top`, now comes from `checkout`."""

    def moved(entry: str) -> str:
        path = Path(entry).resolve()
        return (
            str(checkout / path.relative_to(top)) if path.is_relative_to(top) and is_users(f"{path}{os.sep}") else entry
        )

    installed = list(dict.fromkeys(_package_folders(top, checkout)))
    for_programs = [*installed, *(moved(entry) for entry in sys.path if moved(entry) != entry)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*for_programs, os.environ.get("PYTHONPATH")]))
    sys.path[:] = [*installed, *map(moved, search_path)]
    sys.path_importer_cache.clear()


def _package_folders(top: Path, checkout: Path) -> Iterator[str]:
    """Where the commit has the packages that were installed from the repository, as a copy or by an import hook."""
    for found in distributions():
        url = urlsplit(json.loads(found.read_text("direct_url.json") or "{}").get("url", ""))
        source = Path(url2pathname(url.path)).resolve()
        if url.scheme == "file" and source.is_relative_to(top):
            home = checkout / source.relative_to(top) if source.is_dir() else checkout
            for name in _top_level(found) - {"vf_eval_pipeline"}:
                places = [*home.glob(f"**/{name}.py"), *(p for p in home.glob(f"**/{name}") if p.is_dir())]
                places = [p for p in places if p.is_file() or not (p / "pyproject.toml").exists()]
                if places:
                    yield str(min(places, key=lambda place: (len(place.parts), place)).parent)


def _top_level(found: Distribution) -> set[str]:
    names = (found.read_text("top_level.txt") or "").split()
    names = names or [file.parts[0].removesuffix(".py") for file in found.files or () if file.suffix == ".py"]
    return set(filter(str.isidentifier, names))
