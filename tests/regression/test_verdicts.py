import random

import pytest

from support.lines import ERROR, Line, breaking, coin, good, outage, report
from vf_eval_pipeline import EvalError, compare_to_baseline
from vf_eval_pipeline.regression.tally import Measure


def broken(comparison):
    return [row.example_id for row in comparison.broken]


def flaky_line(nights=10):
    """Example 49 has proved flaky."""
    return Line().plain(coin(49), repetitions=2).gated(coin(49), nights - 1)


def test_the_first_run_has_no_verdict_and_an_unchanged_one_costs_no_call():
    line = Line()
    assert line.gate(breaking(3)) is None
    assert line.gate(breaking(3)).verdict == "no-regression" and not line.followed


@pytest.mark.parametrize("cap", [None, 0, 1])
def test_one_broken_example_of_a_deterministic_agent_needs_only_one_earlier_run(cap):
    line = Line().plain(good)
    assert broken(line.gate(breaking(7), max_follow_ups=cap)) == ["e7"]
    assert line.followed.total() == (5 if cap is None else cap)


def test_a_failure_that_does_not_come_back_proves_flakiness():
    line, agent = Line().plain(good), coin(7)
    agent(7)
    comparison = line.gate(agent)
    assert (comparison.verdict, comparison.flaky, line.followed) == ("no-regression", True, {"e7": 1})


@pytest.mark.parametrize("quiet_nights", [1, 2, 10])
def test_v1_one_flaky_example_does_not_hide_others_that_break(quiet_nights):
    line = flaky_line(quiet_nights)
    assert [line.gate(breaking(*range(4 * n), base=coin(49))).regressed for n in range(1, 13)] == [True] * 12
    assert not line.gate(coin(49)).fails


def test_a_reliable_example_of_a_flaky_eval_is_called_until_it_is_decided():
    line = flaky_line(29)
    comparison = line.gate(breaking(7, base=coin(49)))
    assert comparison.reasons == ["e7 broke: passed 30 of 30 before; failed 3 of 3 now."]
    assert line.followed == {"e7": 2}


def test_too_short_a_history_names_a_suspect_and_wastes_no_call_on_it():
    line = Line().plain(coin(49), examples=[49], repetitions=2).plain(good, examples=range(48, 50)).plain(good)
    comparison = line.gate(breaking(7))
    assert comparison.verdict == "inconclusive" and [row.example_id for row in comparison.suspects] == ["e7"]
    assert "could have been missed" in comparison.reasons[-1] and not line.followed


def test_v2_few_examples_with_many_repetitions():
    answers = iter([False] + [True] * 199)
    line = Line(4).plain(lambda n: next(answers), repetitions=50)
    assert len(broken(line.gate(lambda n: False, repetitions=50))) == 4 and not line.followed


def test_v3_a_judge_that_never_gives_a_verdict_is_invalid_every_time():
    line = Line(10)
    assert [line.gate(lambda n: {"judge": ERROR}).verdict for _ in range(2)] == ["invalid"] * 2
    assert not line.plain(lambda n: {"judge": ERROR}).reference


def test_v4_a_retry_stays_red():
    line = Line().plain(breaking(0))
    assert [broken(line.gate(breaking(1, 2, 3, 4))) for _ in range(3)] == [["e1", "e2", "e3", "e4"]] * 3


def test_v5_examples_whose_ids_changed_are_paired_by_what_they_say():
    line = Line().plain(good)
    line.name = "tagged-{}"
    comparison = line.gate(breaking(3))
    assert broken(comparison) == ["tagged-3"] and comparison.dataset_change is None


@pytest.mark.parametrize("start", [lambda: Line().plain(good), flaky_line], ids=["deterministic", "flaky"])
@pytest.mark.parametrize("examples", [None, range(2), range(100, 102)], ids=["whole", "two rows", "two other rows"])
@pytest.mark.parametrize("times", [1, 2, 11, 60])
def test_v6_plain_runs_do_not_lower_the_bar(start, examples, times):
    agent = breaking(1, base=good)
    assert broken(start().plain(agent, times, examples).gate(agent)) == ["e1"]


def test_plain_runs_that_mend_as_much_as_they_break_do_not_lower_the_bar():
    line = Line().plain(breaking(0, 1, 2)).plain(breaking(3, 4, 5), 5)
    assert broken(line.gate(breaking(3, 4, 5))) == ["e3", "e4", "e5"]


