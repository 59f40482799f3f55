"""How a reference pairs examples and metrics, takes further calls, and is read back from a file."""

import pytest
from msgspec import UNSET, structs

from support.lines import Line, breaking, coin, good, record
from vf_eval_pipeline import EvalError
from vf_eval_pipeline.core.record import content_hash
from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.reference import PastRun, Reference
from vf_eval_pipeline.regression.tally import Measure, TallyBuilder, case_hash


def records(reference):
    return {row.example_id: (row.passed, row.calls) for row in reference.records()}


def keyed(key, said=True):
    """One call, with a gate that has this key."""
    one, builder = record(0, said), TallyBuilder("run")
    one.metrics[0].key = key
    builder.add([one])
    return builder.tally()


def test_further_calls_of_the_references_own_agent_count_whatever_they_show():
    line = Line(3).plain(good)
    reference = line.reference.with_calls(line.tally(breaking(0), [0, 1]))
    assert records(reference) == {"e0": (1, 2), "e1": (2, 2), "e2": (1, 1)}
    assert (reference.flaky, reference.runs.ids) == (False, ["run1"])
    flaky = reference.with_calls(line.tally(coin(0), [0, 0, 1]))
    assert flaky.flaky and records(flaky) == {"e0": (2, 4), "e1": (3, 3), "e2": (1, 1)}


def test_such_calls_can_start_a_reference_of_only_the_examples_that_they_were_made_on():
    tally = Line().tally(good, range(2))
    reference = Reference().with_calls(tally.without_calls().plus(tally.only(["e0"])))
    assert records(reference) == {"e0": (1, 1)} and reference.runs.count == 1
    assert not any(history.pool.alarmed for history in reference.histories)


def test_an_early_stop_gets_each_examples_counts_only_for_gates_that_have_a_history():
    reference = Line(2).plain(breaking(0), times=2).reference
    cases = [int(case_hash(record(n, True)), 16) for n in range(2)]
    assert reference.counts(reference.measures) == {("e0", cases[0]): (2, 0), ("e1", cases[1]): (2, 2)}
    assert reference.counts([Measure("new", "new")]) == {}


def test_of_gates_that_pass_equally_often_the_first_stands_for_their_set():
    line = Line(1).plain(lambda n: {"a": True}).plain(lambda n: dict.fromkeys("abc", True))
    assert line.reference.passes(line.reference.measures[:2], flaky=True).tolist() == [[2], [2]]


def test_a_plain_run_that_is_surely_worse_on_one_gate_stays_out_of_a_flaky_reference():
    def agent(right):
        return lambda n: {"right": right(n), "safe": True}

    line = Line(30).plain(agent(coin(0)), repetitions=2).plain(agent(breaking(*range(20))))
    assert line.reference.left_out == ["run2"]


def test_accepting_one_example_keeps_the_others_history_on_all_gates_together():
    line = Line(2).plain(lambda n: {"right": True, "safe": True}).accept("e0")
    assert line.reference.history(Series.passing(line.reference.measures))


def test_a_reference_that_goes_by_names_reads_later_runs_and_their_follow_ups_by_name():
    reference = Reference().after(PastRun(keyed("right:1").named_only()), PastRun(keyed("right:2"), keyed("right:2")))
    assert records(reference) == {"e0": (3, 3)}


def test_otherwise_follow_ups_go_by_key():
    assert records(Reference().after(PastRun(keyed("right:1"), keyed("right:1")))) == {"e0": (2, 2)}


def test_an_example_is_paired_by_its_input_and_its_reference_which_may_be_missing():
    def case(reference):
        return case_hash(structs.replace(record(0, True), reference=reference))

    assert len({case(reference) for reference in (UNSET, "UNSET", None, "", "a", "b")}) == 6
    assert case(UNSET) == content_hash("0", "")


def test_a_stored_hash_of_an_example_is_taken_as_it_is():
    builder = TallyBuilder("run")
    builder.add([record(0, True)], ["ff"])
    assert builder.tally().cases.tolist() == [255]


@pytest.mark.parametrize("damage", ["cases", "histories"])
def test_a_reference_whose_columns_do_not_fit_is_refused(damage):
    whole, short = (Line(examples).plain(good).reference.to_wire() for examples in (2, 1))
    with pytest.raises(EvalError, match="damaged"):
        Reference.from_wire(whole | {damage: short[damage]})


def test_a_file_keeps_each_recent_runs_shift_as_a_list():
    wire = Line(1).plain(good).gated(good, 1).reference.to_wire()
    assert wire["histories"][0]["pool"]["trail"][-1] == [[0, 0, 0, 0], 1]
