import json
import math
from itertools import product

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from support import cases
from support.lines import ERROR, Line, breaking, coin, good, outage
from vf_eval_pipeline import EvalError, Report, compare_to_baseline
from vf_eval_pipeline.regression.reference import Acceptance, PastRun, Reference
from vf_eval_pipeline.regression.significance import Shift, fisher
from vf_eval_pipeline.regression.tally import Tally


def varied(n):
    return ERROR if n == 5 else {"right": 0.3 + n / 100, "soft": None if n % 2 else True, "cost": n / 1000}


def test_a_reference_can_be_stored_and_continued_at_any_run():
    line = Line().plain(coin(49, varied), repetitions=2).plain(varied, 3)
    line.gate(breaking(30, base=varied))
    line.gate(outage([40], varied))
    assert Reference().after(*line.runs).to_bytes() == line.reference.to_bytes()


def test_everything_comes_back_from_json():
    line = Line().plain(varied, 2)
    for thing in (line.reference, line.runs[0].tally, Acceptance.of(line.runs[0], ["e5"], "meant")):
        text = json.dumps(thing.to_wire(), allow_nan=False)
        assert type(thing).from_wire(json.loads(text)).to_wire() == thing.to_wire()
    wire = json.loads(json.dumps(line.runs[0].tally.to_wire()))
    assert Tally.from_wire(wire).to_bytes() == line.runs[0].tally.to_bytes()


@pytest.mark.parametrize("damage", [{"ids": ["e0"]}, {"keys": {"type": "uint64"}}, {"histories": 3}, {"format": 2}])
def test_a_damaged_reference_is_refused(damage):
    reference = Line().plain(good).reference
    with pytest.raises(EvalError, match="This reference"):
        Reference.from_wire(reference.to_wire() | damage)
    with pytest.raises(EvalError, match="damaged"):
        Reference.from_bytes(reference.to_bytes()[:-9])


def test_it_says_what_it_is_made_of():
    line = Line(3).gated(breaking(2), 30)
    line.gate(breaking(1, 2))
    assert [str(row) for row in line.reference.records()] == ["passed 30 of 30"] * 2 + ["passed 0 of 30"]
    runs = line.reference.runs
    assert (runs.count, runs.newest.run_id, line.reference.left_out) == (30, "run30", ["run31"])


def test_a_committed_acceptance_holds_in_another_store_and_only_once():
    theirs = Line().plain(good)
    theirs.gate(breaking(1))
    committed = Acceptance.from_wire(Acceptance.of(theirs.runs[-1], ["e1"]).to_wire())
    assert committed.records == {"e1": "passed 0 of 6"}
    ours = Line().plain(good, 5)
    ours.reference = ours.reference.after(committed)
    ours.gated(breaking(1), 1).gated(good, 1)
    ours.reference = ours.reference.after(committed)
    assert ours.gate(breaking(1)).regressed


@pytest.mark.parametrize("case", cases("baselines", lambda case: not case["expected"].get("rejected")))
def test_veryfronts_reports_are_a_reference(case):
    current, baseline = Report.from_wire(case["current"]), Report.from_wire(case["baseline"])
    assert not compare_to_baseline(baseline, baseline, rule="adaptive").fails
    comparison = compare_to_baseline(current, baseline, rule="adaptive")
    assert comparison.new_failed_examples == case["expected"]["newFailedExamples"]


def test_metrics_pair_by_name_with_a_report_that_has_no_keys():
    line = Line().plain(good)
    line.reference = Reference().after(PastRun(line.runs[0].tally.named_only()))
    assert line.gate(breaking(1)).regressed


def test_fishers_test():
    before, now = np.array([[10, 10], [10, 8]], float), np.array([[6, 10], [0, 3]], float)
    assert fisher(before, now, np.ones(2, bool)) == pytest.approx([1 / 8008, 0.034889], rel=1e-4)


@pytest.mark.parametrize(
    ("calls", "passes"), [(11, [10] * 8), (11, range(2, 11)), (31, [30] * 6 + [15] * 4), (2, [1] * 10)]
)
def test_the_broad_test_is_never_much_bolder_than_counting_every_outcome(calls, passes):
    passes, outcomes = np.array(passes, float), []
    for seen in map(np.array, product([0, 1], repeat=len(passes))):
        before, now = np.array([np.full(len(seen), calls - 1), passes - seen]), np.array([np.ones(len(seen)), seen])
        chance = math.prod(np.where(seen, passes, calls - passes) / calls)
        outcomes.append((Shift.for_drop(before, now).p_drop, chance))
    for level in (0.0005, 0.005, 0.05):
        assert sum(chance for p_value, chance in outcomes if p_value <= level) <= level * 1.1


examples = st.sets(st.integers(0, 7), max_size=4)


class WorkingDays(RuleBasedStateMachine):
    """With a deterministic agent, the gate is red exactly while an example that passes in the reference is broken."""

    def __init__(self):
        super().__init__()
        self.line, self.broken, self.passing, self.red = Line(8).plain(good), set(), set(range(8)), False

    def _ran(self, ran):
        lost = self.passing & self.broken & ran
        if not lost:
            self.passing |= ran - self.broken
        return lost

    @rule(which=examples)
    def change(self, which):
        self.broken, self.red = self.broken ^ which, False

    @rule(times=st.integers(1, 12), left_out=examples)
    def plain(self, times, left_out):
        ran = set(range(8)) - left_out
        self.line.plain(breaking(*self.broken), times, sorted(ran))
        self._ran(ran)
        self.red = False

    @rule(errors=examples, repetitions=st.integers(1, 2))
    def gate(self, errors, repetitions):
        comparison = self.line.gate(outage(errors, breaking(*self.broken)), repetitions)
        self.red = bool(lost := self._ran(set(range(8))))
        assert {row.example_id for row in comparison.broken} == {f"e{n}" for n in lost}
        assert comparison.fails == self.red or comparison.found == ["errors"]
        if comparison.found == ["errors"]:
            self.line.accept()

    @precondition(lambda self: self.red)
    @rule()
    def accept(self):
        self.line.accept()
        self.passing, self.red = set(range(8)) - self.broken, False


TestWorkingDays = WorkingDays.TestCase
TestWorkingDays.settings = settings(max_examples=40, stateful_step_count=20, deadline=None, derandomize=True)
