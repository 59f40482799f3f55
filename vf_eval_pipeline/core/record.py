"""An example, and the record of one call on it. Encoded as JSON, each is its own wire form."""

from hashlib import blake2b
from typing import Any, Literal

import msgspec
from msgspec import UNSET, field

from vf_eval_pipeline.core.canonical import canonical, text_of, utf8
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.usage import NO_USAGE, Usage

Severity = Literal["gate", "soft", "budget"]
TargetKind = Literal["agent", "tool"]
ToolStatus = Literal["ok", "error", "skipped", "denied"]


class WireStruct(msgspec.Struct, rename="camel", omit_defaults=True, repr_omit_defaults=True):
    """snake_case in Python, camelCase in JSON. A field at its default is left out."""

    def to_wire(self) -> Wire:
        wire: Wire = plain(self)
        return wire


class Example(WireStruct, gc=False):
    id: str
    input: Any
    reference: Any = UNSET  # Absent, which differs from None.
    metadata: dict[str, Any] = field(default_factory=dict)


class ToolCall(WireStruct, gc=False):
    name: str
    input: Any = UNSET
    output: Any = UNSET
    status: ToolStatus | None = None
    error: str | None = None
    id: str | None = None
    metadata: dict[str, Any] | None = None

    @property
    def failed(self) -> bool:
        return self.status in ("error", "denied") or self.error is not None


class Trace(WireStruct, omit_defaults=False, gc=False):
    events: list[Any] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)


class MetricResult(WireStruct, gc=False):
    """What one metric or check said about one record: scored, skipped, or in error. Records may share one."""

    name: str
    family: str
    severity: Severity
    key: str | None = None  # Tells apart two metrics of one name.
    label: str | None = None
    score: float | None = None
    passed: bool | None = field(default=None, name="pass")
    explanation: str | None = None
    evidence: dict[str, Any] | None = None
    skipped: bool = False
    errored: bool = False
    usage: Usage | None = None  # A judge's, apart from the target's.

    @property
    def status(self) -> Literal["scored", "skipped", "error"]:
        return "error" if self.errored else "skipped" if self.skipped else "scored"

    @property
    def blocks(self) -> bool:
        return self.passed is False and self.severity != "soft" and not self.skipped


class Record(WireStruct, gc=False):
    """One example and repetition: what went in, what came out, and how it scored."""

    id: str
    eval_id: str
    example_id: str
    repetition: int
    input: Any
    output: Any
    metadata: dict[str, Any]
    trace: Trace
    usage: Usage
    duration_ms: float
    completed: bool
    metrics: list[MetricResult]
    checks: list[MetricResult]
    reference: Any = UNSET
    error: str | None = None
    execution_input: Any = UNSET
    retrieved_context: list[Any] | None = None
    citations: list[Any] | None = None

    @classmethod
    def from_wire(cls, wire: Wire) -> "Record":
        defaults: Wire = {"input": None, "output": None, "metadata": {}, "trace": {}, "usage": NO_USAGE}
        return msgspec.convert({**defaults, "metrics": [], "checks": [], **wire}, cls)

    @property
    def text(self) -> str:
        """The output as text."""
        return text_of(self.output)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.trace.tool_calls

    @property
    def has_reference(self) -> bool:
        return self.reference is not UNSET

    @property
    def from_tool(self) -> bool:
        return self.execution_input is not UNSET

    @property
    def example(self) -> Example:
        return Example(self.example_id, self.input, self.reference, self.metadata)

    @property
    def results(self) -> list[MetricResult]:
        return self.metrics + self.checks if self.checks else self.metrics

    @property
    def errored(self) -> bool:
        return self.error is not None or not self.completed

    @property
    def failures(self) -> list[MetricResult]:
        """Why the record fails: its error first, then each gate and budget that it missed."""
        missed = [result for result in self.results if result.passed is False and result.blocks]
        if self.errored:
            why = self.error or "The target did not complete."
            missed.insert(0, MetricResult("record.error", "check", "gate", passed=False, explanation=why))
        return missed

    @property
    def passed(self) -> bool:
        for result in self.results:
            if result.passed is False and result.blocks:
                return False
        return self.completed and self.error is None

    @property
    def reason(self) -> str | None:
        """The first cause of failure, in a sentence."""
        for failure in self.failures:
            if failure.name == "record.error":
                return failure.explanation
            return f"{failure.name}: {failure.explanation or 'failed'}"
        return None


def content_hash(input_json: str, reference_json: str = "", metadata_json: str = "{}") -> str:
    """Names what an example says, from the canonical JSON of those parts of it that are to count."""
    return blake2b(utf8(f"{input_json}\n{reference_json}\n{metadata_json}"), digest_size=8).hexdigest()


def case_hash_of(example: Example) -> str:
    """Of the input and the reference. Two runs of an example can be paired while it stays the same."""
    return content_hash(canonical(example.input), "" if example.reference is UNSET else canonical(example.reference))
