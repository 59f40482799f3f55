"""Built-in metrics by family: `metrics.answer.contains(text="Paris").gate()`."""

from functools import partial
from types import ModuleType

from vf_eval_pipeline.core.errors import suggest
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.metrics import agent, answer, judge, knowledge, ops
from vf_eval_pipeline.metrics.adapters import from_agentevals, from_autoevals

__all__ = ["agent", "answer", "from_agentevals", "from_autoevals", "judge", "knowledge", "ops"]


def _no_such_metric(family: ModuleType, name: str) -> None:
    title = family.__name__.partition(".")[2]
    raise AttributeError(f'{title} has no "{name}". {suggest(snake_case(name), family.__all__)}')


for _family in (agent, answer, judge, knowledge, ops):
    vars(_family)["__getattr__"] = partial(_no_such_metric, _family)
