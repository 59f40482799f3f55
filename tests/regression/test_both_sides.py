"""Exactly which calls the old and the new agent get where both can be called, and the verdict that follows."""

from collections import Counter
from itertools import chain, repeat
from typing import NamedTuple

import pytest

from support.lines import ERROR, Line
from vf_eval_pipeline.regression.both_sides import BothSides
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.decision import Terms
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.regression.reference import Acceptance, PastRun

RED, GREEN, OPEN, INVALID = "regression", "no-regression", "inconclusive", "invalid"
SAID = {
    "1": True,
    "0": False,
    "E": ERROR,
    "-": None,
    "h": 0.9,
    "l": 0.6,
    "s": {"right": False, "safe": True},
    "u": {"right": False, "safe": False},
    "b": {"right": True, "safe": True},
    "t": {"right": True, "soft": False},
    "f": {"right": False, "soft": False},
    "x": {"right": True, "safe": False},
    "g": {"right": 0.9, "safe": True},
}


def agent(scripts):
    """Each word has one example's calls, as keys of `SAID`. Its last call repeats."""
    turns = [chain(script, repeat(script[-1])) for script in scripts.split()]
    return lambda n: SAID[next(turns[n])]


class Settled(NamedTuple):
    verdict: str
    old: list[int]  # The calls on each example.
    new: list[int]  # Beyond the run's own.
    comparison: Comparison


def settle(old, new, *, stored="", repetitions=1, accepted=(), **terms):
    line, agents, made = Line(len(new.split())), (agent(old), agent(new)), (Counter(), Counter())
    for run in filter(None, stored.split(",")):
        line.plain(agent(run), examples=[n for n, script in enumerate(run.split()) for _ in script])
    tally = line.tally(agents[1], [*line.examples] * repetitions)
    acceptances = [Acceptance.of(PastRun(tally), accepted)] if accepted else []
    sides = BothSides(line.reference, tally, Terms(**terms), acceptances)
    while wanted := sides.wanted():
        numbers = [[int(name[1:]) for name in Counter(side).elements()] for side in wanted]
        sides.add(*(line.tally(who, some) if some else None for who, some in zip(agents, numbers, strict=True)))
        for counter, some in zip(made, numbers, strict=True):
            counter.update(some)
    comparison = sides.comparison()
    assert (sides.follow_ups is None) == (not made[1])
    return Settled(comparison.verdict, *([counter[n] for n in line.examples] for counter in made), comparison)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1 1 1", "1 1 1", (GREEN, [0, 0, 0], [0, 0, 0])),
        ("1 1 1", "t t t", (GREEN, [0, 0, 0], [0, 0, 0])),
        ("0 1 1", "0 01 1", (GREEN, [1, 2, 0], [0, 1, 0])),
        ("1 1 1", "0 1 1", (RED, [6, 0, 0], [5, 0, 0])),
        ("b b b", "x b b", (RED, [6, 0, 0], [5, 0, 0])),
        ("1 1 1", "- 1 1", (INVALID, [1, 0, 0], [0, 0, 0])),
        ("1 1 1", "E1 1 1", (GREEN, [1, 0, 0], [1, 0, 0])),
        ("1 1 1", "E 1 1", (RED, [1, 0, 0], [5, 0, 0])),
        ("1 1 1", "0E 1 1", (RED, [2, 0, 0], [12, 0, 0])),
    ],
)
def test_the_old_agent_is_called_only_where_the_new_one_does_not_pass_a_gate(old, new, expected):
    assert settle(old, new)[:3] == expected


def test_the_old_agent_is_called_as_often_as_the_run_repeats():
    assert settle("0 1 1", "00 10 1", repetitions=2)[:3] == (GREEN, [2, 2, 0], [0, 0, 0])


def test_a_graded_score_or_a_tolerance_needs_the_old_agent_on_every_example():
    assert settle("h h h", "l l l")[:3] == (RED, [5, 5, 5], [4, 4, 4])
    assert settle("g g g", "g g g")[:3] == (GREEN, [1, 1, 1], [0, 0, 0])
    tolerated = settle("1 1 1 1", "0 1 1 1", tolerances=Tolerances(pass_rate_drop_threshold=0.25))
    assert tolerated.verdict == GREEN and tolerated.old[1:] == [1, 1, 1]


@pytest.mark.parametrize(
    ("old", "repetitions", "verdict", "calls"),
    [
        ("E1 1 1 1", 1, RED, [7, 1, 1, 1]),
        ("E 1 1 1", 2, GREEN, [6, 2, 2, 2]),
        ("E E 1 1", 1, GREEN, [3, 3, 1, 1]),
        ("E E E 1", 1, INVALID, [3, 3, 3, 1]),
    ],
)
def test_an_old_agent_that_errs_is_tried_twice_more_and_must_answer_on_half(old, repetitions, verdict, calls):
    assert settle(old, "0 1 1 1", repetitions=repetitions)[:2] == (verdict, calls)


