"""The adaptive rule where the old agent can be called too, as that of a merge base can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import structs

from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.regression.calls import Calls, Series
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.decision import Decision, Terms, within
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.regression.early import Evidence
from vf_eval_pipeline.regression.explanation import Groups
from vf_eval_pipeline.regression.packing import Array
from vf_eval_pipeline.regression.reference import Acceptance, Reference, grades
from vf_eval_pipeline.regression.significance import is_graded, means
from vf_eval_pipeline.regression.tally import PASSED, Tally, find
from vf_eval_pipeline.regression.trial import MOST_CALLS, MOST_CONFIRMED, Allowance

OLD_RETRIES = 2

_IN_STEP = 0.005
_FEW = 2  # So few losses are no broad drop, whatever the other examples do.
_MOSTLY = 0.75  # An old agent that passes less often cannot be shown to be better on one example.


class Wanted(NamedTuple):
    """How many more calls to make on which examples, of each agent."""

    old: dict[str, int]
    new: dict[str, int]

    def __bool__(self) -> bool:
        return bool(self.old or self.new)


@dataclass
class BothSides:
    """Calls nothing itself. The old agent is called first where the new one fails, and elsewhere only if that matters.

    Example:
        sides = BothSides(Reference(), tally)
        while wanted := sides.wanted():
            sides.add(call_old(wanted.old), call_new(wanted.new))
        comparison = sides.comparison()
    """

    stored: Reference  # What earlier runs showed of the old agent. It may be empty.
    tally: Tally
    terms: Terms = field(default_factory=Terms)  # Its follow-ups are those of both agents together.
    accepted: Sequence[Acceptance] = ()

    def __post_init__(self) -> None:
        self._old = structs.replace(self.tally.without_calls(), run_id="")
        self.follow_ups: Tally | None = None
        stored, calls = self.stored.meeting(self.tally)
        self._places = find(stored.keys, self.tally.keys)  # Arrays here have a column for each example of the tally.
        self._asked = calls.asked[self._places]
        self._known = stored.passes(calls.gates, flaky=True)[0, self._places] > 0
        self._barred = np.isin(self.tally.ids, list(self.terms.never_call))
        graded = (is_graded(calls.sums(Series.about(gate, "score"))) for gate in calls.gates if grades(gate))
        self._needs_all = any(graded) or self.terms.tolerances != Tolerances()
        imperfect = self.tally.errored | (self.tally.results[[m.blocks for m in self.tally.measures]] != PASSED).any(0)
        self._failing = np.bincount(self.tally.example[imperfect], minlength=len(self.tally.ids)) > 0

    def add(self, old: Tally | None, new: Tally | None) -> None:
        self._old = self._old.plus(old)
        self.follow_ups = (self.follow_ups or self.tally.without_calls()).plus(new) if new else self.follow_ups

    def wanted(self) -> Wanted:
        """Empty once more calls could not change the verdict."""
        old, nothing = self._calls(self._old), np.zeros_like(self._asked)
        self._needs_all = self._needs_all or bool(old.stuck.any())  # Or an agent that cannot run would excuse all.
        chosen = self._failing | self._needs_all
        if self._passed_nothing() and not self._needs_all:  # One example that passes now shows whether it works at all.
            control = np.flatnonzero(~self._failing)[:1]
            self._needs_all = bool(old.asked[control].all())
            chosen = chosen | self._needs_all | np.isin(np.arange(old.size), control)
        first = (self._asked - old.worked).clip(0) * (chosen & ~self._known)
        if (first := np.minimum(first, self._asked * (1 + OLD_RETRIES) - old.asked).clip(0)).any():
            return self._named(first, nothing)
        if self._why_useless():
            return Wanted({}, {})
        reference, now = self._reference(), self._calls(self.tally.plus(self.follow_ups))
        lost, open_ = self._losses(reference, now)
        flaky = reference.flaky or any(now.disagree(Series.passing([gate])) for gate in now.gates)
        room = Allowance((self._asked + MOST_CALLS - now.asked).clip(0) * ~self._barred, self._left(), self._barred)
        if lost.sum() > _FEW and not self._needs_all and (flaky or not room.total):
            self._needs_all = True
            return self.wanted()
        unconfirmed = lost & (now.asked == 1) & ~self._known & (np.cumsum(lost) <= MOST_CONFIRMED) & (not flaky)
        if not (new := within(unconfirmed.astype(int), room)).any():
            decision = self._decision(reference, room.total)
            asked = decision.wanted()
            if not asked and (found := decision.comparison()) and found.fails:
                return Wanted({}, {})
            # Single examples come first: they are cheap, and may spare a repetition of all.
            if not (new := within((open_ & flaky).astype(int), room)).any():
                new = within(np.array([asked.get(name, 0) for name in self.tally.ids]), room)
        # The old agent keeps level with the new, unless earlier runs say enough.
        calls_before = reference.passes(now.gates, flaky=True)[0, self._places].astype(int)
        level = np.minimum(new, (now.worked + new - calls_before).clip(0)) * (~self._known | flaky)
        return self._named(level, new)

    def comparison(self, slices: Mapping[str, Groups] | None = None) -> Comparison:
        found = self._decision(self._reference(), 0).comparison(slices)
        # Further calls went where the old agent was passing, so the figures are of its first calls alone.
        even = self._decision(self._reference(first_calls=True), 0).comparison(slices)
        assert found and even
        for name in ("pass_rate_delta", "passed_delta", "failed_delta", "paired", "metric_deltas", "slices"):
            setattr(found, name, getattr(even, name))
        if why := self._why_useless():
            found.verdict, found.reasons = "invalid", [f"{why}, which leaves too little to compare with."]
            found.paired.examples, found.fixed_examples, found.metric_deltas, found.budget_deltas = 0, [], [], []
        elif not found.fails and (evidence := self._in_step()).decided:
            lost = f"{evidence.lost:,} times only the old one passed, and {evidence.won:,} times only the new"
            found.verdict, found.found = "regression", ["drop"]
            found.reasons = [f"Both agents were called again: {lost} (p < {_IN_STEP:g} for that by chance)."]
        found.paired.verdict, found.regressed = found.verdict, found.verdict == "regression"
        found.improved = even.improved and not why
        if spared := int(self._spared().sum()):
            found.notes.append(f"The old agent is taken to pass the {count(spared, 'example')} that passed now.")
            found.budget_deltas = []  # These were not measured on enough of its calls.
            found.metric_deltas = [row for row in found.metric_deltas if row.severity != "soft"]
        return found

    def _in_step(self) -> Evidence:
        """Each pair of further calls is a fair toss if nothing changed, however its example came to be chosen."""
        evidence, further = Evidence(_IN_STEP), []
        for calls in (self._calls(self._old), self._calls(self.tally.plus(self.follow_ups))):
            passed, turn = calls.values(Series.passing(calls.gates)), calls.turn
            kept = np.flatnonzero((turn >= self._asked[calls.example]) & ~calls.tally.errored & ~np.isnan(passed))
            further.append({(calls.example[at], turn[at]): int(passed[at]) for at in kept})
        accepted = {name for acceptance in self.accepted for name in acceptance.tally.ids}
        shared = [key for key in further[0].keys() & further[1].keys() if self.tally.ids[key[0]] not in accepted]
        pairs = sorted((further[0][key], further[1][key]) for key in shared)  # Wins first, so that only the end counts.
        for old, new in pairs if self.terms.tolerances == Tolerances() else ():
            evidence.add((1, old), (1, new))
        evidence.lost = pairs.count((1, 0))
        return evidence

    def _calls(self, tally: Tally) -> Calls:
        return Calls(tally, tally.calls, np.arange(len(tally.ids)), len(tally.ids))

    def _passed_nothing(self) -> bool:
        return bool(self._old.calls and not self._old.passed.any() and not self._known.any())

    def _why_useless(self) -> str | None:
        """An old agent that does not work here would make every failure a known one."""
        old, examples = self._calls(self._old), count(len(self._asked), "example")
        if old.stuck.sum() * 2 > len(self._asked):
            return f"The old agent ended in errors on {old.stuck.sum():,} of {examples}"
        return f"The old agent passed 0 of {examples}" if self._passed_nothing() and old.asked.all() else None

    def _spared(self) -> Array:
        spared: Array = ~self._known & (self._calls(self._old).asked == 0)
        return spared

    def _reference(self, *, first_calls: bool = False) -> Reference:
        """An example that passes now, and that the old agent was spared, is taken to have passed before."""
        assumed = self.tally.only(np.array(self.tally.ids, object)[self._spared()])
        old = self._old
        old = old.keeping(self._calls(old).turn < self._asked[old.example]) if first_calls else old
        return self.stored.with_calls(old.plus(assumed)).after(*self.accepted)

    def _losses(self, reference: Reference, now: Calls) -> tuple[Array, Array]:
        """The examples that do worse on some gate; and those of them that may yet be shown to be broken."""
        lost = open_ = np.zeros(now.size, bool)
        for gates in (now.gates, *([gate] for gate in now.gates)):
            before, after = reference.passes(gates, flaky=True)[:, self._places], now.sums(Series.passing(gates))
            lost = lost | ((after[0] > 0) & (means(after) < means(before)))
            open_ = open_ | ((after[0] > 0) & (after[1] == 0) & (means(before) >= _MOSTLY))
        return lost, open_

    def _left(self) -> int:
        """How many follow-ups the new agent may still have. Each may bring one of the old agent with it."""
        made = self.follow_ups.calls if self.follow_ups else 0
        if self.terms.max_follow_ups is None:
            return max(0, max(50, 4 * self.tally.calls) - made)
        return (
            max(0, self.terms.max_follow_ups - made - int((self._calls(self._old).worked - self._asked).clip(0).sum()))
            // 2
        )

    def _decision(self, reference: Reference, left: int) -> Decision:
        most = left + (self.follow_ups.calls if self.follow_ups else 0)
        decision = Decision(reference, self.tally, **self.terms._replace(max_follow_ups=most)._asdict())
        if self.follow_ups:
            decision.add(self.follow_ups)
        return decision

    def _named(self, old: Array, new: Array) -> Wanted:
        return Wanted(*({self.tally.ids[n]: int(calls[n]) for n in np.flatnonzero(calls)} for calls in (old, new)))
