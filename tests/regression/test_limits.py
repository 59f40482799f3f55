"""The adaptive rule on both sides of each of its limits, with the exact number of follow-up calls."""

from collections import Counter
from itertools import count

import pytest

from support.lines import ERROR, Line, breaking, good
from vf_eval_pipeline.regression.decision import Decision

RED, GREEN, OPEN = "regression", "no-regression", "inconclusive"
COIN = "10" * 10
SAID = {"1": True, "0": False, "E": ERROR, "-": None}


def says(*scripts, rest="1"):
    """A script has one example's calls: 1 passes, 0 fails, E errs and - is skipped. Its last call repeats."""
    calls = Counter()

    def agent(n):
        script = scripts[n] if n < len(scripts) else rest
        calls[n] += 1
        return SAID[script[min(calls[n], len(script)) - 1]]

    return agent


def past(*scripts, through=lambda agent: agent):
    """One earlier run that made these calls."""
    numbers = [n for n, script in enumerate(scripts) for _ in script]
    return Line(len(scripts)).plain(through(says(*scripts)), examples=numbers)


def on_safety(agent):
    """The script is that of a second gate, on records that fail anyway."""
    return lambda n: {"right": False, "safe": agent(n)}


def names(rows):
    return [row.example_id for row in rows]


def test_a_single_gate_needs_more_breaks_to_do_without_calls():
    line = Line(40).plain(on_safety(good))
    assert line.gate(on_safety(breaking(*range(14)))).regressed and line.followed.total() == 28


@pytest.mark.parametrize(
    ("each_way", "cap", "verdict", "flaky"), [(2, 0, RED, False), (3, 0, OPEN, True), (3, 1, RED, False)]
)
def test_three_examples_each_way_are_taken_for_noise_only_if_none_is_called_again(each_way, cap, verdict, flaky):
    line = past(*"1" * each_way, *"0" * each_way, *"11")
    found = line.gate(says(*"0" * each_way), max_follow_ups=cap)
    assert (found.verdict, found.flaky) == (verdict, flaky)


def test_repeated_calls_on_other_examples_do_not_confirm_a_failure():
    found = past(*"11100011").gate(says("0E", "0E", "0E"), repetitions=2, max_follow_ups=0)
    assert (found.verdict, found.flaky) == (OPEN, True)


def test_an_example_is_called_twelve_times_at_most():
    line = past("1", "1")
    assert line.gate(says("0E")).regressed and line.followed == {"e0": 12}


@pytest.mark.parametrize(
    ("record", "coins", "failures"), [(10, 1, 4), (10, 5, 4), (10, 6, 5), (5, 1, 6), (3, 1, 11), (400, 1, 3)]
)
def test_a_reliable_example_fails_until_fishers_test_is_sure_and_at_least_three_times(record, coins, failures):
    """After r passes, k failures have a chance of 1 in C(r + k, k). The limit is 0.006 / (coins + 1)."""
    line = past("1" * record, *[COIN] * coins)
    assert names(line.gate(says("0")).broken) == ["e0"] and line.followed == {"e0": failures - 1}


def test_a_flaky_example_that_has_left_takes_no_share_of_the_limit():
    line = past("1" * 10, "1", COIN)
    line.examples = range(2)
    assert line.gate(says("0")).regressed and line.followed == {"e0": 2}


def test_a_single_gate_has_half_of_the_limit():
    line = past("1" * 10, *[COIN] * 3, through=on_safety)
    assert line.gate(on_safety(says("0"))).broken[0].gate == "safe" and line.followed == {"e0": 4}


def test_two_single_gates_that_vary_have_a_quarter_each():
    def both(agent):
        return lambda n: {**on_safety(agent)(n), "short": n > 0}  # It varies nowhere, and takes no share.

    def varied(agent):
        return lambda n: {**(said := on_safety(agent)(n)), "short": said["safe"]}

    for through, calls in ((both, 3), (varied, 4)):
        line = past("1" * 10, COIN, through=through)
        assert line.gate(through(says("0"))).regressed and line.followed == {"e0": calls}


@pytest.mark.parametrize(("passes", "verdict", "calls"), [(40, RED, 4), (39, GREEN, 0)])
def test_an_example_is_reliable_from_four_passes_in_five(passes, verdict, calls):
    line = past("0" * (50 - passes) + "1" * passes, COIN)
    assert (line.gate(says("0")).verdict, line.followed.total()) == (verdict, calls)


