"""Which calls an example's record and the pool of all examples take in, hold back, or begin anew with."""

import numpy as np
import pytest

from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.history import ErrorRate, History, swings
from vf_eval_pipeline.regression.significance import Shift

PASSING = Series("pass", ("right",))


def run(*examples):
    """Each example's calls, as "110" or as (passes, calls)."""
    pairs = [(calls.count("1"), len(calls)) if isinstance(calls, str) else calls for calls in examples]
    return np.array(pairs, float).T[::-1]


def shown(sums):
    """Each example's (passes, calls)."""
    return [tuple(pair) for pair in sums[1::-1].T.tolist()]


def history(*runs, series=PASSING, judged=True):
    return after(History.empty(series, runs[0].shape[1]), *runs, judged=judged)


def after(found, *runs, judged=True):
    for now in runs:
        found.add(now, now, judged=judged)
    return found


@pytest.mark.parametrize(
    ("runs", "record"),
    [
        (["1", "0"], (1, 2)),
        (["11", "0", "0"], (2, 2)),
        (["11", "10"], (3, 4)),
        (["11", "0", "1", "1"], (4, 5)),
        (["11", "0", "", "1"], (3, 4)),
        (["110", "0"], (2, 4)),
        (["110", "plain 0"], (2, 3)),
        (["110", "plain 0", ""], (2, 3)),
        (["110", "plain 0", "1"], (3, 5)),
        (["1" * 30 + "0", "plain 00", "0"], (30, 34)),
    ],
)
def test_first_failures_and_those_of_plain_runs_wait_until_a_later_call_settles_them(runs, record):
    found = History.empty(PASSING, 1)
    for calls in runs:
        found.records.add(run(calls.removeprefix("plain ")), judged="plain" not in calls)
    assert shown(found.records.sums) == [record]


@pytest.mark.parametrize(("passes", "failures", "record"), [(13, 2, (14, 14)), (12, 2, (13, 15)), (200, 1, (201, 202))])
def test_failures_in_a_row_that_luck_does_not_explain_leave_a_mended_example_reliable(passes, failures, record):
    assert shown(history(run("1" * passes), run("0" * failures), run("1")).records.sums) == [record]


@pytest.mark.parametrize(
    ("failures", "runs", "record"),
    [
        (13, ["111"], (3, 3)),
        (12, ["111"], (3, 15)),
        (40, ["11"], (2, 42)),
        (40, ["11", "", "1"], (3, 3)),
        (40, ["11", "0", "1"], (3, 44)),
        (40, ["11", "10"], (3, 44)),
    ],
)
def test_three_passes_in_a_row_begin_a_new_record_if_luck_does_not_explain_them(failures, runs, record):
    found = history(run("0" * failures, "1"), *(run(calls, "") for calls in runs))
    assert shown(found.records.sums) == shown(found.pool.sums) == [record, (1, 1)]


def test_an_example_that_passed_once_long_ago_can_be_mended_too():
    assert shown(history(run("1" + "0" * 40), run("111")).records.sums) == [(3, 3)]


@pytest.mark.parametrize(
    ("now", "level"),
    [
        (["1", "1", "0", "1"], [(3, 3), (3, 3), (0, 3), (1, 1)]),
        (["1", "1", "1", ""], [(3, 3), (3, 3), (1, 1), (0, 0)]),
        (["1", "0", "1", ""], [(3, 3), (0, 1), (1, 1), (0, 0)]),
        (["0", "0", "1", ""], [(2, 2), (2, 2), (0, 2), (0, 0)]),
    ],
)
def test_a_deterministic_example_takes_its_new_result_unless_the_mean_fell(now, level):
    found = History.empty(PASSING, 4).level
    found.add(run("11", "11", "00", ""))
    found.add(run(*now))
    assert shown(found.sums) == level


def test_it_takes_three_examples_each_way_to_swing():
    before = run(*"11110000")
    assert [swings(before, run(*now)) for now in ("00011110", "00001100", "00111111")] == [True, False, False]


def nights(*passes):
    """Of one example that is called 100 times a night."""
    return [run((number, 100)) for number in passes]


def half():
    return history(run((500, 1000)))


@pytest.mark.parametrize(
    ("passes", "pool"),
    [
        ([90], (590, 1100)),
        ([65, 65], (130, 200)),
        ([65, 50, 65], (680, 1300)),
        ([65, 50, 65, 65], (245, 400)),
        ([65, 35, 65, 65], (130, 200)),
        ([55, 75, 75], (150, 200)),
        ([52, 64, 64], (128, 200)),
        ([65, 65, 80], (210, 300)),
        ([65, 65, 95], (225, 300)),
    ],
)
def test_a_gain_begins_a_new_level_once_a_second_run_has_made_it_sure(passes, pool):
    assert shown(after(half(), *nights(*passes)).pool.sums) == [pool]


