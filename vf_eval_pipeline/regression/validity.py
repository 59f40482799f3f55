"""When a run measured too little to be compared, or to be compared with."""

from typing import TYPE_CHECKING

from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.regression.calls import Calls, Series
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.significance import Shift, gaps, in_both, means, variances
from vf_eval_pipeline.regression.tally import ERRED

if TYPE_CHECKING:
    from vf_eval_pipeline.regression.reference import Reference


def unanswered(calls: Calls) -> Array:
    """How many of each example's calls ended in an error that no later call made up for."""
    missing: Array = (calls.asked - calls.worked).clip(0)
    return missing


def mostly_errors(calls: Calls) -> bool:
    return bool(unanswered(calls).sum() * 2 > calls.own)


def why_invalid(calls: Calls, reference: "Reference", known: int) -> list[str]:
    """Empty for a valid run. The reference had its first `known` examples before it met this run."""
    if mostly_errors(calls):
        return [f"{unanswered(calls).sum():,} of {count(calls.own, 'call')} ended in errors."]
    reasons = []
    answered = int(calls.regular.sum())
    for gate in calls.gates:
        series = Series.about(gate, "measured")
        errors = int((calls.results(series)[calls.regular] == ERRED).sum())
        if errors and errors * 10 >= answered:
            reasons.append(f"{gate.title} gave an error in place of a verdict on {errors:,} of {answered:,} records.")
        elif (history := reference.history(series)) and (lost := _unmeasured(history.pool.sums, calls.sums(series, 0))):
            reasons.append(f"{gate.title} {lost}.")
    had, paired, added = int(reference.present.sum()), int((calls.asked[:known] > 0).sum()), calls.size - known
    if reference and paired * 2 < had and added >= paired:
        reasons.append(
            f"Only {paired:,} of the reference's {count(had, 'example')} still have the same input and reference, "
            f"and {added:,} are new or edited."
        )
    return reasons


def _unmeasured(before: Array, now: Array) -> str | None:
    moved = gaps(before, now)
    if not (moved < 0).any():
        return None
    expected = means(before)[in_both(before, now)].sum()
    if -moved.sum() * 10 < expected - 1e-9:
        return None
    # A gate may apply only to some answers of a flaky agent, and then measures more or fewer by chance.
    by_chance = (moved > 0).any() or variances(before).any() or variances(now).any()
    if by_chance and Shift.between(before, now).p_drop > 0.001 and now[1].any():
        return None
    return f"measured {expected + moved.sum():,.0f} of the examples, and {expected:,.0f} before"
