"""Metrics on what an agent retrieved and cited. Each needs a score of 1 unless a threshold is set."""

import math
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import DatasetError, DefinitionError, some_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.metric import Measure, Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.metrics.options import given, require_flags, tool_name
from vf_eval_pipeline.metrics.passages import KNOWLEDGE_TOOL, NUMBERS, cited, lists_ids, normalised, retrieved
from vf_eval_pipeline.metrics.paths import reader
from vf_eval_pipeline.metrics.relevance import Expected, Matches, expectations

__all__ = ["citation_precision", "citation_recall", "mrr", "ndcg_at_k", "precision_at_k", "recall_at_k"]

_EXPECTED_FROM = "metadata.expectedKnowledge"

# A score, why it is under 1, and evidence.
_Formula = Callable[[Matches], tuple[float, str, Wire]]


@factory("metrics.knowledge.recall_at_k")
def recall_at_k(
    k: int, *, expected: Any = None, expected_from: str | None = None, tool: str | None = None, strict: bool = False
) -> Metric:
    """The share of the expected sources that are among the first `k` retrieved."""

    def formula(matches: Matches) -> tuple[float, str, Wire]:
        found, total = matches.expected_labels(met=True), len(matches.expected)
        why = f"Not in the top {k}: {some_of(matches.expected_labels(met=False), 3)}."
        return len(found) / total, why, {"found": found, "foundCount": len(found), "expectedCount": total}

    return _Setup("knowledge.recallAtK", expected, expected_from, tool, strict).ranking(k, formula)


@factory("metrics.knowledge.precision_at_k")
def precision_at_k(
    k: int, *, expected: Any = None, expected_from: str | None = None, tool: str | None = None, strict: bool = False
) -> Metric:
    """The share of the first `k` retrieved items that were expected. With fewer than `k`, the share of those."""

    def formula(matches: Matches) -> tuple[float, str, Wire]:
        relevant, total = matches.passage_labels(relevant=True), len(matches.passages)
        why = f"Retrieved but not expected: {some_of(matches.passage_labels(relevant=False), 3)}."
        evidence = {"relevant": relevant, "relevantCount": len(relevant), "retrievedCount": total}
        return len(relevant) / (total or 1), why, evidence

    return _Setup("knowledge.precisionAtK", expected, expected_from, tool, strict).ranking(k, formula)


@factory("metrics.knowledge.mrr")
def mrr(
    k: int | None = None,
    *,
    expected: Any = None,
    expected_from: str | None = None,
    tool: str | None = None,
    strict: bool = False,
) -> Metric:
    """One over the rank of the first expected item, or 0 without one."""

    def formula(matches: Matches) -> tuple[float, str, Wire]:
        if not matches.relevant:
            return 0.0, "No retrieved item was expected.", {}
        rank = min(matches.relevant) + 1
        evidence = {"rank": rank, "match": matches.passages[rank - 1].label}
        return 1 / rank, f"The first expected item has rank {rank:,}.", evidence

    return _Setup("knowledge.mrr", expected, expected_from, tool, strict).ranking(k, formula, needs_k=False)


@factory("metrics.knowledge.ndcg_at_k")
def ndcg_at_k(
    k: int, *, expected: Any = None, expected_from: str | None = None, tool: str | None = None, strict: bool = False
) -> Metric:
    """Discounted gain of the first `k` items, over that of the best order. The gain is `relevance`, or 1.

    An expectation and an item each count once, so retrieving a source twice earns nothing more.
    """

    def formula(matches: Matches) -> tuple[float, str, Wire]:
        by_gain = sorted(enumerate(matches.expected), key=lambda pair: -pair[1].gain)
        gains: dict[int, float] = {}
        for number, one in by_gain:
            if matches.met[number] and (free := [n for n in matches.positions(number) if n not in gains]):
                gains[free[0]] = one.gain
        gained = math.fsum(gain / math.log2(n + 2) for n, gain in gains.items())
        ideal = math.fsum(one.gain / math.log2(n + 2) for n, (_, one) in enumerate(by_gain[:k]))
        ranks = sorted(n + 1 for n in gains)
        why = f"Ranks of expected items in the top {k}: {some_of([*map(str, ranks)]) or 'none'}."
        return gained / ideal, why, {"ranks": ranks, "dcg": gained, "idealDcg": ideal}

    return _Setup("knowledge.ndcgAtK", expected, expected_from, tool, strict).ranking(k, formula)


@factory("metrics.knowledge.citation_precision")
def citation_precision(
    *,
    expected: Any = None,
    expected_from: str | None = None,
    citations_from: str | None = None,
    tool: str | None = None,
    k: int | None = None,
    strict: bool = False,
) -> Metric:
    """The share of citations that point to an expected source or, with none expected, to a retrieved one."""

    def formula(matches: Matches) -> tuple[float, str, Wire]:
        good, bad = matches.passage_labels(relevant=True), matches.passage_labels(relevant=False)
        total = len(matches.passages)
        evidence = {"supported": good, "unsupported": bad, "supportedCount": len(good), "citationCount": total}
        return len(good) / total, f"Unsupported citations: {some_of(bad, 3)}.", evidence

    setup = _Setup("knowledge.citationPrecision", expected, expected_from, tool, strict)
    return setup.citing(k, citations_from, formula, faults_invention=True)


