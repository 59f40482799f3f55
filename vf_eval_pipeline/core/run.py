"""What a run is, fixed before its first call."""

import os
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import field

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import Severity, TargetKind, WireStruct
from vf_eval_pipeline.core.selection import Selection

Status = Literal["passed", "failed"]
# Where its outputs are from. Those of a probe are from the agent of another commit.
Origin = Literal["fresh", "reuse", "rescore", "assembled", "partitions", "confirmation", "probe"]
# What a run is for: the eval's own state, one side of a comparison, further calls for its parent's verdict, its
# parent's outputs under other metrics, or some partitions that a later run will take over.
Role = Literal["main", "candidate", "follow-up", "rescore", "partial"]

CHECK = "check"  # The key of an eval's `check` among its metrics.
Dependencies = dict[tuple[str, str], str]  # A digest for each kind and name of thing that was used.
FORMAT_1_FILE = "project file"  # The only kind that a run of format 1 has.


def new_run_id(when: datetime | None = None, unique: bytes | None = None) -> str:
    """Ids sort by time."""
    now = (when or datetime.now(UTC)).astimezone(UTC)
    return f"evalrun_{now:%Y%m%d_%H%M%S}{now.microsecond // 1000:03}_{(unique or os.urandom(8)).hex()}"


class DatasetInfo(WireStruct):
    kind: str
    examples: int
    hash: str | None = None
    path: str | None = None


class Fingerprint(WireStruct):
    """Everything but the example that decides an output. One summary has one fingerprint."""

    target: str
    code: str  # A digest of all that the target used; the table `dependencies` has each part.
    model: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def differences(self, now: "Fingerprint") -> list[str]:
        """What changed apart from code, in words."""
        pairs = {"target": (self.target, now.target), "model": (self.model, now.model)}
        for name in sorted({*self.settings, *now.settings}):
            pairs[name] = (self.settings.get(name), now.settings.get(name))
        return [
            f"the {name} was {old or 'not set'} and is now {new or 'not set'}"
            for name, (old, new) in pairs.items()
            if old != new
        ]


class MetricInfo(WireStruct):
    """How a run was scored by one metric, or by its `check`."""

    key: str
    name: str
    family: str = "check"
    severity: Severity = "gate"
    label: str | None = None
    code: str | None = None  # A digest of the user's own code in it.
    better: Literal["higher", "lower", "neither"] = "higher"
    max_drop: float = 0.05


class Run(WireStruct):
    run_id: str
    eval_id: str
    name: str
    target_kind: TargetKind
    fingerprint: Fingerprint
    dataset: DatasetInfo
    repetitions: int
    started_at: str
    provenance: Wire
    launched_by: str  # cli, python, dagster or studio.
    launch_id: str | None = None  # The Dagster run behind it.
    role: Role = "main"
    variant: str | None = None  # What was tried in place of the eval's own settings, such as another model.
    suite_id: str | None = None  # The suite or comparison that it is part of.
    parent_run_id: str | None = None
    request: Wire = field(default_factory=dict)  # The options that the command was given.
    report_dir: str | None = None
    selection: Selection = field(default_factory=Selection)
    origin: Origin = "fresh"
    sources: list[str] = field(default_factory=list)  # Runs whose executions it takes over.
    launches: list[str] = field(default_factory=list)  # When each launch began whose calls it holds.
    metrics: list[MetricInfo] = field(default_factory=list)
    acceptance_files: list[str] = field(default_factory=list)  # Those that its checkout had.
    notes: list[str] = field(default_factory=list)  # What a reader of its figures should know.
    assembled: bool = False
    continued_as: str | None = None  # Resuming after a change went on under this id.
    min_pass_rate: float | None = None
    source_path: str | None = None
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def target(self) -> str:
        return self.fingerprint.target

    @property
    def model(self) -> str | None:
        return self.fingerprint.model

    @property
    def filtered(self) -> bool:
        return bool(self.selection)

    @property
    def live(self) -> bool:
        """Whether its calls go to a deployed service."""
        return "endpoint" in self.fingerprint.settings

    @property
    def counts(self) -> bool:
        """Whether it speaks for its eval and variant. Only such runs are in trends, baselines and alerts."""
        return self.role == "main" and not self.filtered

    @property
    def is_the_evals_own(self) -> bool:
        """Whether it counts, and is no trial of another model. Only then does it give the state of the eval."""
        return self.counts and not self.variant