def by_chance(chance, seed=0):
    draws = random.Random(seed)
    return lambda n: draws.random() < chance(n)


def test_plain_runs_of_a_flaky_agent_are_history_too():
    agent = by_chance(lambda n: 1 if n < 25 else 0.5)
    comparison = Line().plain(agent, 10).gate(breaking(7, base=agent))
    assert broken(comparison) == ["e7"] and comparison.broken[0].calls_before == 10


@pytest.mark.parametrize("seed", range(3))
def test_plain_runs_do_not_hide_a_broad_drop(seed):
    line = Line().gated(by_chance(lambda n: 0.7, seed), 10)
    worse = by_chance(lambda n: 0.5, seed + 10)
    assert "drop" in line.plain(worse, 60).gate(worse).found


@pytest.mark.parametrize("seed", range(3))
def test_lucky_retries_do_not_wear_the_bar_down(seed):
    line, worse = Line().gated(by_chance(lambda n: 0.6, seed), 10), by_chance(lambda n: 0.47, seed + 10)
    before = line.reference.records()
    assert line.gate(worse, repetitions=20).regressed
    red = [line.gate(worse).regressed for _ in range(20)]
    pairs = zip(before, line.reference.records(), strict=True)
    assert not all(red) and all(new.passed / new.calls >= old.passed / old.calls for old, new in pairs)


def test_an_example_that_leaves_and_comes_back_keeps_its_record():
    line = Line().plain(good)
    line.examples = range(1, 50)
    assert line.gate(good).dataset_change.removed == ["e0"]
    line.gated(good, 40).examples = range(50)
    assert broken(line.gate(breaking(0))) == ["e0"]


def test_a_gate_that_leaves_and_comes_back_keeps_its_record():
    line = Line().plain(lambda n: {"right": True, "safe": True})
    assert "No longer measured: safe." in line.gate(good).notes
    assert line.gate(lambda n: {"right": True, "safe": n != 3}).broken[0].example_id == "e3"


@pytest.mark.parametrize("start", [lambda: Line().plain(good), flaky_line], ids=["deterministic", "flaky"])
def test_v7_an_accepted_drop_is_the_new_normal_and_other_examples_keep_their_records(start):
    line = start()
    assert line.gate(breaking(1)).regressed
    line.accept().gated(breaking(1), 3)
    assert broken(line.gate(breaking(1, 2))) == ["e2"]


def test_an_accepted_broad_drop_stays_accepted():
    line, worse = Line().gated(by_chance(lambda n: 0.98), 20), by_chance(lambda n: 0.7, 1)
    assert line.gate(worse).regressed
    line.accept().gated(worse, 10)


def test_after_an_acceptance_the_deltas_are_against_the_accepted_runs_own_calls():
    line = Line().plain(good)
    line.gate(breaking(1))
    comparison = line.accept().gate(breaking(1))
    assert (comparison.baseline_run_id, comparison.passed_delta, comparison.failed_delta) == ("run2", 0, 0)


def test_accepting_one_example_leaves_the_other_red():
    line = Line().plain(good)
    line.gate(breaking(1, 2))
    assert broken(line.accept("e1").gate(breaking(1, 2))) == ["e2"]
    with pytest.raises(EvalError, match='no example "e99"'):
        line.accept("e99")


@pytest.mark.parametrize(("start", "nights"), [(lambda: Line().plain(breaking(1)), 1), (None, 5)])
def test_an_example_that_was_mended_and_breaks_again_is_caught(start, nights):
    line = start() if start else Line().plain(coin(49, breaking(1)), repetitions=2).gated(breaking(1), 20)
    assert line.gate(good).fixed_examples == ["e1"]
    assert broken(line.gated(good, nights - 1).gate(breaking(1))) == ["e1"]


def test_a_broad_gain_that_is_reverted_is_caught():
    before, after = by_chance(lambda n: 0.4), by_chance(lambda n: 0.65, 1)
    assert Line().gated(before, 40).gated(after, 5).gate(before).regressed