def test_at_a_new_level_examples_that_always_passed_or_were_not_called_keep_their_calls():
    found = history(run((500, 1000), "111", "10", "10"), *[run((65, 100), "1", "", "1")] * 2)
    assert shown(found.pool.sums) == [(130, 200), (5, 5), (1, 2), (2, 2)] and not found.pool.trail


def test_a_score_of_one_is_no_ceiling():
    def scores(*values):
        return np.array([[20 * value**power for value in values] for power in range(4)], float)

    found = history(scores(1), scores(2), scores(2), series=Series("score", ("right",)))
    assert shown(found.pool.sums) == [(80, 40)] and found.records is None


@pytest.mark.parametrize(
    ("passes", "pool", "alarmed"),
    [
        ([47], (547, 1100), False),
        ([44], (500, 1000), False),
        ([44, 44], (500, 1000), False),
        ([44, 56], (600, 1200), False),
        ([44, 56, 47], (647, 1300), False),
        ([38, 38], (500, 1000), False),
        ([38, 38, 38], (500, 1000), True),
        ([30, 50, 50], (500, 1000), True),
        ([44, 10, 50, 50], (500, 1000), True),
        ([30, 50, 50, 49], (500, 1000), True),
        ([30, 50, 50, 50], (650, 1300), False),
        ([30, 50, 50, 50, 47], (697, 1400), False),
    ],
)
def test_plain_runs_are_held_back_while_together_they_look_worse(passes, pool, alarmed):
    found = after(half(), *nights(*passes), judged=False).pool
    assert (shown(found.sums), found.alarmed) == ([pool], alarmed)


def test_a_plain_run_that_is_held_back_still_starts_the_records_of_new_examples():
    found = after(history(run((500, 1000), "")), run((44, 100), "1"), run((56, 100), "1"), judged=False)
    assert shown(found.pool.sums) == [(600, 1200), (2, 2)]


def test_a_gate_that_passes_drops_the_plain_runs_that_were_held_back():
    found = after(after(half(), *nights(40), judged=False), *nights(50))
    assert shown(after(found, *nights(50), judged=False).pool.sums) == [(600, 1200)]


@pytest.mark.parametrize(
    ("passes", "pool"), [([50, 50], (500, 1000)), ([50, 50, 45], (545, 1100)), ([49, 50, 49, 50], (500, 1000))]
)
def test_after_a_regression_no_run_joins_until_two_were_as_good_as_the_pool(passes, pool):
    found = half()
    found.pool.alarm()
    assert shown(after(found, *nights(*passes)).pool.sums) == [pool] and not found.pool.alarmed


def test_after_a_regression_new_examples_join_and_records_take_only_gated_runs():
    found = history(run((500, 1000), ""))
    found.pool.alarm()
    after(after(found, run((49, 100), "1")), run((49, 100), ""), judged=False)
    assert (shown(found.pool.sums), shown(found.records.sums)) == ([(500, 1000), (1, 1)], [(549, 1100), (1, 1)])


@pytest.mark.parametrize(("runs", "windows"), [(0, []), (1, [2]), (4, [3, 5]), (8, [3, 7, 9]), (20, [3, 7, 14])])
def test_a_slide_is_looked_for_over_the_last_3_7_and_14_runs(runs, windows):
    pool = after(half(), *nights(*[49] * runs)).pool
    assert sorted(pool.slides(Shift(-1, 1, 0, 1))) == windows and len(pool.trail) == min(runs, 13)


@pytest.mark.parametrize("first", [run("1", "0", ""), run("1101", "0101", "")])
def test_in_a_slide_each_run_counts_less_the_more_calls_an_example_had_before_it(first):
    pool, depth = history(first, run("0", "0", "")).pool, first[0, 0]
    [(step, _)] = pool.trail
    assert pool.slides(Shift(-1, 1, 0, 1))[2].total == pytest.approx(step.total / depth - 1 / (depth + 1))


def accepted(before, now, *, whole):
    found = history(before)
    found.level.add(before)
    found.accept(now, whole=whole)
    return found