def test_one_pass_ends_the_calls_on_an_example():
    line = past("1" * 10, *[COIN] * 4)
    assert line.gate(says("001")).verdict == GREEN and line.followed == {"e0": 2}


@pytest.mark.parametrize(("cap", "verdict", "calls"), [(3, RED, 3), (2, OPEN, 0), (0, OPEN, 0)])
def test_no_call_is_made_if_the_cap_leaves_too_few_to_decide(cap, verdict, calls):
    line = past("1" * 10, *[COIN] * 4)
    assert (line.gate(says("0"), max_follow_ups=cap).verdict, line.followed.total()) == (verdict, calls)


def test_without_calls_one_failure_is_enough_after_a_very_long_record():
    assert names(past("1" * 400, COIN).gate(says("0"), max_follow_ups=0).broken) == ["e0"]


@pytest.mark.parametrize(("cap", "followed"), [(5, {"e1": 2}), (6, {"e0": 1, "e1": 2})])
def test_few_calls_go_to_the_best_record(cap, followed):
    line = past("1" * 12, "1" * 30, COIN)
    assert names(line.gate(says("0", "0"), max_follow_ups=cap).broken) == ["e1"] and line.followed == followed


@pytest.mark.parametrize(("repetitions", "suspects"), [(2, []), (3, ["e0"])])
def test_an_example_that_has_failed_before_is_a_suspect_from_three_failures(repetitions, suspects):
    assert names(past("011111111", COIN).gate(says("0"), repetitions, max_follow_ups=0).suspects) == suspects


def test_a_tolerated_drop_in_a_flaky_eval_costs_no_call():
    line = past(*["1" * 10] * 19, COIN)
    assert line.gate(says("0"), pass_rate_drop_threshold=0.05).verdict == GREEN and not line.followed


def rounds(*passes, examples=50):
    """So many examples pass on their first call, their second, and so on. They take turns."""
    turn, scripts = count(), [""] * examples
    for number in passes:
        chosen = {next(turn) % examples for _ in range(number)}
        scripts = [script + "01"[n in chosen] for n, script in enumerate(scripts)]
    return says(*scripts)


def coins(**options):
    return past(*[COIN] * 50, **options)


@pytest.mark.parametrize(
    ("passes", "verdict"),
    [
        ([11], RED),  # p = 0.00024
        ([21], GREEN),  # 0.23
        ([12, 19], RED),  # 0.00065, then 0.00045
        ([20, 22], GREEN),  # 0.16, then 0.093
        ([16, 16, 21], RED),  # 0.00085 at the second look, then 0.00076
        ([20, 21, 22], GREEN),  # 0.067, then 0.052
        ([18, 18, 18, 21], RED),  # 0.0013, then 0.0013
        ([20, 21, 21, 21], GREEN),  # 0.038, then 0.023
        ([19, 19, 19, 19, 23], RED),  # 0.002, then 0.0025
        ([20, 20, 20, 20, 20], OPEN),  # 0.0087, then 0.0034
        ([20, 20, 21, 21, 23], OPEN),  # 0.017, then 0.017
        ([20, 20, 21, 21, 24], GREEN),  # 0.017, then 0.022
    ],
)
def test_a_broad_drop_gets_another_repetition_until_one_of_five_looks_decides(passes, verdict):
    line = coins()
    assert line.gate(rounds(*passes)).verdict == verdict
    assert line.followed == +Counter({f"e{n}": len(passes) - 1 for n in range(50)})


@pytest.mark.parametrize("cap", [0, 49])
@pytest.mark.parametrize(("passes", "verdict"), [(14, RED), (15, OPEN), (20, OPEN), (21, GREEN)])
def test_where_no_whole_repetition_can_follow_one_look_decides(cap, passes, verdict):
    line = coins()
    assert line.gate(rounds(passes), max_follow_ups=cap).verdict == verdict and not line.followed


def test_a_cap_of_one_repetition_allows_it():
    line = coins()
    assert line.gate(rounds(17, 18), max_follow_ups=50).regressed and line.followed.total() == 50


@pytest.mark.parametrize(("passes", "verdict"), [(13, RED), (14, OPEN), (19, OPEN), (20, GREEN)])
def test_a_single_gate_has_half_of_the_broad_limits(passes, verdict):
    assert coins(through=on_safety).gate(on_safety(rounds(passes)), max_follow_ups=0).verdict == verdict