@pytest.mark.parametrize("errors", [5, 25, 80])
def test_v8_v9_an_outage_is_no_regression_and_hides_none(errors):
    line = Line(100).plain(good)
    comparison = line.gate(outage(range(errors)))
    assert (comparison.verdict, comparison.flaky, line.followed.total()) == ("no-regression", False, errors)
    assert comparison.notes[0].startswith(f"An outage: {errors} calls") and not comparison.new_failed_examples
    assert len(broken(line.plain(outage(range(5))).gate(breaking(*range(5))))) == 5


def test_an_error_that_stays_is_a_failure_and_its_text_is_not_passed_on():
    line = Line().plain(good)
    comparison = line.gate(lambda n: ERROR if n == 3 else True)
    assert comparison.reasons == ["e3 broke: passed 1 of 1 before; ended in an error 6 of 6 now."]
    assert ERROR not in str(comparison.to_wire())
    line.accept().gated(lambda n: ERROR if n == 3 else True, 5)
    assert line.followed == {"e3": 1}


def test_errors_that_go_on_run_after_run_are_a_regression():
    line = Line().gated(good, 5)
    assert [line.gate(outage(range(8))).found for _ in range(4)] == [[], [], ["errors"], ["errors"]]
    line.gated(good, 1).gated(outage(range(8)), 2)


def test_a_run_of_mostly_errors_is_invalid_and_stays_out():
    line = Line().plain(good)
    assert line.gate(lambda n: ERROR).reasons == ["50 of 50 calls ended in errors."]
    assert line.followed.total() == 100 and line.reference.runs.count == 1


def test_a_replaced_dataset_is_invalid_until_it_is_accepted_as_a_new_start():
    line = Line().plain(good)
    line.examples = range(30, 80)
    assert [line.gate(good).verdict, line.plain(good, 3).gate(good).verdict] == ["invalid"] * 2
    assert line.accept().gate(good).verdict == "no-regression"


def test_v10_a_gate_is_tested_by_itself():
    line = Line(20).plain(lambda n: {"right": n >= 10, "safe": True})
    line.examples = range(21)
    comparison = line.gate(lambda n: {"right": n >= 10, "safe": n >= 10})
    assert comparison.reasons[0].startswith("e0 broke on safe") and comparison.dataset_change.added == ["e20"]


@pytest.mark.parametrize(("examples", "noise"), [(30, 0), (3, 0), (30, 0.04)])
def test_v11_a_lower_mean_score(examples, noise):
    draws = random.Random(0)
    line = Line(examples).plain(lambda n: 0.945 + draws.uniform(-noise, noise))
    comparison = line.gate(lambda n: 0.545 + draws.uniform(-noise, noise))
    assert comparison.found == ["score"]
    assert comparison.metric_deltas[0].current_mean_score == pytest.approx(0.545, abs=0.02)


def test_v11_a_gate_that_stops_measuring_is_invalid():
    comparison = Line(30).plain(good).gate(lambda n: None if n else True)
    assert (comparison.verdict, comparison.reasons) == ("invalid", ["right measured 1 of the examples, and 30 before."])


def test_a_gate_that_applies_by_chance_is_valid():
    applies = by_chance(lambda n: 0.5)
    Line().gated(lambda n: applies(n) or None, 30)


def test_a_score_may_fall_by_max_drop_once_and_not_every_night():
    line = Line().plain(lambda n: 0.9)
    assert [line.gate(lambda n, s=s: s).regressed for s in (0.87, 0.85, 0.83)] == [False, False, True]


def test_a_score_has_a_direction_and_a_max_drop_of_its_own():
    line = Line(measures=[Measure("right", "right", better="lower", max_drop=0.2)]).plain(lambda n: 0.9)
    assert [line.gate(lambda n, s=s: s).regressed for s in (0.6, 0.75, 0.85)] == [False, False, True]


def test_a_noisy_score_raises_no_alarm_and_its_fall_does():
    draws = random.Random(1)
    line = Line(20).gated(lambda n: draws.uniform(0.6, 1), 30)
    assert line.gate(lambda n: draws.uniform(0.55, 0.8)).found == ["score"]


def test_a_soft_metric_is_reported_and_fails_nothing():
    comparison = Line().plain(lambda n: {"right": True, "soft": True}).gate(lambda n: {"right": True, "soft": False})
    assert comparison.verdict == "no-regression" and comparison.metric_deltas[1].pass_rate_delta == -1


