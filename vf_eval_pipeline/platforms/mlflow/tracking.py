"""What both ways of reaching MLflow give back."""

from typing import NamedTuple


class Experiment(NamedTuple):
    id: str
    deleted: bool


class TrackedRun(NamedTuple):
    id: str
    artifact_uri: str
    params: set[str]  # Those that are logged already, and so cannot change.
