"""Outputs that were recorded earlier, to be scored as they are."""

from typing import Any

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.returned import read_returned

RECORDED_OUTPUT = "recorded_output"


def recorded(key: str = RECORDED_OUTPUT) -> Target:
    """Answers with what each example's metadata holds under `key`, as pulled traces do. Nothing is called."""
    return _Recorded(key)


class _Recorded(Target):
    label = "agent:recorded"

    def __init__(self, key: str) -> None:
        self._field = key

    async def invoke(self, example: Example, ctx: Context) -> Any:
        if self._field not in ctx.metadata:
            raise EvalError(f'The example has no recorded output under the metadata key "{self._field}".')
        ctx.sent = example.input
        return ctx.metadata[self._field]

    def result(self, returned: Any, ctx: Context) -> Result:
        return returned if isinstance(returned, Result) else read_returned(returned, ctx.sent)
