"""`@metric`: a user's function as a metric."""

from collections.abc import Callable
from typing import overload

from vf_eval_pipeline.core.metric import Measure, Metric, is_async
from vf_eval_pipeline.metrics.options import require


@overload
def metric(function: Measure, /) -> Metric: ...
@overload
def metric(
    *, name: str | None = None, version: str | None = None, paid: bool = False
) -> Callable[[Measure], Metric]: ...
def metric(
    function: Measure | None = None, /, *, name: str | None = None, version: str | None = None, paid: bool = False
) -> Metric | Callable[[Measure], Metric]:
    """Turns a function of the record into a metric.

    It returns a bool, a number, a `Score`, or None to skip. A number needs 0.8 unless a threshold is set.
    A function that is async or `paid` runs concurrently, and resuming does not call it again.
    """

    def make(measure: Measure) -> Metric:
        require(callable(measure), "@metric", 'it decorates a function; pass a name as name="..."')
        title = name or getattr(measure, "__name__", None) or type(measure).__name__
        return Metric(title, measure, version=version, paid=paid or is_async(measure), custom=True)

    return make if function is None else make(function)
