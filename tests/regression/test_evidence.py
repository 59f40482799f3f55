"""Which calls count as evidence, when a run is invalid, and which runs join the reference."""

from collections import Counter

import numpy as np
import pytest
from msgspec import structs

from support.lines import ERROR, Line, breaking, coin, good, outage, record
from vf_eval_pipeline import EvalError
from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.reference import Acceptance, PastRun, Reference, p95_ms
from vf_eval_pipeline.regression.tally import Measure, Tally, TallyBuilder

RED, GREEN, OPEN, INVALID = "regression", "no-regression", "inconclusive", "invalid"
SAID = {"1": True, "0": False, "E": ERROR, "-": None, "?": {"right": ERROR}}


def tally(*scripts, run_id="run"):
    """A script has one example's calls: 1 passes, 0 fails, E errs, - is skipped, and on ? the gate errs."""
    builder = TallyBuilder(run_id, [Measure("right", "right")])
    builder.add([record(n, SAID[said]) for n, script in enumerate(scripts) for said in script])
    return builder.tally()


def calls_of(own, follow_ups=(), **options):
    return Reference().meeting(tally(*own), tally(*follow_ups) if follow_ups else None, **options)[1]


def shown(sums):
    return [f"{passes:.0f}/{calls:.0f}" for calls, passes in sums.T]


def records(reference):
    return [f"{row.passed}/{row.calls}" for row in reference.records()]


def passes(calls, extra=None):
    return shown(calls.sums(Series.passing(calls.gates), extra))


@pytest.mark.parametrize("error", "E?")
def test_an_error_is_a_failure_only_where_no_call_worked(error):
    own, more = ["1", error, error, error, f"{error}1", "-"], ["", "1", error]
    assert passes(calls_of(own, more)) == ["1/1", "1/1", "0/2", "0/1", "1/1", "0/0"]
    assert passes(calls_of(own, more, excuse_untried=True)) == ["1/1", "1/1", "0/2", "0/0", "1/1", "0/0"]
    assert calls_of(own, more).passing_errors == {"E": 2, "?": 4}[error]


def test_a_gates_error_is_a_failure_if_the_other_calls_erred_too():
    assert passes(calls_of(["?E"])) == ["0/1"]


def test_the_test_of_all_examples_takes_as_many_calls_from_each():
    calls = calls_of(["01", "E0", "11", "00"], ["011", "1101", "", "0"])
    assert passes(calls, 0) == ["1/2", "1/2", "2/2", "0/2"]
    assert passes(calls, 1) == ["1/3", "2/3", "2/2", "0/3"]
    assert calls.count(calls.regular).tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize(("follow_ups", "repeated"), [([], 0), (["11"], 0), (["1", "11", "111"], 1), (["11"] * 3, 2)])
def test_a_repetition_is_what_nearly_every_example_had(follow_ups, repeated):
    reference = Reference().after(PastRun(tally(*"111111")))
    more = tally(*follow_ups) if follow_ups else None
    assert reference.meeting(tally(*"111"), more)[1].repeated == repeated


def test_a_call_passes_a_set_of_gates_that_skipped_it():
    line = Line(3).plain(lambda n: {"right": True if n else None, "safe": True if n else None})
    assert records(line.reference) == ["1/1"] * 3


def test_scores_are_summed_with_their_squares_and_cubes_and_spending_counts_against():
    calls = Reference().meeting(Line().tally(lambda n: {"right": 0.5, "cost": 2}, [0, 0]))[1]
    assert calls.sums(Series.about(calls.gates[0], "score")).T.tolist() == [[2, 1, 0.5, 0.25]]
    assert calls.sums(Series.spending("costUsd"))[1] == -4


@pytest.mark.parametrize(("errors", "invalid"), [(4, False), (5, False), (6, True)])
def test_a_run_is_invalid_when_over_half_of_its_calls_err(errors, invalid):
    found = Line(10).plain(good).gate(lambda n: ERROR if n < errors else True)
    assert (found.verdict == INVALID) is invalid


@pytest.mark.parametrize("said", [ERROR, None])
@pytest.mark.parametrize(("examples", "invalid"), [(10, True), (11, False)])
def test_a_run_is_invalid_when_a_gate_errs_on_a_tenth_or_no_longer_measures_it(said, examples, invalid):
    found = Line(examples).plain(good).gate(lambda n: {"right": True if n else said})
    assert (found.verdict == INVALID) is invalid


