"""Which model is recommended, on both sides of each limit. Figures are the same on every call, so none is noise."""

import pytest
from msgspec import structs

from support.lines import ERROR, NOON, breaking, good, record
from vf_eval_pipeline import EvalError, Report, Usage, compare_models
from vf_eval_pipeline.analysis.summary import summarize
from vf_eval_pipeline.core.outcomes import RecordsInMemory
from vf_eval_pipeline.regression import models
from vf_eval_pipeline.regression.policy import Policy

PROMOTE, KEEP, REVIEW = "promote-candidate", "keep-baseline", "needs-review"
GROUNDED = "answer.groundedness"


def model(name, agent=good, numbers=range(20), ms=100, **usage):
    """A figure is a number, or a function of the example's number."""

    def call(n):
        at = {key: value(n) if callable(value) else value for key, value in {"ms": ms, **usage}.items()}
        return structs.replace(record(n, agent(n)), duration_ms=at.pop("ms"), usage=Usage(**at))

    records = [call(n) for n in numbers]
    source, metadata = RecordsInMemory(records), {"model": name}
    return Report(f"run-{name}", "eval:x", "agent", "agent:x", None, NOON, NOON, summarize(records), source, metadata)


def failing(count):
    return breaking(*range(count))


def compare(*reports, **options):
    return compare_models(reports, baseline_model=reports[0].model, **options)


def decision(*reports, **options):
    return compare(*reports, **options).candidates[0].decision


def chosen(*reports, **options):
    found = compare(*reports, **options).recommendation
    return found.decision, found.model


def least(figure, weight=1):
    return {figure: {"weight": weight, "direction": "minimize"}}


def most(figure, weight=1):
    return {figure: {"weight": weight, "direction": "maximize"}}


def test_a_comparison_needs_the_baseline_and_one_more():
    for reports in ([model("a")], [model("b"), model("c")], [model("a"), model("b"), model("b")]):
        with pytest.raises(EvalError):
            compare_models(reports, baseline_model="a")


def test_the_table_names_each_models_role_and_figures():
    found = compare(model("a", cost_usd=1), model("b", cost_usd=lambda n: n or None))
    assert [(row["role"], row.get("costUsd")) for row in found.models] == [("baseline", 20), ("candidate", None)]


@pytest.mark.parametrize(("lost", "rivals", "expected"), [(4, 1, REVIEW), (5, 1, KEEP), (5, 2, REVIEW), (6, 2, KEEP)])
def test_worse_beyond_noise_allows_for_the_number_of_candidates(lost, rivals, expected):
    [found, *_] = compare(model("a"), model("b", failing(lost)), *[model("c")] * (rivals - 1)).candidates
    assert (found.decision, found.paired.verdict) == (expected, "regression" if expected == KEEP else "inconclusive")


@pytest.mark.parametrize(("won", "lost", "expected"), [(4, 0, REVIEW), (5, 0, PROMOTE), (7, 1, REVIEW)])
def test_better_beyond_noise_takes_a_p_value_of_0_035(won, lost, expected):
    assert decision(model("a", failing(won)), model("b", breaking(*range(10, 10 + lost)))) == expected


@pytest.mark.parametrize(("lost", "rivals", "expected"), [(5, 1, PROMOTE), (6, 1, KEEP), (6, 2, PROMOTE), (7, 2, KEEP)])
def test_each_gate_and_candidate_shares_the_error_rate(lost, rivals, expected):
    def agent(unsafe):
        return lambda n: {"right": n >= 10, "safe": n >= unsafe}

    others = [model("c", agent(0), cost_usd=2)] * (rivals - 1)
    assert decision(model("a", agent(0), cost_usd=2), model("b", agent(lost), cost_usd=1), *others) == expected


def test_an_only_gate_is_judged_by_the_paired_test_alone():
    def runs(name, passes):
        turns = iter(range(20))
        return model(name, lambda n: next(turns) < passes, [0] * 20)

    assert decision(runs("a", 20), runs("b", 5)) == REVIEW


@pytest.mark.parametrize(
    ("score", "examples", "expected"), [(0.85, 20, PROMOTE), (0.84, 20, KEEP), (0.6, 3, PROMOTE), (0.6, 5, KEEP)]
)
def test_a_score_rules_a_candidate_out_past_its_max_drop_and_beyond_noise(score, examples, expected):
    then, now = (
        model(name, lambda n, s=s: s, range(examples), cost_usd=cost)
        for name, s, cost in (("a", 0.9, 2), ("b", score, 1))
    )
    assert decision(then, now) == expected


def test_a_score_that_was_always_one_is_graded_once_it_falls():
    assert decision(model("a", cost_usd=2), model("b", lambda n: 0.6, cost_usd=1)) == KEEP


