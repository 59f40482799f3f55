"""Calls beyond a run's own: follow-ups, and probes of other commits."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import structs

from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.run import Fingerprint, Run
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.measuring import measure_beside
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.engine.scoring import Sink
from vf_eval_pipeline.fingerprint.dependencies import digest_of
from vf_eval_pipeline.history.tallies import builder_for
from vf_eval_pipeline.regression.tally import Tally, TallyBuilder
from vf_eval_pipeline.store.records import TARGET, Placed
from vf_eval_pipeline.store.sets import ExampleSet

if TYPE_CHECKING:
    from vf_eval_pipeline.commits.agent import OldAgent


class ExtraCalls:
    """They are asked for a few at a time, and make one run of their own, so that resuming pays for none twice."""

    def __init__(self, command: Command, plan: Plan) -> None:
        self._check: Callable[[], None] = lambda: None
        self._command, self.plan, self._made = command, plan, Counter[int]()

    @classmethod
    def following(cls, command: Command, parent: Plan, most: int) -> "ExtraCalls":
        """Of the run's own target. `most` is for one example."""
        run, after = _beside(parent.run, "follow-up", most), parent.run.repetitions
        return cls(command, replace(parent, run=run, after_repetition=after, resumed=False, replaces=None))

    @classmethod
    def probing(cls, planner: Planner, parent: Plan, agent: "OldAgent", most: int) -> "ExtraCalls":
        """Of another commit's agent, on the run's examples and under its metrics."""
        run, sha = _beside(parent.run, agent.commit.sha[:12], most), agent.commit.sha
        run.fingerprint = Fingerprint(agent.label, digest_of(agent.used), agent.default_model, plain(agent.settings()))
        run.origin, run.provenance = "probe", {**run.provenance, "git": {"sha": sha, "dirty": False}}
        run.provenance["source"] = {"kind": "git", "id": sha}
        tracking = planner.tracking(None)
        tracking.target.copy(agent.used)
        agent.on_use = tracking.target.add
        plan = replace(parent, run=run, tracking=tracking, target=agent, resumed=False, replaces=None)
        tracking.keep_judgements(used := plan.rows.used(), same_run=True)
        agent.used |= used[TARGET].entries if TARGET in used else {}
        probes = cls(planner.command, plan)
        probes._check = agent.require_its_files
        return probes

    @property
    def calls(self) -> int:
        return self._made.total()

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.plan.rows.examples.ids())}

    async def restore(self) -> Tally | None:
        """The calls that an earlier launch began."""
        plan, run = self.plan, self.plan.run
        begun = plan.target and plan.store.catalog.run(run.eval_id, run.run_id)
        return await self._make(plan.rows.repetitions_begun()) if begun else None

    async def make(self, wanted: Mapping[str, int]) -> Tally | None:
        """So many more calls on each of these examples."""
        return await self._make(Counter({self._positions[name]: calls for name, calls in wanted.items()}))

    async def _make(self, more: Counter[int]) -> Tally | None:
        if not more:
            return None
        plan, run = self.plan, self.plan.run
        plan.uneven = made = self._made + more
        plan.wanted, run.selection = ExampleSet.of(made, run.dataset.examples), Selection(limit=len(made))
        builder = builder_for(run.run_id, plan.tracking.described)
        if not self._made:
            plan.begin()
        await measure_beside(self._command, plan, into(builder, after=self._made))
        self._made = made
        self._check()
        return builder.tally()

    def keep(self) -> float | None:
        """Summarizes them, and returns what they cost."""
        return self.plan.keep() if self._made else None


def _beside(parent: Run, name: str, most: int) -> Run:
    run = structs.replace(parent, run_id=f"{parent.run_id}_{name}", role="follow-up", origin="confirmation")
    run.parent_run_id, run.suite_id, run.sources, run.notes = parent.run_id, None, [], []
    run.repetitions, run.started_at, run.launches = most, iso_now(), []
    return run


def into(builder: TallyBuilder, after: Counter[int] | None = None) -> Sink:
    """`after` has the number of each example's records that are tallied already."""

    def add(batch: list[Placed]) -> None:
        new = [placed for placed in batch if placed.record.repetition > after[placed.position]] if after else batch
        builder.add([placed.record for placed in new], [placed.case_hash for placed in new])

    return add


def total(*costs: float | None) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None
