"""A model by itself, with no agent around it."""

from dataclasses import dataclass
from typing import Any

from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.messages import Message, input_messages
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.turns import turn_result


@factory("targets.model")
def model(
    name: str, *, instructions: str | None = None, base_url: str | None = None, temperature: float | None = None
) -> Target:
    """The model answers each input. `"model:provider/name"` is the same, without options."""
    require(isinstance(name, str) and name.strip(), "targets.model", 'name the model, as in "openai/NAME"')
    return _Model(f"model:{name.strip()}", name.strip(), instructions, base_url, temperature)


@dataclass(repr=False)
class _Model(Target):
    label: str
    name: str
    instructions: str | None
    base_url: str | None
    temperature: float | None
    takes_model = True

    def __post_init__(self) -> None:
        self.default_model = self.name

    def with_mocks(self, mock_tools: MockTools) -> Target:
        raise DefinitionError(f"{self.label} has no tools to mock. Give it some in an agent, such as Pydantic AI's.")

    def preflight(self, model: str | None) -> None:
        from vf_eval_pipeline.llm import check_model

        check_model(model or self.name, self.base_url)

    async def invoke(self, example: Example, ctx: Context) -> Result:
        from pydantic_ai.direct import model_request

        from vf_eval_pipeline.llm import get_model, usage_of_response
        from vf_eval_pipeline.messages.for_pydantic_ai import history_of, read_message

        instructions = [Message("system", [self.instructions])] if self.instructions else []
        chosen = {"temperature": self.temperature, "max_tokens": ctx.max_output_tokens}
        settings: Any = {name: value for name, value in chosen.items() if value is not None}
        response = await model_request(
            get_model(ctx.model or self.name, self.base_url),
            history_of([*instructions, *input_messages(example.input)]),
            model_settings=settings,
            instrument=False,
        )
        result = turn_result(read_message(response), usage_of_response(response))
        if response.finish_reason not in (None, "stop"):
            result.events = [*result.events, {"finishReason": response.finish_reason}]
        return result

    def settings(self) -> dict[str, Any]:
        return {"temperature": self.temperature}