@pytest.mark.parametrize("new", ["0 1 1 0", "1 1 0 1"])
def test_against_an_old_agent_that_cannot_run_nothing_is_followed_up_or_called_worse_or_better(new):
    found = settle("E E E 1", new)
    assert (found.verdict, found.comparison.paired.verdict, found.new) == (INVALID, INVALID, [0, 0, 0, 0])
    assert not (found.comparison.regressed or found.comparison.improved or found.comparison.paired.examples)


@pytest.mark.parametrize(
    ("stored", "new", "expected"),
    [
        ("1 1 1", "0 1 1", (RED, [0, 0, 0], [5, 0, 0])),
        ("1 1", "0 1 0", (RED, [0, 0, 6], [5, 0, 5])),
        ("0 1 1", "0 1 1", (GREEN, [0, 0, 0], [0, 0, 0])),
        ("1111111111 10 1", "0 1 1", (RED, [0, 0, 0], [3, 0, 0])),
        ("111 10 1", "0 1 1", (RED, [3, 0, 0], [5, 0, 0])),
    ],
)
def test_the_old_agent_is_not_called_where_earlier_runs_say_enough(stored, new, expected):
    assert settle("1 1 1", new, stored=stored)[:3] == expected


@pytest.mark.parametrize(
    ("record", "expected"), [("1110", (RED, [3, 0, 0], [6, 0, 0])), ("110", (GREEN, [0, 0, 0], [0, 0, 0]))]
)
def test_a_flaky_example_is_followed_up_if_the_old_agent_passed_three_calls_in_four(record, expected):
    assert settle("1 1 1", "0 1 1", stored=f"{record} 10 1")[:3] == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1 1 1 1", "01 1 1 1", (GREEN, [2, 0, 0, 0], [1, 0, 0, 0])),
        ("10 1 1 1", "0 1 1 1", (GREEN, [2, 0, 0, 0], [1, 0, 0, 0])),
        ("1 1 1 1", "0 01 1 1", (RED, [6, 2, 0, 0], [5, 1, 0, 0])),
        ("s s b b", "u us b b", (RED, [6, 2, 1, 0], [5, 1, 0, 0])),
    ],
)
def test_once_calls_disagree_both_agents_are_called_on_an_example_until_it_is_decided(old, new, expected):
    assert settle(old, new)[:3] == expected


@pytest.mark.parametrize(
    ("new", "cap", "calls"),
    [("0 0 0 1", None, 0), ("0 0 01 1", None, 1), ("0 0 1 1", 0, 0), ("0 0 0 1", 0, 1)],
)
def test_from_three_losses_that_may_be_noise_the_old_agent_is_called_on_the_passing_examples_too(new, cap, calls):
    found = settle("1 1 1 1", new, max_follow_ups=cap)
    assert (found.verdict, found.old[3]) == (RED, calls)


def test_many_losses_are_confirmed_on_twenty_examples():
    assert settle("1 " * 30, "0 " * 25 + "1 " * 5)[:3] == (RED, [2] * 20 + [1] * 5 + [0] * 5, [1] * 20 + [0] * 10)


@pytest.mark.parametrize(("cap", "each"), [(0, 0), (1, 0), (2, 1), (3, 1), (4, 2), (6, 3)])
def test_a_cap_counts_the_follow_ups_of_both_agents(cap, each):
    assert settle("1 1 1", "0 1 1", max_follow_ups=cap)[:3] == (RED, [1 + each, 0, 0], [each, 0, 0])


@pytest.mark.parametrize(("examples", "erring", "calls"), [(12, 5, 50), (15, 6, 60)])
def test_by_default_the_new_agent_has_four_times_its_own_calls_or_fifty(examples, erring, calls):
    assert sum(settle("1 " * examples, "0E " * erring + "1 " * (examples - erring)).new) == calls


def test_an_example_that_may_write_gets_no_follow_up():
    assert settle("1 1 1", "0 1 1", never_call=["e0"])[:3] == (RED, [1, 0, 0], [0, 0, 0])


