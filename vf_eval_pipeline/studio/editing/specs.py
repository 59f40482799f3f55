"""Metrics and datasets as plain data, from which come both the real thing and its source."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import vf_eval_pipeline
from vf_eval_pipeline import datasets
from vf_eval_pipeline.core.errors import DefinitionError, describe
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.core.record import Severity
from vf_eval_pipeline.datasets.source import Source
from vf_eval_pipeline.studio.editing.catalogue import metric_factories
from vf_eval_pipeline.studio.editing.shapes import Shape, call, flat, listed, literal

Spelling = Callable[[str], str]  # How a file writes one of the package's names, such as `metrics`.
JUDGE = "judge"  # As data, this option holds the keywords of the LLM judge that has the metric's name.
FILE_KINDS = tuple(kind for kind in datasets.__all__ if kind not in ("inline", "dataframe"))


@dataclass(frozen=True)
class MetricSpec:
    name: str  # As in Python.
    config: dict[str, Any]
    severity: Severity
    threshold: dict[str, float]

    @property
    def judge(self) -> str:
        return self.name.partition(".")[2]

    def build(self) -> Metric:
        factory, config = metric_factories()[self.name], dict(self.config)
        if JUDGE in config and JUDGE in inspect.signature(factory).parameters:
            maker = getattr(vf_eval_pipeline.judges.llm, self.judge)
            config[JUDGE] = _made(f"The judge of {self.name}", maker, config[JUDGE])
        metric: Metric = _made(self.name, factory, config)
        return metric.judged(self.severity, self.threshold.get("min"), self.threshold.get("max"))

    def shape(self, spell: Spelling) -> Shape:
        keywords = _shapes(self.config)
        if JUDGE in keywords:
            keywords[JUDGE] = call(f"{spell('judges')}.llm.{self.judge}", _shapes(self.config[JUDGE]))
        verdict = flat(call(f".{self.severity}", _shapes(self.threshold)))
        return call(f"{spell('metrics')}.{self.name}", keywords, then=verdict)


@dataclass(frozen=True)
class DatasetSpec:
    kind: str
    content: Any  # The examples, or the file's path.
    options: dict[str, Any] = field(default_factory=dict)

    def build(self) -> Source:
        source: Source = _made(f"datasets.{self.kind}", getattr(datasets, self.kind), self.options, self.content)
        return source

    def shape(self, spell: Spelling) -> Shape:
        inline = self.kind == "inline"
        content = listed(map(literal, self.content), spread=True) if inline else literal(self.content)
        return call(f"{spell('datasets')}.{self.kind}", _shapes(self.options), content)


def _shapes(options: dict[str, Any]) -> dict[str, Shape]:
    return {name: literal(value) for name, value in options.items()}


def _made(title: str, factory: Callable[..., Any], options: Any, *arguments: Any) -> Any:
    if not isinstance(options, dict):
        raise DefinitionError(f'{title} is given as an object of its options, such as {{"model": "openai/NAME"}}.')
    try:
        return factory(*arguments, **options)
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, RecursionError) as error:
        raise DefinitionError(f"{title} cannot take these options: {describe(error)}.") from error