def test_what_a_gate_says_of_follow_ups_makes_no_run_invalid():
    for said in (ERROR, None):
        turns = Counter()
        line = Line(3).plain(good)
        assert line.gate(lambda n, s=said, t=turns: t.update([n]) or {"right": n > 0 if t[n] == 1 else s}).regressed


@pytest.mark.parametrize(
    ("before", "now", "invalid"),
    [
        (["1"] * 9 + ["-"], ["-"] * 3 + ["1"] * 6 + ["-"], True),
        (["1"] * 9 + ["-"], ["-"] * 3 + ["1"] * 7, False),
        (["1"] * 9 + ["1-"], ["-"] * 3 + ["1"] * 6 + ["-"], False),
        (["1"] * 10, ["-"] * 3 + ["1"] * 6 + ["1-"], False),
        (["1"] * 29 + ["1-"], ["-"] * 20 + ["1"] * 10, True),
        (["1", "1-"], ["-", "-"], True),
    ],
)
def test_a_gate_that_applies_by_chance_may_measure_fewer_within_noise(before, now, invalid):
    reference = Reference().after(PastRun(tally(*before)), PastRun(tally(*now, run_id="now")))
    assert (reference.left_out == ["now"]) is invalid


@pytest.mark.parametrize(("kept", "new", "invalid"), [(5, 9, False), (4, 4, True), (4, 3, False), (4, 0, False)])
def test_a_run_is_invalid_when_under_half_of_the_examples_are_left_and_as_many_are_new(kept, new, invalid):
    line = Line(10).plain(good)
    line.examples = [*range(kept), *range(10, 10 + new)]
    assert (line.gate(good).verdict == INVALID) is invalid


def test_a_plain_runs_error_is_not_held_against_its_example_but_an_accepted_one_is():
    run = PastRun(tally("E", "1", "1"))
    assert records(Reference().after(run)) == ["0/0", "1/1", "1/1"]
    assert records(Reference().after(Acceptance.of(run))) == ["0/1", "1/1", "1/1"]
    other = Reference().after(PastRun(Line(3).tally(lambda n: {"old": True}, range(3)))).rescored(run.tally)
    assert shown(other.passes(run.tally.measures, flaky=False)) == ["0/0", "1/1", "1/1"]


def test_a_plain_run_that_lost_something_is_left_out_and_only_starts_new_examples():
    line = Line(3).plain(breaking(1)).plain(breaking(0), examples=range(4))
    assert (line.reference.runs.ids, line.reference.left_out) == (["run1"], ["run2"])
    assert records(line.reference) == ["1/1", "0/1", "1/1"]
    line.examples = range(4)
    assert [row.example_id for row in line.gate(breaking(1, 3)).broken] == ["e3"]


@pytest.mark.parametrize(("score", "runs"), [(0.85, 2), (0.84, 1), (1, 2)])
def test_a_plain_run_is_left_out_if_a_gates_score_fell_past_its_max_drop(score, runs):
    assert Line(3).plain(lambda n: 0.9).plain(lambda n: score).reference.runs.count == runs


@pytest.mark.parametrize(
    "measure",
    [
        Measure("right", "right", family="ops"),
        Measure("right", "right", better="neither"),
        Measure("right", "right", severity="budget"),
    ],
)
def test_the_score_of_a_budget_or_of_a_range_is_no_regression(measure):
    line = Line(3, [measure]).plain(lambda n: 0.9).plain(lambda n: 0.6)
    assert line.reference.runs.count == 2 and line.gate(lambda n: 0.55).verdict == GREEN


@pytest.mark.parametrize(
    ("results", "better"),
    [
        ([(0.2, True), (0.4, False), (None, False)], "lower"),
        ([(0.4, True), (0.2, False)], "higher"),
        ([(0.4, True), (0.4, False)], "higher"),
        ([(0.4, True)], "neither"),
        ([(0.5, True)], "higher"),
        ([(0.4, False)], "higher"),
    ],
)
def test_which_scores_are_better_is_read_from_the_verdicts_once(results, better):
    builder = TallyBuilder("run")
    for n, (score, passed) in enumerate(results):
        one = record(n, True)
        one.metrics[0].score, one.metrics[0].passed = score, passed
        builder.add([one])
    reference = Reference().after(PastRun(builder.tally()))
    assert reference.measures[0].better == reference.meeting(tally("1"))[1].gates[0].better == better