def test_a_gate_that_only_the_candidate_has_is_not_compared():
    assert decision(model("a", cost_usd=2), model("b", lambda n: {"right": True, "new": True}, cost_usd=1)) == PROMOTE


def test_metrics_pair_by_name_if_either_report_has_no_statistics():
    then, now = model("a", lambda n: 0.9), model("b", lambda n: 0.6)
    for one in now.records:
        one.metrics[0].key = "right:abc"
    then.summary.statistics = None
    assert decision(then, now) == KEEP


def test_errors_and_gates_that_measured_nothing():
    down = model("down", lambda n: ERROR if n < 11 else True, cost_usd=1)
    assert decision(model("a", failing(11), cost_usd=2), down) == KEEP
    assert decision(down, model("b", cost_usd=0.5)) == REVIEW
    assert decision(model("a", cost_usd=2), model("b", lambda n: None, cost_usd=1)) == KEEP
    assert decision(model("a"), model("b", lambda n: {"right": True, "new": None}), rule="strict") == KEEP


def test_models_that_share_no_example_need_review():
    found = compare(model("a", cost_usd=2), model("b", numbers=range(20, 45), cost_usd=1)).candidates[0]
    assert (found.decision, found.paired.gain_p_value) == (REVIEW, 1)


def test_a_candidate_with_more_examples_is_compared_on_the_shared_ones():
    assert decision(model("a", cost_usd=2), model("b", numbers=range(22), cost_usd=1)) == PROMOTE


def test_under_the_strict_rule_a_gate_that_is_gone_counts_and_a_soft_metric_does_not():
    then = model("a", lambda n: {"right": True, "soft": True}, cost_usd=2)
    assert decision(then, model("b", lambda n: {"right": True, "soft": False}, cost_usd=1), rule="strict") == PROMOTE
    assert decision(then, model("b", lambda n: {"soft": True}, cost_usd=1), rule="strict") == KEEP


@pytest.mark.parametrize("rule", ["adaptive", "strict"])
@pytest.mark.parametrize("figure", ["cost_usd", "total_tokens", "ms"])
@pytest.mark.parametrize(("now", "expected"), [(90, PROMOTE), (91, REVIEW)])
def test_a_saving_counts_from_a_tenth(rule, figure, now, expected):
    assert decision(model("a", **{figure: 100}), model("b", **{figure: now}), rule=rule) == expected


@pytest.mark.parametrize(("cost", "expected"), [(1, PROMOTE), (1.01, REVIEW)])
def test_under_the_strict_rule_any_rise_in_cost_needs_review(cost, expected):
    assert decision(model("a", cost_usd=1), model("b", ms=50, cost_usd=cost), rule="strict") == expected


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (105, PROMOTE),
        (106, REVIEW),
        (lambda n: 100 if n else 900, PROMOTE),
        (lambda n: 150 if n < 4 else 100, REVIEW),
        (None, PROMOTE),
    ],
)
def test_a_saving_is_spoiled_by_a_rise_of_over_5_percent_that_is_no_noise(tokens, expected):
    assert decision(model("a", total_tokens=100), model("b", ms=50, total_tokens=tokens)) == expected


@pytest.mark.parametrize(("cheaper", "rivals", "expected"), [(5, "", REVIEW), (7, "", PROMOTE), (7, "cd", REVIEW)])
def test_a_saving_must_be_beyond_noise_for_the_number_of_candidates(cheaper, rivals, expected):
    candidate = model("b", cost_usd=lambda n: 1 if n < cheaper else 2)
    assert decision(model("a", cost_usd=2), candidate, *map(model, rivals)) == expected


def test_a_better_model_is_priced_by_cost_where_both_report_it_and_else_by_tokens():
    worse = model("a", failing(10), cost_usd=1, total_tokens=10)
    assert decision(worse, model("b", cost_usd=1, total_tokens=99)) == PROMOTE
    assert decision(worse, model("b", total_tokens=99)) == REVIEW
    assert decision(worse, model("b", total_tokens=99), objectives=least("p95Ms")) == REVIEW
    assert decision(worse, model("b", total_tokens=99), objectives=least("p95Ms") | least("totalTokens")) == KEEP


def test_costs_are_compared_in_a_kind_that_both_report():
    def saving(then, now):
        return compare(model("a", **then), model("b", **now)).candidates[0].cost_improvement_pct

    assert saving({"cost_usd": 4}, {"cost_usd": 3, "veryfront_charge_usd": 1}) == 0.25
    credits = {"cost_source": "gateway", "cost_credits": 2}
    assert saving(credits, credits | {"cost_credits": 1}) == 0.5
    assert saving(credits, {"cost_credits": 1}) is None
    assert saving(credits | {"cost_usd": 4}, credits | {"cost_usd": 3}) == 0.25