@pytest.mark.parametrize(
    ("passes", "verdict"), [([12], RED), ([23], GREEN), ([22, 25], GREEN), ([19, 20, 20, 20, 35], GREEN)]
)
def test_while_a_regression_stands_less_evidence_keeps_it_red(passes, verdict):
    line = coins()
    assert line.gate(rounds(0)).regressed
    assert line.gate(rounds(*passes)).verdict == verdict and line.followed.total() == 50 * (len(passes) - 1)


@pytest.mark.parametrize(("repetitions", "passes", "each"), [(2, [20, 20, 40], 2), (4, [20] * 4 + [40], 3)])
def test_a_look_adds_as_many_calls_as_the_run_made_and_at_most_three(repetitions, passes, each):
    line = coins()
    assert line.gate(rounds(*passes), repetitions).verdict == GREEN
    assert line.followed == {f"e{n}": each for n in range(50)}


def test_a_look_counts_all_of_its_calls():
    line = coins()
    assert line.gate(rounds(20, 20, 25, 5), 2).regressed and line.followed.total() == 100


def test_a_repetition_goes_without_examples_that_are_new_gone_or_barred():
    line = past(*[COIN] * 48, "1", COIN)
    line.examples = [*range(49), 50]
    assert line.gate(rounds(18, 45), never_call={"e0"}).verdict == GREEN
    assert line.followed == {f"e{n}": 1 for n in range(1, 49)}


def test_a_repetition_goes_without_an_example_that_only_errs():
    line, agent = coins(), rounds(18, 45)
    assert line.gate(lambda n: ERROR if n == 49 else agent(n)).verdict == GREEN
    assert line.followed == {**{f"e{n}": 1 for n in range(49)}, "e49": 5}


def test_with_every_example_barred_one_look_decides():
    assert coins().gate(rounds(14), never_call={f"e{n}" for n in range(50)}).regressed


@pytest.mark.parametrize(("flipped", "verdict"), [(4, OPEN), (5, RED)])
def test_examples_that_go_from_always_to_never_are_not_hidden_by_flaky_ones(flipped, verdict):
    line = past(*["11"] * flipped, *["1100"] * 40)
    found = line.gate(says(*"0" * flipped, *"10" * 20), max_follow_ups=0)
    assert found.verdict == verdict


def test_examples_that_flip_are_no_regression_while_the_pass_rate_holds():
    line = past(*["11"] * 6, *["1100"] * 12)
    assert "drop" not in line.gate(says(*"0" * 6), max_follow_ups=0).found


def slid(nights, passes, through=lambda agent: agent):
    line = Line().plain(through(says(rest=COIN * 2)), repetitions=40).accept()
    return line.gated(through(rounds(*[passes] * nights)), nights, max_follow_ups=0)


@pytest.mark.parametrize(
    ("nights", "passes", "tonight", "found"),
    [
        (1, 15, 15, ["slide"]),  # p = 0.00017
        (1, 15, 16, []),
        (5, 19, 17, ["slide"]),  # Tonight alone has p = 0.04,
        (5, 19, 18, []),  # and here 0.07.
    ],
)
def test_a_slide_must_be_sure_over_some_of_the_last_runs_and_tonight_be_low_too(nights, passes, tonight, found):
    comparison = slid(nights, passes).gate(rounds(tonight), max_follow_ups=0)
    assert comparison.found == found and (f"low for {nights + 1} runs" in comparison.reasons[0]) == bool(found)


@pytest.mark.parametrize(("tonight", "found"), [(16, ["slide"]), (17, [])])
def test_a_single_gate_has_half_of_the_limit_for_a_slide(tonight, found):
    assert slid(2, 17, on_safety).gate(on_safety(rounds(tonight)), max_follow_ups=0).found == found


@pytest.mark.parametrize(("cap", "calls"), [(None, 50), (7, 7)])
def test_by_default_a_small_eval_has_fifty_follow_ups(cap, calls):
    line = past(*"1" * 11)
    line.gate(says(*["0E"] * 5, "1"), max_follow_ups=cap)
    assert line.followed.total() == calls


def test_by_default_a_larger_eval_has_four_times_its_own_calls():
    line = past(*"1" * 20)
    line.gate(says(*["0E"] * 10))
    assert line.followed.total() == 80


def test_calls_that_were_wanted_and_not_made_count_as_spent():
    line = past("1", "1")
    decision = Decision(line.reference, line.tally(breaking(0), range(2)), max_follow_ups=3)
    asked = []
    while wanted := decision.wanted():
        asked.append(wanted)
        decision.add(line.tally(good, []))
    assert asked == [{"e0": 1}] * 3 and decision.comparison().regressed


