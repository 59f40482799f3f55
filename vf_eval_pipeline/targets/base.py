"""What every kind of target offers the execute stage."""

from abc import ABC, abstractmethod
from typing import Any

from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.targets.context import Context


class Target(ABC):
    label: str  # As reports name it, such as "agent:support".
    is_async = True  # Otherwise `invoke` blocks, and runs on a thread.
    takes_model = False
    default_model: str | None = None

    @abstractmethod
    def invoke(self, example: Example, ctx: Context) -> Any:
        """Makes one call. An async target returns an awaitable."""

    def result(self, returned: Any, ctx: Context) -> Result:
        """What `invoke` gave, as a Result. A call that raised arrives here as a Result with its error."""
        if type(returned) is str:
            return Result(text=returned)
        if isinstance(returned, Result):
            return returned
        return Result() if returned is None else Result(output=returned)

    def preflight(self, model: str | None) -> None:  # noqa: B027
        """Raises if every call would fail. It sends nothing."""

    def settings(self) -> dict[str, Any]:
        """What decides outputs but is not in the project's code. It is stored, so it holds no secret."""
        return {}

    async def close(self) -> None:  # noqa: B027
        """Releases what the run's calls shared."""
