"""The shape of a run's summary. `analysis.summary` computes it."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import field

from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.record import Record, Severity, WireStruct
from vf_eval_pipeline.core.usage import Usage


class Classification(WireStruct):
    """The macro averages are over every label that was expected or predicted, but for "(other)" and "(empty)"."""

    evaluated: int
    correct: int
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    confusion: dict[str, dict[str, int]]  # By expected label, then by predicted label.
    confidence_mean: float | None = None


class MetricSummary(WireStruct):
    """`failed` includes `errors`. The rate is over passed and failed, and 1 when there are neither."""

    name: str
    family: str
    severity: Severity
    passed: int
    failed: int
    skipped: int
    pass_rate: float
    key: str | None = None
    label: str | None = None
    errors: int = 0
    mean_score: float | None = None
    classification: Classification | None = None

    @property
    def measured(self) -> bool:
        return self.passed + self.failed > 0

    @property
    def title(self) -> str:
        return f"{self.name} {self.label}" if self.label else self.name


class Durations(WireStruct):
    total_ms: float
    min_ms: float
    max_ms: float
    mean_ms: float
    p50_ms: float
    p95_ms: float


class Flakes(WireStruct):
    examples: int
    stable_passed: int
    stable_failed: int
    flaky: int


class Statistics(WireStruct):
    pass_rate_interval: tuple[float, float]  # 95%.
    standard_error: float
    pass_at_k: dict[str, float]  # The chance that one of k trials passes.
    pass_hat_k: dict[str, float]  # The chance that all k do.


class Slice(WireStruct):
    """The examples that have one value under a metadata key."""

    value: str
    examples: int
    records: int
    passed: int
    pass_rate: float
    pass_rate_interval: tuple[float, float]


class Agreement(WireStruct, kw_only=True):
    """A metric's verdicts against labels. Kappa is None where both only ever say the same thing."""

    name: str
    key: str | None = None
    labels: str  # The metadata key.
    compared: int
    unscored: int  # Labelled records that the metric skipped or erred on.
    false_passes: int
    false_failures: int
    accuracy: float | None
    kappa: float | None


class GateFailure(WireStruct, gc=False):
    record_id: str
    example_id: str
    repetition: int
    name: str
    family: str
    severity: Severity
    explanation: str | None = None
    evidence: dict[str, Any] | None = None

    @classmethod
    def all_of(cls, record: Record) -> list["GateFailure"]:
        where = (record.id, record.example_id, record.repetition)
        return [cls(*where, r.name, r.family, r.severity, r.explanation, r.evidence) for r in record.failures]


class FailedExample(WireStruct, gc=False):
    example_id: str
    records: int
    passed: int
    failed: int
    pass_rate: float
    flaky: bool

    @classmethod
    def of(cls, example_id: str, records: int, passed: int) -> "FailedExample":
        return cls(example_id, records, passed, records - passed, passed / records, passed > 0)


class Summary(WireStruct):
    """`gate_failures` and `failed_examples` grow with the run, so they are read as they are iterated."""

    records: int
    passed: int
    failed: int
    pass_rate: float
    metrics: list[MetricSummary]
    skipped_results: int
    duration: Durations
    usage: Usage
    flakes: Flakes
    errors: int = 0  # Records that raised, timed out or did not complete; they count as failed.
    gate_failure_count: int = 0
    usage_coverage: dict[str, int] | None = None  # How many records reported each usage figure.
    judge_usage: Usage | None = None
    statistics: Statistics | None = None  # Veryfront's reports have none.
    slices: dict[str, list[Slice]] = field(default_factory=dict)  # By metadata key, lowest pass rate first.
    agreement: list[Agreement] = field(default_factory=list)
    gate_failures: Sequence[GateFailure] = field(default=())
    failed_examples: Sequence[FailedExample] = field(default=())

    @property
    def unmeasured_gates(self) -> list[MetricSummary]:
        """Gates and budgets that skipped every record, and so prove nothing."""
        return [row for row in self.metrics if row.severity != "soft" and not row.measured]

    def totals(self) -> "Summary":
        """Without the two long lists."""
        return msgspec.structs.replace(self, gate_failures=(), failed_examples=())

    def to_wire(self) -> Wire:
        lists = {"gateFailures": list(self.gate_failures), "failedExamples": list(self.failed_examples)}
        return {**plain(self.totals()), **plain(lists)}
