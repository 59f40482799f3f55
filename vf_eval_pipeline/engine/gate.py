"""Holds a summarized run against its baseline."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from vf_eval_pipeline.analysis.baseline import Comparer, Comparison, require_same_eval
from vf_eval_pipeline.analysis.deltas import Tolerances
from vf_eval_pipeline.core.errors import RunStopped
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.engine import baselines
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.engine.request import AUTO, Request
from vf_eval_pipeline.engine.scoring import Sink
from vf_eval_pipeline.engine.selection import select
from vf_eval_pipeline.engine.summarizing import summarized
from vf_eval_pipeline.reports.output import check_writable
from vf_eval_pipeline.reports.wire import report_document, write_json
from vf_eval_pipeline.store import Store

logger = logging.getLogger(__name__)

Measure = Callable[[Plan, Sink], Awaitable[None]]
_MOST_CONFIRMED = 20  # Examples that a confirming re-run pays for.


class Gate:
    """Made before the first paid call. A file is read now, since the run may be about to replace it."""

    def __init__(self, request: Request, store: Store, eval_id: str) -> None:
        self._request, self._store = request, store
        self._tolerances = Tolerances(**request.thresholds)  # type: ignore[arg-type]
        name = None if request.baseline == AUTO else request.baseline
        self._named: Report | None = baselines.named(store, name, eval_id) if name else request.baseline_report
        self._rule = request.regression_rule or ("strict" if self._named else "adaptive")
        if request.write_baseline:
            check_writable(Path(request.write_baseline))

    def check(self, run: Run) -> None:
        if self._request.compares and (baseline := self._named or baselines.pinned(self._store, run)):
            require_same_eval(baseline, run.eval_id, run.target_kind, run.target)

    async def compare(self, report: Report, plan: Plan, measure: Measure) -> tuple[Comparison | None, str | None]:
        """The comparison and the name that it is stored under; None if there is no baseline yet."""
        store, by = self._store, tuple(report.summary.slices)
        baseline = self._named or baselines.automatic(store, plan.run)
        if baseline is None:
            return None, None
        if self._rule == "adaptive":
            comparer = baselines.adaptive(store, report, baseline, self._tolerances, by)
        else:
            comparer = Comparer(report, baseline, self._tolerances, self._rule, by)
        rerun = None
        if plan.target and not plan.run.assembled and (moved := comparer.to_confirm()):
            with suppress(RunStopped):
                rerun = await self._confirm(plan, moved[:_MOST_CONFIRMED], measure)
        comparison = comparer.comparison(rerun)
        own = self._named is None and self._rule == "adaptive"
        return comparison, store.comparisons.add("auto" if own else "baseline", report, baseline, comparison.to_wire())

    def find_baseline(self, eval_id: str, run_id: str) -> Report | None:
        """A run that a comparison names. One that was read from a file need not be in the store."""
        named = self._named
        return named if named and named.run_id == run_id else self._store.catalog.summarized(eval_id, run_id)

    async def _confirm(self, plan: Plan, examples: list[str], measure: Measure) -> Report:
        parent, catalog = plan.run, self._store.catalog
        run = structs.replace(parent, run_id=f"{parent.run_id}_follow-up", role="follow-up", origin="confirmation")
        run.parent_run_id, run.suite_id, run.selection = parent.run_id, None, Selection(examples=tuple(examples))
        if done := catalog.summarized(run.eval_id, run.run_id):
            return done
        again = replace(plan, run=run, wanted=select(plan.rows.examples, run), resumed=False, replaces=None)
        again.begin()
        await measure(again, lambda _: None)
        catalog.save(rerun := summarized(again))
        catalog.close(run)
        return rerun

    def write_baseline(self, report: Report) -> dict[str, str]:
        if not (path := self._request.write_baseline):
            return {}
        write_json(Path(path), report_document(report))
        if flaw := "failed" if report.problems else "is filtered" if report.run and report.run.filtered else None:
            logger.warning("Warning: the run that was saved as the baseline, in %s, %s.", path, flaw)
        return {"baseline": path}