def test_only_a_run_that_joins_can_show_that_the_eval_is_flaky():
    first = PastRun(tally("1", "1"))
    assert not Reference().after(first, PastRun(tally("10", "1"))).flaky
    assert Reference().after(first, PastRun(tally("10", "1"), verdict=OPEN), PastRun(tally("1", "1"))).flaky
    assert Reference().after(first, Acceptance.of(PastRun(tally("10", "1"))), Acceptance.of(first)).flaky
    assert not Reference().after(first, Acceptance.of(PastRun(tally("10", "1")), ["e0"])).flaky


def test_a_noisy_score_is_tested_as_noisy_though_its_gate_always_passes():
    turns = iter([0.7, 0.9] * 99)
    line = Line(1).plain(lambda n: next(turns), repetitions=2)
    assert not line.reference.flaky and not line.gate(lambda n: 0.7, max_follow_ups=0).regressed
    turns = iter([0.7, 0.9])
    assert not Line(1).plain(lambda n: 0.9).gate(lambda n: next(turns), 2, max_follow_ups=0).regressed


def test_an_inconclusive_run_does_not_lower_a_deterministic_record_but_a_passing_one_does():
    first, swapped = PastRun(tally("1", "0")), tally("0", "1")
    assert records(Reference().after(first, PastRun(swapped, verdict=OPEN))) == ["1/1", "0/1"]
    assert records(Reference().after(first, PastRun(swapped, verdict=GREEN))) == ["0/1", "1/1"]


def test_in_a_flaky_eval_a_plain_run_joins_unless_it_is_surely_worse():
    line = Line(30).plain(coin(0), repetitions=2).plain(breaking(1), examples=range(31))
    assert (line.reference.runs.ids, len(records(line.reference))) == (["run1", "run2"], 31)
    line.plain(breaking(*range(20)))
    assert (line.reference.runs.ids, line.reference.left_out) == (["run1", "run2"], ["run3"])
    assert line.gated(good, 1).reference.runs.ids == ["run1", "run2", "run4"]


@pytest.mark.parametrize(("verdict", "record"), [(RED, "1/2"), (INVALID, "2/3"), (None, "2/3")])
def test_only_a_regression_keeps_the_next_runs_out(verdict, record):
    runs = PastRun(tally("10", "1")), PastRun(tally("E", "E"), verdict=verdict), PastRun(tally("1", "1"), verdict=GREEN)
    assert records(Reference().after(*runs))[0] == record


def test_only_a_gated_or_accepted_run_says_that_an_example_has_left():
    line = Line(3).plain(good).plain(good, examples=range(2))
    assert len(records(line.reference)) == 3
    assert len(records(line.accept("e0").reference)) == 3 and len(records(line.accept().reference)) == 2


def test_a_renamed_example_takes_over_a_record_that_no_other_example_holds():
    def twins(*names):
        builder = TallyBuilder("run")
        builder.add([structs.replace(record(0, name != "b"), example_id=name) for name in names])
        return PastRun(builder.tally())

    for renamed, ids in ((("a", "c"), ["a", "c"]), (("c", "b"), ["c", "b"])):
        assert Reference().after(twins("a", "b")).meeting(twins(*renamed).tally)[0].ids == ids


def test_a_set_of_gates_without_a_history_goes_by_each_examples_worst_gate():
    line = Line(4).plain(lambda n: {"a": n != 0, "b": None if n == 2 else n != 1, "c": True})
    a, b, _ = line.reference.measures
    assert shown(line.reference.passes([a, b], flaky=False)) == ["0/1", "0/1", "1/1", "1/1"]


def test_the_history_of_a_set_of_gates_ends_with_a_run_that_has_other_gates():
    def both(n):
        return {"right": True, "safe": True}

    for change in (lambda line: line.gated(good, 1), lambda line: line.plain(good).accept("e0")):
        series = [history.series.of for history in change(Line(2).plain(both)).reference.histories]
        assert ("safe",) in series and ("right", "safe") not in series


def test_accepting_a_whole_run_forgets_the_gates_that_it_lacks_and_starts_its_new_ones():
    line = Line(2).plain(lambda n: {"right": True, "safe": True}).gated(good, 2)
    line.runs.append(PastRun(line.tally(lambda n: {"right": True, "new": True}, range(2))))
    assert {history.series.of for history in line.accept("e0").reference.histories} >= {("safe",)}
    assert ("new",) not in {history.series.of for history in line.reference.histories}
    names = {history.series.of for history in line.accept().reference.histories}
    assert ("new",) in names and ("safe",) not in names and line.reference.runs.count == 4


