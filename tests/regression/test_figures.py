"""The figures and lists of an adaptive comparison, which are stored with the run."""

from itertools import count

import pytest

from support.lines import ERROR, Line, breaking, coin, good, outage
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.tally import Measure


def test_the_deltas_are_against_the_newest_run():
    line = Line(10).plain(breaking(0, 1, 2))
    line.examples = range(12)
    found = line.gate(breaking(2, 3))
    assert (found.passed_delta, found.failed_delta) == (3, -1)
    assert found.pass_rate_delta == pytest.approx(10 / 12 - 7 / 10)
    assert (found.new_failed_examples, found.fixed_examples) == (["e3"], ["e0", "e1"])
    assert found.dataset_change.to_wire() == {"added": ["e10", "e11"], "removed": [], "changed": []}
    assert (found.follow_ups.calls, found.follow_ups.examples, found.compared_with.runs) == (12, 3, 1)
    assert (found.paired.examples, found.paired.difference) == (10, pytest.approx(0.1))
    assert found.paired.interval == pytest.approx((-0.2399, 0.4066), abs=1e-4)


def test_an_invalid_first_run_has_no_deltas():
    found = Line(2).gate(lambda n: ERROR)
    assert (found.pass_rate_delta, found.passed_delta, found.failed_delta, found.baseline_run_id) == (0, 0, 0, "")
    assert (found.improved, found.regressed, found.found) == (False, False, [])


def test_an_invalid_run_has_no_findings_and_no_gain():
    line = Line(10).plain(lambda n: {"right": n > 1, "cost": 1})
    found = line.gate(lambda n: {"right": None if n > 6 else True, "cost": 9}, usage_increase_threshold=0)
    assert (found.verdict, found.found, found.improved) == ("invalid", [], False)


def in_turn(*scripts):
    """Each example's calls, as "110"."""
    calls = [iter(script) for script in scripts]
    return lambda n: next(calls[n]) == "1"


def test_only_an_example_that_always_passed_is_newly_failing_and_only_one_that_never_did_is_fixed():
    line = Line(6).plain(in_turn("11", "10", "10", "00", "00", "11"), repetitions=2)
    found = line.gate(in_turn("10", "00", "11", "11", "10", "11"), 2, max_follow_ups=0)
    assert (found.new_failed_examples, found.fixed_examples) == (["e0"], ["e3"])
    assert found.paired.interval == pytest.approx((-0.2904, 0.5404), abs=1e-4)


@pytest.mark.parametrize(("mended", "flaky", "improved"), [(0, 0, False), (1, 0, True), (1, 1, False), (9, 1, True)])
def test_a_gain_must_be_beyond_noise_only_in_a_flaky_eval(mended, flaky, improved):
    agent = coin(19, breaking(*range(10))) if flaky else breaking(*range(10))
    assert Line(20).plain(agent, repetitions=2).gate(breaking(*range(mended, 10))).improved is improved


def test_as_many_lost_as_won_is_no_gain():
    assert not Line(4).plain(breaking(0)).gate(breaking(1)).improved


def test_a_broken_example_has_its_record_and_is_no_suspect():
    turns = count()
    line = Line(2).plain(lambda n: n == 1 or next(turns) > 1, repetitions=30)
    found = line.gate(in_turn("0" * 9 + "1", "1" * 10), 10)
    assert [row.to_wire() for row in found.broken] == [
        {"exampleId": "e0", "passedBefore": 28, "callsBefore": 30, "passedNow": 1, "callsNow": 10}
    ]
    assert (found.suspects, found.new_failed_examples) == ([], ["e0"])
    assert found.broken[0].record == "passed 28 of 30 before; failed 9 of 10 now"


def test_each_metric_has_its_rates_failures_and_mean_score():
    def agent(failing, score):
        return lambda n: {"right": score if n >= failing else 0, "safe": True, "soft": n >= failing}

    line = Line(4, [Measure("right", "right", better="lower", max_drop=1)]).plain(agent(1, 0.8))
    right, safe, soft = line.gate(agent(3, 0.6), repetitions=2).metric_deltas
    assert (right.baseline_pass_rate, right.current_pass_rate, right.pass_rate_delta) == (0.75, 0.25, -0.5)
    assert (right.baseline_failed, right.current_failed, right.failed_delta) == (2, 6, 4)
    assert (right.baseline_mean_score, right.current_mean_score) == pytest.approx((0.6, 0.15))
    assert [row.regressed for row in (right, safe, soft)] == [True, False, False]


def test_a_metric_that_is_new_gone_or_silent_has_the_figures_of_one_side():
    line = Line(4).plain(lambda n: {"right": True, "gone": n > 0, "soft": n > 1})
    line.examples = range(1, 5)
    rows = line.gate(lambda n: {"right": True, "new": n > 1, "soft": None}, repetitions=2).metric_deltas
    assert [(r.name, r.baseline_pass_rate, r.current_pass_rate, r.current_failed, r.unmeasured) for r in rows] == [
        ("right", 1, 1, 0, False),
        ("new", None, 0.75, 2, False),
        ("soft", 0.5, None, None, True),
        ("gone", 0.75, None, None, False),
    ]


