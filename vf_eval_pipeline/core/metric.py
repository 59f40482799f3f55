"""A metric measures a record. Its severity and threshold turn the measurement into a verdict."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from hashlib import blake2b
from numbers import Real
from typing import Any, Self

import msgspec

from vf_eval_pipeline.core.canonical import canonical, utf8
from vf_eval_pipeline.core.errors import DefinitionError, EvalError, describe
from vf_eval_pipeline.core.factory import factory
from vf_eval_pipeline.core.jsonio import checked_json, decode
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


_NUMBERS: tuple[type[Any], ...] = (float, int, Real)
_LARGEST = sys.float_info.max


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
    floor: Threshold | None = None  # A judge's own bar, which holds beside any threshold.
    max_drop: float = 0.05
    version: str | None = None
    paid: bool = False  # Calls out: it runs concurrently, under the timeout, and its results are journaled.
    custom: bool = False  # Holds the user's code, so `name` and `options` do not describe it fully.
    preflight: Callable[[], object] | None = field(default=None, repr=False)  # Raises before any call is paid for.
    why_not: str | None = field(default=None, repr=False)  # The explanation when `measure` returns False.

    @factory(".gate()")
    def gate(self, *, min: float | None = None, max: float | None = None, max_drop: float | None = None) -> Self:
        """A miss fails the record. A mean score that gets worse by more than `max_drop` is a regression.

        metrics.judge.rubric("It is polite.", judge=judge).gate(min=0.5, max_drop=0.1)
        """
        if max_drop is not None and not (is_number(max_drop) and max_drop >= 0):
            raise DefinitionError(f"{self.name}: max_drop is {max_drop!r}; it must be a number, zero or more.")
        return replace(self.judged("gate", min, max), max_drop=self.max_drop if max_drop is None else float(max_drop))

    @factory(".soft()")
    def soft(self, *, min: float | None = None, max: float | None = None) -> Self:
        """A miss is reported and fails nothing."""
        return self.judged("soft", min, max)

    @factory(".budget()")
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
    def measure_key(self) -> str:
        """Like `key`, without the thresholds: what tells one measurement from another."""
        options = dict(self.options)
        if self.floor:
            options["judge"] = {**options["judge"], "threshold": None}
        return f"{self.name}#{blake2b(utf8(canonical([options, self.version])), digest_size=4).hexdigest()}"

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.measure)

    @cached_property
    def _identity(self) -> tuple[str, str, Severity, str | None, str | None]:
        return self.name, self.family, self.severity, self.key, self.label

    @cached_property
    def _bar(self) -> Threshold:
        return self.threshold or Threshold(self.default_min)

    @cached_property
    def _plain_pass(self) -> MetricResult:
        return self.result(Score(1.0, True))

    @cached_property
    def _plain_miss(self) -> MetricResult:
        return self.result(Score(0.0, False, self.why_not))

    def result(self, measured: object) -> MetricResult:
        """Applies the verdict rule to what `measure` returned, whatever that is."""
        if measured is True:
            return self._plain_pass
        if measured is False:
            return self._plain_miss
        score = measured if type(measured) is Score and not self.custom and _is_plain(measured) else as_score(measured)
        value, passed, why = score.value, score.passed, score.explanation
        if value is None:
            passed = False if score.errored else None
        elif passed is None or (passed and (self.threshold or self.floor)):
            rule = self._bar if passed is None else self.threshold
            miss = (self.floor and self.floor.miss(value)) or (rule and rule.miss(value)) or None
            passed = miss is None
            if miss:
                why = f"{miss} {why}" if why else miss
        name, family, severity, key, label = self._identity
        return MetricResult(
            name,
            family,
            severity,
            key,
            label,
            value,
            passed,
            why,
            score.evidence,
            score.skipped,
            score.errored,
            score.usage,
        )


def crashed(error: BaseException) -> Score:
    """What is measured by a metric that raised."""
    return Score.error(describe(error))


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) and -_LARGEST <= value <= _LARGEST


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _is_plain(score: Score) -> bool:
    """Whether `as_score` would change nothing, as is so for most results of the built-in metrics."""
    value, passed = score.value, score.passed
    return (
        type(value) is float
        and value - value == 0.0
        and (passed is True or passed is False or passed is None)
        and (score.explanation is None or type(score.explanation) is str)
        and (score.evidence is None or type(score.evidence) is dict)
        and not (score.usage or score.skipped or score.errored)
    )


def as_score(measured: Any) -> Score:
    """Anything that a metric returned as a Score that has a finite value, or is skipped, or is an error."""
    measured = _unwrapped(measured)
    if measured is None:
        return Score.skip("The metric returned None.")
    if isinstance(measured, bool):
        return Score(float(measured), measured)
    if isinstance(measured, float | int | Real):
        return _checked(Score(measured))  # type: ignore[arg-type]
    if isinstance(measured, dict):
        get = measured.get
        found = get("score"), get("pass", get("passed")), get("explanation"), get("evidence"), get("usage")
        return _checked(Score(*found, skipped=get("skipped") is True))
    if isinstance(measured, Score):
        return _checked(measured)
    return Score.error(f"The metric returned {measured!r:.200}; return a bool, a number, None or a Score.")


def _checked(score: Score) -> Score:
    value, passed = _unwrapped(score.value), _unwrapped(score.passed)
    why = None if score.explanation is None else str(score.explanation)
    evidence = score.evidence if isinstance(score.evidence, dict | None) else {"value": score.evidence}
    try:
        usage = None if score.usage is None else Usage.of(score.usage)
    except (EvalError, TypeError) as error:
        return Score.error(f"The metric's usage cannot be read: {describe(error)}")
    try:
        evidence = evidence and decode(checked_json(evidence, "metric's evidence"))
    except Exception as error:
        return Score.error(describe(error), None, usage)
    if score.errored or score.skipped:
        return Score(None, None, why, evidence, usage, skipped=not score.errored, errored=bool(score.errored))
    if not (passed is None or isinstance(passed, bool)):
        return Score.error(f"The metric gave the verdict {passed!r:.80}, which is not True or False.", evidence, usage)
    if value is None and passed is None:
        return Score.error("The metric gave neither a score nor a verdict.", evidence, usage)
    if value is not None and not is_number(value):
        return Score.error(f"The metric gave {value!r:.80}, which is not a finite number.", evidence, usage)
    return Score(float(bool(passed) if value is None else value), passed, why, evidence, usage)


def _unwrapped(value: Any) -> Any:
    """A NumPy scalar or a Decimal as Python's own number or bool."""
    if getattr(value, "ndim", None) == 0:
        return value.item()
    return float(value) if isinstance(value, Decimal) and not value.is_snan() else value