def test_accepting_some_examples_of_an_invalid_run_is_no_new_start():
    line = Line(4, [Measure("right", "right")]).plain(good)
    assert line.gate(lambda n: ERROR).verdict == INVALID
    assert records(line.accept("e0").reference) == ["0/3", "1/1", "1/1", "1/1"]


def test_errors_of_plain_runs_can_lower_the_usual_rate_but_start_no_time_of_errors():
    line = Line(10).plain(outage([0])).plain(good).plain(outage(range(4)))
    assert (line.reference.errors.usual, line.reference.errors.runs) == ((20, 1), 0)


def test_latency_is_remembered_from_the_first_run_and_from_gated_ones():
    def taking(ms):
        return lambda n: {"right": True, "ms": ms}

    assert Line(2).plain(taking(1)).plain(taking(2)).gated(taking(3), 1).reference.p95_ms == [1, 3]


@pytest.mark.parametrize(("calls", "rank"), [(1, 1), (19, 19), (20, 19), (21, 20), (100, 95), (101, 96)])
def test_the_p95_is_by_nearest_rank(calls, rank):
    assert p95_ms(Reference().meeting(Line().tally(lambda n: {"ms": n + 1}, range(calls)))[1]) == rank


def test_the_reference_names_its_last_thirty_runs_and_those_left_out():
    joined = Reference().after(*(PastRun(tally("1", run_id=str(n)), verdict=GREEN) for n in range(32)))
    last = [str(n) for n in range(2, 32)]
    assert (joined.runs.count, joined.runs.ids, len(joined.p95_ms)) == (32, last, 30)
    for verdict in (RED, None):
        left = joined.after(*(PastRun(tally("0", run_id=str(n)), verdict=verdict) for n in range(32)))
        assert left.left_out == last


def test_a_reference_goes_by_names_only_if_its_first_run_did():
    keyed, named = PastRun(tally("1")), PastRun(tally("1").named_only())
    assert Reference().after(named, keyed).by_name and not Reference().after(keyed, named).by_name


def test_follow_ups_on_other_examples_are_left_out():
    both = tally("1", "0").plus(tally("0", "", "1", "1"))
    assert (both.example.tolist(), both.passed.tolist()) == ([0, 1, 0], [True, False, False])
    assert tally().plus(tally("1")).calls == 0


def test_metrics_of_one_name_pass_together_and_have_the_first_ones_score():
    both = Line().tally(lambda n: {"a": 0.9, "b": n > 0}, range(2))
    both.measures = [structs.replace(measure, name="same") for measure in both.measures]
    named = both.named_only()
    assert (named.passed.tolist(), named.scores.tolist(), named.by_name) == ([False, True], [[0.9, 0.9]], True)


def test_several_results_of_one_gate_count_as_their_worst():
    one, builder = record(0, {"a": 0.9, "b": 0.2}), TallyBuilder("run", identify=lambda result: "check")
    builder.add([one])
    assert (builder.tally().passed.tolist(), builder.tally().scores.tolist()) == ([False], [[0.2]])


def test_silence_passes_only_the_check_and_only_on_calls_that_worked():
    builder = TallyBuilder("run", [Measure("check", "check"), Measure("other", "other")], silence_passes="check")
    builder.add([record(0, {}), record(1, ERROR)])
    assert builder.tally().results.tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("damage", ["cases", "errored", "scores", "example"])
def test_a_tally_whose_columns_do_not_fit_is_refused(damage):
    whole, short = tally("1", "1").to_wire(), tally("1").to_wire()
    wrong = {**whole["example"], "values": [0, 2]} if damage == "example" else short[damage]
    with pytest.raises(EvalError, match="damaged"):
        Tally.from_wire(whole | {damage: wrong})


@pytest.mark.parametrize(
    "values", [[0, 1], [-1, 300], [0.5, 2], [0.5, 0.25], [2.0**32, 2.0**70], [np.nan, 1], [np.inf, 1]]
)
def test_any_score_comes_back_from_the_store_as_it_was(values):
    stored = structs.replace(tally("1", "1"), scores=np.array([values], float))
    np.testing.assert_array_equal(Tally.from_bytes(stored.to_bytes()).scores, stored.scores, strict=True)


def test_a_file_of_format_1_stays_readable():
    assert Tally.from_wire(tally("1").to_wire() | {"format": 1}).ids == ["e0"]


def test_a_follow_up_that_measures_an_example_does_not_make_up_for_the_runs_own_skip():
    run = PastRun(tally("-", "1"), tally("1"))
    assert Reference().after(PastRun(tally("1", "1")), run).left_out == ["run"]
