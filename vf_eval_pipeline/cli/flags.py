"""Flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def group(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


project: Callable[[Any], Any] = click.option(
    "--project",
    metavar="DIR",
    callback=lambda ctx, _, value: value or ctx.obj,
    help="The project's folder; by default the working directory.",
)
as_json: Callable[[Any], Any] = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

files = group(
    click.option(
        "--report-dir", metavar="DIR", help="Where the report files go; by default .veryfront/evals/<run id>."
    ),
    click.option("--report", metavar="FILE", help="Also write the whole report as one JSON file."),
    click.option("--junit", metavar="FILE", help="Also write JUnit XML."),
)
spending = group(
    click.option("--concurrency", type=int, metavar="N", help="Calls in flight at once."),
    click.option("--max-tokens", type=int, metavar="N", help="Stop, resumably, after this many tokens."),
    click.option("--max-cost", type=float, metavar="USD", help="Stop, resumably, after this cost."),
)
by: Callable[[Any], Any] = click.option(
    "--by", metavar="KEY", multiple=True, help="Break the result down by this metadata key; repeatable."
)


def _threshold(name: str, about: str, kind: type = float) -> Callable[[Any], Any]:
    return click.option(f"--baseline-{name}-threshold", type=kind, metavar="N" if kind is int else "SHARE", help=about)


rules = group(
    click.option(
        "--regression-rule",
        type=click.Choice(["strict", "paired", "adaptive"]),
        help="Any newly failing example; a drop beyond noise; or whichever suits the eval.",
    ),
    _threshold("pass-rate-drop", "The drop in the pass rate to allow."),
    _threshold("metric-pass-rate-drop", "The drop in a metric's pass rate to allow."),
    _threshold("failed-delta", "How many more failed records to allow.", int),
    _threshold("usage-increase", "Fail if tokens or cost rise by more."),
    _threshold("latency-increase", "Fail if p95 latency rises by more."),
)
analysis = group(
    by,
    click.option("--agreement", metavar="KEY", help="Measure the judges against the labels under this metadata key."),
    click.option(
        "--baseline", metavar="FILE|RUN|auto", help="Compare with a saved report, a run, or the store's baseline."
    ),
    click.option("--write-baseline", metavar="FILE", help="Save this run's report as a baseline."),
    click.option(
        "--fail-on",
        type=click.Choice(["failure", "regression"]),
        help="With `regression`, failures that the baseline shares do not fail the command.",
    ),
    rules,
)
exports = group(
    click.option("--export", metavar="IDS", multiple=True, help="Exporters to send the report to, with commas."),
    click.option("--require-export", is_flag=True, help="Fail if an export fails."),
)
