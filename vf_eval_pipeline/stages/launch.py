"""A run in the hands of one process."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.stages.budget import Budget
from vf_eval_pipeline.stages.options import RunOptions
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.records import WHOLE, RunRows
from vf_eval_pipeline.targets.base import Target


@dataclass
class Progress:
    """The stages count, and whoever draws a bar reads."""

    stage: str = "Loading"
    total: int = 0
    done: int = 0
    errors: int = 0
    run: Run | None = None

    def begin(self, stage: str, total: int, done: int = 0) -> None:
        self.stage, self.total, self.done = stage, total, done


@dataclass
class Launch:
    project: Project
    definition: EvalDefinition
    store: Store
    options: RunOptions
    run: Run
    wanted: bytearray  # A byte for each example of the dataset: 1 where this launch covers it.
    target: Target | None  # None when no call may be made.
    progress: Progress = field(default_factory=Progress)
    part: str = WHOLE
    resumed: bool = False

    @cached_property
    def rows(self) -> RunRows:
        return self.store.rows(self.run)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.options.max_tokens, self.options.max_cost, self.options.spent)

    @property
    def concurrency(self) -> int:
        return self.options.concurrency or self.definition.concurrency

    @property
    def records(self) -> int:
        return self.wanted.count(1) * self.run.repetitions

    def narrowed(self, part: str, wanted: bytearray) -> "Launch":
        """One worker's share of the run."""
        return replace(self, part=part, wanted=bytearray(map(min, self.wanted, wanted)))

    def lacking(self, have: bytearray | None = None) -> bytearray:
        """Like `wanted`, for the examples of which some repetition is not stored."""
        have = self.rows.executed() if have is None else have
        step = self.run.repetitions
        complete = int.from_bytes(self.wanted)
        for repetition in range(step):
            complete &= int.from_bytes(have[repetition::step])
        return bytearray((int.from_bytes(self.wanted) ^ complete).to_bytes(len(self.wanted)))

    def example_ids(self, mask: bytearray) -> list[str]:
        return [name for (name,) in compress(self.rows.examples.column("example_id"), mask)] if 1 in mask else []
