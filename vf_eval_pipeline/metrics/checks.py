"""`check(ctx)`: expectations written as code, for what depends on the whole record."""

from collections import Counter
from dataclasses import replace
from typing import Any, Self

from msgspec import UNSET, structs

from vf_eval_pipeline.core.metric import Metric, verdict
from vf_eval_pipeline.core.record import Example, MetricResult, Record, Severity
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics import agent
from vf_eval_pipeline.metrics.matching import Match
from vf_eval_pipeline.metrics.wording import holds


class Expectation:
    """Counts as a gate unless it is made soft or a budget."""

    def __init__(self, metric: Metric, record: Record) -> None:
        self._metric = metric
        self._measured = metric.measure(record)

    def gate(self, *, min: float | None = None, max: float | None = None) -> Self:
        return self._judged("gate", min, max)

    def soft(self, *, min: float | None = None, max: float | None = None) -> Self:
        return self._judged("soft", min, max)

    def budget(self, *, min: float | None = None, max: float | None = None) -> Self:
        return self._judged("budget", min, max)

    def _judged(self, severity: Severity, low: float | None, high: float | None) -> Self:
        if (severity, low, high) != (self._metric.severity, None, None):
            self._metric = self._metric.judged(severity, low, high)
        return self

    def result(self) -> MetricResult:
        return self._metric.result(self._measured)


class Expect:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._made: list[Expectation] = []

    def completed(self) -> Expectation:
        return self._add(Metric("completed", lambda r: verdict(not r.errored, "The target did not complete.")))

    def output_contains(self, text: str) -> Expectation:
        """Unlike `answer.contains`, this minds case."""
        why = f"The output does not contain {quoted(text)}."
        found = holds(self._record.text, text, case_sensitive=True, whole_word=False)
        return self._add(Metric("outputContains", lambda _: verdict(found, why, {"text": text})))

    def no_failed_tools(self) -> Expectation:
        return self._add(agent.no_failed_tools())

    def called_tool(self, tool: str, *, input: Any = UNSET, match: Match = "partial") -> Expectation:
        return self._add(agent.called_tool(tool, input=input, match=match))

    def not_called_tool(self, tool: str) -> Expectation:
        return self._add(agent.not_called_tool(tool))

    def tool_call_count(
        self, tool: str, *, exact: int | None = None, min: int | None = None, max: int | None = None
    ) -> Expectation:
        return self._add(agent.tool_call_count(tool, exact=exact, min=min, max=max))

    def _add(self, metric: Metric) -> Expectation:
        named = replace(metric, name=f"expect.{metric.name.rpartition('.')[2]}")
        self._made.append(Expectation(named, self._record))
        return self._made[-1]

    def results(self) -> list[MetricResult]:
        """Arguments may differ from example to example, so an expectation is known by name and order."""
        seen: Counter[str] = Counter()
        results = []
        for expectation in self._made:
            result = expectation.result()
            seen[result.name] += 1
            key = f"{result.name}#{seen[result.name]}" if seen[result.name] > 1 else None
            results.append(structs.replace(result, key=key))
        return results


class CheckContext:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.expect = Expect(record)

    @property
    def example(self) -> Example:
        return self.record.example

    @property
    def repetition(self) -> int:
        return self.record.repetition
