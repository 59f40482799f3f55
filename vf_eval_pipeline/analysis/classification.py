"""Accuracy, macro averages and the confusion matrix, from the labels in a metric's evidence."""

from collections import Counter
from math import fsum
from typing import Any

from vf_eval_pipeline.core.metric import is_number
from vf_eval_pipeline.core.summary import Classification

_OTHER = "(other)"
_NO_CLASS = {_OTHER, "(empty)"}
_MOST_CELLS = 10_000


def _label(evidence: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if isinstance(label := evidence.get(key), str):
            return label
    return None


class Confusion:
    """Free text must not fill the memory: past a limit new mistakes share a column, and later all is dropped."""

    def __init__(self) -> None:
        self._cells: Counter[tuple[str, str]] = Counter()
        self._confident, self._confidence = 0, 0.0

    def add(self, evidence: dict[str, Any]) -> None:
        predicted = _label(evidence, "predictedCategory", "predictedLabel", "predicted")
        cells = self._cells
        if predicted is None or len(cells) > 2 * _MOST_CELLS:
            return
        if (expected := _label(evidence, "expectedCategory", "expectedLabel", "expected")) is None:
            return
        if len(cells) >= _MOST_CELLS and predicted != expected and (expected, predicted) not in cells:
            predicted = _OTHER
        cells[expected, predicted] += 1
        if "confidence" in evidence and is_number(evidence["confidence"]):
            self._confident += 1
            self._confidence += evidence["confidence"]

    def classification(self) -> Classification | None:
        cells = self._cells
        if not 0 < len(cells) <= 2 * _MOST_CELLS:
            return None
        matrix: dict[str, dict[str, int]] = {}
        wanted: Counter[str] = Counter()
        given: Counter[str] = Counter()
        for (expected, predicted), number in sorted(cells.items()):
            matrix.setdefault(expected, {})[predicted] = number
            wanted[expected] += number
            given[predicted] += number
        hits = {label: cells[label, label] for label in wanted.keys() | (given.keys() - _NO_CLASS)}
        correct = sum(hits.values())
        return Classification(
            evaluated=cells.total(),
            correct=correct,
            accuracy=correct / cells.total(),
            macro_precision=fsum(n and n / given[label] for label, n in hits.items()) / len(hits),
            macro_recall=fsum(n and n / wanted[label] for label, n in hits.items()) / len(hits),
            macro_f1=fsum(2 * n / (given[label] + wanted[label]) for label, n in hits.items()) / len(hits),
            confusion=matrix,
            confidence_mean=self._confidence / self._confident if self._confident else None,
        )
