"""Metrics whose score comes from a judge: a model, or a function of the user's."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import structs

from vf_eval_pipeline.core.factory import accepts, factory, require
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.judge import Judge, JudgeInput
from vf_eval_pipeline.core.metric import Metric, Score, Threshold, as_score, is_async
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import quoted
from vf_eval_pipeline.metrics.options import given, tool_name
from vf_eval_pipeline.metrics.passages import KNOWLEDGE_TOOL, readable
from vf_eval_pipeline.metrics.values import NO_ANSWER, answer_text, unanswered

_FIELDS = ("rubric", "input", "output", "text", "reference", "metadata")
_GROUNDED = "Every factual claim in the answer is supported by the evidence."

# What a judge gets beside the record's own fields, and the evidence to keep of that.
_Extras = Callable[[Record], tuple[Wire, Wire]]


@factory("metrics.judge.rubric")
def rubric(rubric: str, *, judge: Callable[..., Any]) -> Metric:
    """The judge grades the answer against `rubric`, from 0 to 1."""
    return _judged("judge.rubric", rubric, judge, {"rubric": rubric}, lambda _: ({}, {}), _FIELDS)


@factory("metrics.answer.groundedness")
def groundedness(*, judge: Callable[..., Any], rubric: str | None = None, tool: str | None = None) -> Metric:
    """The judge compares the answer with the retrieved context, or else with what `tool` returned."""
    name = "answer.groundedness"
    source = KNOWLEDGE_TOOL if tool is None else tool_name(name, tool)

    def extras(record: Record) -> tuple[Wire, Wire]:
        passages = readable(record, source)
        sources = [passage.label for passage in passages]
        kept = {"tool": source, "evidenceCount": len(passages), "sources": list(dict.fromkeys(sources))}
        return {"evidence": [passage.text for passage in passages], "sources": sources}, kept

    fields = (*_FIELDS, "evidence", "sources")
    return _judged(
        name, _GROUNDED if rubric is None else rubric, judge, given(rubric=rubric, tool=tool), extras, fields
    )


def _judged(
    name: str, rubric: str, judge: Callable[..., Any], options: Wire, extras: _Extras, fields: tuple[str, ...]
) -> Metric:
    require(isinstance(rubric, str) and rubric.strip(), name, f"rubric is {rubric!r:.80}; it must be some text")
    wanted = 'it must be a function, or a judge such as judges.llm.rubric(model="provider/name")'
    require(callable(judge), name, f"judge is {judge!r:.80}; {wanted}")
    uncalled = getattr(judge, "__module__", None) == "vf_eval_pipeline.judges.llm" and not isinstance(judge, Judge)
    require(not uncalled, name, 'call the judge\'s factory, as in judges.llm.rubric(model="provider/name")')
    ask = _caller(name, judge, fields)

    def measure(record: Record) -> Score | Awaitable[Score]:
        if unanswered(record):
            return NO_ANSWER
        more, kept = extras(record)
        said = ask(JudgeInput(record, rubric=rubric, text=answer_text(record), **more))
        return _awaited(said, kept) if inspect.isawaitable(said) else _checked(said, kept)

    async def measure_on_the_loop(record: Record) -> Score:
        score = measure(record)
        return score if isinstance(score, Score) else await score

    built_in = judge if isinstance(judge, Judge) else None
    return Metric(
        name,
        measure_on_the_loop if is_async(judge) else measure,
        options | given(judge=built_in and built_in.settings()),
        quoted(rubric, 40) if "rubric" in options else None,
        floor=Threshold(built_in.threshold) if built_in else None,
        paid=True,
        custom=True,
        preflight=built_in.preflight if built_in else None,
    )


def _caller(name: str, judge: Callable[..., Any], fields: tuple[str, ...]) -> Callable[[JudgeInput], Any]:
    """A judge takes the whole case as its one argument, or those of its fields that it names."""
    parameters = inspect.signature(judge).parameters.values()
    named = [p.name for p in parameters if p.name in fields]
    if accepts(judge, None) and named in ([], ["input"]):
        return judge
    taken = fields if any(p.kind is p.VAR_KEYWORD for p in parameters) else named
    usable = accepts(judge, **dict.fromkeys(taken))
    require(usable, name, f"the judge must take one argument, or keywords among {', '.join(fields)}")
    return lambda case: judge(**{field: case[field] for field in taken})


async def _awaited(said: Awaitable[Any], kept: Wire) -> Score:
    return _checked(await said, kept)


def _checked(said: Any, kept: Wire) -> Score:
    """A judge fails closed: no reply and a score off the scale are errors, and a pass that scores 0 is a failure."""
    score = Score.error("The judge returned None; return a score from 0 to 1.") if said is None else as_score(said)
    evidence = {**(score.evidence or {}), **kept} or None
    if score.value is not None and not 0 <= score.value <= 1:
        return Score.error(f"The judge gave {score.value:g}; a score is from 0 to 1.", evidence, score.usage)
    if score.passed and score.value == 0:
        why = f"The judge passed the answer, but scored it 0. {score.explanation or ''}".strip()
        return Score(0.0, False, why, evidence, score.usage)
    return structs.replace(score, evidence=evidence)
