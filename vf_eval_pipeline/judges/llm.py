"""Judges that ask a language model. Its libraries load when a run begins, not when an eval is listed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.judge import Judge, JudgeInput
from vf_eval_pipeline.core.metric import Score, is_number
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.judges.prompts import Kind, instructions, material
from vf_eval_pipeline.judges.verdict import SCHEMA, read_verdict
from vf_eval_pipeline.llm import get_model, usage_of_response

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model

__all__ = ["groundedness", "rubric"]

_MODEL_VARIABLE = "VF_EVAL_JUDGE_MODEL"
_REPLY_KEPT = 8000
# Unless told, Pydantic AI asks Claude for all that it can write. Such a request has to stream, where an overload
# cannot be retried, and Bedrock reserves quota by it. This leaves room to think, and no Claude model streams it.
_CLAUDE_OUTPUT_TOKENS = 4096
_UNFINISHED = {
    "length": "was cut off by the token limit. Raise the judge's max_output_tokens",
    "content_filter": "was withheld by the provider's content filter",
    "error": "ended in an error at the provider",
}


@factory("judges.llm.rubric")
def rubric(
    model: str | None = None,
    *,
    base_url: str | None = None,
    threshold: float = 0.8,
    temperature: float | None = None,
    max_output_tokens: int | None = None,
    metadata: Sequence[str] = (),
) -> Judge:
    """Grades the answer against the rubric and the reference. A pass needs the model's word and `threshold`.

    The model sees only those keys of the example's metadata that `metadata` names:

        metrics.judge.rubric("Suits the reader.", judge=judges.llm.rubric("openai/NAME", metadata=["reader"]))
    """
    listed = isinstance(metadata, list | tuple) and all(isinstance(key, str) for key in metadata)
    require(listed, "judges.llm.rubric", f"metadata is {metadata!r:.80}; it must be a list of keys")
    return _ModelJudge("rubric", _named(model), base_url, threshold, temperature, max_output_tokens, tuple(metadata))


@factory("judges.llm.groundedness")
def groundedness(
    model: str | None = None,
    *,
    base_url: str | None = None,
    threshold: float = 0.8,
    temperature: float | None = None,
    max_output_tokens: int | None = None,
) -> Judge:
    """Checks the answer's claims against what was retrieved. The model does not see the reference.

    For example:

        metrics.answer.groundedness(judge=judges.llm.groundedness("openai/NAME"))
    """
    return _ModelJudge("groundedness", _named(model), base_url, threshold, temperature, max_output_tokens)


def _named(model: str | None) -> str:
    return os.environ.get(_MODEL_VARIABLE, "") if model is None else model


@dataclass(frozen=True)
class _ModelJudge(Judge):
    kind: Kind
    model: str
    base_url: str | None = field(repr=False)
    threshold: float = field(compare=False)  # It is not part of what is asked.
    temperature: float | None
    max_output_tokens: int | None
    metadata: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        heat, limit = self.temperature, self.max_output_tokens
        rules = {
            "model": (isinstance(self.model, str), 'a name such as "openai/NAME"'),
            "base_url": (isinstance(self.base_url, str | None), "a URL"),
            "threshold": (is_number(self.threshold) and 0 <= self.threshold <= 1, "a number from 0 to 1"),
            "temperature": (heat is None or (is_number(heat) and heat >= 0), "a number, zero or more"),
            "max_output_tokens": (limit is None or (type(limit) is int and limit > 0), "a whole number from 1"),
        }
        for name, (fits, wanted) in rules.items():
            require(fits, f"judges.llm.{self.kind}", f"{name} is {getattr(self, name)!r:.80}; it must be {wanted}")

    def settings(self) -> dict[str, Any]:
        shown = {"metadata": list(self.metadata)} if self.kind == "rubric" else {}
        return {"kind": self.kind, "model": self.model, "threshold": self.threshold, **self._sampling(), **shown}

    def preflight(self) -> "Model":
        if not self.model:
            raise UsageError(
                f'judges.llm.{self.kind} has no model. Pass model="provider/name", or set {_MODEL_VARIABLE}.'
            )
        return get_model(self.model, self.base_url)

    async def __call__(self, case: JudgeInput) -> Score:
        if self.kind == "groundedness" and "evidence" not in case:
            return Score.error("judges.llm.groundedness needs evidence. Give it to metrics.answer.groundedness.")
        response = await self._ask(case)
        reply, usage = response.text or "", usage_of_response(response)
        evidence = {"judgeModel": self.model, "reply": mask(reply)[:_REPLY_KEPT]}
        try:
            if fault := _UNFINISHED.get(response.finish_reason or ""):
                raise ValueError(fault)
            score, passed, why = read_verdict(reply, case.text)
        except ValueError as error:
            return Score.error(f"The judge's reply {error}.", evidence, usage)
        why = mask(why or "")[:_REPLY_KEPT]
        return Score(score, passed, why or None, evidence, usage)

    def _sampling(self) -> Any:
        """Only what is set, since some providers refuse a temperature."""
        chosen = {"temperature": self.temperature, "max_tokens": self.max_output_tokens}
        return {name: value for name, value in chosen.items() if value is not None}

    async def _ask(self, case: JudgeInput) -> "ModelResponse":
        model = self.preflight()

        from pydantic_ai.direct import model_request
        from pydantic_ai.messages import ModelRequest, UserPromptPart
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.output import OutputObjectDefinition

        from vf_eval_pipeline.messages.for_pydantic_ai import prompt_of

        form = ModelRequestParameters(
            output_mode="native" if model.profile.get("supports_json_schema_output") else "prompted",
            output_object=OutputObjectDefinition(SCHEMA, name="verdict"),
        )
        text, *files = prompt = prompt_of(material(self.kind, case, self.metadata))
        asked = UserPromptPart(prompt if files else str(text))  # Some compatible servers take only plain text.
        request = ModelRequest([asked], instructions=instructions(self.kind, case))
        settings = self._sampling()
        if model.system == "anthropic" or model.profile.get("anthropic_max_output_tokens"):
            settings.setdefault("max_tokens", _CLAUDE_OUTPUT_TOKENS)
        return await model_request(
            model, [request], model_settings=settings, model_request_parameters=form, instrument=False
        )
