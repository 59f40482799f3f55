"""Folds records into a summary, a batch at a time."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from vf_eval_pipeline.analysis.classification import Confusion
from vf_eval_pipeline.analysis.spool import Spool
from vf_eval_pipeline.analysis.statistics import Shapes, statistics_of
from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.record import MetricResult, Record, Severity
from vf_eval_pipeline.core.summary import Durations, FailedExample, Flakes, GateFailure, MetricSummary, Summary
from vf_eval_pipeline.core.usage import UsageTotal

_FACTS = attrgetter("name", "family", "severity", "key", "label", "passed", "skipped", "errored", "score")
_IDENTITY, _EVIDENCE = attrgetter("name", "family", "severity", "key"), attrgetter("evidence")


@dataclass
class _Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    errors: int = 0
    scored: int = 0
    score_sum: float = 0.0
    labels: set[str | None] = field(default_factory=set)
    confusion: Confusion = field(default_factory=Confusion)

    def row(self, name: str, family: str, severity: Severity, key: str | None) -> MetricSummary:
        judged = self.passed + self.failed
        return MetricSummary(
            name,
            family,
            severity,
            self.passed,
            self.failed,
            self.skipped,
            self.passed / judged if judged else 1.0,
            key,
            next(iter(self.labels)) if len(self.labels) == 1 else None,
            self.errors,
            round(self.score_sum / self.scored, 12) if self.scored else None,
            self.confusion.classification(),
        )


class Summarizer:
    """An example's repetitions must follow each other, but may span batches."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, Severity, str | None], _Tally] = {}
        self._durations = array("d")
        self._usage, self._judge_usage = UsageTotal(), UsageTotal()
        self._errors = 0
        self._examples: Shapes = Counter()
        self._sizes: Counter[str] = Counter()  # Of the examples that have not been counted yet.
        self._misses: Counter[str] = Counter()
        self._gate_failures = Spool(GateFailure)
        self._failed_examples = Spool(FailedExample)

    def add(self, records: list[Record]) -> None:
        self._add_results([result for record in records for result in record.results])
        self._durations.extend([record.duration_ms for record in records])
        self._usage.add([record.usage for record in records])
        failed = [record for record in records if not record.passed]
        self._errors += sum(record.errored for record in failed)
        self._gate_failures.extend([failure for record in failed for failure in GateFailure.all_of(record)])
        self._sizes.update([record.example_id for record in records])
        self._misses.update([record.example_id for record in failed])
        if records:
            self._count_examples(but=records[-1].example_id)

    def _count_examples(self, but: str | None = None) -> None:
        sizes, misses = self._sizes, self._misses
        self._sizes, self._misses = (Counter({but: c.pop(but)} if but and but in c else {}) for c in (sizes, misses))
        examples = [FailedExample.of(name, sizes[name], sizes[name] - n) for name, n in misses.items()]
        self._failed_examples.extend(examples)
        self._examples.update((example.records, example.passed) for example in examples)
        for size, number in Counter([size for name, size in sizes.items() if name not in misses]).items():
            self._examples[size, size] += number

    def _add_results(self, results: list[MetricResult]) -> None:
        for facts, number in Counter(map(_FACTS, results)).items():
            identity, (label, passed, skipped, errored, score) = facts[:4], facts[4:]
            tally = self._rows.get(identity) or self._rows.setdefault(identity, _Tally())
            tally.labels.add(label)
            if skipped:
                tally.skipped += number
            elif passed is False:
                tally.failed += number
                tally.errors += number * errored
            else:
                tally.passed += number
            if score is not None:
                tally.scored += number
                tally.score_sum += score * number
        for result in filter(_EVIDENCE, results):
            self._rows[_IDENTITY(result)].confusion.add(_EVIDENCE(result))
        self._judge_usage.add([result.usage for result in results if result.usage is not None])

    def summary(self) -> Summary:
        records = len(self._durations)
        if not records:
            raise EvalError("There are no records to summarize.")
        self._count_examples()
        counts = self._examples.items()
        passed = sum(passes * number for (_, passes), number in counts)
        stable_passed = sum(number for (size, passes), number in counts if passes == size)
        stable_failed = sum(number for (_, passes), number in counts if not passes)
        examples = self._examples.total()
        rows = [tally.row(*identity) for identity, tally in self._rows.items()]
        return Summary(
            records=records,
            passed=passed,
            failed=records - passed,
            pass_rate=passed / records,
            metrics=rows,
            skipped_results=sum(row.skipped for row in rows),
            duration=_durations(sorted(self._durations)),
            usage=self._usage.total(),
            flakes=Flakes(examples, stable_passed, stable_failed, examples - stable_passed - stable_failed),
            errors=self._errors,
            gate_failure_count=self._gate_failures.length,
            usage_coverage=self._usage.coverage() or None,
            judge_usage=self._judge_usage.total() if self._judge_usage.coverage() else None,
            statistics=statistics_of(self._examples),
            gate_failures=self._gate_failures.finished(),
            failed_examples=self._failed_examples.finished(),
        )


def _durations(ordered: list[float]) -> Durations:
    def nearest_rank(percent: int) -> float:
        return ordered[-(-percent * len(ordered) // 100) - 1]

    total = math.fsum(ordered)
    return Durations(total, ordered[0], ordered[-1], total / len(ordered), nearest_rank(50), nearest_rank(95))


def summarize(records: Iterable[Record]) -> Summary:
    summarizer = Summarizer()
    summarizer.add(list(records))
    return summarizer.summary()
