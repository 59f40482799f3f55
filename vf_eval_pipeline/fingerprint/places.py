"""Telling the user's files from those of libraries and of the system, and taking a file's digest."""

import os
import re
import sys
import sysconfig
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b, file_digest
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.secrets import is_secret_name

ABSENT = "absent"
OURS = f"{Path(__file__).parents[1]}{os.sep}"
STANDARD_LIBRARY = (f"{sysconfig.get_path('stdlib')}{os.sep}", "<frozen ")

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/var/run/", "/usr/lib/", "/usr/share/", "/System/")
_INSTALLED = {"site-packages", "dist-packages", "__pycache__"}
_CREDENTIALS = {".aws", ".azure", "gcloud", ".ssh", ".netrc", ".kube", ".databrickscfg", "secrets", ".secrets"}
_KEY_FILES = (".pem", ".crt", ".key", ".p12", "credentials.json")
_LARGEST_HASHED = 64 * MIB


def digest(data: bytes | str) -> str:
    return blake2b(data.encode("utf-8", "replace") if isinstance(data, str) else data, digest_size=8).hexdigest()


@lru_cache(maxsize=4096)
def is_users(file: str) -> bool:
    """Whether a file is the user's own, wherever it lies. An editable install is, and a file of keys is not."""
    if file.startswith((OURS, *STANDARD_LIBRARY, *_SYSTEM)) or file.endswith(_KEY_FILES):
        return False
    parts = file.split(os.sep)  # noqa: PTH206 - this runs for each file that a call opens.
    holds_a_key = "." not in parts[-1].removesuffix(".txt") and is_secret_name(parts[-1].removesuffix(".txt"))
    return _INSTALLED.isdisjoint(parts) and _CREDENTIALS.isdisjoint(parts) and not holds_a_key


def file_of(module_name: str | None) -> str | None:
    """The file of a module of the user's. A notebook or a prompt has only its name."""
    names = getattr(sys.modules.get(module_name or ""), "__dict__", {})
    file = names.get("__file__") or next(iter(names.get("__path__") or ()), None)
    if not isinstance(file, str):
        return module_name if module_name == "__main__" else None
    return file if is_users(file) else None


def shown(root: Path, file: str) -> str:
    """Within the project a path is relative, so that another checkout has the same names."""
    return "." if file == str(root) else file.removeprefix(f"{root}{os.sep}")


def file_state(path: str) -> str:
    """The digest of a file as it reads now."""
    with suppress(OSError):
        facts = os.stat(path)  # noqa: PTH116
        if S_ISREG(facts.st_mode):
            return _content(path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return ABSENT


@lru_cache(maxsize=4096)
def _content(path: str, size: int, modified: int, _changed: int) -> str:
    if size > _LARGEST_HASHED:
        return digest(f"{size} {modified}")
    file = Path(path)
    if file.name.startswith(".env") or file.suffix == ".env":  # A run can go on with a new key.
        lines = (line.strip().removeprefix("export ") for line in file.read_text("utf-8", "replace").splitlines())
        settings = [line for line in lines if line[:1] not in ("", "#")]
        return digest("\n".join(line for line in settings if not is_secret_name(line.partition("=")[0].strip())))
    with file.open("rb") as opened:
        return file_digest(opened, lambda: blake2b(digest_size=8)).hexdigest()


def folder_state(path: str) -> str:
    with suppress(OSError):
        return digest("\n".join(sorted(e.name for e in Path(path).iterdir() if not e.name.startswith((".", "__")))))
    return ABSENT


def path_state(path: str) -> str:
    """What a check for existence would find."""
    with suppress(OSError, ValueError):
        return "a folder" if S_ISDIR(os.stat(path).st_mode) else "a file"  # noqa: PTH116
    return ABSENT


def variables(name: str) -> dict[str, str]:
    """The variables of this name in any case, without keys. A final `*` stands for any ending."""
    pattern = re.compile(re.escape(name.removesuffix("*")) + ".*" * name.endswith("*"), re.IGNORECASE)
    return {key: os.environ[key] for key in sorted(os.environ) if pattern.fullmatch(key) and not is_secret_name(key)}


def variable_state(name: str) -> str:
    if name.endswith("*"):
        return digest(repr(variables(name)))
    value = os.environ.get(name)
    return ABSENT if value is None else digest(value)
