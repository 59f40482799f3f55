"""What a launch may set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vf_eval_pipeline.analysis.deltas import Tolerances
from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.limits import MAX_CONCURRENCY, MAX_REPETITIONS
from vf_eval_pipeline.core.metric import is_number
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.stages.budget import Spent

LATEST = "latest"


def tolerances_from(options: Mapping[str, Any]) -> Tolerances:
    """From flags, keywords or Launchpad fields, in which each threshold's name starts with `baseline_`."""
    given = {name: options.get(f"baseline_{name}") for name in Tolerances.__dataclass_fields__}
    return Tolerances(**{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """None leaves a choice to the eval's definition, or to the run that is resumed."""

    target: Any = None  # Called in place of the definition's.
    model: str | None = None
    max_output_tokens: int | None = None
    repetitions: int | None = None
    concurrency: int | None = None
    selection: Selection = field(default_factory=Selection)
    dataset_base: Path | None = None
    run_id: str | None = None  # The run's id. If that run has begun, it is continued.
    resume: str | None = None  # A run's id, or LATEST.
    reuse: str | None = None
    rescore: str | None = None
    accept_code_change: bool = False
    max_tokens: int | None = None
    max_cost: float | None = None
    by: tuple[str, ...] = ()  # Metadata keys to break the summary down by.
    agreement: str | None = None  # The metadata key of labels to measure the judges against.
    spent: Spent = field(default_factory=Spent, compare=False)
    launched_by: str = "python"
    launch_id: str | None = None

    def __post_init__(self) -> None:
        highest = {"repetitions": MAX_REPETITIONS, "concurrency": MAX_CONCURRENCY}
        for name in ("repetitions", "concurrency", "max_output_tokens", "max_tokens"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and 1 <= value <= highest.get(name, value)):
                span = f"from 1 to {highest[name]:,}" if name in highest else "above 0"
                raise UsageError(f"{name.replace('_', '-')} is {value!r}; it must be a whole number {span}.")
        if self.max_cost is not None and not (is_number(self.max_cost) and self.max_cost > 0):
            raise UsageError(f"max-cost is {self.max_cost!r}; it must be an amount in US dollars, above 0.")
        if self.model is not None and not self.model.strip():
            raise UsageError("The model is empty. Write it as provider/name.")
        if self.resume and self.reuse:
            raise UsageError("--resume continues a run and --reuse starts a new one. Choose one.")
