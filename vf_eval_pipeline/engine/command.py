"""What all runs of one command share."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from vf_eval_pipeline.core.errors import resume_hint
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.engine.budget import Budget
from vf_eval_pipeline.engine.request import FrontEnd, Request
from vf_eval_pipeline.engine.scheduler import Scheduler
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store import Store

if TYPE_CHECKING:
    from vf_eval_pipeline.commits.agent import Commit


@dataclass(eq=False)
class Progress:
    """The engine counts, and whoever draws a bar reads."""

    run: Run
    stage: str = "Waiting"
    total: int = 0
    done: int = 0
    passed: int = 0
    failed: int = 0  # Errors included.
    errors: int = 0


@dataclass
class Command:
    """One request from one front end, with one budget and one scheduler."""

    request: Request
    project: Project
    store: Store
    front_end: FrontEnd
    launch_id: str | None = None  # The Dagster run behind it.
    progress: list[Progress] = field(default_factory=list)  # Of each run that has begun and is not closed.
    scheduler: Scheduler = field(default_factory=Scheduler)
    whole_suite: bool = False
    commits: dict[str, "Commit"] = field(default_factory=dict)  # Other commits that are checked out, by their hash.
    closing: ExitStack = field(default_factory=ExitStack)  # What ends with the command.

    def __post_init__(self) -> None:
        self._directory = Path.cwd()
        self.ask(self.request)

    def ask(self, request: Request) -> None:
        self.request, self.budget = request, Budget(request.max_tokens, request.max_cost)

    def resume_hint(self, run: Run | None = None) -> str:
        """How to go on with a run, by default the one that is under way. Empty if there is none."""
        under_way = (progress.run for progress in self.progress if progress.run.role != "follow-up")
        if (run := run or next(under_way, None)) is None:
            return ""
        run_id = run.parent_run_id if run.role == "follow-up" and run.parent_run_id else run.run_id
        elsewhere = str(self.project.root) if self.project.root != self._directory.resolve() else None
        return resume_hint(None if self.whole_suite else run.eval_id, run_id, self.front_end, elsewhere)

    def return_home(self) -> None:
        """Undoes a target's change of the working directory."""
        with suppress(OSError):
            os.chdir(self._directory)
