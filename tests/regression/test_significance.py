"""Each p-value against the same one worked out another way, mostly by counting every outcome."""

import math
from collections import Counter
from itertools import combinations, product
from statistics import NormalDist, fmean, stdev

import numpy as np
import pytest

from vf_eval_pipeline.regression.paired import estimate, holm, paired_test
from vf_eval_pipeline.regression.significance import Shift, fisher, gaps, mean_gap, p_flips, rose, variances

normal = NormalDist().cdf


def sums(examples, rows=2):
    """From each example's values."""
    return np.array([[sum(value**power for value in values) for values in examples] for power in range(rows)], float)


def moments(before, now, weights):
    """How far the total now is from its mean, and its next two moments, over every way to deal out the calls."""
    hands = [combinations(old + new, len(new)) for old, new in zip(before, now, strict=True)]
    totals = np.array([np.dot([sum(hand) for hand in deal], weights) for deal in product(*hands)])
    seen = np.dot([sum(values) for values in now], weights)
    return seen - totals.mean(), totals.var(), ((totals - totals.mean()) ** 3).mean()


PASSES = [[1, 1, 1, 0], [1, 1], [1], [0, 1, 0], [], [1, 1]], [[0, 1], [0], [0], [1], [1], []]
SCORES = [[0.9, 0.8, 0.1, 0.7], [0.5, 0.6], [0.3], [0.4], [0.2]], [[0.2, 0.4], [0.1], [0.4], [0.4], []]


@pytest.mark.parametrize(("calls", "rows"), [(PASSES, 2), (SCORES, 4)], ids=["passes", "scores"])
def test_the_broad_test_has_the_moments_of_dealing_out_each_examples_calls_anew(calls, rows):
    before, now = (sums(side, rows) for side in calls)
    even = np.ones(len(calls[0]))
    favoured = [1 / (1.3 - fmean(old + new)) for old, new in zip(*calls, strict=True)] if rows == 2 else even
    for shift, weights in ((Shift.between(before, now), even), (Shift.for_drop(before, now), favoured)):
        assert (shift.total, shift.variance, shift.third) == pytest.approx(moments(*calls, weights))


def test_a_step_is_one_weighted_pass_or_the_largest_move_of_a_score():
    assert Shift.between(*map(sums, PASSES)).step == 1
    assert Shift.between(*map(sums, PASSES), 3).step == pytest.approx(3)
    assert Shift.between(*(sums(side, 4) for side in SCORES)).step == pytest.approx(0.45)


def test_calls_that_all_agree_show_no_shift():
    still = Shift.between(sums([[1, 1], [0]]), sums([[1], [0]]))
    assert (still, still.p_drop, still.p_gain) == (Shift(0, 0, 0, 0), 1, 1)


def test_runs_add_up_by_their_weights():
    both = Shift.weighted([(Shift(-1, 2, -3, 1), 3), (Shift(2, 4, 8, 1), 0.5)])
    assert both == Shift(-3 + 1, 18 + 1, -81 + 1, 0.5)


@pytest.mark.parametrize(("total", "third"), [(-7, 0), (-7, 5), (0, -5), (-0.5, -5), (3, -5)])
def test_without_a_long_tail_on_its_side_a_drop_is_read_from_the_normal_curve(total, third):
    assert Shift(total, 4, third, 1).p_drop == pytest.approx(normal((total + 0.5) / 2))
    assert Shift(-total, 4, -third, 1).p_gain == pytest.approx(normal((total + 0.5) / 2))


@pytest.mark.parametrize("shape", [4, 25])
def test_with_a_long_tail_it_is_read_from_a_gamma_curve(shape):
    """A gamma variable has its shape as mean and variance, twice that as third moment, and a Poisson sum as tail."""
    at = shape + 2.5 * math.sqrt(shape)
    tail = sum(math.exp(-at) * at**k / math.factorial(k) for k in range(shape))
    assert Shift(shape - at, shape, -2 * shape, 0).p_drop == pytest.approx(tail, rel=0.01)


def test_a_long_tail_never_makes_a_drop_look_surer():
    assert Shift(-1, 4, -8, 0).p_drop == pytest.approx(normal(-0.5))


