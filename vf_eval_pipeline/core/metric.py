"""A metric measures a record. Its severity and threshold turn the measurement into a verdict."""

import inspect
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from numbers import Real
from typing import Any, Self

import msgspec

from vf_eval_pipeline.core.canonical import canonical, utf8
from vf_eval_pipeline.core.errors import DefinitionError, describe
from vf_eval_pipeline.core.record import MetricResult, Record, Severity
from vf_eval_pipeline.core.usage import Usage


class Score(msgspec.Struct, gc=False):
    """A measurement. `passed` is the metric's own verdict; without one, the threshold decides alone."""

    value: float | None = None
    passed: bool | None = None
    explanation: str | None = None
    evidence: dict[str, Any] | None = None
    usage: Usage | None = None
    skipped: bool = False
    errored: bool = False

    @classmethod
    def skip(cls, explanation: str, evidence: dict[str, Any] | None = None) -> "Score":
        """There is nothing to measure on this record."""
        return cls(explanation=explanation, evidence=evidence, skipped=True)

    @classmethod
    def error(cls, explanation: str, evidence: dict[str, Any] | None = None, usage: Usage | None = None) -> "Score":
        """Measuring went wrong. The result has no score and fails its gate."""
        return cls(explanation=explanation, evidence=evidence, usage=usage, errored=True)


def verdict(passed: bool, explanation: str, evidence: dict[str, Any] | None = None) -> Score:
    """1 or 0. The explanation is kept only for a failure."""
    return Score(1.0, True, None, evidence) if passed else Score(0.0, False, explanation, evidence)


Measurement = Score | bool | float | None
Measure = Callable[[Record], Measurement | Awaitable[Measurement]]


_NUMBERS = (float, int, Real)


class Threshold(msgspec.Struct, frozen=True, omit_defaults=True):
    min: float | None = None
    max: float | None = None

    def miss(self, score: float) -> str | None:
        if self.min is not None and score < self.min - 1e-9:
            return f"The score, {score:.4g}, is under {self.min:g}."
        if self.max is not None and score > self.max + 1e-9:
            return f"The score, {score:.4g}, is over {self.max:g}."
        return None


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Measure = field(repr=False)
    options: dict[str, Any] = field(default_factory=dict)  # The factory's keywords, without functions.
    label: str | None = None
    severity: Severity = "gate"
    threshold: Threshold | None = None
    default_min: float = 0.8  # The bar for a score that has neither a verdict nor a threshold.
    version: str | None = None
    paid: bool = False  # Calls out: it runs concurrently, under the timeout, and its results are journaled.
    custom: bool = False  # Holds the user's code, so `name` and `options` do not describe it fully.

    def gate(self, *, min: float | None = None, max: float | None = None) -> Self:
        """A miss fails the record."""
        return self.judged("gate", min, max)

    def soft(self, *, min: float | None = None, max: float | None = None) -> Self:
        """A miss is reported and fails nothing."""
        return self.judged("soft", min, max)

    def budget(self, *, min: float | None = None, max: float | None = None) -> Self:
        """A gate on time, tokens or money."""
        return self.judged("budget", min, max)

    def judged(self, severity: Severity, low: float | None, high: float | None) -> Self:
        if low is None and high is None:
            return replace(self, severity=severity)
        for bound in (low, high):
            if bound is not None and not is_number(bound):
                raise DefinitionError(f"{self.name}: min and max must be numbers, not {bound!r}.")
        if low is not None and high is not None and low > high:
            raise DefinitionError(f"{self.name}: min={low} is above max={high}, so nothing could pass.")
        return replace(self, severity=severity, threshold=Threshold(low, high))

    @cached_property
    def family(self) -> str:
        prefix = self.name.partition(".")[0]
        return prefix if prefix in ("answer", "agent", "ops", "judge", "knowledge") else "check"

    @cached_property
    def key(self) -> str | None:
        """The name and a digest of the configuration, which exports can carry without revealing it."""
        if not (self.options or self.threshold or self.version):
            return None
        config = canonical([self.options, self.threshold, self.version])
        return f"{self.name}#{blake2b(utf8(config), digest_size=4).hexdigest()}"

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.measure)

    @cached_property
    def _identity(self) -> tuple[str, str, Severity, str | None, str | None]:
        return self.name, self.family, self.severity, self.key, self.label

    @cached_property
    def _plain_pass(self) -> MetricResult:
        return self.result(Score(1.0, True))

    def result(self, measured: object) -> MetricResult:
        """Applies the verdict rule to what `measure` returned."""
        if measured is True:
            return self._plain_pass
        score = measured if isinstance(measured, Score) else _as_score(measured)
        value, passed, why = score.value, score.passed, score.explanation
        errored, skipped = score.errored, score.skipped
        if value is None and passed is not None:
            value = float(passed)
        if not (errored or skipped or is_number(value)):
            errored, why = True, f"The metric gave {value!r}, which is not a finite number."
        if errored or skipped or value is None:
            value, passed = None, False if errored else None
        else:
            value = float(value)
            rule = self.threshold or (Threshold(self.default_min) if passed is None else None)
            miss = rule.miss(value) if rule else None
            passed = (passed is None or bool(passed)) and not miss
            why = why or miss
        evidence = score.evidence
        if not (evidence is None or isinstance(evidence, dict)):
            evidence = {"value": evidence}
        why = why if why is None else str(why)
        return MetricResult(*self._identity, value, passed, why, evidence, skipped, errored, score.usage)

    def crashed(self, error: BaseException) -> MetricResult:
        return self.result(Score.error(describe(error)))

    def blame(self, record: Record, crash: MetricResult) -> None:
        """A metric that raised puts its record in error, whatever its severity."""
        record.completed, record.error = False, record.error or f"{self.name} raised {crash.explanation}"


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and math.isfinite(value)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _as_score(measured: Any) -> Score:
    if measured is None:
        return Score.skip("The metric returned None.")
    if hasattr(measured, "dtype"):
        measured = measured.item()
    if isinstance(measured, bool):
        return Score(float(measured), measured)
    if isinstance(measured, dict):
        passed = measured.get("pass", measured.get("passed"))
        if passed is None or isinstance(passed, bool):
            why, evidence = measured.get("explanation"), measured.get("evidence")
            return Score(measured.get("score"), passed, why, evidence, skipped=measured.get("skipped") is True)
    elif isinstance(measured, Real):
        return Score(float(measured))
    return Score.error(f"The metric returned {measured!r:.200}; return a bool, a number, None or a Score.")
