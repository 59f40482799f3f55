"""`@metric`: a user's function as a metric."""

from collections.abc import Callable
from typing import overload

from vf_eval_pipeline.core.factory import accepts, factory, require
from vf_eval_pipeline.core.metric import Measure, Metric, is_async


@overload
def metric(function: Measure, /) -> Metric: ...
@overload
def metric(
    *, name: str | None = None, version: str | None = None, paid: bool = False
) -> Callable[[Measure], Metric]: ...
@factory("@metric")
def metric(
    function: Measure | None = None, /, *, name: str | None = None, version: str | None = None, paid: bool = False
) -> Metric | Callable[[Measure], Metric]:
    """Turns a function of the record into a metric.

    It returns a bool, a number, a `Score`, or None to skip. A number needs 0.8 unless a threshold is set.
    A function that is async or `paid` runs concurrently, and resuming does not call it again.
    """
    named = name is None or (isinstance(name, str) and name.strip())
    require(named, "@metric", f"name is {name!r:.80}; it must be some text")

    def make(measure: Measure) -> Metric:
        require(callable(measure), "@metric", 'it decorates a function; pass a name as name="..."')
        title = name or getattr(measure, "__name__", None) or type(measure).__name__
        require(accepts(measure, None), f"@metric {title}", "the function must take one argument, the record")
        edition = None if version is None else str(version)
        return Metric(title, measure, version=edition, paid=paid or is_async(measure), custom=True)

    return make if function is None else make(function)