def test_fishers_test_counts_the_hands_with_as_few_passes():
    before, now = [[1] * 7 + [0], [1, 0, 0], [1, 1], [1]], [[1, 0, 0, 0], [1, 1, 0], [0], [0]]
    pairs = zip(before, now, strict=True)
    exact = [fmean(sum(hand) <= sum(new) for hand in combinations(old + new, len(new))) for old, new in pairs]
    assert fisher(sums(before), sums(now), np.array([True, True, True, False])) == pytest.approx([*exact[:3], 1])


@pytest.mark.parametrize(
    ("flipped", "others", "chance"),
    [
        (1, [], 1),
        (2, [], 1 / 16),
        (3, [], 1 / 64),
        (2, [([1, 1, 1], [1]), ([0, 0, 0], [0]), ([1, 0, 0], [0]), ([], [0])], 1 / 16),
        (2, [([1, 1, 0], [1])], 3 / 16),
        (2, [([1, 1, 0], [1])] * 5, 1),
    ],
)
def test_examples_that_went_from_always_to_never_are_counted_among_those_that_could_have(flipped, others, chance):
    """One failure in four calls is the last with a chance of a quarter."""
    before, now = zip(*[([1, 1, 1], [0])] * flipped, *others, strict=True)
    assert p_flips(sums(before), sums(now)) == pytest.approx(chance)


def test_rounding_is_no_move_and_no_variance_at_any_scale():
    for value in (0.1, 1e9 + 0.1, -1e9 - 0.1):
        assert not gaps(sums([[value] * 7], 4), sums([[value * (1 + 1e-12)]], 4)).any()
        assert not variances(sums([[value] * 7], 4)).any()
    assert gaps(sums([[0], [1]], 4), sums([[1e-6], [1 - 1e-6]], 4)) == pytest.approx([1e-6, -1e-6])
    assert variances(sums([[1e-8, 3e-8]], 4)) == pytest.approx([1e-16], rel=1e-6, abs=0)


def test_the_mean_move_is_over_the_examples_that_both_sides_have():
    assert mean_gap(sums([[1], [1], []]), sums([[0, 1], [], [0]])) == -0.5


def amounts(values):
    return sums([[value] for value in values], 4)


