"""The strict and the paired rule, which hold one report against one other, on both sides of each limit."""

import pytest
from msgspec import structs

from support.lines import ERROR, NOON, breaking, good, record, report
from vf_eval_pipeline import EvalError, Report, Usage, compare_to_baseline
from vf_eval_pipeline.analysis.summary import summarize
from vf_eval_pipeline.core.outcomes import RecordsInMemory

RED, GREEN = "regression", "no-regression"


def of(records, **metadata):
    return Report(
        "run", "eval:x", "agent", "agent:x", None, NOON, NOON, summarize(records), RecordsInMemory(records), metadata
    )


def calls(examples, **metadata):
    """From each example's number to its calls, such as "110" for two passes and a failure."""
    records = [
        structs.replace(record(n, said == "1"), id=f"e{n}:{turn}", repetition=turn)
        for n, results in examples.items()
        for turn, said in enumerate(results, 1)
    ]
    return of(records, **metadata)


def verdict(now, then, **options):
    comparison = compare_to_baseline(now, then, **options)
    assert comparison.regressed == (comparison.verdict == RED)
    return comparison.verdict


def erring(errors, examples=10):
    return report(lambda n: ERROR if n < errors else True, examples)


@pytest.mark.parametrize(("errors", "expected"), [(4, GREEN), (5, GREEN), (6, "invalid")])
def test_over_half_errors_on_either_side_are_invalid(errors, expected):
    assert verdict(erring(0), erring(errors)) == verdict(erring(errors), erring(errors), rule="paired") == expected
    assert compare_to_baseline(erring(0), erring(errors)).paired.verdict == expected
    assert (compare_to_baseline(erring(errors), erring(0)).paired.verdict == "invalid") == (expected == "invalid")


@pytest.mark.parametrize(("lost", "expected"), [(0, GREEN), (4, "inconclusive"), (5, RED)])
def test_the_paired_rule_needs_five_flips(lost, expected):
    assert verdict(report(breaking(*range(lost))), report(good), rule="paired") == expected


@pytest.mark.parametrize(("won", "lost", "improved"), [(4, 0, False), (5, 0, True), (0, 0, False), (0, 5, False)])
def test_five_flips_the_other_way_are_a_gain(won, lost, improved):
    now, then = report(breaking(*range(lost))), report(breaking(*range(10, 10 + won)))
    assert compare_to_baseline(now, then, rule="paired").improved is improved


def test_examples_pair_by_id_in_any_order():
    then = calls({0: "11", 1: "11", 2: "10", 3: "00", 4: "10", 5: "00", 6: "11", 9: "00"})
    now = calls({8: "11", 7: "10", 5: "10", 4: "11", 3: "11", 2: "00", 1: "10", 9: "00"})
    found = compare_to_baseline(now, then)
    assert (found.new_failed_examples, found.fixed_examples) == (["e1", "e7"], ["e3", "e4"])
    assert found.dataset_change.to_wire() == {"added": ["e7", "e8"], "removed": ["e0", "e6"], "changed": []}
    assert (found.paired.examples, found.paired.difference) == (6, pytest.approx(1 / 6))


@pytest.mark.parametrize(
    ("then", "now", "expected"),
    [
        ("10", "1100", GREEN),
        ("10", "1110", GREEN),
        ("10", "1000", RED),
        ("1100", "10", GREEN),
        ("1110", "10", RED),
        ("1000", "10", GREEN),
    ],
)
def test_with_other_repetitions_the_strict_rule_goes_by_each_examples_share(then, now, expected):
    assert verdict(calls({0: now}), calls({0: then})) == expected


def test_a_new_example_that_fails_is_a_strict_regression_only_where_totals_compare():
    then = calls({0: "11", 1: "11"})
    assert verdict(calls({0: "11", 1: "11", 2: "00"}), then) == RED
    assert verdict(calls({0: "11", 1: "11", 2: "00"}), then, rule="paired") == GREEN
    assert verdict(calls({0: "1", 1: "1", 2: "0"}), then) == GREEN
    assert verdict(calls({0: "11", 2: "00"}, selection={"limit": 2}), then) == GREEN


def test_runs_that_share_no_example_are_invalid_unless_their_totals_compare():
    now, then = calls({0: "1"}), calls({1: "1"})
    assert (verdict(now, then), verdict(now, then, rule="paired")) == (GREEN, "invalid")


@pytest.mark.parametrize(("allowed", "expected"), [(0, RED), (0.09, RED), (0.1, GREEN)])
def test_a_filtered_run_has_its_tolerance_on_the_shared_examples(allowed, expected):
    now = report(breaking(0), 10)
    now.metadata["selection"] = {"limit": 10}
    assert verdict(now, report(good), pass_rate_drop_threshold=allowed) == expected


@pytest.mark.parametrize("rule", ["strict", "paired"])
def test_a_gate_that_now_skips_every_record_is_a_regression(rule):
    found = compare_to_baseline(report(lambda n: None), report(good), rule=rule)
    assert (found.verdict, found.reasons) == (RED, ["right was skipped on every record."])
    assert (found.metric_deltas[0].regressed, found.metric_deltas[0].unmeasured) == (True, True)


