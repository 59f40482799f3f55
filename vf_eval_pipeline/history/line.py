"""Which earlier runs lie on the line of commits that leads to a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import field

from vf_eval_pipeline.core.jsonio import Wire, encode
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.fingerprint.places import digest
from vf_eval_pipeline.project.provenance import git
from vf_eval_pipeline.regression.paired import Verdict

_MOST_COMMITS = 100_000
_BASE_BRANCH = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH")


class Checkout(WireStruct):
    """The code that a run ran."""

    sha: str | None = None
    branch: str | None = None
    dirty: bool = False
    fingerprint: str | None = None
    tree: str | None = None  # A squash makes a new commit, with the same tree.

    @classmethod
    def of(cls, provenance: Wire, run: Run | None = None) -> "Checkout":
        state = provenance.get("git", {})
        fingerprint = digest(encode(run.fingerprint)) if run else None
        return cls(state.get("sha"), state.get("branch"), bool(state.get("dirty")), fingerprint, state.get("tree"))


class Past(WireStruct):
    """What the history needs to know of a run, beside its tally. It outlasts the run's records."""

    run_id: str
    variant: str | None
    checkout: Checkout
    verdict: Verdict | None = None  # Against the history; None if it was not judged so.
    sources: list[str] = field(default_factory=list)
    acceptance_files: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, verdict: Verdict | None = None) -> "Past":
        return cls(
            run.run_id, run.variant, Checkout.of(run.provenance, run), verdict, run.sources, run.acceptance_files
        )


class Line(NamedTuple):
    """The commits behind a checkout, as far as git can tell."""

    head: Checkout
    ancestors: frozenset[str]  # Commits, and their trees.
    complete: bool  # Otherwise a commit that is not among the ancestors may still be one.

    @classmethod
    def of(cls, root: Path, head: Checkout) -> "Line":
        asked = ("rev-list", "--format=%T", f"--max-count={_MOST_COMMITS}")
        commits = git(root, *asked, head.sha, "--").replace(b"commit ", b"").split() if head.sha else []
        whole = (
            0 < len(commits) < 2 * _MOST_COMMITS
            and git(root, "rev-parse", "--is-shallow-repository").strip() != b"true"
        )
        return cls(head, frozenset(commit.decode() for commit in commits), whole)

    def reaches(self, other: Checkout) -> bool:
        if other.sha is None or other.sha in self.ancestors or other.tree in self.ancestors:
            return True
        bases = [name for variable in _BASE_BRANCH if (name := os.environ.get(variable))] or ["main", "master"]
        return not self.complete and (self.head.branch is None or other.branch in (self.head.branch, *bases))

    def among(self, runs: Sequence[Past]) -> list[Past]:
        """Those that belong to the history of the head, in their order."""
        reached = [run for run in runs if self.reaches(run.checkout)]
        # After an amended or rebased commit, the branch's earlier runs are better than none.
        reached = reached or [run for run in runs if run.checkout.branch == self.head.branch]
        committed = [run for run in reached if run.checkout.sha and not run.checkout.dirty]
        if committed:  # An experiment that was never committed sets no bar, except for the work that goes on from it.
            since = committed[-1].run_id
            reached = [run for run in reached if not run.checkout.dirty or (self.head.dirty and run.run_id > since)]
        ids = {run.run_id for run in reached}
        alike = {self.head.fingerprint, *(run.checkout.fingerprint for run in reached)}  # As after a squash.
        return [run for run in runs if run.run_id in ids or run.checkout.fingerprint in alike]
