"""`--stop-early`: a run takes its examples in a random order, and begins no more once its outcome is decided."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from vf_eval_pipeline.core.selection import Selection, Stopped
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.regression.early import LOOKS, Counts, Evidence
from vf_eval_pipeline.regression.models import BETTER
from vf_eval_pipeline.regression.paired import ALPHA
from vf_eval_pipeline.store.records import Placed
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.store.tables import ExampleRow

_MOST_CALLS = 5000  # In a random order, since their outputs are held in memory. After these a run goes on to its end.
_FEWEST_IN_FLIGHT = 2


@dataclass(eq=False)
class EarlyStop:
    plan: Plan
    seed: str  # Runs that are compared share it, and so take the same examples.
    most_failures: float = math.inf  # With more failed records than this, the run fails whatever else happens.
    before: dict[int, Counts] = field(default_factory=dict)  # By position. The test waits for one that is missing.
    worse: Evidence | None = None
    any_loss: bool = False  # One example that does worse decides.
    better: Evidence | None = None
    baseline: "EarlyStop | None" = None
    candidates: Sequence["EarlyStop"] = ()  # A baseline is called for as long as one of them is.

    def __post_init__(self) -> None:
        positions = list(self.plan.wanted)
        most = min(len(positions), max(1, _MOST_CALLS // self.plan.run.repetitions))
        self.order = Random(self.seed).sample(positions, most)
        self.results: dict[int, Counts] = {}  # Of each finished example. An error is no evidence, and so no call.
        self._open: dict[int, tuple[int, int, int]] = {}
        self._begun: set[int] = set()
        self._failures = self._counted = self._reached = 0
        self._stopped = False

    def examples(self, begun: ExampleSet) -> Iterator[ExampleRow]:
        """Those to call next, after those that an earlier launch has begun."""
        self._begun.update(begun)
        rows = self.plan.rows.examples.rows(ExampleSet.of(self.order, self.plan.run.dataset.examples))
        by_position = {row.position: row for row in rows}
        for position in self.order:
            if self._reached >= self._last():
                self._stopped = len(self._begun) < len(self.plan.wanted)
                return
            self._reached += 1
            if position not in self._begun:
                self._begun.add(position)
                yield by_position[position]

    def count(self, batch: list[Placed]) -> None:
        """Takes records as they are scored, in any order."""
        for placed in batch if self._reached < len(self.order) else ():
            record, (seen, calls, passes) = placed.record, self._open.pop(placed.position, (0, 0, 0))
            self._failures += not record.passed
            seen, calls, passes = seen + 1, calls + (not record.errored), passes + record.passed
            if seen == self.plan.run.repetitions:
                self.results[placed.position] = (calls, passes)
            else:
                self._open[placed.position] = (seen, calls, passes)

    @property
    def window(self) -> float:
        """How many calls may be under way, so that few are begun in vain when the end is near."""
        tests = [test for each in (self, *self.candidates) for test in (each.worse, each.better) if test]
        if self._reached == len(self.order):
            return math.inf
        near = min((test.examples_to_go for test in tests if not test.decided), default=math.inf)
        return min(self.plan.concurrency, max(_FEWEST_IN_FLIGHT, near / 2 * self.plan.run.repetitions))

    @property
    def stopped(self) -> bool:
        return self._stopped

    def narrow(self) -> None:
        """Makes the plan and its run those of the examples that were begun."""
        plan, whole = self.plan, self.plan.records
        plan.wanted = ExampleSet.of(self._begun, plan.run.dataset.examples)
        why, regressed = self._decided() or ("Each candidate was decided.", False)
        stopped = Stopped(plan.records, whole - plan.records, why, regressed)
        plan.run.selection = Selection(examples=tuple(plan.rows.examples.ids(plan.wanted)), stopped_early=stopped)

    def _last(self) -> float:
        """How far into the order the run must go. Totals of cost compare only over the same examples."""
        if self.candidates:
            return max(candidate._last() for candidate in self.candidates)
        if not self._decided():
            return math.inf
        level = self.baseline and self.better and self.better.decided
        return max(self._reached, self.baseline._reached if self.baseline and level else 0)

    def _decided(self) -> tuple[str, bool] | None:
        """Why, and whether it is a regression. Examples count in the order that they began: failures end sooner."""
        for position in self.order[self._counted : self._reached]:
            if position not in self.results or position not in self.before:
                break
            for test, pair in ((self.worse, 1), (self.better, -1)):
                if test:
                    test.add(*(self.before[position], self.results[position])[::pair])
            self._counted += 1
        if self.worse and self.any_loss and self.worse.lost:
            return "An example that passed before fails now.", True
        if self.worse and self.worse.decided:
            return self.worse.words(), True
        if self.better and self.better.decided:
            return self.better.words("better", "worse"), False
        if self._failures > self.most_failures:
            return f"With {count(self._failures, 'failed record')}, it cannot pass.", False
        return None


def compared(plans: Sequence[Plan], seed: str, *, strict: bool) -> list[EarlyStop]:
    """For runs that are compared with the first. A clear winner stops only if it has no rival."""
    baseline, rivals = EarlyStop(plans[0], seed), len(plans) - 1
    baseline.candidates = [
        EarlyStop(plan, seed, 0)
        if strict
        else EarlyStop(
            plan,
            seed,
            before=baseline.results,
            worse=Evidence(ALPHA / LOOKS / rivals),
            better=Evidence(BETTER / LOOKS) if rivals == 1 else None,
            baseline=baseline,
        )
        for plan in plans[1:]
    ]
    return [baseline, *baseline.candidates]
