import random

import pytest

from support import public_data, read_jsonl
from support.lines import report
from vf_eval_pipeline import EvalError, compare_models


def model(name, passes=lambda n: True, examples=50, seed=None, **figures):
    """Each figure varies by a fifth either way."""
    draws = random.Random(f"{name}{seed}")

    def agent(n):
        said = passes(n)
        noisy = {figure: value * draws.uniform(0.8, 1.2) for figure, value in figures.items()}
        return {**(said if isinstance(said, dict) else {"right": said}), **noisy}

    return report(agent, examples, name)


def advice(*reports, **options):
    found = compare_models(reports, baseline_model=reports[0].model, **options).recommendation
    return found.decision, found.model


@pytest.fixture(scope="module")
def gsm8k():
    rows = read_jsonl(public_data("data/gsm8k/model_solutions.jsonl"))
    return lambda name, **figures: model(name, lambda n: rows[n][name]["is_correct"], len(rows), **figures)


def test_the_best_of_gsm8ks_four_models_is_chosen(gsm8k):
    reports = [gsm8k(name) for name in ("6b_finetuning", "6b_verification", "175b_verification", "175b_finetuning")]
    assert advice(*reports) == ("promote-candidate", "175b_verification")
    assert advice(reports[2], *reports[:2], reports[3]) == ("keep-baseline", "175b_verification")


def test_v18_a_better_and_cheaper_model_is_promoted_though_it_fails_records(gsm8k):
    pair = gsm8k("6b_finetuning", cost=2 / 1319), gsm8k("175b_verification", cost=0.2 / 1319)
    assert advice(*pair) == ("promote-candidate", "175b_verification")
    assert advice(*pair, rule="strict") == ("keep-baseline", "6b_finetuning")


def test_v19_an_identical_model_is_hardly_ever_promoted():
    draws = random.Random(0)
    pairs = [
        [model(name, lambda n: n > 9 or draws.random() < 0.5, 30, seed, ms=900, cost=1, tokens=99) for name in "ab"]
        for seed in range(100)
    ]
    assert sum(advice(*pair)[0] == "promote-candidate" for pair in pairs) <= 5
    fastest = {"objectives": {"p95Ms": {"weight": 1, "direction": "minimize"}}}
    assert sum(advice(*pair, **fastest)[0] == "promote-candidate" for pair in pairs) <= 5


def test_v19_speed_does_not_make_up_for_ten_times_the_tokens():
    baseline = model("a", ms=900, tokens=100)
    assert advice(baseline, model("b", ms=300, tokens=1000))[0] == "needs-review"
    assert advice(baseline, model("b", ms=300, tokens=100))[0] == "promote-candidate"


def test_a_better_model_that_costs_more_needs_a_policy():
    pair = model("a", lambda n: n > 19, cost=1), model("b", cost=3)
    assert advice(*pair)[0] == "needs-review"
    assert advice(*pair, constraints={"costUsd": {"max_regression_pct": 3}})[0] == "promote-candidate"
    assert advice(*pair, constraints={"costUsd": {"max_regression_pct": 1}})[0] == "keep-baseline"
    for weight, decision in ((10, "promote-candidate"), (1, "keep-baseline")):
        objectives = {
            "passRate": {"weight": weight, "direction": "maximize"},
            "costUsd": {"weight": 1, "direction": "minimize"},
        }
        assert advice(*pair, objectives=objectives)[0] == decision


@pytest.mark.parametrize(("examples", "decision"), [(30, "needs-review"), (300, "promote-candidate")])
def test_a_cheaper_model_must_be_shown_to_be_no_worse(examples, decision):
    assert advice(model("a", examples=examples, cost=2), model("b", bool, examples, cost=1))[0] == decision


def test_a_worse_gate_or_score_rules_a_cheaper_model_out():
    safe, unsafe = (lambda n, s=s: {"right": n > 19, "safe": s or n > 19} for s in (True, False))
    assert advice(model("a", safe, cost=2), model("b", unsafe, cost=1))[0] == "keep-baseline"
    assert advice(model("a", lambda n: 0.9, cost=2), model("b", lambda n: 0.6, cost=1))[0] == "keep-baseline"


def test_of_equally_good_candidates_the_cheapest_is_chosen():
    assert advice(model("a", cost=4), model("b", cost=2), model("c", cost=1)) == ("promote-candidate", "c")


def test_an_unknown_rule_is_refused():
    with pytest.raises(EvalError, match="strict"):
        advice(model("a"), model("b"), rule="strikt")