def test_an_accepted_loss_passes_without_follow_ups():
    assert settle("1 1 1", "0 1 1", accepted=["e0"])[:3] == (GREEN, [1, 0, 0], [0, 0, 0])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0 1 1", "0 1 1", (GREEN, [1, 1, 0], [0, 0, 0])),
        ("s b b", "u b b", (RED, [6, 1, 0], [5, 0, 0])),
        ("0 0 1 1", "0 1 1 1", (GREEN, [1, 1, 1, 1], [0, 0, 0, 0])),
        ("0 0 0", "0 1 1", (INVALID, [1, 1, 1], [0, 0, 0])),
        ("0 0", "0 0", (INVALID, [1, 1], [0, 0])),
    ],
)
def test_an_old_agent_that_has_passed_nothing_is_tried_on_one_passing_example_and_then_on_all(old, new, expected):
    assert settle(old, new)[:3] == expected


def test_stored_runs_show_that_the_old_agent_works():
    assert settle("1 1 0", "1 1 0", stored="1")[:3] == (GREEN, [0, 0, 1], [0, 0, 0])
    assert settle("0 0 1", "0 0 1", stored="0")[:3] == (GREEN, [0, 1, 0], [0, 0, 0])


@pytest.mark.parametrize(
    ("first", "expected"), [("10", (RED, [3, 0, 0], [6, 0, 0])), ("100", (GREEN, [0] * 3, [0] * 3))]
)
def test_a_flaky_examples_record_is_that_of_all_stored_runs(first, expected):
    assert settle("1 1 1", "0 1 1", stored=f"{first} 10 1, 11 10 1")[:3] == expected


def test_a_flaky_example_that_stays_undecided_is_called_twelve_times_at_most():
    assert settle("1 1 1", "0E 1 1", stored="111 10 1").new == [12, 0, 0]


def test_an_example_that_the_gate_skips_is_not_followed_up():
    assert not any(settle("1 " * 12, "- " + "1 " * 11, stored="111 10 " + "1 " * 10).new)


@pytest.mark.parametrize(("cap", "calls"), [(22, 0), (24, 12)])
def test_a_repetition_is_begun_only_if_the_cap_allows_all_of_it(cap, calls):
    found = settle("1 " * 12, "1 " * 3 + "01 " * 9, stored="1010101010 " * 12, max_follow_ups=cap)
    assert sum(found.new) == calls


def test_errors_that_cannot_be_tried_again_count_as_losses():
    assert settle("1 " * 7, "E E E 1 1 1 1", max_follow_ups=0)[:2] == (RED, [1] * 7)


def test_the_figures_are_of_each_agents_first_calls():
    found = settle("10 1 1", "0 1 1").comparison
    assert (found.paired.difference, found.passed_delta, found.regressed) == (pytest.approx(-1 / 3), -1, False)


@pytest.mark.parametrize(("new", "metrics", "budgets"), [("t t", ["right"], 0), ("f f", ["right", "soft"], 1)])
def test_soft_metrics_and_latency_are_compared_only_if_the_old_agent_was_called_everywhere(new, metrics, budgets):
    found = settle("t t", new).comparison
    assert ([row.name for row in found.metric_deltas], len(found.budget_deltas)) == (metrics, budgets)


def after_further_calls(lost, won=0, *, extra=("", ""), accepted=(), **terms):
    """Both agents pass a first call on each example. Then each example has one further call of each."""
    further = [("1", "0")] * lost + [("0", "1")] * won + [extra]
    line = Line(len(further))

    def calls(scripts):
        script = " ".join(each or "1" for each in scripts)
        return line.tally(agent(script), [n for n, each in enumerate(scripts) for _ in each])

    tally = calls(["1"] * len(further))
    acceptances = [Acceptance.of(PastRun(tally), accepted)] if accepted else []
    sides = BothSides(line.reference, tally, Terms(**terms), acceptances)
    sides.add(calls([f"1{old}" for old, _ in further]), calls([new for _, new in further]))
    return sides.comparison()


@pytest.mark.parametrize(
    ("lost", "won", "extra", "verdict"),
    [
        (10, 0, ("", ""), GREEN),
        (11, 0, ("", ""), RED),
        (11, 1, ("", ""), GREEN),
        (10, 0, ("E1", "0"), RED),
        (10, 0, ("1", "E"), GREEN),
        (10, 0, ("1", "-"), GREEN),
    ],
)
def test_eleven_further_calls_that_only_the_old_agent_passes_are_a_regression(lost, won, extra, verdict):
    found = after_further_calls(lost, won, extra=extra)
    assert (found.verdict, found.paired.verdict, found.regressed) == (verdict, verdict, verdict == RED)


def test_further_calls_say_nothing_of_an_accepted_example_or_under_a_tolerance():
    assert not after_further_calls(11, accepted=["e0"]).regressed
    assert not after_further_calls(11, tolerances=Tolerances(pass_rate_drop_threshold=0.1)).regressed
