"""Holds a summarized run against its reference, with the further calls that the verdict needs."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vf_eval_pipeline.analysis.slices import groups_of
from vf_eval_pipeline.core.errors import some_of
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.report import Report, Verdict
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.engine.baseline_file import with_files, write_baseline
from vf_eval_pipeline.engine.budget import BudgetSpent
from vf_eval_pipeline.engine.early_stop import EarlyStop
from vf_eval_pipeline.engine.extra_calls import ExtraCalls, into
from vf_eval_pipeline.engine.measuring import measure_beside
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.engine.request import AUTO
from vf_eval_pipeline.engine.scoring import Sink
from vf_eval_pipeline.engine.selection import may_write
from vf_eval_pipeline.fingerprint.places import digest
from vf_eval_pipeline.history.comparing import explained, history_of, require_usable
from vf_eval_pipeline.history.reference import History, NeedsScoring, changed_gates, named
from vf_eval_pipeline.history.tallies import builder_for, renamed
from vf_eval_pipeline.regression.baseline import compare_reports
from vf_eval_pipeline.regression.both_sides import BothSides
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.regression.decision import Decision, Terms
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.regression.early import ADAPTIVE_ERROR_RATE, ADAPTIVE_SHARE, LOOKS, Counts, Evidence
from vf_eval_pipeline.regression.explanation import Groups
from vf_eval_pipeline.regression.paired import ALPHA
from vf_eval_pipeline.regression.reference import PastRun, Reference
from vf_eval_pipeline.regression.tally import Tally, TallyBuilder
from vf_eval_pipeline.regression.trial import MOST_CALLS
from vf_eval_pipeline.reports.output import check_writable

if TYPE_CHECKING:
    from vf_eval_pipeline.engine.merge_base import MergeBase

logger = logging.getLogger(__name__)


class Gate:
    """Made before the first paid call. A file is read now, since the run may be about to replace it."""

    def __init__(self, planner: Planner, plan: Plan) -> None:
        self._planner, self._plan, self._command = planner, plan, planner.command
        self._request = request = with_files(planner.request, plan.run.eval_id)
        self._store = store = plan.store
        self._rule, self._tolerances = request.regression_rule or "adaptive", Tolerances(**request.thresholds)
        self._source = None if request.baseline == AUTO else request.baseline
        self._named: Report | None = (
            named(store, self._source, plan.run.eval_id) if self._source else request.baseline_report
        )
        self._base: MergeBase | None = None
        if request.against:
            from vf_eval_pipeline.engine import merge_base

            self._base = merge_base.MergeBase(planner, plan, request.against)
            self._named = self._base.stored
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
        return into(self._tally)

    async def watching(self, stop: EarlyStop) -> EarlyStop | None:
        """Gives an early stop the examples' records. Without a reference there is none, since the run starts one."""
        run, examples = self._plan.run, self._plan.rows.examples
        history = History.of(self._command.project, self._store, run, self._plan.tracking.described)
        chosen, records = self._chosen(history), dict[tuple[str, int], Counts]()
        if self._rule != "adaptive":
            outcomes = baseline.outcomes() if (baseline := chosen or await self._newest(history)) else ()
            records = {(o.example_id, int(o.content_hash, 16)): (o.records, o.passed) for o in outcomes}
        elif chosen or not self._base:
            reference = await self._reference(history, chosen)
            reference = reference.after(*self._base.accepted(history)) if self._base else reference
            records = reference.counts([measure for measure in history.measures if measure.blocks])
        if not records:
            return None
        names = list(examples.column("example_id", "case_hash"))
        stop.before = {at: records.get((names[at][0], int(names[at][1], 16)), (0, 0)) for at in stop.order}
        stop.worse = Evidence(ADAPTIVE_ERROR_RATE if self._rule == "adaptive" else ALPHA / LOOKS)
        stop.any_loss = self._rule == "strict"
        return stop

    def _chosen(self, history: History) -> Report | None:
        """The run that someone has named or pinned."""
        pinned = None if self._named or self._base else history.pinned()
        return self._named or (pinned if pinned and pinned.run_id != self._plan.run.run_id else None)

    async def _newest(self, history: History) -> Report | None:
        """The strict and the paired rule take one run, by default the newest of the reference."""
        newest = None if self._base else (await in_thread(lambda: history.reference(self._plan.run.run_id))).runs.newest
        return self._store.catalog.summarized(history.eval_id, newest.run_id) if newest else None

    async def compare(self, report: Report) -> Verdict:
        """Sets and stores `report.comparison`, if there is anything to compare with. The caller adds the problems."""
        history, base = history_of(self._command.project, self._store, report), self._base
        chosen, comparison = self._chosen(history), None
        if self._rule == "adaptive":
            comparison = await self._decide(report, history, chosen)
        elif baseline := await base.whole_run() if base else chosen or await self._newest(history):
            looks = LOOKS if self._request.stop_early else 1
            by = tuple(report.summary.slices)
            comparison = compare_reports(report, baseline, self._tolerances, self._rule, by, looks)
        report.comparison = comparison
        if comparison is None:
            return Verdict([])
        if stopped := self._plan.run.selection.stopped_early:
            comparison.stopped_early(stopped.why if stopped.regressed else None)
        if base:
            base.name_in(comparison)
        own = self._rule == "adaptive" and not (self._named or base)
        name = self._store.comparisons.add(
            "auto" if own else "baseline", report, comparison.baseline_run_id, comparison.to_wire()
        )
        return Verdict([], name, against_history=comparison.verdict if own and not chosen else None)

    async def _decide(self, report: Report, history: History, chosen: Report | None) -> Comparison | None:
        plan, base = self._plan, self._base
        reference = await self._reference(history, chosen) if chosen or not base else Reference()
        tally = self._tally.tally() if self._tally else (await in_thread(lambda: history.tallies.get(report.run_id)))[0]
        same_gates = changed_gates(reference, tally.measures)  # Those that could not be scored again go by their names.
        may_call = plan.target and not (plan.run.assembled or plan.run.selection.stopped_early)
        terms = Terms(
            self._tolerances,
            self._request.follow_ups if may_call else 0,
            may_write(plan.run, plan.rows.examples),
            ADAPTIVE_SHARE if self._request.stop_early else 1,
        )
        slices = {key: groups_of(report.source.examples, key) for key in report.summary.slices}
        extra = ExtraCalls.following(self._command, plan, MOST_CALLS)
        comparison: Comparison | None
        if base and base.agent and not same_gates:
            sides = BothSides(reference, tally, terms, base.accepted(history))
            comparison, follow_ups = await base.settle(sides, extra, slices), sides.follow_ups
        else:
            reference = reference.after(*base.accepted(history)) if base and reference else reference
            decision = Decision(reference, renamed(tally, same_gates), **terms._asdict())
            comparison = await self._follow_up(decision, extra, same_gates, slices)
            follow_ups = decision.follow_ups and renamed(decision.follow_ups, {v: k for k, v in same_gates.items()})
        history.tallies.save(tally, follow_ups)
        self._next_reference = lambda: reference.after(
            PastRun(tally, follow_ups, comparison.verdict if comparison else None)
        )
        if comparison is None:
            return None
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
            await measure_beside(self._command, plan)
            self._spent[source.run_id] = plan.keep() or 0
        return history.tallies.get(run_id)[0]

    async def _follow_up(
        self, decision: Decision, extra: ExtraCalls, same_gates: dict[str, str], slices: Mapping[str, Groups]
    ) -> Comparison | None:
        """A budget that ends the calls leaves the verdict to those so far."""
        notes, cost = [], None
        try:
            made = await extra.restore()
            while made := made or await extra.make(decision.wanted()):
                decision.add(renamed(made, same_gates))
                made = None
            cost = extra.keep()
        except BudgetSpent as spent:
            self._store.catalog.close(extra.plan.run)
            notes.append(f"The budget ended the follow-up calls. {spent}")
        if comparison := decision.comparison(slices):
            comparison.notes += notes
            if comparison.follow_ups:
                comparison.follow_ups.cost_usd = cost
        return comparison

    def set_baseline(self, report: Report) -> None:
        if self._request.set_baseline == "pin":
            self._store.baselines.pin(report)
        elif self._request.set_baseline == "accept":
            history_of(self._command.project, self._store, report).acceptances.accept(report)

    def find_baseline(self, eval_id: str, run_id: str) -> Report | None:
        """A run that a comparison names. One that was read from a file need not be in the store."""
        named = self._named
        return named if named and named.run_id == run_id else self._store.catalog.summarized(eval_id, run_id)

    def write_baseline(self, report: Report) -> dict[str, str]:
        """A run that is worse than its reference does not replace it."""
        if not (path := self._request.write_baseline):
            return {}
        if report.comparison and report.comparison.fails:
            logger.warning("%s was not written, since this run did not pass the comparison.", path)
            return {}
        history = history_of(self._command.project, self._store, report)
        continued = None if self._base else self._next_reference
        written = write_baseline(Path(path), report, continued() if continued else history.reference_of(report))
        return {"baseline": path} if written else {}