@pytest.mark.parametrize("whole", [False, True])
def test_accepting_restarts_the_examples_that_fail_or_never_passed(whole):
    found = accepted(run("1111", "1111", "1111", "00", "1110", ""), run("000", "1", "", "1", "1", "1"), whole=whole)
    assert shown(found.records.sums) == [(0, 3), (4, 4), (4, 4), (1, 1), (3, 4), (1, 1)]
    assert shown(found.level.sums) == [(0, 3), (4, 4), (4, 4), (1, 1), (1, 1), (1, 1)]
    assert shown(found.pool.sums) == [(0, 3), (1, 1), (4, 4), (1, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("fell", "whole", "record"),
    [("00", True, (1, 1)), ("100", True, (1, 1)), ("000", True, (9, 9)), ("00", False, (9, 9))],
)
def test_accepting_a_broad_drop_restarts_the_examples_that_still_pass_too(fell, whole, record):
    found = accepted(run(*["1" * 9] * 4), run("1", fell, fell, fell), whole=whole)
    assert shown(found.records.sums)[0] == record


def test_an_accepted_example_forgets_its_waiting_failures_and_the_others_keep_theirs():
    found = history(run("11", "11"), run("0", "0"))
    found.accept(run("10", ""), whole=False)
    assert shown(after(found, run("1", "1")).records.sums) == [(2, 3), (3, 4)]


@pytest.mark.parametrize(("calls", "record"), [("11", (3, 3)), ("10", (2, 3))])
def test_an_acceptance_starts_a_streak_only_of_passes(calls, record):
    found = history(run("0" * 40))
    found.accept(run(calls), whole=False)
    assert found.records.streak.tolist() == [2 * (calls == "11")]
    assert shown(after(found, run("1")).records.sums) == [record]


def test_an_accepted_example_leaves_the_runs_that_are_rising_or_held_back():
    found = after(history(run((500, 1000), "1"), run((65, 100), "1")), run((42, 100), "1"), judged=False)
    found.accept(run("", "0"), whole=False)
    assert shown(found.pool.sums) == [(565, 1100), (0, 1)]
    assert shown(after(found, run((60, 100), ""), judged=False).pool.sums) == [(667, 1300), (0, 1)]


def test_accepting_a_whole_run_ends_the_watch_and_any_gain_or_slide():
    found = after(half(), *nights(65))
    found.pool.alarm()
    found.accept(run((300, 1000)), whole=True)
    assert not (found.pool.alarmed or found.pool.trail)
    assert shown(after(found, *nights(60)).pool.sums) == [(360, 1100)]


def errors(*runs):
    rate = ErrorRate()
    for number in runs:
        rate = rate.after(100, number)
    return rate


@pytest.mark.parametrize(
    ("runs", "high"),
    [
        ([2, 2, 20, 20], False),
        ([2, 2, 20, 20, 20], True),
        ([2, 2, 4, 4, 4], False),
        ([2, 2, 30, 30, 2], False),
        ([2, 2, 30, 30, 3], True),
        ([20, 20, 20, 20], False),
    ],
)
def test_errors_stay_high_after_three_runs_above_the_usual_rate_and_beyond_noise(runs, high):
    assert errors(*runs).stays_high is high


def test_an_outage_that_ended_is_no_part_of_the_usual_rate_but_a_small_rise_is():
    assert errors(2, 2, 30, 30, 1).usual == (300, 5)
    assert errors(2, 2, 3, 4, 1).usual == (500, 12)
    assert (errors(2, 3, 4).lately, errors(2).p_value) == ((200, 7), 1)


def test_at_a_new_level_an_example_that_fails_now_starts_anew_too():
    found = history(run((500, 1000), "10"), *[run((70, 100), "0")] * 2)
    assert shown(found.pool.sums) == [(140, 200), (0, 2)]


def test_accepting_one_example_leaves_the_record_of_another_that_never_passed():
    assert shown(accepted(run("11", "00"), run("0", ""), whole=False).level.sums) == [(0, 1), (0, 2)]


def test_a_broad_drop_is_accepted_as_such_beside_an_example_that_plainly_broke():
    found = accepted(run(*["1" * 9] * 5), run("1", "00", "00", "00", "000"), whole=True)
    assert shown(found.records.sums)[0] == (1, 1)


@pytest.mark.parametrize("judged", [True, False])
def test_of_a_run_that_is_kept_out_only_new_examples_join_and_none_with_a_short_or_bad_record(judged):
    found = history(run((500, 1000), "00", "1", ""))
    found.pool.alarm()
    after(found, run((49, 100), "0", "1", "1"), judged=judged)
    assert shown(found.pool.sums) == [(500, 1000), (0, 2), (1, 1), (1, 1)]


@pytest.mark.parametrize("first", ["0000", "1101"])
def test_a_slide_weighs_a_run_by_the_calls_before_it_whether_they_passed_or_not(first):
    assert [calls for _, calls in history(run(first), run("0")).pool.trail] == [4]


def test_runs_that_are_each_well_within_noise_begin_no_new_level():
    found = after(history(run((50_000, 100_000))), *nights(*[52] * 100))
    assert shown(found.pool.sums) == [(55_200, 110_000)]
