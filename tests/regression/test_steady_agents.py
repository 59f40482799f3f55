"""The adaptive rule on agents that answer the same every time: tolerances, scores, and the exact follow-up calls."""

from collections import Counter

import pytest

from support.lines import ERROR, Line, breaking, good
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.tally import Measure

RED, GREEN = "regression", "no-regression"


@pytest.mark.parametrize(("broken", "each"), [(1, 5), (2, 5), (3, 4), (4, 3), (5, 3), (6, 2), (13, 2), (14, 0)])
def test_the_more_examples_break_the_fewer_calls_confirm_each(broken, each):
    line = Line(40).plain(good)
    assert len(line.gate(breaking(*range(broken))).broken) == broken
    assert line.followed == +Counter({f"e{n}": each for n in range(broken)})


def test_examples_that_got_better_are_called_too_and_at_most_twenty_each_way():
    line = Line().plain(breaking(*range(25)))
    assert line.gate(breaking(*range(25, 50))).regressed
    assert line.followed == {f"e{n}": 2 for n in (*range(20), *range(25, 45))}


def test_after_runs_that_moved_both_ways_even_many_breaks_are_called_again():
    line = Line(40).plain(breaking(0, 1, 2)).plain(breaking(3, 4, 5))
    assert line.gate(breaking(*range(30))).regressed and line.followed.total() == 40


def test_an_unchanged_deterministic_run_is_green_whatever_the_pool_holds():
    line = Line(30).plain(good)
    line.gate(breaking(0))
    line.accept("e0").plain(breaking(*range(20)), 1, range(20, 30))
    assert line.gate(breaking(0)).verdict == GREEN and not line.followed


def test_a_soft_metric_does_not_excuse_a_run_that_shares_no_gate():
    line = Line(3).plain(lambda n: {"old": True, "soft": True})
    assert line.gate(lambda n: {"new": True, "soft": True}).verdict == "invalid"
    assert not Line(3).plain(lambda n: {"soft": True}).gate(lambda n: {"new": True, "soft": True}).fails


@pytest.mark.parametrize(("overall", "each", "regressed"), [(0.1, 0.5, False), (0.05, 0.5, True), (0.5, 0.05, True)])
@pytest.mark.parametrize("gates", [["right"], ["right", "safe"]])
def test_the_stricter_of_the_two_tolerances_holds(gates, overall, each, regressed):
    line = Line(10).plain(lambda n: dict.fromkeys(gates, True))
    allowed = {"pass_rate_drop_threshold": overall, "metric_pass_rate_drop_threshold": each}
    assert line.gate(lambda n: dict.fromkeys(gates, n > 0), **allowed).regressed is regressed


def test_the_tolerance_for_each_gate_does_not_limit_their_sum():
    line = Line(10).plain(lambda n: {"right": True, "safe": True})
    allowed = {"pass_rate_drop_threshold": 0.2, "metric_pass_rate_drop_threshold": 0.1}
    assert not line.gate(lambda n: {"right": n != 0, "safe": n != 1}, **allowed).regressed


def test_a_tolerated_swap_is_the_new_normal_and_costs_no_call_later():
    line = Line(4).plain(breaking(1), times=10).gated(breaking(0), 1, pass_rate_drop_threshold=0.5)
    assert line.gate(breaking(0)).verdict == GREEN and not line.followed


def test_an_example_that_may_write_is_not_called_again_and_takes_no_call_from_another():
    line = Line(4).plain(good)
    assert line.gate(breaking(0), never_call={"e0"}).regressed and not line.followed
    line.gate(lambda n: n != 1 if n else ERROR, never_call={"e0"}, max_follow_ups=1)
    assert line.followed == {"e1": 1}


def test_a_call_that_cannot_be_made_is_asked_for_twelve_times_at_most():
    line = Line(2).plain(good)
    decision, asked = Decision(line.reference, line.tally(breaking(0), range(2))), Counter()
    while wanted := decision.wanted():
        asked.update(wanted)
        decision.add(line.tally(good, []))
    assert asked == {"e0": 12}


def test_a_broken_example_is_not_confirmed_once_a_score_has_surely_fallen():
    line = Line(40).plain(lambda n: {"right": True, "score": 0.9})
    assert "score" in line.gate(lambda n: {"right": n > 0, "score": 0.6}).found and not line.followed


@pytest.mark.parametrize(("score", "found"), [(1, []), (0.85, []), (0.84, ["score"])])
def test_a_score_may_fall_by_its_max_drop(score, found):
    assert Line(3).plain(lambda n: 0.9).gate(lambda n: score).found == found


def test_a_score_is_graded_if_any_example_is_between_zero_and_one():
    assert Line(3).plain(good).gate(lambda n: 1 if n else 0.6).found == ["score"]


@pytest.mark.parametrize(("better", "before", "now"), [("higher", [0], [1, 2]), ("lower", [1, 2], [0])])
def test_a_score_of_only_zeros_and_ones_is_no_finding_of_its_own(better, before, now):
    line = Line(4, [Measure("right", "right", better=better)]).plain(breaking(*before))
    assert line.gate(breaking(*now)).found == ["broken"]


@pytest.mark.parametrize(
    ("repetitions", "allowed", "verdict"), [(1, 1, GREEN), (2, 2, GREEN), (2, 1, RED), (1, 0, RED)]
)
def test_a_limit_on_further_failures_holds_beside_a_tolerated_drop(repetitions, allowed, verdict):
    limits = {"pass_rate_drop_threshold": 0.5, "failed_delta_threshold": allowed}
    assert Line(4).plain(good).gate(breaking(0), repetitions, **limits).verdict == verdict


def test_a_broken_example_names_a_gate_only_if_its_record_failed_anyway():
    line = Line(2, [Measure("safe", "safe", label="of keys")]).plain(lambda n: {"right": n == 0, "safe": True})
    found = line.gate(lambda n: {"right": n == 0, "safe": False})
    assert [(row.example_id, row.gate) for row in found.broken] == [("e0", None), ("e1", "safe of keys")]


def test_a_plain_run_joins_though_a_soft_metric_fell():
    line = Line(2).plain(lambda n: {"right": True, "soft": True}).plain(lambda n: {"right": True, "soft": False})
    assert line.reference.runs.count == 2
