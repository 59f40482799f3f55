"""Where a trend's marks go, in percent of the chart's width and height."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple


class Point(NamedTuple):
    x: float
    y: float
    run: dict[str, Any]


class Chart(NamedTuple):
    points: list[Point]
    line: str
    band: str  # The 95% intervals, as a polygon.
    ticks: list[tuple[float, float]]  # (height, rate)


def chart(runs: Sequence[dict[str, Any]]) -> Chart:
    """Pass rates of runs, oldest first. The axis spans at least 20 points, so that noise looks like noise."""
    ends = [[run["pass_rate"] if run[end] is None else run[end] for run in runs] for end in _ENDS]
    top = min(1, max(0.2, math.ceil(max(ends[1]) * 10) / 10))
    bottom = max(0, min(top - 0.2, math.floor(min(ends[0]) * 10) / 10))

    def height(rate: float) -> float:
        return round((top - rate) / (top - bottom) * 100, 2)

    xs = [round(n / (len(runs) - 1) * 100, 2) for n in range(len(runs))] if runs[1:] else [100]
    points = [Point(x, height(run["pass_rate"]), run) for x, run in zip(xs, runs, strict=True)]
    low, high = ([f"{x},{height(rate)}" for x, rate in zip(xs, rates, strict=True)] for rates in ends)
    line = " ".join(f"{point.x},{point.y}" for point in points)
    return Chart(points, line, " ".join(high + low[::-1]), [(height(r), r) for r in (top, (top + bottom) / 2, bottom)])


_ENDS = ("pass_rate_low", "pass_rate_high")