def test_v12_a_new_gate_is_named_and_compared_from_the_next_run_on():
    line = Line().plain(good)
    comparison = line.gate(lambda n: {"right": True, "short": n > 9})
    assert (comparison.verdict, comparison.notes) == ("no-regression", ["New, and so not compared: short."])
    line.gated(lambda n: {"right": True, "short": n > 9}, 1)
    assert broken(line.gate(lambda n: {"right": True, "short": n > 10})) == ["e10"]


def test_a_changed_gate_is_compared_with_the_old_outputs_scored_again():
    line = Line().plain(lambda n: {"v1": True})
    line.reference = line.reference.rescored(line.tally(lambda n: {"v2": n > 9}, range(50)))
    assert broken(line.gate(lambda n: {"v2": n > 10})) == ["e10"]


def test_v13_another_target_is_compared_and_another_eval_is_refused():
    now, then = report(breaking(1), target="agent:new"), report(good)
    comparison = compare_to_baseline(now, then, rule="adaptive")
    assert comparison.regressed and comparison.changes == ["the target, from agent:x to agent:new"]
    then.eval_id = "eval:other"
    with pytest.raises(EvalError, match="same eval"):
        compare_to_baseline(now, then, rule="adaptive")


@pytest.mark.parametrize("cap", [None, 0])
def test_v16_an_unchanged_flaky_agent_against_one_saved_run(cap):
    agent = by_chance(lambda n: n / 50)
    line = Line().plain(agent)
    saved = line.reference
    for _ in range(11):
        line.reference = saved
        assert not line.gate(agent, max_follow_ups=cap).fails


def test_follow_ups_keep_to_their_cap_and_away_from_barred_examples():
    for seed in range(10):
        line = Line().gated(by_chance(lambda n: 0.8, seed), 5)
        line.gate(by_chance(lambda n: 0.7, seed + 10), max_follow_ups=60, never_call={"e0", "e1"})
        assert line.followed.total() <= 60 and max(line.followed.values(), default=0) <= 12
        assert not {"e0", "e1"} & line.followed.keys()
    assert Line().plain(good).gate(breaking(0), never_call={"e0"}).regressed


@pytest.mark.parametrize(
    ("tolerances", "regressed"),
    [
        ({"pass_rate_drop_threshold": 0.04}, False),
        ({"pass_rate_drop_threshold": 0.03}, True),
        ({"pass_rate_drop_threshold": 0.1, "metric_pass_rate_drop_threshold": 0.02}, True),
        ({"pass_rate_drop_threshold": 0.1, "failed_delta_threshold": 1}, True),
        ({"pass_rate_drop_threshold": 0.1, "failed_delta_threshold": 2}, False),
    ],
)
def test_tolerances(tolerances, regressed):
    assert Line().plain(good).gate(breaking(1, 2), **tolerances).regressed is regressed


def test_a_tolerance_is_not_given_anew_each_night():
    line = Line().plain(good)
    verdicts = [line.gate(breaking(*range(n)), pass_rate_drop_threshold=0.04).regressed for n in (1, 2, 3)]
    assert verdicts == [False, False, True]


def spending(factor, seed=0):
    draws = random.Random(seed)
    return lambda n: {"right": True, "cost": factor * draws.uniform(0.01, 0.02), "ms": factor * draws.uniform(50, 99)}


def test_cost_and_latency_are_named_beyond_noise_and_fail_only_with_thresholds():
    line = Line().gated(spending(1), 3)
    assert line.gate(spending(1, 1)).notes == []
    saved = line.plain(spending(2), 10).reference
    comparison = line.gate(spending(2))
    assert not comparison.fails and [note.split(" rose")[0] for note in comparison.notes] == ["Cost", "p95 latency"]
    for threshold in ("usage_increase_threshold", "latency_increase_threshold"):
        line.reference = saved
        assert line.gate(spending(2), **{threshold: 0.5}).found == ["budget"]
    assert line.gate(good, usage_increase_threshold=0.5).found == ["budget"]


def test_a_gates_error_that_passes_on_the_next_call_leaves_no_doubt():
    results = iter([ERROR])
    assert Line(20).plain(good).gate(lambda n: {"right": next(results, True)}).verdict == "no-regression"
