"""Metrics and datasets as plain data, from which come both the real thing and its source."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from vf_eval_pipeline import datasets
from vf_eval_pipeline.core.errors import DefinitionError, describe
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.core.record import Severity
from vf_eval_pipeline.datasets.source import Source
from vf_eval_pipeline.studio.editing.catalogue import JUDGE, judge_factory, metric_factories
from vf_eval_pipeline.studio.editing.shapes import Group, Origins, Shape, call, listed, literal

Spelling = Callable[[str], str]  # How a file writes one of the package's names, such as `metrics`.
FILE_KINDS = tuple(kind for kind in datasets.__all__ if kind not in ("inline", "dataframe"))


@dataclass(frozen=True)
class MetricSpec:
    name: str  # As in Python.
    config: dict[str, Any]
    severity: Severity
    threshold: dict[str, Any]  # The keywords of `.gate()`, `.soft()` or `.budget()`.

    def unjudged(self) -> Metric:
        """As its factory makes it, with the severity that it has by default."""
        config = dict(self.config)
        if JUDGE in config and (judge := judge_factory(self.name)):
            config[JUDGE] = _made(f"The judge of {self.name}", judge, config[JUDGE])
        metric: Metric = _made(self.name, metric_factories()[self.name], config)
        return metric

    def build(self) -> Metric:
        metric: Metric = _made(self.name, getattr(self.unjudged(), self.severity), self.threshold)
        return metric

    def shape(self, spell: Spelling) -> Shape:
        keywords = _shapes(self.config)
        if JUDGE in keywords and (judge := judge_factory(self.name)):
            keywords[JUDGE] = _call(f"{spell('judges')}.llm.{judge.__name__}", judge, _shapes(self.config[JUDGE]))
        metric = _call(f"{spell('metrics')}.{self.name}", metric_factories()[self.name], keywords)
        return call(f".{self.severity}", _shapes(self.threshold), receiver=metric)


@dataclass(frozen=True)
class DatasetSpec:
    kind: str
    content: Any  # The examples, or the file's path.
    options: dict[str, Any] = field(default_factory=dict)

    def build(self) -> Source:
        source: Source = _made(f"datasets.{self.kind}", getattr(datasets, self.kind), self.options, self.content)
        return source

    def shape(self, spell: Spelling, origins: Origins | None = None) -> Shape:
        if self.kind == "inline":
            keywords: dict[str, Shape] = {"examples": listed(map(literal, self.content), spread=True, origins=origins)}
        else:
            keywords = {"path": literal(self.content), **_shapes(self.options)}
        return _call(f"{spell('datasets')}.{self.kind}", getattr(datasets, self.kind), keywords, unlabelled=1)


def example_row(given: dict[str, Any]) -> dict[str, Any]:
    """An id or metadata of None is the same as none. An input or a reference of None is a value."""
    return {key: value for key, value in given.items() if value is not None or key in ("input", "reference")}


def _call(name: str, factory: Callable[..., Any], keywords: dict[str, Shape], unlabelled: int = 0) -> Group:
    return call(name, keywords, parameters=list(inspect.signature(factory).parameters), unlabelled=unlabelled)


def _shapes(options: dict[str, Any]) -> dict[str, Shape]:
    return {name: literal(value) for name, value in options.items()}


def _made(title: str, factory: Callable[..., Any], options: Any, *arguments: Any) -> Any:
    if not isinstance(options, dict):
        raise DefinitionError(f'{title} is given as an object of its options, such as {{"model": "openai/NAME"}}.')
    try:
        return factory(*arguments, **options)
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, RecursionError) as error:
        raise DefinitionError(f"{title} cannot take these options: {describe(error)}.") from error