def test_follow_ups_do_not_change_a_metrics_figures():
    scores = iter([0.2, 1, *[0.4] * 12])
    [row] = Line(2).plain(good).gate(lambda n: next(scores)).metric_deltas
    assert (row.current_failed, row.current_mean_score) == (1, pytest.approx(0.6))


def test_a_noisy_score_is_shown_against_all_earlier_runs():
    scores = iter([0.7, 0.9, 0.9, 0.9])
    line = Line(1).plain(lambda n: next(scores), repetitions=2).gated(lambda n: next(scores), 1, repetitions=2)
    assert line.gate(lambda n: 0.9).metric_deltas[0].baseline_mean_score == pytest.approx(0.85)


def spending(cost, reported=99, ms=10):
    return lambda n: {"right": True, "ms": ms, **({"cost": cost} if n < reported else {})}


def test_the_references_cost_is_what_it_would_have_spent_on_these_calls():
    line = Line(4).plain(spending(2))
    line.examples = range(1, 6)
    cost, latency = line.gate(spending(3, ms=20), repetitions=2).budget_deltas
    assert (cost.baseline_value, cost.current_value, cost.delta, cost.percent_delta) == (12, 18, 6, 0.5)
    assert (cost.family, latency.family, latency.baseline_value, latency.current_value) == ("usage", "latency", 10, 20)


def test_follow_ups_do_not_count_as_the_runs_cost():
    found = Line(4).plain(spending(2)).gate(lambda n: {"right": n > 0, "cost": 2})
    assert found.follow_ups and found.budget_deltas[0].current_value == 8


@pytest.mark.parametrize(("cost", "named"), [(105, False), (106, True)])
def test_a_rise_in_cost_is_named_from_over_5_percent(cost, named):
    assert Line(4).plain(spending(100)).gate(spending(cost)).budget_deltas[0].beyond_noise is named


@pytest.mark.parametrize(("reported", "found"), [(18, []), (17, ["budget"])])
def test_a_guarded_cost_must_still_be_reported_for_nine_examples_in_ten(reported, found):
    line = Line(22).plain(spending(2, reported=21))
    line.examples = [*range(20), 21]
    comparison = line.gate(spending(2, reported), repetitions=2, usage_increase_threshold=1)
    assert comparison.found == found and comparison.budget_deltas[0].baseline_value == (80 if found else 72)


def test_a_gates_error_on_an_example_that_passed_is_a_doubt_unless_it_is_held_against_it():
    line = Line(40).plain(breaking(1))
    found = line.gate(lambda n: {"right": ERROR if n < 2 else None if n == 2 else True})
    assert [row.example_id for row in found.broken] == ["e0"]


def test_a_run_with_no_result_on_any_example_of_the_reference_is_inconclusive():
    line = Line(1).plain(lambda n: {"right": None})
    assert line.gate(good).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("passed", "now", "verdict"),
    [
        (True, False, "inconclusive"),
        (True, True, "no-regression"),
        (True, None, "no-regression"),
        (False, False, "no-regression"),
    ],
)
def test_an_edited_example_is_a_doubt_only_if_it_passed_and_fails_now(passed, now, verdict):
    line = Line(4).plain(lambda n: passed or n < 3)
    line.examples, line.name = [0, 1, 2, 30], type("Names", (), {"format": lambda _, n: f"e{str(n)[0]}"})()
    found = line.gate(lambda n: now if n == 30 else True)
    assert found.verdict == verdict and found.dataset_change.to_wire() == {
        "added": [],
        "removed": [],
        "changed": ["e3"],
    }


def test_an_outage_leaves_the_figures_of_the_calls_that_were_made_again():
    found = Line(4).plain(good).gate(outage([0]))
    assert (found.passed_delta, found.paired.difference, found.metric_deltas[0].current_failed) == (-1, 0, 0)


def test_each_kind_of_drop_is_found_once():
    def agent(chance):
        turns = count()
        return lambda n: {"right": next(turns) % 11 < chance, "safe": True}

    found = Line(40).plain(agent(6), repetitions=4).gate(agent(1), repetitions=2)
    assert found.found == ["drop"] and len(found.reasons) == 1


def test_a_stored_comparison_without_the_later_fields_reads_as_no_gain():
    wire = Line(2).plain(good).gate(good).to_wire()
    assert not Comparison.from_wire({key: value for key, value in wire.items() if key != "improved"}).improved


def test_an_unchanged_run_names_its_reference_and_has_no_follow_ups_or_change_of_dataset():
    found = Line(2).plain(good).gate(good)
    assert (found.baseline_run_id, found.follow_ups, found.dataset_change) == ("run1", None, None)