@pytest.mark.parametrize(
    ("constraints", "failures"),
    [
        ({"passRate": {"min": 0.9}}, 0),
        ({"passRate": {"min": 0.91}}, 1),
        ({"costUsd": {"max": 60}}, 0),
        ({"costUsd": {"max": 59}}, 1),
        ({"costUsd": {"max_regression_pct": 0.5}}, 0),
        ({"costUsd": {"max_regression_pct": 0.49}}, 1),
        ({"passRate": {"max_regression_pct": 0.1}}, 0),
        ({"passRate": {"max_regression_pct": 0.09}}, 1),
        ({"p95Ms": {"max_regression_pct": 0}}, 0),
        ({"totalTokens": {"max_regression_pct": 9}}, 1),
        ({"inputTokens": {"max": 1}, "passRate": {"min": 0.5}, "costUsd": {"max": 1}}, 2),
    ],
)
def test_a_constraint_is_met_at_its_bound(constraints, failures):
    pair = model("a", cost_usd=2), model("b", failing(2), cost_usd=3, total_tokens=1)
    [found] = compare(*pair, constraints=constraints).candidates
    assert len(found.constraint_failures or []) == failures and (found.decision == KEEP) == bool(failures)


@pytest.mark.parametrize(
    "policy",
    [
        {"constraints": {"p95Ms": {}}},
        {"constraints": {"p95Ms": {"max_regression_pct": -0.5}}},
        {"constraints": {"p95Ms": {"max": 1, "mxa": 1}}},
        {"constraints": {"estimatedCostUsd": {"max": 1}}},
        {"constraints": {"reasoningTokens": {"max": 1}}},
        {"objectives": least("p95Ms", 0)},
        {"objectives": {"p95Ms": {"weight": 1, "direction": "minimize", "wieght": 2}}},
        {"constrains": {}},
    ],
)
def test_a_policy_that_would_not_do_what_it_says_is_refused(policy):
    with pytest.raises(EvalError, match="compare_models"):
        compare(model("a"), model("b"), **policy)


def grounded(name, score, **usage):
    return model(name, lambda n: {"right": True, GROUNDED: score(n) if callable(score) else score}, **usage)


@pytest.mark.parametrize(("score", "expected"), [(0.8, PROMOTE), (0.79, KEEP)])
def test_groundedness_must_reach_0_8(score, expected):
    now = grounded("b", lambda n: score if n else None, cost_usd=1)
    [found] = compare(grounded("a", 0.8, cost_usd=2), now).candidates
    assert (found.decision, found.groundedness_score) == (expected, pytest.approx(score))


@pytest.mark.parametrize(("gains", "expected"), [(20, PROMOTE), (4, REVIEW)])
def test_groundedness_as_an_objective_must_rise_beyond_noise(gains, expected):
    pair = grounded("a", 0.85), grounded("b", lambda n: 0.95 if n < gains else 0.85)
    assert decision(*pair, objectives=most("groundednessScore")) == expected


@pytest.mark.parametrize("rule", ["adaptive", "strict"])
@pytest.mark.parametrize(
    ("then", "now", "score", "expected"),
    [(3, 2, 0.16667, PROMOTE), (3, 4, -0.16667, KEEP), (3, 3, 0, REVIEW), (0, 2, -0.5, KEEP), (0, 0.025, -0.25, KEEP)],
)
def test_the_objective_score_is_the_weighted_mean_of_relative_gains(rule, then, now, score, expected):
    pair, objectives = (
        (model("a", cost_usd=then), model("b", cost_usd=now)),
        least("costUsd", 0.5) | most("passRate", 0.5),
    )
    [found] = compare(*pair, objectives=objectives, rule=rule).candidates
    assert (found.objective_score, found.decision) == (score, expected)


def test_an_objective_that_either_model_lacks_needs_review():
    for pair in ((model("a", cost_usd=1), model("b")), (model("a"), model("b", cost_usd=1))):
        assert decision(*pair, objectives=least("costUsd")) == REVIEW


def test_a_pass_rate_within_noise_adds_nothing_to_the_score():
    assert decision(model("a", failing(2)), model("b"), objectives=most("passRate")) == REVIEW


def test_the_candidate_that_passes_most_wins_unless_a_cheaper_one_is_no_worse():
    then, best = model("a", failing(15), cost_usd=9), model("b", cost_usd=5)
    assert chosen(then, model("c", failing(5), cost_usd=1), best) == (PROMOTE, "b")
    assert chosen(then, best, model("c", cost_usd=1)) == (PROMOTE, "c")


def test_a_saving_that_was_not_measured_ranks_as_none():
    assert chosen(model("a", failing(15), cost_usd=9), model("b"), model("c", cost_usd=5)) == (PROMOTE, "c")


