"""Holds a summarized run against its reference, with the further calls that the verdict needs."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from vf_eval_pipeline.analysis.slices import groups_of
from vf_eval_pipeline.core.errors import RunStopped, some_of
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.report import Report, Verdict
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.engine.budget import BudgetSpent
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.engine.request import AUTO
from vf_eval_pipeline.engine.scoring import Sink
from vf_eval_pipeline.engine.selection import may_write
from vf_eval_pipeline.fingerprint.places import digest
from vf_eval_pipeline.history.comparing import explained, history_of, require_usable
from vf_eval_pipeline.history.reference import History, NeedsScoring, changed_gates, named
from vf_eval_pipeline.history.tallies import builder_for, renamed
from vf_eval_pipeline.regression.baseline import compare_reports
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.regression.reference import PastRun, Reference
from vf_eval_pipeline.regression.tally import Tally, TallyBuilder
from vf_eval_pipeline.regression.trial import MOST_CALLS
from vf_eval_pipeline.reports.output import check_writable
from vf_eval_pipeline.reports.wire import report_document, write_json
from vf_eval_pipeline.store.records import Placed
from vf_eval_pipeline.store.sets import ExampleSet

logger = logging.getLogger(__name__)

Measure = Callable[[Plan, Sink], Awaitable[None]]


class Gate:
    """Made before the first paid call. A file is read now, since the run may be about to replace it."""

    def __init__(self, planner: Planner, plan: Plan, measure: Measure) -> None:
        self._planner, self._plan, self._measure = planner, plan, measure
        self._request, self._store = request, store = planner.request, plan.store
        self._rule, self._tolerances = request.regression_rule or "adaptive", Tolerances(**request.thresholds)
        self._source = None if request.baseline == AUTO else request.baseline
        self._named: Report | None = (
            named(store, self._source, plan.run.eval_id) if self._source else request.baseline_report
        )
        if self._named:
            require_usable(self._named, plan.run, self._rule)
        if request.write_baseline:
            check_writable(Path(request.write_baseline))
        self._tally: TallyBuilder | None = None
        self._next_reference: Callable[[], Reference] | None = None
        self._spent: dict[str, float] = {}

    def tallying(self) -> Sink:
        """Takes the run's records as they are scored, which spares reading them back."""
        self._tally = builder_for(self._plan.run.run_id, self._plan.tracking.described)
        return _into(self._tally)

    async def compare(self, report: Report) -> Verdict:
        """Sets and stores `report.comparison`, if there is anything to compare with. The caller adds the problems."""
        history = history_of(self._planner.command.project, self._store, report)
        pinned = None if self._named else history.pinned()
        chosen = self._named or (pinned if pinned and pinned.run_id != report.run_id else None)
        if self._rule == "adaptive":
            comparison = await self._decide(report, history, chosen)
        else:  # These rules take one run, by default the newest of the reference.
            newest = None if chosen else (await in_thread(lambda: history.reference(report.run_id))).runs.newest
            chosen = chosen or (self._store.catalog.summarized(report.eval_id, newest.run_id) if newest else None)
            comparison = (
                compare_reports(report, chosen, self._tolerances, self._rule, tuple(report.summary.slices))
                if chosen
                else None
            )
        report.comparison = comparison
        if comparison is None:
            return Verdict([])
        own = self._rule == "adaptive" and self._named is None
        name = self._store.comparisons.add(
            "auto" if own else "baseline", report, comparison.baseline_run_id, comparison.to_wire()
        )
        return Verdict([], name, against_history=comparison.verdict if own and not chosen else None)

    async def _decide(self, report: Report, history: History, chosen: Report | None) -> Comparison | None:
        reference, plan = await self._reference(history, chosen), self._plan
        tally = self._tally.tally() if self._tally else (await in_thread(lambda: history.tallies.get(report.run_id)))[0]
        same_gates = changed_gates(reference, tally.measures)  # Those that could not be scored again go by their names.
        decision = Decision(
            reference,
            renamed(tally, same_gates),
            tolerances=self._tolerances,
            max_follow_ups=self._request.follow_ups if plan.target and not plan.run.assembled else 0,
            never_call=may_write(plan.run, plan.rows.examples),
        )
        cut_short = await self._follow_up(decision, same_gates)
        follow_ups = decision.follow_ups and renamed(decision.follow_ups, {old: new for new, old in same_gates.items()})
        history.tallies.save(tally, follow_ups)
        comparison = decision.comparison({key: groups_of(report.source.examples, key) for key in report.summary.slices})
        self._next_reference = lambda: reference.after(
            PastRun(tally, follow_ups, comparison.verdict if comparison else None)
        )
        if comparison is None:
            return None
        comparison.notes += cut_short
        if comparison.follow_ups:
            comparison.follow_ups.cost_usd = self._spent.get("follow-ups")
        if comparison.compared_with and chosen:
            is_file = self._source and chosen.run is None
            comparison.compared_with.source = (
                Path(self._source or "").name if is_file else None if self._named else "the pinned run"
            )
        had = {measure.identity for measure in reference.measures}
        new = some_of([gate.title for gate in tally.measures if gate.blocks and gate.identity not in had])
        for run_id, rescored in (history.rescored or {}).items():
            cost = f", for ${self._spent[run_id]:.4g}" if self._spent.get(run_id) else ""
            if rescored:
                comparison.notes.append(f"New or changed: {new}. So the outputs of {run_id} were scored again{cost}.")
        return explained(comparison, history, report, chosen)

    async def _reference(self, history: History, chosen: Report | None) -> Reference:
        pin = self._store.baselines.get(history.eval_id, history.variant) if chosen and not self._named else None
        # A named run is taken as it is. A pin and a file stand for the eval, so later acceptances apply to them.
        since = pin.chosen_at if pin else chosen.started_at if chosen and chosen.run is None else None

        def build() -> Reference:
            return (
                history.reference_of(chosen, accepted_since=since)
                if chosen
                else history.reference(self._plan.run.run_id)
            )

        history.rescored = {}
        while True:
            try:
                return await in_thread(build)
            except NeedsScoring as need:
                file = chosen if chosen and chosen.run_id == need.run_id else None
                source = self._store.catalog.summarized(history.eval_id, need.run_id) or file
                history.rescored[need.run_id] = await self._rescore(source, history) if source else None

    async def _rescore(self, source: Report, history: History) -> Tally:
        """An earlier run's outputs under today's metrics, as a stored run that is paid for once."""
        run_id = f"{source.run_id}_as-{digest(encode(self._plan.tracking.described))[:8]}"
        if not self._store.catalog.summarized(source.eval_id, run_id):
            plan = replace(self._planner, run_id=run_id, suite_id=None).rescoring(source)
            plan.begin()
            await self._measure(plan, lambda _: None)
            self._spent[source.run_id] = self._keep(plan) or 0
        return history.tallies.get(run_id)[0]

    async def _follow_up(self, decision: Decision, same_gates: dict[str, str]) -> list[str]:
        """All follow-up calls of a run make one run of their own, so that resuming pays for none twice."""
        parent, catalog = self._plan, self._store.catalog
        run = structs.replace(
            parent.run, run_id=f"{parent.run.run_id}_follow-up", role="follow-up", origin="confirmation"
        )
        run.parent_run_id, run.suite_id, run.sources, run.notes = parent.run.run_id, None, [], []
        run.repetitions, run.started_at, run.launches = MOST_CALLS, iso_now(), []
        plan = replace(parent, run=run, resumed=False, replaces=None)
        made: Counter[int] = Counter()
        begun = catalog.run(run.eval_id, run.run_id) and parent.target
        more = plan.rows.repetitions_begun() if begun else Counter()
        positions: dict[str, int] = {}
        while more or (wanted := decision.wanted()):
            if not more:
                positions = positions or {name: at for at, name in enumerate(plan.rows.examples.ids())}
                more = Counter({positions[name]: calls for name, calls in wanted.items()})
            plan.uneven = total = made + more
            plan.wanted, run.selection = ExampleSet.of(total, run.dataset.examples), Selection(limit=len(total))
            builder = builder_for(run.run_id, plan.tracking.described)
            if not made:
                plan.begin()
            try:
                await self._measure(plan, _into(builder, after=made))
            except RunStopped as stop:
                if not isinstance(stop.__cause__, BudgetSpent):
                    raise
                catalog.close(run)
                return [f"The budget ended the follow-up calls. {stop.cause}"]
            decision.add(renamed(builder.tally(), same_gates))
            made, more = total, Counter()
        if made and (cost := self._keep(plan)) is not None:
            self._spent["follow-ups"] = cost
        return []

    def _keep(self, plan: Plan) -> float | None:
        """Summarizes a run that was made for the verdict, and returns what it cost."""
        report = plan.summarized()
        self._store.catalog.save(report)
        self._store.catalog.close(plan.run)
        usages = [report.summary.judge_usage, report.summary.usage if plan.run.role == "follow-up" else None]
        costs = [usage.spent_usd for usage in usages if usage and usage.spent_usd is not None]
        return sum(costs) if costs else None

    def set_baseline(self, report: Report) -> None:
        if self._request.set_baseline == "pin":
            self._store.baselines.pin(report)
        elif self._request.set_baseline == "accept":
            history_of(self._planner.command.project, self._store, report).acceptances.accept(report)

    def find_baseline(self, eval_id: str, run_id: str) -> Report | None:
        """A run that a comparison names. One that was read from a file need not be in the store."""
        named = self._named
        return named if named and named.run_id == run_id else self._store.catalog.summarized(eval_id, run_id)

    def write_baseline(self, report: Report) -> dict[str, str]:
        """The file carries each example's record. A run that is worse than its reference does not replace it."""
        if not (path := self._request.write_baseline):
            return {}
        if report.comparison and report.comparison.fails:
            logger.warning("%s was not written, since this run did not pass the comparison.", path)
            return {}
        history = history_of(self._planner.command.project, self._store, report)
        reference = self._next_reference() if self._next_reference else history.reference_of(report)
        write_json(Path(path), {**report_document(report), "history": reference.to_wire()})
        if flaw := "failed" if report.problems else "is filtered" if self._plan.run.filtered else None:
            logger.warning("Warning: the run that was saved as the baseline, in %s, %s.", path, flaw)
        return {"baseline": path}


def _into(builder: TallyBuilder, after: Counter[int] | None = None) -> Sink:
    """`after` has the number of each example's records that are tallied already."""

    def add(batch: list[Placed]) -> None:
        new = [placed for placed in batch if placed.record.repetition > after[placed.position]] if after else batch
        builder.add([placed.record for placed in new], [placed.case_hash for placed in new])

    return add