def test_an_invalid_first_run_is_compared_with_nothing():
    found = Line(2).gate(lambda n: {"right": ERROR})
    assert (found.metric_deltas, found.dataset_change, found.compared_with, found.flaky) == ([], None, None, False)


def test_an_invalid_run_names_no_example_as_broken():
    found = Line(4).plain(good).gate(lambda n: None if n else False)
    assert (found.verdict, found.broken) == ("invalid", [])


def test_follow_ups_do_not_change_the_paired_difference_and_are_of_the_new_agent():
    found = Line(2).plain(good).gate(in_turn("01", "1"))
    assert (found.paired.difference, found.follow_ups.calls, found.follow_ups.old_agent) == (-0.5, 1, 0)


@pytest.mark.parametrize(("flaky", "runs"), [(False, ["run1"]), (True, ["run1", "run2"])])
def test_a_plain_run_that_lost_an_example_is_compared_with_only_in_a_flaky_eval(flaky, runs):
    line = Line(9).plain(coin(0) if flaky else good, repetitions=2).plain(breaking(1))
    assert line.gate(good).compared_with.run_ids == runs


def test_a_flaky_run_with_the_same_pass_rate_is_no_gain_however_sure_its_wins_are():
    line = Line(41).plain(coin(40, lambda n: n >= 20), examples=[*range(20)] * 20 + [*range(20, 41), 40])
    line.examples = range(40)
    found = line.gate(lambda n: n < 20, max_follow_ups=0)
    assert found.paired.gain_p_value < 0.005 and not found.improved


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ([True], [ERROR, None], "inconclusive"),
        ([False], [ERROR, None], "no-regression"),
        ([True], [ERROR, True], "no-regression"),
        ([True, False], [ERROR, False], "no-regression"),
    ],
)
def test_a_gates_error_is_a_doubt_where_an_example_that_passed_has_no_verdict_now(before, now, verdict):
    turns = iter([*before, *now])

    def agent(n):
        return {"right": True if n else next(turns)}

    line = Line(20).plain(agent, examples=[0] * len(before) + [*range(1, 20)])
    assert line.gate(agent, 2).verdict == verdict


@pytest.mark.parametrize(
    ("now", "rescored", "rows"), [("new", True, ["new"]), ("new", False, ["new", "old"]), ("kept", False, ["old"])]
)
def test_a_metric_is_listed_as_gone_unless_its_changed_form_was_scored_again(now, rescored, rows):
    def line(*keys):
        return Line(2, [Measure(key, "same", key=key) for key in keys])

    def agent(*keys):
        return lambda n: {"right": True, **dict.fromkeys(keys, True)}

    earlier = ["old", "kept"] if now == "kept" else ["old"]
    reference, tally = line(*earlier).plain(agent(*earlier)).reference, line(now).tally(agent(now), range(2))
    found = Decision(reference.rescored(tally) if rescored else reference, tally).comparison()
    assert [row.key for row in found.metric_deltas if row.key in ("old", "new")] == rows


def test_a_deterministic_metric_is_shown_against_each_examples_latest_result():
    line = Line(2).plain(breaking(0)).plain(good)
    assert line.gate(good).metric_deltas[0].baseline_pass_rate == 1


def test_a_mean_score_is_over_the_examples_that_both_sides_have():
    line = Line(2).plain(lambda n: 0.75)
    line.examples = range(3)
    assert line.gate(lambda n: 0.75 if n < 2 else 1).metric_deltas[0].current_mean_score == 0.75


def test_a_new_or_gone_metric_that_never_passes_has_a_rate_of_zero():
    line = Line(2).plain(lambda n: {"right": True, "gone": False})
    _, new, gone = line.gate(lambda n: {"right": True, "new": False}).metric_deltas
    assert (new.current_pass_rate, gone.baseline_pass_rate) == (0, 0)


def test_a_guarded_cost_that_is_no_longer_reported_is_a_regression():
    assert Line(2).plain(spending(2)).gate(good, usage_increase_threshold=1).found == ["budget"]


def test_an_example_is_listed_as_removed_once():
    line = Line(3).plain(good)
    line.examples = range(2)
    assert line.gate(good).dataset_change.removed == ["e2"] and line.gate(good).dataset_change is None


def test_an_example_whose_edit_was_undone_is_not_listed_as_removed():
    line = Line(4)
    line.name = type("Names", (), {"format": lambda _, n: f"e{str(n)[0]}"})()
    line.plain(good).examples = [0, 1, 2, 30]
    line.gated(good, 1).examples = range(4)
    assert line.gate(good).dataset_change is None


@pytest.mark.parametrize(("rule", "kinds"), [("adaptive", ["drop"]), ("paired", [])])
def test_an_early_test_that_found_a_drop_decides_the_verdict(rule, kinds):
    found = Line(2).plain(breaking(0)).gate(good)
    found.rule = rule
    found.stopped_early("Seven did worse.")
    assert (found.verdict, found.regressed, found.improved, found.found) == ("regression", True, False, kinds)