def test_a_better_candidate_that_needs_review_is_named_beside_the_recommended_one():
    then, cheap = model("a", failing(15), cost_usd=2), model("b", failing(8), cost_usd=1)
    dear = [model(name, failing(count), cost_usd=9) for name, count in (("c", 0), ("d", 8))]
    found = compare(then, cheap, *dear).recommendation
    assert found.model == "b" and [reason.split(":")[0] for reason in found.reasons[1:]] == ["c needs review"]


def test_of_candidates_that_need_review_the_one_that_passes_most_is_named():
    assert chosen(model("a"), model("b", failing(2)), model("c", failing(1))) == (REVIEW, "c")
    assert chosen(model("a"), model("b"), model("c"), rule="strict") == (REVIEW, "b")


def test_the_strict_rule_ranks_candidates_only_by_objectives():
    reports = model("a", cost_usd=4), model("b", cost_usd=2), model("c", cost_usd=1)
    assert chosen(*reports, rule="strict") == (PROMOTE, None)
    assert chosen(*reports, rule="strict", objectives=least("costUsd")) == (PROMOTE, "c")


@pytest.mark.parametrize(("won", "lost", "expected"), [(0, 5, REVIEW), (0, 6, KEEP), (5, 0, REVIEW), (6, 0, PROMOTE)])
def test_after_an_early_test_it_takes_one_more_example_either_way(won, lost, expected):
    found = models.compare([model("a", failing(won)), model("b", failing(lost))], "a", Policy(), looks=2)
    assert found.candidates[0].decision == expected


@pytest.mark.parametrize(("examples", "expected"), [(60, REVIEW), (80, PROMOTE)])
def test_one_loss_is_no_worse_once_a_drop_of_five_points_is_ruled_out(examples, expected):
    pair = model("a", good, range(examples), cost_usd=2), model("b", failing(1), range(examples), cost_usd=1)
    assert decision(*pair) == expected


@pytest.mark.parametrize(("score", "expected"), [(0.9, KEEP), (1, PROMOTE)])
def test_scores_of_only_zeros_and_ones_on_both_sides_say_no_more_than_the_passes(score, expected):
    then, now = model("a", cost_usd=2), model("b", cost_usd=1)
    for n, (old, new) in enumerate(zip(then.records, now.records, strict=True)):
        old.metrics[0].score, new.metrics[0].score = (score, 0) if n else (0, 1)
    assert decision(then, now) == expected


def test_groundedness_counts_as_the_only_metric_and_has_no_figure_if_it_always_skips():
    assert decision(*(model(name, lambda n: {GROUNDED: 0.6}) for name in "ab")) == KEEP
    assert compare(grounded("a", None), grounded("b", None)).candidates[0].groundedness_score is None


def test_groundedness_that_was_soft_for_the_baseline_is_no_gain():
    then = grounded("a", 0.85)
    for one in then.records:
        one.metrics[1].severity = "soft"
    assert decision(then, grounded("b", 0.95), objectives=most("groundednessScore")) == REVIEW


def test_a_limit_on_cost_takes_the_kind_of_cost_that_the_candidate_reports():
    limit = {"costUsd": {"max": 20}}
    assert decision(model("a"), model("b", ms=50, veryfront_charge_usd=1), constraints=limit) == PROMOTE


def test_a_cost_that_some_records_lack_does_not_spoil_a_saving():
    assert decision(model("a", cost_usd=0.01), model("b", ms=50, cost_usd=lambda n: 0.02 if n else None)) == PROMOTE


@pytest.mark.parametrize(("figure", "expected"), [("costUsd", PROMOTE), ("p95Ms", REVIEW)])
def test_a_better_model_may_cost_more_within_a_limit_on_cost(figure, expected):
    pair = model("a", failing(10), cost_usd=1), model("b", cost_usd=2)
    assert decision(*pair, constraints={figure: {"max": 999}}) == expected


def test_only_the_ratio_of_the_weights_counts():
    [found] = compare(model("a", cost_usd=1), model("b", cost_usd=3), objectives=least("costUsd", 3)).candidates
    assert found.objective_score == -2


def test_the_strict_rule_names_the_first_candidate_that_needs_review_whatever_it_gained():
    assert chosen(model("a", failing(1)), model("b", numbers=range(1, 20)), model("c"), rule="strict") == (REVIEW, "b")


def test_a_cost_is_complete_on_a_single_record_and_where_an_error_had_one_too():
    found = compare(model("a", numbers=[0], cost_usd=1), model("b", lambda n: n > 0 or ERROR, cost_usd=1))
    assert [row["costUsd"] for row in found.models] == [1, 20]