def test_calls_that_were_made_before_a_restart_count_as_spent():
    line = past("1", "1")
    decision = Decision(line.reference, line.tally(breaking(0), range(2)), max_follow_ups=2)
    decision.add(line.tally(breaking(0), [0, 0]))
    assert not decision.wanted()


def test_a_verdict_can_be_had_while_calls_are_still_wanted():
    line = past("1", "1")
    decision = Decision(line.reference, line.tally(breaking(0), range(2)))
    assert decision.wanted() and decision.comparison().regressed


def test_calls_end_once_any_gate_has_regressed():
    line = past(*["1" * 10] * 2, COIN, through=lambda agent: lambda n: {"right": agent(n), "score": 0.9})
    assert line.gate(lambda n: {"right": n > 0, "score": 0.6}, 7).found and not line.followed


@pytest.mark.parametrize(
    ("record", "repetitions", "retries"), [("1", 1, 5), ("1", 2, 10), ("0", 1, 1), ("00", 2, 2), ("E", 1, 5)]
)
def test_a_call_that_errs_is_made_again_five_times_or_once_if_the_example_never_passed(record, repetitions, retries):
    line = past(record, "1", "1")
    line.gate(says("E"), repetitions)
    assert line.followed == {"e0": retries}


def test_a_first_run_retries_nothing_unless_most_calls_err():
    few, most = Line(4), Line(4)
    assert few.gate(says("E", "E")) is None and not few.followed
    assert most.gate(says("E", "E", "E")).verdict == "invalid" and most.followed.total() == 6


def test_an_invalid_run_pays_for_no_follow_up():
    line = past(*"1" * 10)
    assert line.gate(says("0", "-")).verdict == "invalid" and not line.followed


def test_one_flaky_gate_makes_the_eval_flaky():
    line = Line(3).plain(on_safety(good))
    assert line.gate(on_safety(says("10")), 2).flaky


@pytest.mark.parametrize(("earlier", "now"), [("10", "1"), ("11", "10")])
def test_with_one_flaky_gate_a_short_record_on_another_decides_nothing(earlier, now):
    def agent(safe, short):
        return lambda n: {"right": False, "safe": safe(n), "short": short(n)}

    line = Line(2).plain(agent(says("1", earlier), good), repetitions=2)
    assert line.gate(agent(says("1", now), breaking(0)), 2, max_follow_ups=0).verdict == OPEN


def test_a_gate_that_varies_only_in_this_run_takes_a_share_of_the_limit():
    def both(agent):
        return lambda n: {**(said := on_safety(agent)(n)), "short": n > 0 or said["safe"]}

    line = past("1" * 11, COIN, through=both)
    assert line.gate(both(says("0"))).regressed and line.followed == {"e0": 3}


def test_an_example_that_passes_once_is_not_called_again_and_can_be_broken_only_after_a_very_long_record():
    for record, verdict in ((600, GREEN), (700, RED)):
        line = past("1" * record, COIN)
        assert line.gate(says("10"), 2).verdict == verdict and not line.followed


def test_a_repetition_includes_an_example_that_never_passed():
    line = past(*[COIN] * 49, "00")
    assert line.gate(rounds(18, 45)).verdict == GREEN and line.followed.total() == 50


@pytest.mark.parametrize(("errors", "others"), [(11, 0), (12, 3)])
def test_a_repetition_needs_room_on_every_example_that_has_calls_left(errors, others):
    line, agent, erring = coins(), rounds(20, 20, 20, 45), says("E" * errors + "1")
    line.gate(lambda n: erring(0) if n == 49 else agent(n), 3)
    assert (line.followed["e49"], line.followed["e0"]) == (errors, others)


def test_a_score_is_not_judged_by_the_examples_that_flip():
    def graded(agent):
        return lambda n: agent(n) if n < 6 else 0.9 if agent(n) else 0.2

    line = past(*["11"] * 6, *["1100"] * 40, through=graded)
    assert line.gate(graded(says(*"0" * 6, *"10" * 20)), max_follow_ups=0).found == ["drop"]


def test_a_broken_examples_record_has_the_runs_since_the_last_regression_too():
    line = past("1" * 10, COIN)
    assert line.gate(says("0")).regressed
    assert line.gated(good, 1).gate(says("0")).broken[0].calls_before == 11
