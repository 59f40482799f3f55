"""Refusals that have an HTTP status of their own."""

from typing import Any

from vf_eval_pipeline.core.errors import EvalError


class Problem(EvalError):
    """`more` becomes further members of the problem document."""

    def __init__(self, status: int, code: str, message: str, **more: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.more = status, code, more
