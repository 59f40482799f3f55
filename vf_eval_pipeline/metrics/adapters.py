"""Scorers of the autoevals and agentevals packages, as metrics."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.factory import require
from vf_eval_pipeline.core.jsonio import Wire, dumps, plain
from vf_eval_pipeline.core.metric import Metric, Score, is_async
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.metrics.values import NO_ANSWER, answer_text, from_cell, unanswered, unfenced
from vf_eval_pipeline.net.endpoint import check_url

_OPENAI = "https://api.openai.com/v1"
_PRIVATE = ("api_key", "base_url", "client", "judge")


def _base_url(given: str | None, setting: str) -> str:
    url = given or os.environ.get("OPENAI_BASE_URL") or _OPENAI
    check_url(url, setting if given else "OPENAI_BASE_URL")
    return url


def _public(options: Wire) -> Wire:
    simple = (str, int, float, bool, list, dict)
    return {name: plain(value) for name, value in options.items() if name not in _PRIVATE and isinstance(value, simple)}


def from_autoevals(scorer: type, **options: Any) -> Metric:
    """`scorer` is a class such as `autoevals.Factuality`, and `options` are its own."""
    require(inspect.isclass(scorer), "metrics.from_autoevals", "give the scorer's class, and its options as keywords")
    takers = (
        inspect.signature(vars(kind)["__init__"]).parameters for kind in scorer.__mro__ if "__init__" in vars(kind)
    )
    calls_out = any("base_url" in parameters or "client" in parameters for parameters in takers)
    if "base_url" in options or (calls_out and "client" not in options):
        # Left to itself, autoevals would send prompts through its makers' proxy.
        options = {**options, "base_url": _base_url(options.get("base_url"), "base_url")}
    made = scorer(**options)
    by_value = scorer.__name__ in ("NumericDiff", "ListContains", "JSONDiff")

    def fields(record: Record) -> Wire:
        output = record.output
        if by_value and not record.from_tool:
            output = output.get("json", unfenced(record.text))
        text, reference = answer_text(record), record.reference if record.has_reference else None
        context = [
            text_of(item.get("content", item) if isinstance(item, dict) else item)
            for item in record.retrieved_context or ()
        ]
        return {
            "output": output if by_value else unfenced(text) if scorer.__name__ == "ValidJSON" else text,
            "expected": from_cell(reference) if by_value or reference is None else text_of(reference),
            "input": text_of(record.input),
            **({"context": context} if context else {}),
        }

    async def measure(record: Record) -> Score:
        if unanswered(record):
            return NO_ANSWER
        said = await made.eval_async(**fields(record))
        if said.error:
            return Score.error(str(said.error))
        if said.score is None:
            return Score.skip("The scorer gave no score.")
        return Score(said.score, None, said.metadata.get("rationale"), plain(said.metadata) or None)

    return Metric(f"judge.{scorer.__name__}", measure, _public(options), paid=True, custom=True)


def _messages(record: Record) -> list[Wire]:
    messages: list[Wire] = [{"role": "user", "content": text_of(record.input)}]
    for number, call in enumerate(record.tool_calls):
        wire, call_id = call.to_wire(), call.id or f"call_{number}"
        function = {"name": call.name, "arguments": dumps(wire.get("input", {}))}
        messages.append(
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": call_id, "type": "function", "function": function}],
            }
        )
        messages.append(
            {"role": "tool", "tool_call_id": call_id, "content": call.error or text_of(wire.get("output", ""))}
        )
    return [*messages, {"role": "assistant", "content": answer_text(record)}]


def from_agentevals(create: Callable[..., Any], *, judge_base_url: str | None = None, **options: Any) -> Metric:
    """`create` is a factory such as `create_trajectory_match_evaluator`. The reference is a list of messages."""
    name = getattr(create, "__name__", "")
    require(name.startswith("create_"), "metrics.from_agentevals", "give the factory, and its options as keywords")
    if "judge" in inspect.signature(create).parameters and "judge" not in options:
        import openai

        client = openai.AsyncOpenAI if "async" in name else openai.OpenAI
        url, model = _base_url(judge_base_url, "judge_base_url"), str(options.get("model", ""))
        require(model, "metrics.from_agentevals", 'name the judge, as in model="openai/NAME"')
        judge = client(base_url=url, api_key=os.environ.get("OPENAI_API_KEY", "not set"))
        options = {**options, "judge": judge, "model": model.removeprefix("openai/").removeprefix("openai:")}
    evaluator = create(**options)

    async def measure(record: Record) -> Score:
        given = {
            "outputs": _messages(record),
            **({"reference_outputs": from_cell(record.reference)} if record.has_reference else {}),
        }
        said = await (evaluator(**given) if is_async(evaluator) else in_thread(lambda: evaluator(**given)))
        score = said["score"]
        return Score(float(score), score if isinstance(score, bool) else None, said.get("comment"))

    title = name.removeprefix("create_").removeprefix("async_").removesuffix("_evaluator")
    return Metric(f"judge.{title}", measure, _public(options), paid=True, custom=True)