def test_a_metric_that_is_gone_has_regressed_and_a_new_one_has_not():
    found = compare_to_baseline(report(lambda n: {"new": True}), report(lambda n: {"old": True}))
    assert [(row.name, row.regressed, row.unmeasured) for row in found.metric_deltas] == [
        ("new", False, False),
        ("old", True, False),
    ]


def twins(*passes):
    """Metrics of one name and different keys, on four examples."""
    records = [record(n, {f"soft{key}": n < count for key, count in enumerate(passes)}) for n in range(4)]
    for one in records:
        one.metrics[:] = [structs.replace(result, name="soft", key=result.name) for result in one.metrics]
    return of(records)


def test_metrics_of_one_name_are_one_only_against_a_report_without_statistics():
    now, then = twins(1, 4), twins(3, 2)
    assert [row.pass_rate_delta for row in compare_to_baseline(now, then).metric_deltas] == [-0.5, 0.5]
    then.summary.statistics = None
    [row] = compare_to_baseline(now, then).metric_deltas
    assert (row.current_pass_rate, row.current_failed, row.regressed) == (5 / 8, 3, False)


def spending(examples=10, reported=None, **figures):
    return report(lambda n: {"right": True, **(figures if reported is None or n < reported else {})}, examples)


@pytest.mark.parametrize("rule", ["strict", "paired", "adaptive"])
@pytest.mark.parametrize(
    ("figure", "threshold"), [("cost", "usage_increase_threshold"), ("ms", "latency_increase_threshold")]
)
@pytest.mark.parametrize(
    ("then", "now", "expected"), [(10, 11, GREEN), (10, 11.1, RED), (10, 1, GREEN), (0, 0, GREEN), (0, 0.5, RED)]
)
def test_cost_and_latency_may_rise_by_their_threshold(rule, figure, threshold, then, now, expected):
    pair = spending(**{figure: now}), spending(**{figure: then})
    assert verdict(*pair, rule=rule, **{threshold: 0.1}) == expected


def test_cost_is_compared_per_record_unless_the_strict_rule_compares_totals():
    now, then = spending(20, cost=1), spending(10, cost=1)
    found = [compare_to_baseline(now, then, rule=rule, usage_increase_threshold=0) for rule in ("strict", "paired")]
    assert [(one.verdict, one.budget_deltas[0].baseline_value) for one in found] == [(RED, 10), (GREEN, 20)]


def test_a_guarded_cost_must_be_reported_as_fully_as_before():
    guard = {"rule": "paired", "usage_increase_threshold": 1}
    assert verdict(spending(reported=9, cost=1), spending(cost=1), **guard) == RED
    assert verdict(spending(reported=9, cost=1), spending(reported=9, cost=1), **guard) == GREEN
    assert verdict(spending(reported=9, cost=1), spending(cost=1), rule="paired") == GREEN
    with_an_error = report(lambda n: {"right": True, "cost": 1} if n else ERROR, 10)
    assert verdict(with_an_error, spending(cost=1), **guard) == "inconclusive"


@pytest.mark.parametrize(("output", "expected"), [(1, GREEN), (None, RED)])
def test_tokens_count_as_reported_when_both_input_and_output_are(output, expected):
    usages = [Usage(input_tokens=1, output_tokens=1), Usage(input_tokens=1, output_tokens=output)]
    now = of([structs.replace(record(n, True), usage=usage) for n, usage in enumerate(usages)])
    assert verdict(now, spending(2, tokens=2), usage_increase_threshold=0) == expected


@pytest.mark.parametrize(
    "given",
    [
        {"pass_rate_drop_threshold": 1.5},
        {"pass_rate_drop_threshold": -0.1},
        {"pass_rate_drop_threshold": None},
        {"failed_delta_threshold": 1.5},
        {"failed_delta_threshold": -1},
        {"usage_increase_threshold": "10%"},
    ],
)
def test_a_threshold_that_makes_no_sense_is_refused(given):
    with pytest.raises(EvalError, match="it must be"):
        compare_to_baseline(report(good, 1), report(good, 1), **given)


def test_a_drop_threshold_of_one_allows_anything():
    everything = {"pass_rate_drop_threshold": 1, "metric_pass_rate_drop_threshold": 1}
    assert verdict(report(breaking(0), 1), report(good, 1), **everything) == GREEN


@pytest.mark.parametrize("rule", ["paired", "adaptive"])
def test_slices_have_the_shared_examples_and_the_largest_drop_comes_first(rule):
    def run(numbers, broken):
        return of([structs.replace(record(n, n not in broken), metadata={"half": "ab"[n % 2]}) for n in numbers])

    found = compare_to_baseline(run(range(1, 10), [1, 3]), run(range(9), []), rule=rule, by="half")
    assert [(row.value, row.examples, row.difference) for row in found.slices["half"]] == [("b", 4, -0.5), ("a", 4, 0)]
    assert compare_to_baseline(run([1], []), run([1], []), rule=rule).slices is None
