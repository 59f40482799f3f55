"""The strict and the paired rule, which hold one report against one other, on both sides of each limit."""

import pytest
from msgspec import structs

from support.lines import ERROR, NOON, breaking, good, record, report
from vf_eval_pipeline import EvalError, Report, Usage, compare_to_baseline
from vf_eval_pipeline.analysis.summary import summarize
from vf_eval_pipeline.core.outcomes import RecordsInMemory
from vf_eval_pipeline.regression.baseline import compare_reports
from vf_eval_pipeline.regression.deltas import Tolerances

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


@pytest.mark.parametrize("rule", ["strict", "paired", "adaptive"])
def test_a_run_of_another_eval_is_no_baseline(rule):
    other = report(good, 1)
    other.eval_id = "eval:other"
    with pytest.raises(EvalError, match="same eval"):
        compare_to_baseline(report(good, 1), other, rule=rule)


def test_only_the_adaptive_rule_compares_across_targets_and_it_names_the_change():
    now, then = report(good, 1, target="agent:new"), report(good, 1)
    with pytest.raises(EvalError, match="same eval and target"):
        compare_to_baseline(now, then)
    assert [len(compare_to_baseline(one, then, rule="adaptive").changes) for one in (now, then)] == [1, 0]


@pytest.mark.parametrize(("lost", "expected"), [(5, "inconclusive"), (6, RED)])
def test_after_an_early_test_the_paired_rule_has_half_of_its_error_rate(lost, expected):
    found = compare_reports(report(breaking(*range(lost))), report(good), Tolerances(), "paired", looks=2)
    assert found.verdict == expected


def test_the_deltas_are_this_runs_figures_minus_the_baselines():
    found = compare_to_baseline(report(breaking(0, 1, 2), 4), report(breaking(0), 4))
    assert (found.pass_rate_delta, found.passed_delta, found.failed_delta, found.dataset_change) == (-0.5, -2, 2, None)
    [row] = found.metric_deltas
    assert (row.baseline_pass_rate, row.baseline_failed, row.baseline_mean_score) == (0.75, 1, 0.75)
    assert (row.current_pass_rate, row.current_failed, row.current_mean_score) == (0.25, 3, 0.25)
    assert not any(budget.beyond_noise for budget in found.budget_deltas)


def test_an_example_that_was_only_removed_or_only_edited_is_a_change_of_the_dataset():
    edited = of([structs.replace(record(0, True), input="other")])
    assert compare_to_baseline(report(good, 1), report(good, 2)).dataset_change.removed == ["e1"]
    assert compare_to_baseline(edited, report(good, 1)).dataset_change.changed == ["e0"]


def test_a_gain_too_sure_for_a_float_is_a_gain_and_no_shared_example_is_none():
    assert compare_to_baseline(report(good, 1100), report(lambda n: False, 1100)).improved
    assert not compare_to_baseline(calls({0: "1"}), calls({1: "1"})).improved


def test_with_other_repetitions_the_strict_rule_compares_cost_per_record():
    once, twice = calls({0: "1"}), calls({0: "11"})
    once.summary.usage, twice.summary.usage = Usage(cost_usd=1), Usage(cost_usd=2)
    assert verdict(twice, once, usage_increase_threshold=0) == GREEN


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({}, GREEN), ({"failed_delta_threshold": 1}, GREEN), ({"failed_delta_threshold": 0}, RED)],
)
def test_a_tolerated_drop_allows_its_failures_unless_they_are_limited_too(limits, expected):
    tolerated = {"pass_rate_drop_threshold": 0.5, "metric_pass_rate_drop_threshold": 0.5}
    assert verdict(report(breaking(0), 4), report(good, 4), **tolerated, **limits) == expected


@pytest.mark.parametrize(("failing", "expected"), [(1, GREEN), (2, RED)])
def test_each_metric_has_its_own_tolerance(failing, expected):
    tolerated = {"pass_rate_drop_threshold": 1, "metric_pass_rate_drop_threshold": 0.25}
    assert verdict(report(breaking(*range(failing)), 4), report(good, 4), **tolerated) == expected


@pytest.mark.parametrize(("said", "rate"), [((True, False), 0.5), ((None, None), 1)])
def test_metrics_that_count_as_one_have_the_pass_rate_of_all_their_results(said, rate):
    one = record(0, dict(zip(("soft1", "soft2"), said, strict=True)))
    one.metrics[:] = [structs.replace(result, name="soft", key=result.name) for result in one.metrics]
    both = of([one])
    both.summary.statistics = None
    assert compare_to_baseline(both, both).metric_deltas[0].current_pass_rate == rate


@pytest.mark.parametrize(("by_name", "rows"), [(None, 2), (0, 1), (1, 1)])
def test_the_adaptive_rule_too_goes_by_name_only_if_a_report_has_no_statistics(by_name, rows):
    pair = twins(4, 4), twins(4, 4)
    if by_name is not None:
        pair[by_name].summary.statistics = None
    found = compare_to_baseline(*pair, rule="adaptive")
    assert [(row.baseline_pass_rate, row.current_pass_rate) for row in found.metric_deltas] == [(1, 1)] * rows


def test_a_report_that_does_not_say_how_many_records_had_a_cost_is_taken_as_complete():
    then = spending(cost=1)
    then.summary.usage_coverage = None
    assert verdict(spending(cost=1), then, usage_increase_threshold=0) == GREEN


@pytest.mark.parametrize("missing", ["inputTokens", "outputTokens"])
def test_a_total_of_tokens_is_not_trusted_if_no_record_is_known_to_report_a_part(missing):
    now = of([structs.replace(record(0, True), usage=Usage(input_tokens=1, output_tokens=1))])
    now.summary.usage_coverage = {"inputTokens": 1, "outputTokens": 1}
    del now.summary.usage_coverage[missing]
    assert verdict(now, spending(1, tokens=2), usage_increase_threshold=0) == RED
