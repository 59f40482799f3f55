"""What a verdict needs to know of a run: how each call ended, and nothing of what was said."""

import math
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Literal

import numpy as np
from msgspec import UNSET, structs

from vf_eval_pipeline.core.canonical import canonical, utf8
from vf_eval_pipeline.core.outcomes import was_error
from vf_eval_pipeline.core.record import Example, MetricResult, Record, Severity, WireStruct, content_hash
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.regression.packing import Array, Packed

# What a metric said of a call. Of several results together, the highest counts.
UNMEASURED, PASSED, ERRED, FAILED = range(4)

LATENCY = "durationMs"
USAGE = {
    "totalTokens": "tokens",
    "costUsd": "cost_usd",
    "providerCostUsd": "provider_cost_usd",
    "veryfrontChargeUsd": "veryfront_charge_usd",
    "veryfrontBilledUsd": "veryfront_billed_usd",
    "costCredits": "cost_credits",
}

Direction = Literal["higher", "lower", "neither"]
Identify = Callable[[MetricResult], str]


class Measure(WireStruct):
    """A metric, as far as a verdict needs it. Two runs have the same metric if it has one `identity` in both."""

    identity: str
    name: str
    family: str = "check"
    severity: Severity = "gate"
    label: str | None = None
    key: str | None = None
    better: Direction | None = None  # Which scores are better: "lower" under `max=`. None if nobody said.
    max_drop: float = 0.05

    @property
    def title(self) -> str:
        return f"{self.name} {self.label}" if self.label else self.name

    @property
    def blocks(self) -> bool:
        return self.severity != "soft"


def key_or_name(result: MetricResult) -> str:
    return result.key or result.name


def case_hash(example: Example | Record) -> str:
    """Names an example's input and reference, which are what must agree for two runs to be paired."""
    return content_hash(canonical(example.input), "" if example.reference is UNSET else canonical(example.reference))


def find(known: Array, wanted: Array) -> Array:
    """The place of each wanted key among the known ones, or -1."""
    if np.array_equal(known[: len(wanted)], wanted):
        return np.arange(len(wanted))
    if not len(known):
        return np.full(len(wanted), -1)
    order = np.argsort(known)
    places = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


class Tally(Packed):
    """The calls of one run. Each call is kept, so that a pass can be worked out for any set of gates."""

    run_id: str
    ids: list[str]  # This and the next two have an entry for each example.
    cases: Array
    keys: Array  # A hash of the id and the case.
    measures: list[Measure]
    example: Array  # This and the rest have an entry for each call.
    errored: Array
    results: Array  # A row for each measure.
    scores: Array  # Likewise, with NaN for none.
    usage: dict[str, Array]
    by_name: bool = False  # Veryfront's reports tell metrics apart by name alone.

    def __post_init__(self) -> None:
        calls = [self.example, self.errored, *self.usage.values()]
        if (
            {self.cases.shape, self.keys.shape} != {(len(self.ids),)}
            or {column.shape for column in calls} != {(self.calls,)}
            or {self.results.shape, self.scores.shape} != {(len(self.measures), self.calls)}
            or self.example.max(initial=-1) >= len(self.ids)
        ):
            raise ValueError("Its columns do not fit each other")

    @classmethod
    def of(
        cls,
        report: Report,
        measures: Iterable[Measure] = (),
        identify: Identify = key_or_name,
        figures: Mapping[str, str] = USAGE,
    ) -> "Tally":
        builder = TallyBuilder(report.run_id, measures, identify, figures)
        for batch in report.source.batches():
            builder.add(batch)
        return builder.tally() if report.summary.statistics else builder.tally().named_only()

    @property
    def calls(self) -> int:
        return len(self.example)

    @property
    def passed(self) -> Array:
        """Whether each call passed, as the run's own summary counts it."""
        gates = self.results[[measure.blocks for measure in self.measures]]
        passed: Array = ~self.errored & (gates.max(axis=0, initial=UNMEASURED) <= PASSED)
        return passed

    def plus(self, more: "Tally | None") -> "Tally":
        """With further calls on this run's examples. Other examples and other metrics are left out."""
        if more is None:
            return self
        more = more.named_only() if self.by_name else more
        example = find(self.keys, more.keys)[more.example]
        kept = example >= 0
        results = np.zeros((len(self.measures), more.calls), np.int8)
        scores = np.full(results.shape, np.nan)
        rows = {(measure.identity, measure.blocks): row for row, measure in enumerate(more.measures)}
        for row, measure in enumerate(self.measures):
            if (theirs := rows.get((measure.identity, measure.blocks))) is not None:
                results[row], scores[row] = more.results[theirs], more.scores[theirs]

        def both(first: Array, second: Array) -> Array:
            return np.concatenate([first, second[..., kept]], axis=-1)

        unknown = np.full(more.calls, np.nan)
        return structs.replace(
            self,
            example=both(self.example, example),
            errored=both(self.errored, more.errored),
            results=both(self.results, results),
            scores=both(self.scores, scores),
            usage={name: both(values, more.usage.get(name, unknown)) for name, values in self.usage.items()},
        )

    def only(self, ids: Iterable[str]) -> "Tally":
        """The calls on some of the examples."""
        wanted = set(ids)
        chosen = np.array([name in wanted for name in self.ids], bool)
        kept = self.keeping(chosen[self.example])
        return structs.replace(
            kept,
            ids=[name for name in self.ids if name in wanted],
            cases=self.cases[chosen],
            keys=self.keys[chosen],
            example=(np.cumsum(chosen) - 1)[kept.example],
        )

    def without_calls(self) -> "Tally":
        return self.keeping(np.zeros(self.calls, bool))

    def keeping(self, kept: Array) -> "Tally":
        """With only these calls."""
        return structs.replace(
            self,
            example=self.example[kept],
            errored=self.errored[kept],
            results=self.results[:, kept],
            scores=self.scores[:, kept],
            usage={name: values[kept] for name, values in self.usage.items()},
        )

    def named_only(self) -> "Tally":
        """With the metrics of one name taken as one, which has the first one's scores."""
        groups: dict[tuple[str, bool], list[int]] = {}
        for row, measure in enumerate(self.measures):
            groups.setdefault((measure.name, measure.blocks), []).append(row)
        firsts = [rows[0] for rows in groups.values()]
        measures = [self.measures[row] for row in firsts]
        results = np.array([self.results[rows].max(axis=0) for rows in groups.values()], np.int8)
        return structs.replace(
            self,
            measures=[structs.replace(measure, identity=measure.name, key=None, label=None) for measure in measures],
            results=results.reshape(len(firsts), self.calls),
            scores=self.scores[firsts],
            by_name=True,
        )


