"""How each metric, and usage and latency, moved between two summaries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import structs

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.metric import is_number
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.summary import MetricSummary, Summary
from vf_eval_pipeline.core.text import duration
from vf_eval_pipeline.core.usage import WIRE_NAMES
from vf_eval_pipeline.regression.paired import EPSILON

_USAGE = ("total_tokens", "cost_usd", "veryfront_charge_usd", "veryfront_billed_usd", "cost_credits")
_TITLES = {
    "totalTokens": "Token use",
    "costUsd": "Cost",
    "providerCostUsd": "Provider cost",
    "veryfrontChargeUsd": "Veryfront's charge",
    "veryfrontBilledUsd": "Veryfront's bill",
    "costCredits": "Cost in credits",
    "p95Ms": "p95 latency",
}


@dataclass(frozen=True, kw_only=True)
class Tolerances:
    """Drops are shares of all records, and increases are shares of the baseline's figure."""

    pass_rate_drop_threshold: float = 0
    metric_pass_rate_drop_threshold: float = 0
    failed_delta_threshold: int | None = None
    usage_increase_threshold: float | None = None
    latency_increase_threshold: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            fits, wanted = is_number(value) and value >= 0, "a share, 0 or more: 0.15 allows 15%"
            if "drop" in name:
                fits, wanted = fits and value <= 1, "a share from 0 to 1: 0.02 allows two points"
            elif "failed" in name:
                fits, wanted = fits and value == int(value), "a whole number, 0 or more"
            if not fits and (value is not None or "drop" in name):
                raise UsageError(f"The {name.replace('_', ' ')} is {value!r}; it must be {wanted}.")

    def exceeded(self, allowed_drop: float, drop: float, more_failed: int) -> bool:
        """Whoever allows a drop in the rate has allowed the failures behind it, unless they limit those too."""
        allowed = self.failed_delta_threshold
        counted = allowed is not None or not allowed_drop
        return drop > allowed_drop + EPSILON or (counted and more_failed > (allowed or 0))


class MetricDelta(WireStruct):
    """The figures of a run that lacks the metric are None."""

    name: str
    family: str
    severity: str
    baseline_pass_rate: float | None
    current_pass_rate: float | None
    pass_rate_delta: float | None
    baseline_failed: int | None
    current_failed: int | None
    failed_delta: int | None
    regressed: bool
    label: str | None = None
    key: str | None = None
    unmeasured: bool = False  # The baseline measured it, and now it skips every record.
    baseline_mean_score: float | None = None
    current_mean_score: float | None = None

    @property
    def title(self) -> str:
        return f"{self.name} {self.label}" if self.label else self.name


class BudgetDelta(WireStruct):
    name: str
    family: Literal["usage", "latency"]
    baseline_value: float
    current_value: float | None  # None where a threshold guards a figure that is no longer fully reported.
    delta: float | None
    percent_delta: float | None
    threshold: float | None
    regressed: bool
    beyond_noise: bool = False  # It rose by more than chance explains. Only the adaptive rule tests that.

    @classmethod
    def between(cls, name: str, old: float, new: float, threshold: float | None) -> "BudgetDelta":
        share = (new - old) / old if old else None
        regressed = threshold is not None and (new > 0 if share is None else share > threshold + EPSILON)
        return cls(name, "latency" if name == "p95Ms" else "usage", old, new, new - old, share, threshold, regressed)

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, self.name)

    @property
    def reason(self) -> str:
        """For a figure that rose, or that went missing."""
        if self.current_value is None:
            return f"{self.title} has a threshold, and fewer records report it than before."
        before, now = amount(self.name, self.baseline_value), amount(self.name, self.current_value)
        rise = f"{self.title} rose from {before} to {now}"
        return f"{rise}, over the {self.threshold:.0%} allowed." if self.regressed else f"{rise}, beyond noise."


def amount(name: str, value: float) -> str:
    """A usage or latency figure, given by its wire name, with its unit."""
    if name == "p95Ms":
        return duration(value)
    if name.endswith("Usd"):
        return f"${value:,.2f}" if value >= 0.1 else f"${value:.6f}".rstrip("0").ljust(5, "0")
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _rows(summary: Summary, by_key: bool) -> dict[object, MetricSummary]:
    rows: dict[object, MetricSummary] = {}
    for row in summary.metrics:
        identity = (row.name, row.family, row.severity, row.key if by_key else None)
        if other := rows.get(identity):
            passed, failed = row.passed + other.passed, row.failed + other.failed
            rate = passed / (passed + failed) if passed + failed else 1.0
            row = structs.replace(
                row, passed=passed, failed=failed, pass_rate=rate, label=None, key=None, mean_score=None
            )
        rows[identity] = row
    return rows


def metric_deltas(current: Summary, baseline: Summary, tolerances: Tolerances) -> list[MetricDelta]:
    # Veryfront's reports, which have no statistics, keep one row for all metrics of a name.
    by_key = bool(current.statistics and baseline.statistics)
    news, olds = _rows(current, by_key), _rows(baseline, by_key)
    deltas = []
    for identity, row in {**news, **olds, **news}.items():
        old, new = olds.get(identity), news.get(identity)
        change = more_failed = None
        regressed, unmeasured = new is None, False
        if old and new:
            change, more_failed = new.pass_rate - old.pass_rate, new.failed - old.failed
            unmeasured = old.measured and not new.measured
            worse = old.measured and tolerances.exceeded(
                tolerances.metric_pass_rate_drop_threshold, -change, more_failed
            )
            regressed = unmeasured or worse
        rates = (old.pass_rate if old else None, new.pass_rate if new else None, change)
        counts = (old.failed if old else None, new.failed if new else None, more_failed)
        scores = (old.mean_score if old else None, new.mean_score if new else None)
        notes = (row.label, row.key, unmeasured)
        deltas.append(MetricDelta(row.name, row.family, row.severity, *rates, *counts, regressed, *notes, *scores))
    return deltas


def usage_figure(summary: Summary, name: str) -> tuple[float | None, float]:
    """A usage total, and the share of the records without an error that reported it."""
    value: float | None = summary.usage.tokens if name == "total_tokens" else getattr(summary.usage, name)
    coverage = summary.usage_coverage
    if coverage is None:
        return value, 1.0
    reported = coverage.get(WIRE_NAMES[name], 0)
    if name == "total_tokens" and not reported:
        reported = min(coverage.get("inputTokens", 0), coverage.get("outputTokens", 0))
    return value, min(1.0, reported / max(1, summary.records - summary.errors))


def budget_deltas(current: Summary, baseline: Summary, tolerances: Tolerances, scale: float) -> Iterator[BudgetDelta]:
    """`scale` brings the baseline's totals to the current run's number of records."""
    threshold = tolerances.usage_increase_threshold
    for name in _USAGE:
        (old, old_share), (new, new_share) = usage_figure(baseline, name), usage_figure(current, name)
        if old is None:
            continue
        old *= scale
        if threshold is not None and (new is None or new_share < old_share - EPSILON):
            yield BudgetDelta(WIRE_NAMES[name], "usage", old, None, None, None, threshold, True)
        elif new is not None:
            yield BudgetDelta.between(WIRE_NAMES[name], old, new, threshold)
    threshold = tolerances.latency_increase_threshold
    yield BudgetDelta.between("p95Ms", baseline.duration.p95_ms, current.duration.p95_ms, threshold)
