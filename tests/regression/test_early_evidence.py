"""After exactly how many examples a run may stop, against the e-value worked out another way."""

import math
from itertools import combinations
from statistics import fmean

import pytest

from vf_eval_pipeline.regression.early import Evidence

PASS, FAIL = (1, 1), (1, 0)
LOST, WON, SAME = (PASS, FAIL), (FAIL, PASS), (PASS, PASS)
SHARES = (0.6, 0.7, 0.8, 0.9)


def after(examples, error_rate=1e-9):
    evidence = Evidence(error_rate)
    for before, now in examples:
        evidence.add(before, now)
    return evidence


def assert_worth(examples, e_value):
    assert [after(examples, by / e_value).decided for by in (0.999, 1.001)] == [False, True]


@pytest.mark.parametrize(("lost", "won"), [(1, 0), (6, 0), (12, 3), (400, 150)])
def test_with_one_call_on_each_side_only_losses_and_wins_count(lost, won):
    examples = [WON] * won + [SAME, (FAIL, FAIL)] + [LOST] * lost
    assert_worth(examples, fmean((2 * t) ** lost * (2 - 2 * t) ** won for t in SHARES))


@pytest.mark.parametrize(("before", "now"), [((5, 5), (1, 0)), ((4, 3), (3, 1)), ((2, 1), (4, 0)), ((3, 3), (2, 1))])
def test_with_more_calls_it_counts_every_way_to_deal_out_the_failures(before, now):
    failed_now = now[0] - now[1]
    failures = [1] * (before[0] - before[1] + failed_now) + [0] * (before[1] + now[1])
    hands = [sum(hand) for hand in combinations(failures, now[0])]
    odds = [t / (1 - t) for t in SHARES]
    assert_worth([(before, now)], fmean(o**failed_now / fmean(o**n for n in hands) for o in odds))


def test_an_example_is_lost_or_won_by_its_share_of_passes_and_needs_calls_on_both_sides():
    found = after([((4, 2), (2, 1)), ((4, 3), (2, 1)), ((9, 2), (2, 1)), LOST, WON, ((0, 0), FAIL), (PASS, (0, 0))])
    assert (found.examples, found.lost, found.won) == (5, 2, 2)


def test_what_comes_after_the_decision_does_not_undo_it():
    found = after([LOST] * 9 + [WON] * 9, 0.05)
    assert (found.decided, found.lost, found.won) == (True, 7, 0)


def test_the_examples_to_go_are_those_that_the_missing_losses_would_take_at_the_rate_so_far():
    assert Evidence(0.05).examples_to_go == pytest.approx(math.log(20, 1.8) * 2)
    assert after([LOST, SAME, SAME, SAME], 0.05).examples_to_go == pytest.approx(math.log(20 / 1.5, 1.8) * 3)


def test_any_number_of_wins_is_no_evidence_of_a_drop():
    assert not after([WON] * 1000).decided
