"""A line of runs that the regression rule judges, with no store and no engine."""

import itertools
from collections import Counter

from vf_eval_pipeline import Record, Report, Usage
from vf_eval_pipeline.analysis.summary import summarize
from vf_eval_pipeline.core.outcomes import RecordsInMemory
from vf_eval_pipeline.core.record import MetricResult, Trace
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.regression.reference import Acceptance, PastRun, Reference
from vf_eval_pipeline.regression.tally import TallyBuilder

NOON = "2027-01-01T12:00:00.000Z"
ERROR = "503 with a secret in it"


def result(name, said):
    """True or False, a score that passes from 0.5, None for a skip, or ERROR. A name that starts with "soft" is."""
    severity = "soft" if name.startswith("soft") else "gate"
    if said is None or said is ERROR:
        return MetricResult(name, "check", severity, passed=said and False, skipped=not said, errored=bool(said))
    return MetricResult(name, "check", severity, score=float(said), passed=said >= 0.5)


def record(n, said, name="e{}"):
    """`said` is ERROR, what the only gate said, or a dict of what each metric said, with `cost`, `tokens` and `ms`."""
    error = said if said is ERROR else None
    said = {} if error else dict(said) if isinstance(said, dict) else {"right": said}
    usage, ms = Usage(cost_usd=said.pop("cost", None), total_tokens=said.pop("tokens", None)), said.pop("ms", 10)
    results = [result(*item) for item in said.items()]
    name = name.format(n)
    return Record(name, "eval:x", name, 1, n, "", {}, Trace(), usage, ms, not error, results, [], error=error)


def report(agent, examples=50, model=None, target="agent:x"):
    records = [record(n, agent(n)) for n in range(examples)]
    metadata = {"model": model} if model else {}
    summary, source = summarize(records), RecordsInMemory(records)
    return Report(f"run-{model}", "eval:x", "agent", target, None, NOON, NOON, summary, source, metadata)


def good(n):
    return True


def breaking(*broken, base=good):
    return lambda n: n not in broken and base(n)


def coin(example, base=good):
    """One example passes every other call."""
    flips = itertools.cycle([True, False])
    return lambda n: next(flips) if n == example else base(n)


def outage(examples, base=good):
    """The first call on each of these examples errs."""
    calls = Counter()
    return lambda n: calls.update([n]) or (ERROR if n in examples and calls[n] == 1 else base(n))


class Line:
    """An agent is a function from an example's number to what `record` takes."""

    def __init__(self, examples=50, measures=()):
        self.reference, self.examples, self.measures = Reference(), range(examples), measures
        self.name, self.runs, self.followed = "e{}", [], 0

    def tally(self, agent, numbers):
        builder = TallyBuilder(f"run{len(self.runs) + 1}", self.measures)
        builder.add([record(n, agent(n), self.name) for n in numbers])
        return builder.tally()

    def _add(self, run):
        self.runs.append(run)
        self.reference = Reference.from_bytes(self.reference.after(run).to_bytes())

    def plain(self, agent, times=1, examples=None, repetitions=1):
        for _ in range(times):
            self._add(PastRun(self.tally(agent, [*(examples or self.examples)] * repetitions)))
        return self

    def gate(self, agent, repetitions=1, max_follow_ups=None, never_call=(), **tolerances):
        tally = self.tally(agent, [*self.examples] * repetitions)
        options = {"max_follow_ups": max_follow_ups, "never_call": never_call}
        decision = Decision(self.reference, tally, tolerances=Tolerances(**tolerances), **options)
        numbers = {self.name.format(n): n for n in self.examples}
        self.followed = Counter()
        while wanted := decision.wanted():
            self.followed.update(wanted)
            decision.add(self.tally(agent, [numbers[name] for name in Counter(wanted).elements()]))
        comparison = decision.comparison()
        self._add(PastRun(tally, decision.follow_ups, comparison and comparison.verdict))
        return comparison

    def gated(self, agent, times, **options):
        for _ in range(times):
            comparison = self.gate(agent, **options)
            assert not (comparison and comparison.fails), comparison.reasons
        return self

    def accept(self, *examples):
        self.reference = self.reference.after(Acceptance.of(self.runs[-1], examples or None))
        return self
