"""What a run is, fixed before its first call."""

import os
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import field

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import TargetKind, WireStruct
from vf_eval_pipeline.core.selection import Selection

Status = Literal["passed", "failed"]
Origin = Literal["fresh", "reuse", "rescore", "assembled", "partitions", "confirmation"]

RUN_ID_LENGTH = 43  # A run that is part of a suite or of a model comparison adds a suffix.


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
    code: str  # A digest of the project's code; the store keeps the digest of each file behind it.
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
    selection: Selection = field(default_factory=Selection)
    origin: Origin = "fresh"
    sources: list[str] = field(default_factory=list)  # Runs whose executions it takes over.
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
    def whole(self) -> bool:
        """Only a whole run may become a baseline without being chosen."""
        return not self.filtered and not self.assembled
