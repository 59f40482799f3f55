"""Flags that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from vf_eval_pipeline.engine.request import Field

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


def of_request(wanted: "Callable[[Field], bool]" = lambda _: True) -> Callable[[F], F]:
    """A flag for each option of a request."""
    from vf_eval_pipeline.engine.request import options

    def flag(field: "Field") -> Callable[[F], F]:
        option = field.option
        shape: dict[str, Any] = {"is_flag": True} if field.kind is bool else {"metavar": option.metavar}
        if field.kind is not bool:
            shape |= {"type": click.Choice(field.choices) if field.choices else field.kind, "multiple": field.many}
        if option.bare:
            shape |= {"is_flag": False, "flag_value": option.bare}
        return click.option(field.flag, field.name, help=option.about + " Repeatable." * field.many, **shape)

    return group(*(flag(field) for field in options("cli") if wanted(field)))
