"""Where a run's code came from: git, and the CI or cloud identity."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.version import VERSION

_CLOUD = {
    "projectId": "PROJECT_ID",
    "projectSlug": "PROJECT_SLUG",
    "releaseId": "RELEASE_ID",
    "deploymentId": "DEPLOYMENT_ID",
    "branchId": "BRANCH_ID",
    "branchRef": "BRANCH_REF",
    "environment": "ENVIRONMENT",
}
_SOURCES = (("release", "releaseId"), ("deployment", "deploymentId"), ("preview", "branchId"), ("preview", "branchRef"))
_OWN_FILES = (":/", ":(exclude).veryfront", ":(exclude).dagster", ":(top,exclude,glob)**/__pycache__/**")
_LARGEST_HASHED = 16 * MIB


def provenance(root: Path, environ: Mapping[str, str]) -> Wire:
    cloud = {
        key: value
        for key, suffix in _CLOUD.items()
        for prefix in ("AG_UI_EVAL_", "VERYFRONT_", "TENANT_")  # The last one that is set wins.
        if (value := environ.get(prefix + suffix, "").strip())
    }
    state = _git_state(root) or ({"sha": environ["GITHUB_SHA"]} if environ.get("GITHUB_SHA") else {})
    if state and "branch" not in state:  # CI checks out a commit, not a branch.
        names = (environ.get(name) for name in ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"))
        state["branch"] = next(filter(None, names), "HEAD")
    in_ci = "true" in (environ.get("CI", "").lower(), environ.get("GITHUB_ACTIONS"))
    in_cloud = cloud.keys() - {"branchRef", "environment"}
    sources = [
        *((kind, cloud.get(key)) for kind, key in _SOURCES),
        ("git", state.get("sha")),
        ("workspace", cloud.get("projectSlug") or cloud.get("projectId")),
    ]
    return {
        "kind": "eval-run-provenance",
        "environment": "cloud" if in_cloud else "ci" if in_ci else "local" if state else "unknown",
        "source": next(({"kind": kind, "id": name} for kind, name in sources if name), {"kind": "unknown"}),
        "frameworkVersion": VERSION,
        **{key: value for key, value in (("git", state), ("cloud", cloud)) if value},
    }


def git(root: Path, *arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=30).stdout
    return b""


def _git_state(root: Path) -> Wire:
    status = git(root, "status", "--porcelain=v2", "--branch", "-z", "--untracked-files=all", "--", *_OWN_FILES)
    entries = [entry for entry in status.decode("utf-8", "surrogateescape").split("\0") if entry]
    head = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# branch."))
    if not head:
        return {}
    changes = [entry for entry in entries if not entry.startswith("# ")]
    known = {"sha": head["branch.oid"], "branch": head["branch.head"]}
    state: Wire = {key: value for key, value in known.items() if value not in ("(initial)", "(detached)")}
    state["dirty"] = bool(changes)
    if changes:
        digest = sha256("\0".join(changes).encode("utf-8", "surrogateescape"))
        digest.update(git(root, "diff", "--binary", "--no-ext-diff", "HEAD", "--", *_OWN_FILES))
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        for entry in changes:
            if entry.startswith("? "):
                digest.update(_content_digest(top / entry[2:]))
        state["dirtyHash"] = digest.hexdigest()
    elif tree := git(root, "rev-parse", "--verify", "HEAD^{tree}").decode().strip():
        state["tree"] = tree
    return state


def _content_digest(path: Path) -> bytes:
    with suppress(OSError):
        facts = path.stat()
        if facts.st_size > _LARGEST_HASHED:
            return f"{facts.st_size}:{facts.st_mtime_ns}".encode()
        with path.open("rb") as file:
            return file_digest(file, "sha256").digest()
    return b""
