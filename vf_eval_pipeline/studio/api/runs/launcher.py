"""What Studio needs of whatever carries out its runs."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from vf_eval_pipeline.core.jsonio import Wire


@dataclass
class Job:
    run_id: str
    eval_id: str
    state: Literal["queued", "running", "ended"] = "queued"
    error: str | None = None
    details: Wire = field(default_factory=dict)  # Further members of the run's document.


class Launcher(Protocol):
    def start(self, run_id: str, eval_id: str, options: dict[str, Any]) -> Job: ...

    def job(self, run_id: str) -> Job | None: ...

    def active(self) -> list[Job]: ...

    def cancel(self, run_id: str) -> None: ...

    def close(self) -> None: ...