@factory("metrics.knowledge.citation_recall")
def citation_recall(
    *,
    expected: Any = None,
    expected_from: str | None = None,
    citations_from: str | None = None,
    tool: str | None = None,
    k: int | None = None,
    strict: bool = False,
) -> Metric:
    """The share of the expected sources or, with none expected, of the retrieved ones that are cited."""

    def formula(matches: Matches) -> tuple[float, str, Wire]:
        good, bad = matches.expected_labels(met=True), matches.expected_labels(met=False)
        total = len(matches.expected)
        evidence = {"cited": good, "missing": bad, "citedCount": len(good), "expectedCount": total}
        return len(good) / total, f"Not cited: {some_of(bad, 3)}.", evidence

    setup = _Setup("knowledge.citationRecall", expected, expected_from, tool, strict)
    return setup.citing(k, citations_from, formula, faults_invention=False)


class _Setup:
    """The options that all six share, and the two ways in which they read a record."""

    def __init__(self, name: str, expected: Any, expected_from: str | None, tool: str | None, strict: bool) -> None:
        require(expected is None or expected_from is None, name, "give either expected= or expected_from=")
        require_flags(name, strict=strict)
        self._name, self._strict = name, strict
        self._tool = KNOWLEDGE_TOOL if tool is None else tool_name(name, tool)
        self._path = _EXPECTED_FROM if expected_from is None else expected_from
        self._read = reader(name, "expected_from", self._path)
        expected = plain(expected)
        self._fixed = None if expected is None else _checked(name, expected)
        self._origin = {"expectedFrom": self._path} if expected is None else {}
        self._options = given(expected=expected, expected_from=expected_from, tool=tool, strict=strict or None)

    def ranking(self, k: int | None, formula: _Formula, *, needs_k: bool = True) -> Metric:
        tool = self._tool
        nothing = f"Nothing was retrieved: there is no retrieved context, and {tool} returned no items."

        def measure(record: Record) -> Score:
            expected, passages = self._expected(record), retrieved(record, tool, k)
            evidence = {"tool": tool, "k": k or len(passages), "retrieved": [p.label for p in passages], **self._origin}
            if not expected:
                return Score.skip(f"The example expects nothing at {self._path}.", evidence)
            evidence["expected"] = [one.label for one in expected]
            score = _scored(formula, Matches(expected, passages, strict=self._strict), evidence)
            if not passages:
                score.explanation = nothing
            return score

        return self._metric(measure, k, needs_k)

    def citing(self, k: int | None, path: str | None, formula: _Formula, *, faults_invention: bool) -> Metric:
        read = None if path is None else reader(self._name, "citations_from", path)
        self._options |= given(citations_from=path)

        def measure(record: Record) -> Score:
            citations = cited(record, read(record) if read else UNSET)
            evidence: Wire = {"tool": self._tool, "citations": [citation.label for citation in citations]}
            if expected := self._expected(record):
                # A citation seldom quotes the passage, so naming the source is enough.
                targets = [Expected(e.label, e.sources) if e.sources and e.contents else e for e in expected]
                evidence |= {"expected": [one.label for one in targets], **self._origin}
            elif targets := [
                Expected(p.label, [*map(normalised, p.sources)]) for p in retrieved(record, self._tool, k)
            ]:
                evidence["retrieved"] = [one.label for one in targets]
            elif citations and faults_invention:
                return Score(0.0, False, "The answer cites sources, but none was retrieved or expected.", evidence)
            else:
                return Score.skip("Nothing was retrieved or expected.", evidence)
            if not citations:
                return Score(0.0, False, "The answer has no citations.", evidence)
            return _scored(formula, Matches(targets, citations, strict=self._strict), evidence)

        return self._metric(measure, k, needs_k=False)

    def _expected(self, record: Record) -> list[Expected]:
        try:
            return self._fixed or expectations(self._read(record))
        except ValueError as error:
            raise DatasetError(f"{self._path} {error}") from error

    def _metric(self, measure: Measure, k: int | None, needs_k: bool) -> Metric:
        whole = isinstance(k, int) and not isinstance(k, bool) and k >= 1
        require(whole or (k is None and not needs_k), self._name, f"k is {k!r:.80}; it must be a whole number from 1")
        by_words = not self._strict and (self._fixed is None or any(one.contents for one in self._fixed))
        options, label = given(k=k) | self._options, f"k={k}" if k else None
        return Metric(self._name, measure, options, label, default_min=1, version="2" if by_words else None)


def _scored(formula: _Formula, matches: Matches, evidence: Wire) -> Score:
    value, why, details = formula(matches)
    if matches.approximate:
        details["approximate"] = list(matches.approximate)
    return Score(value, None, why if value < 1 else None, evidence | details)


def _checked(name: str, expected: Any) -> list[Expected]:
    items = expected if isinstance(expected, list) else [expected]
    mixed = not lists_ids(items) and any(type(item) in NUMBERS for item in items)
    require(not mixed, name, 'expected mixes numbers and texts; write each number as {"id": 7}')
    for item in items:
        usable = [one for one in expectations([item]) if one.sources or one.contents]
        ruled_out = isinstance(item, dict) and item.get("relevance") == 0
        wanted = "each must be a source, or a dict with path, source, id, title, url or contentMatch"
        require(usable or ruled_out, name, f"expected has {item!r:.80}; {wanted}")
    try:
        found = expectations(expected)
    except ValueError as error:
        raise DefinitionError(f"{name}: expected {error}") from error
    require(found, name, "expected is empty, so there would be nothing to measure")
    return found
