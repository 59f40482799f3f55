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
exports = group(
    click.option("--export", metavar="IDS", multiple=True, help="Exporters to send the report to, with commas."),
    click.option("--require-export", is_flag=True, help="Fail if an export fails."),
)
