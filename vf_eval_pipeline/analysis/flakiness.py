"""Whether an eval is flaky, from evidence other than the drop that is being judged.

Errors are no evidence, since an outage says nothing about the agent. Nor is one break and its repair.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

from vf_eval_pipeline.analysis.paired import Pairing, joined
from vf_eval_pipeline.core.outcomes import Outcome
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count

Source = Literal["repetitions", "history", "rerun", "outage"]

_FLIPS = 3  # Of one example, over runs of the same code.
_RISES = 3  # Examples that got better although nothing changed.


class Evidence(NamedTuple):
    source: Source
    text: str


def _mixed(outcome: Outcome) -> bool:
    return 0 < outcome.passed < outcome.records - outcome.errors


def _clean(moved: list[tuple[Outcome, Outcome]]) -> list[str]:
    return [new.example_id for old, new in moved if not (old.errors or new.errors)]


def alike(one: Report, other: Report) -> bool:
    """Whether the same code was scored in the same way."""
    metrics = [
        [(row.name, row.key, row.severity) for row in r.summary.metrics if row.family != "check"] for r in (one, other)
    ]
    return bool(one.run and other.run and one.run.fingerprint == other.run.fingerprint) and metrics[0] == metrics[1]


def from_repetitions(current: Report, baseline: Report, pairing: Pairing) -> Evidence | None:
    dropped = {new.example_id for _, new in pairing.dropped}
    for report, name, ignored in ((baseline, "the baseline", set()), (current, "this run", dropped)):
        if report.summary.flakes.flaky and (
            mixed := sum(_mixed(o) and o.example_id not in ignored for o in report.outcomes())
        ):
            return Evidence("repetitions", f"{count(mixed, 'example')} both passed and failed within {name}")
    return None


def from_history(current: Report, baseline: Report, pairing: Pairing, earlier: Iterable[Report]) -> Evidence | None:
    """`earlier` are runs before the current one, newest first."""
    if alike(current, baseline) and len(rose := _clean(pairing.rose)) >= _RISES:
        return Evidence("history", f"{count(len(rose), 'example')} got better although the code is the same")
    flips: Counter[str] = Counter()
    for newer, older in pairwise(earlier):
        if alike(newer, older):
            between = Pairing.of(joined(older.outcomes(), newer.outcomes()))
            down, up = _clean(between.dropped), _clean(between.rose)
            flips.update(down + up)
            if down and up:
                moved = count(len(down + up), "example")
                return Evidence("history", f"{moved} moved, in both directions, between two earlier runs of one code")
            if max(flips.values(), default=0) >= _FLIPS:
                return Evidence("history", f"{flips.most_common(1)[0][0]} keeps changing over runs of one code")
    return None


def from_rerun(pairing: Pairing, rerun: Report) -> Evidence | None:
    again = {outcome.example_id: outcome for outcome in rerun.outcomes()}
    recovered = [
        new
        for old, new in pairing.dropped
        if (now := again.get(new.example_id)) and now.passed * old.records >= old.passed * now.records
    ]
    if any(not new.errors for new in recovered):
        return Evidence("rerun", f"{count(len(recovered), 'dropped example')} recovered when run again")
    relapsed = sum(
        not now.errors and now.passed * new.records < new.passed * now.records
        for _, new in pairing.rose
        if (now := again.get(new.example_id))
    )
    if relapsed:
        return Evidence("rerun", f"{count(relapsed, 'improved example')} got worse when run again")
    # A passing outage excuses this drop alone, and no example that is still broken.
    if recovered and len(recovered) == len(pairing.dropped):
        return Evidence("outage", f"{count(len(recovered), 'example')} had errors that did not come back")
    return None
