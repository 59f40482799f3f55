"""What a judge is given, and what the metrics know of a built-in one."""

from abc import ABC, abstractmethod
from typing import Any

from vf_eval_pipeline.core.metric import Score
from vf_eval_pipeline.core.record import Record


class JudgeInput(dict[str, Any]):
    """Read by key or by attribute. Only groundedness has `evidence` and `sources`."""

    rubric: str
    input: Any
    output: Any
    text: str
    reference: Any  # None also when there is none; `record.has_reference` tells them apart.
    metadata: dict[str, Any]
    evidence: list[str]
    sources: list[str]

    def __init__(self, record: Record, **fields: Any) -> None:
        reference = record.reference if record.has_reference else None
        super().__init__(
            input=record.input, output=record.output, reference=reference, metadata=record.metadata, **fields
        )
        vars(self).update(self)
        self.record = record


class Judge(ABC):
    threshold: float  # The metric applies it, so that changing it pays for no verdict again.

    @abstractmethod
    async def __call__(self, case: JudgeInput) -> Score: ...

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What decides its verdicts. It goes into the metric's key, so a changed judge is not a changed agent."""

    @abstractmethod
    def preflight(self) -> object:
        """Raises if every call would fail. It sends nothing."""