class TallyBuilder:
    """Takes a run's records a batch at a time, in any order.

    `measures` describes the metrics that the caller knows, and `identify` gives a result's identity. Any other
    metric is described from its results. `figures` maps the usage to keep to its attribute of `Usage`.
    `silence_passes` is the identity of a gate that a record passes if it has no result for it.
    """

    def __init__(
        self,
        run_id: str,
        measures: Iterable[Measure] = (),
        identify: Identify = key_or_name,
        figures: Mapping[str, str] = USAGE,
        silence_passes: str | None = None,
    ) -> None:
        self._silence_passes = silence_passes
        self._run_id, self._identify, self._figures = run_id, identify, figures
        self._columns = {(measure.identity, measure.blocks): _Column(measure) for measure in measures}
        self._column_of: dict[tuple[str, str | None, Severity], _Column] = {}
        self._places: dict[str, int] = {}
        self._cases: list[str] = []
        self._example, self._errored = array("q"), array("b")
        self._usage = {name: array("d") for name in (LATENCY, *figures)}

    def add(self, records: Sequence[Record], cases: Sequence[str] | None = None) -> None:
        """`cases` has each record's `case_hash`, if the caller knows them already."""
        for number, record in enumerate(records):
            place = self._places.setdefault(record.example_id, len(self._places))
            if place == len(self._cases):
                self._cases.append(cases[number] if cases else case_hash(record))
            errored = was_error(record)
            for result in record.results:
                known = self._column_of.get((result.name, result.key, result.severity))
                column = known or self._column(result)
                if not (errored or result.skipped):
                    column.calls.append(len(self._example))
                    column.results.append(ERRED if result.errored else FAILED if result.passed is False else PASSED)
                    column.scores.append(math.nan if result.score is None else result.score)
            self._example.append(place)
            self._errored.append(errored)
        self._usage[LATENCY].extend([record.duration_ms for record in records])
        for name, field in self._figures.items():
            amounts = [getattr(record.usage, field) for record in records]
            self._usage[name].extend([math.nan if amount is None else amount for amount in amounts])

    def _column(self, result: MetricResult) -> "_Column":
        measure = Measure(self._identify(result), result.name, result.family, result.severity, result.label, result.key)
        column = self._columns.setdefault((measure.identity, measure.blocks), _Column(measure))
        self._column_of[result.name, result.key, result.severity] = column
        return column

    def tally(self) -> Tally:
        columns = list(self._columns.values())
        results = np.zeros((len(columns), len(self._example)), np.int8)
        scores = np.full(results.shape, np.nan)
        for row, column in enumerate(columns):
            calls = np.array(column.calls)
            if column.measure.identity == self._silence_passes and column.measure.blocks:
                results[row, ~np.array(self._errored, bool)] = PASSED
            np.maximum.at(results[row], calls, np.array(column.results))
            np.fmin.at(scores[row], calls, np.array(column.scores))
        pairs = zip(self._places, self._cases, strict=True)
        keys = b"".join(blake2b(utf8(f"{case}{name}"), digest_size=8).digest() for name, case in pairs)
        usage = {name: np.array(values) for name, values in self._usage.items()}
        return Tally(
            self._run_id,
            list(self._places),
            np.array([int(case, 16) for case in self._cases], np.uint64),
            np.frombuffer(keys, "<u8"),
            [column.measure for column in columns],
            np.array(self._example),
            np.array(self._errored, bool),
            results,
            scores,
            {name: values for name, values in usage.items() if not np.isnan(values).all()},
        )


class _Column:
    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self.calls, self.results, self.scores = array("q"), array("b"), array("d")
