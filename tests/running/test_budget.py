"""Exactly when a budget lets no further call start."""

import pytest

from vf_eval_pipeline import Usage
from vf_eval_pipeline.engine.budget import Account, Budget, BudgetSpent


def calls_made(budget, *usages, answered=True):
    """Of twenty, which spend these in turn."""
    account = Account(budget)
    for made in range(20):
        try:
            account.check()
        except BudgetSpent:
            return made
        account.spend(usages[made % len(usages)], answered=answered)
    return 20


@pytest.mark.parametrize(
    ("tokens", "cost", "calls"),
    [(3, None, 3), (None, 1, 10), (None, 0.25, 3), (5, 0.2, 2), (2, 9, 2), (None, None, 20)],
)
def test_calls_stop_once_either_limit_is_reached(tokens, cost, calls):
    budget = Budget(tokens, cost)
    assert calls_made(budget, Usage(total_tokens=1, cost_usd=0.1)) == calls and budget.limited == (calls < 20)


@pytest.mark.parametrize("limits", [(3, None), (None, 3)])
def test_a_call_that_reports_nothing_costs_nothing_once_another_has_reported(limits):
    assert calls_made(Budget(*limits), Usage(total_tokens=1, cost_usd=1), Usage()) == 5


@pytest.mark.parametrize(("limits", "usage"), [((99, None), Usage(cost_usd=1)), ((None, 99), Usage(total_tokens=1))])
def test_a_target_that_does_not_report_what_is_limited_stops_after_its_first_answer(limits, usage):
    assert calls_made(Budget(*limits), usage) == 1
    assert calls_made(Budget(*limits), usage, answered=False) == 20


@pytest.mark.parametrize(("limits", "usage"), [((2, None), Usage(total_tokens=1)), ((None, 2), Usage(cost_usd=1))])
def test_only_what_is_limited_has_to_be_reported(limits, usage):
    assert calls_made(Budget(*limits), usage) == 2


@pytest.mark.parametrize(("usage", "estimated"), [(Usage(cost_usd=1), False), (Usage(estimated_cost_usd=1), True)])
def test_an_estimated_cost_counts_and_is_called_so(usage, estimated):
    budget = Budget(None, 2)
    assert calls_made(budget, usage, Usage()) == 3 and ("an estimated" in budget.used_up) is estimated


def test_a_judge_that_reports_nothing_does_not_excuse_a_target_that_reports_nothing():
    account = Account(Budget(99, None))
    account.spend(Usage(), answered=True)
    account.spend(Usage(), answered=False)
    with pytest.raises(BudgetSpent):
        account.check()
