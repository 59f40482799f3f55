"""A verdict as it is stored and shown. It holds ids and figures, and no input, output or error text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

import msgspec
from msgspec import field

from vf_eval_pipeline.core.errors import UsageError, some_of, suggest
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.regression.deltas import BudgetDelta, MetricDelta
from vf_eval_pipeline.regression.paired import Paired, Verdict, holm

Rule = Literal["strict", "paired", "adaptive"]
Kind = Literal["broken", "drop", "slide", "score", "errors", "budget"]

SPELLED_OUT = 5  # Broken examples that get a reason each.


def require_rule(rule: str) -> None:
    if rule not in get_args(Rule):
        raise UsageError(f'There is no regression rule "{rule}". {suggest(rule, get_args(Rule))}')


class SliceDelta(WireStruct):
    value: str
    examples: int
    difference: float
    interval: tuple[float, float]
    p_value: float  # Of a drop, with Holm's correction over the key's slices.


class DatasetChange(WireStruct):
    added: list[str]
    removed: list[str]
    changed: list[str]


class ExampleChange(WireStruct):
    """`gate` names the gate that the counts are about, unless they are about all gates together."""

    example_id: str
    passed_before: int
    calls_before: int
    passed_now: int
    calls_now: int
    gate: str | None = None
    errored: bool = False  # Every call ended in an error.

    @property
    def record(self) -> str:
        now = "ended in an error" if self.errored else "failed"
        return (
            f"passed {self.passed_before:,} of {self.calls_before:,} before; "
            f"{now} {self.calls_now - self.passed_now:,} of {self.calls_now:,} now"
        )


class ComparedWith(WireStruct):
    """The engine adds what the rule cannot know: the last three."""

    runs: int
    run_ids: list[str]  # Of the latest, oldest first.
    source: str | None = None  # Such as "the pinned run" or "baseline.json".
    branch: str | None = None
    commits: list[str] = field(default_factory=list)  # Oldest first.


class FollowUps(WireStruct):
    calls: int
    examples: int
    cost_usd: float | None = None  # The engine adds it, since judges cost too.
    old_agent: int = 0  # How many of the calls were of the merge base's agent.


class Comparison(WireStruct, kw_only=True):
    """Deltas are the current run's figure minus that of `baseline_run_id`, the newest run of the reference.

    `paired` and the rows for metrics and budgets are against the whole reference.
    """

    kind: str
    current_run_id: str
    baseline_run_id: str  # Empty for an invalid run that has no reference.
    verdict: Verdict
    regressed: bool
    rule: Rule
    rule_reason: str
    reasons: list[str]  # For the verdict.
    pass_rate_delta: float
    passed_delta: int
    failed_delta: int
    paired: Paired
    metric_deltas: list[MetricDelta]
    budget_deltas: list[BudgetDelta]
    new_failed_examples: list[str]
    fixed_examples: list[str]
    dataset_change: DatasetChange | None = None
    slices: dict[str, list[SliceDelta]] | None = None
    improved: bool = False  # The pass rate rose beyond noise.
    found: list[Kind] = field(default_factory=list)  # The kinds of regression.
    broken: list[ExampleChange] = field(default_factory=list)
    suspects: list[ExampleChange] = field(default_factory=list)  # They fail now, and that could not be told from noise.
    notes: list[str] = field(default_factory=list)  # Worth knowing, and no reason for the verdict.
    flaky: bool | None = None
    compared_with: ComparedWith | None = None
    follow_ups: FollowUps | None = None
    eval_id: str | None = None  # The engine adds this and the rest.
    merge_base: str | None = None
    changes: list[str] = field(default_factory=list)  # What changed since the reference, a phrase each.

    @classmethod
    def from_wire(cls, wire: Wire) -> "Comparison":
        return msgspec.convert(wire, cls)

    @property
    def fails(self) -> bool:
        return self.verdict in ("regression", "invalid")

    def stopped_early(self, regression: str | None) -> None:
        """The early test decides, if it spoke. The examples that the run did not get to were not removed."""
        if self.dataset_change:
            self.dataset_change.removed = []
        if regression:
            self.verdict = self.paired.verdict = "regression"
            self.regressed, self.improved, self.reasons = True, False, [regression]
            self.found = ["drop"] if self.rule == "adaptive" else []


def ranked(tests: Mapping[str, Paired]) -> list[SliceDelta]:
    """The slices of one key, the largest drop first."""
    tests = {value: test for value, test in tests.items() if test.examples}
    adjusted = holm([test.p_value for test in tests.values()])
    rows = [
        SliceDelta(value, test.examples, test.difference, test.interval, p_value)
        for (value, test), p_value in zip(tests.items(), adjusted, strict=True)
    ]
    return sorted(rows, key=lambda row: (row.difference, row.value))


def in_order(ids: Iterable[str]) -> list[str]:
    return sorted(ids, key=lambda name: name.encode("utf-16-be", "surrogatepass"))


def named(ids: Sequence[str]) -> str:
    return some_of([preview(name, 60) for name in ids[:5]] + list(ids[5:]), 5)