def students_tail(t, freedom):
    """For an even number of degrees of freedom: Abramowitz and Stegun, 26.7.4."""
    cosine = freedom / (freedom + t * t)
    return (1 - math.sqrt(1 - cosine) * sum(math.comb(2 * k, k) * (cosine / 4) ** k for k in range(freedom // 2))) / 2


@pytest.mark.parametrize("now", [[13, 9, 12.5], [12, 9, 13, 14, 11], [12, 9, 13, 14, 11, 10, 15, 12, 11]])
def test_a_rise_in_cost_is_judged_by_students_t(now):
    changes = [(new - 10) / (new + 10) for new in now]
    p_value = students_tail(fmean(changes) / stdev(changes) * math.sqrt(len(now)), len(now) - 1)
    before = amounts([10] * len(now))
    assert [rose("costUsd", before, amounts(now), p_value * by) for by in (0.985, 1.015)] == [False, True]


def test_one_example_or_a_fall_shows_no_rise_and_two_examples_can():
    assert not rose("costUsd", amounts([1]), amounts([9]))
    assert not rose("costUsd", amounts([9] * 9), amounts([1] * 9))
    assert not rose("costUsd", amounts([1] * 30 + [1000]), amounts([0.5] * 30 + [2000]))
    assert rose("costUsd", amounts([1e-4] * 2), amounts([2e-4] * 2))


def test_five_milliseconds_are_no_rise_in_latency():
    before = amounts([10] * 9)
    assert [rose("durationMs", before, amounts([ms] * 9)) for ms in (15, 15.5)] == [False, True]


def moves(*examples):
    """Each is (passes, records) before, and the same now."""
    return Counter(examples)


def flips(lost, won, same=0):
    return +Counter({(1, 1, 0, 1): lost, (0, 1, 1, 1): won, (1, 1, 1, 1): same})


@pytest.mark.parametrize(("lost", "won"), [(1, 0), (5, 0), (7, 2), (3, 3), (2, 9), (1, 30), (900, 800)])
def test_with_one_call_each_the_paired_test_is_mcnemars(lost, won):
    exact = sum(math.comb(lost + won, k) for k in range(won + 1)) / 2 ** (lost + won)
    assert paired_test(flips(lost, won, 4)).p_value == pytest.approx(exact)
    assert paired_test(flips(won, lost, 4)).gain_p_value == pytest.approx(exact)


@pytest.mark.parametrize(
    "examples",
    [
        [(3, 3, 0, 2), (3, 3, 1, 2), (3, 3, 1, 2), (1, 3, 2, 2), (2, 3, 1, 2), (1, 3, 1, 2), (0, 3, 0, 2)],
        [(4, 4, 0, 4), (4, 4, 0, 4), (4, 4, 2, 4), (0, 4, 2, 4), (2, 4, 0, 4), (0, 4, 4, 4)],
    ],
)
def test_with_repetitions_it_counts_every_choice_of_signs(examples):
    steps = np.array([now / of_now - then / of_then for then, of_then, now, of_now in examples])
    totals = np.array(list(product([1, -1], repeat=len(steps)))) @ steps
    found = paired_test(moves(*examples))
    assert found.p_value == pytest.approx((totals <= steps.sum() + 1e-9).mean())
    assert found.gain_p_value == pytest.approx((totals >= steps.sum() - 1e-9).mean())
    values, weights = np.array([*steps, 1, -1, 0, 0]), np.array([1] * len(steps) + [0.5] * 4)
    centre = np.average(values, weights=weights)
    error = math.sqrt(weights @ (values - centre) ** 2) / weights.sum()
    assert found.difference == pytest.approx(steps.mean())
    assert found.interval == pytest.approx((centre - 1.96 * error, centre + 1.96 * error), abs=1e-4)
    assert found.detectable_drop == pytest.approx(error * sum(map(NormalDist().inv_cdf, (0.95, 0.8))), rel=1e-3)


def test_a_very_large_paired_test_is_read_from_the_normal_curve():
    found = paired_test(Counter({(99, 99, 0, 99): 5100, (0, 99, 99, 99): 4900, (0, 99, 2, 99): 30, (1, 99, 0, 99): 1}))
    total, spread = -200 * 99 + 60 - 1, math.sqrt(10_000 * 99**2 + 30 * 4 + 1)
    assert found.p_value == pytest.approx(normal((total + 1) / spread))


def test_a_large_paired_test_leaves_out_only_what_cannot_happen():
    assert paired_test(flips(5100, 4900)).p_value == pytest.approx(normal(-199 / 100), rel=1e-3)
    assert paired_test(flips(9000, 1000)).p_value == 0


def test_an_interval_stays_within_what_is_possible():
    assert (paired_test(flips(1, 0)).interval[0], paired_test(flips(0, 1)).interval[1]) == (-1, 1)
    assert paired_test(flips(1, 0)).detectable_drop == 1
    assert estimate(0, 0, 0).to_wire() == paired_test(Counter()).to_wire()
    nothing = {"examples": 0, "difference": 0, "pValue": 1, "verdict": "invalid", "detectableDrop": 1}
    assert estimate(0, 0, 0).to_wire().items() >= nothing.items() and estimate(0, 0, 0).interval == (-1, 1)


@pytest.mark.parametrize(
    ("lost", "won", "tolerance", "verdict"),
    [
        (0, 0, 0, "no-regression"),
        (0, 1, 0, "no-regression"),
        (4, 0, 0, "inconclusive"),
        (5, 0, 0, "regression"),
        (5, 0, 0.049, "regression"),
        (5, 0, 0.05, "inconclusive"),
        (5, 0, 0.1, "no-regression"),
        (1, 3, 0, "inconclusive"),
        (1, 12, 0, "no-regression"),
    ],
)
def test_the_paired_verdict_on_a_hundred_examples(lost, won, tolerance, verdict):
    assert paired_test(flips(lost, won, 100 - lost - won), tolerance).verdict == verdict


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])


def test_a_rise_in_cost_is_relative_however_small_the_amounts_are():
    before = [1e-6, 2e-6, 3e-6, 4e-6, 1e-2]
    assert rose("costUsd", amounts(before), amounts([2 * value for value in before]))


def test_without_a_loss_a_drop_has_a_p_value_of_one():
    assert paired_test(flips(0, 3, 4)).p_value == 1
