"""Where a trend's marks go, in percent of the chart's width and height."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from vf_eval_pipeline.reports.facts import money
from vf_eval_pipeline.studio.pages.paging import Row

_SCORES_SHOWN = 6


class Point(NamedTuple):
    x: float
    y: float
    figure: str
    run: Row


class Chart(NamedTuple):
    title: str
    points: list[Point]
    lines: list[str]  # A run that did not measure the figure leaves a gap.
    ticks: list[tuple[float, str]]  # (height, label)
    band: str = ""  # The 95% intervals, as a polygon.


class _Axis(NamedTuple):
    bottom: float
    top: float
    label: Callable[[float], str]

    def places(self, values: Sequence[float | None]) -> list[tuple[float, float] | None]:
        xs = [round(n / (len(values) - 1) * 100, 2) for n in range(len(values))] if values[1:] else [100]
        return [None if value is None else (x, self._height(value)) for x, value in zip(xs, values, strict=True)]

    def chart(self, title: str, runs: Sequence[Row], values: Sequence[float | None]) -> Chart:
        places = self.places(values)
        marked = zip(places, values, runs, strict=True)
        points = [Point(*at, self.label(value), run) for at, value, run in marked if at and value is not None]
        lines = [_joined(list(stretch)) for measured, stretch in groupby(places, bool) if measured]
        ticks = [(self._height(at), self.label(at)) for at in (self.top, (self.top + self.bottom) / 2, self.bottom)]
        return Chart(title, points, lines, ticks)

    def _height(self, value: float) -> float:
        return round((self.top - value) / (self.top - self.bottom) * 100, 2)


def _joined(places: Sequence[tuple[float, float] | None]) -> str:
    return " ".join(f"{x},{y}" for x, y in filter(None, places))


def _span(low: float, high: float) -> tuple[float, float]:
    """The ends of an axis. For shares it spans at least 20 points, so that noise looks like noise."""
    if low < 0 or high > 1:
        return min(0, low), max(0, high)
    top = max(0.2, math.ceil(high * 10) / 10)
    return max(0, min(top - 0.2, math.floor(low * 10) / 10)), top


def pass_rate(runs: Sequence[Row]) -> Chart:
    """Of runs, oldest first."""
    low, high = (
        [run["pass_rate"] if run.get(end) is None else run[end] for run in runs]
        for end in ("pass_rate_low", "pass_rate_high")
    )
    axis = _Axis(*_span(max(0, min(low)), min(1, max(high))), lambda rate: f"{rate * 100:.3g}%")
    chart = axis.chart("Pass rate", runs, [run["pass_rate"] for run in runs])
    return chart._replace(band=_joined(axis.places(high) + axis.places(low)[::-1]))


def scores_and_costs(runs: Sequence[Row]) -> list[Chart]:
    """The mean of each metric that gives more than a pass or a fail, and what the calls cost."""
    keyed = [{row["key"] or row["name"]: row for row in run["metrics"]} for run in runs]
    graded = {
        key: " ".join(filter(None, [row["name"], row["label"]]))
        for rows in reversed(keyed)
        for key, row in rows.items()
        if row["meanScore"] is not None and not row["errors"] and abs(row["meanScore"] - row["passRate"]) > 1e-9
    }
    charts = []
    for key, title in list(graded.items())[:_SCORES_SHOWN]:
        means = [rows.get(key, {}).get("meanScore") for rows in keyed]
        known = [mean for mean in means if mean is not None]
        axis = _Axis(*_span(min(known), max(known)), "{:.3g}".format)
        charts.append(axis.chart(f"Mean score of {title}", runs, means))
    for title, column in (("Cost of a run", "cost_usd"), ("Cost of its judges", "judge_cost_usd")):
        costs = [run[column.replace("cost", "estimated_cost")] if run[column] is None else run[column] for run in runs]
        estimated = any(run[column] != cost for run, cost in zip(runs, costs, strict=True))
        if most := max(cost or 0 for cost in costs):
            charts.append(_Axis(0, most, money).chart(title + " (estimated)" * estimated, runs, costs))
    return charts
