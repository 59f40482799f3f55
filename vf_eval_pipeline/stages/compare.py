"""Compare: hold a summarized run against its baseline."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from hashlib import blake2b
from pathlib import Path
from typing import Literal, get_args

from vf_eval_pipeline.analysis.baseline import Comparer, Comparison, Rule, require_same_eval
from vf_eval_pipeline.analysis.deltas import Tolerances
from vf_eval_pipeline.core.errors import RunStopped, UsageError, suggest
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.stages import baselines
from vf_eval_pipeline.stages.execute import execute
from vf_eval_pipeline.stages.launch import Launch
from vf_eval_pipeline.stages.prepare import Preparation
from vf_eval_pipeline.stages.score import score
from vf_eval_pipeline.stages.summarize import summarize
from vf_eval_pipeline.store import Store

AUTO = "auto"
FailOn = Literal["failure", "regression"]

_MOST_CONFIRMED = 20  # Examples that a confirming re-run pays for.


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    baseline: str | Path | Report | None = None  # A file, a run's id, or AUTO.
    rule: Rule | None = None
    tolerances: Tolerances = field(default_factory=Tolerances)
    fail_on: FailOn = "failure"

    def __post_init__(self) -> None:
        for name, value, known in (("regression rule", self.rule, Rule), ("fail-on choice", self.fail_on, FailOn)):
            if value is not None and value not in get_args(known):
                raise UsageError(f'There is no {name} "{value}". {suggest(value, get_args(known))}')

    @property
    def wanted(self) -> bool:
        return self != CompareOptions()

    @property
    def automatic(self) -> bool:
        return self.baseline in (None, AUTO)


class BaselinePlan:
    """Made before the first paid call. A file is read now, since the run may be about to replace it."""

    def __init__(self, options: CompareOptions, store: Store, eval_id: str) -> None:
        self._options, self._store = options, store
        self._rule = options.rule or ("adaptive" if options.baseline is None else "strict")
        given = None if options.automatic else options.baseline
        self._named = baselines.named(store, given, eval_id) if isinstance(given, str | Path) else given

    def check(self, launch: Launch) -> None:
        run = launch.run
        if self._options.wanted and (baseline := self._named or baselines.pinned(self._store, run)):
            require_same_eval(baseline, run.eval_id, run.target_kind, run.target)

    async def compare(self, report: Report, preparation: Preparation | None = None) -> Comparison | None:
        """None if there is no baseline yet. With a `preparation`, the adaptive rule may call the target again."""
        store, options, run = self._store, self._options, report.run
        baseline = self._named or (baselines.automatic(store, run) if run and options.wanted else None)
        if baseline is None:
            return None
        by = tuple(report.summary.slices)
        if self._rule == "adaptive":
            comparer = baselines.adaptive(store, report, baseline, options.tolerances, by)
        else:
            comparer = Comparer(report, baseline, options.tolerances, self._rule, by)
        rerun = None
        if preparation and (moved := comparer.to_confirm()):
            with suppress(RunStopped):
                rerun = await _confirm(preparation, report, moved[:_MOST_CONFIRMED])
        comparison = comparer.comparison(rerun)
        if run:
            kind: Literal["auto", "baseline"] = "auto" if options.automatic and self._rule == "adaptive" else "baseline"
            store.comparisons.add(kind, report, baseline, comparison.to_wire())
        return comparison


async def _confirm(preparation: Preparation, report: Report, examples: list[str]) -> Report | None:
    """Runs some examples again, as a stored run of its own. None if today's code is not the run's."""
    run, store = report.run, preparation.store
    if run is None or run.origin == "rescore":
        return None
    # Its id follows from the run's, so that it is paid for once, and sorts before it, so that it is never the latest.
    before = datetime.strptime(f"{run.run_id[8:26]}000+0000", "%Y%m%d_%H%M%S%f%z") - timedelta(milliseconds=1)
    run_id = new_run_id(before, blake2b(run.run_id.encode(), digest_size=8).digest())
    if done := store.catalog.summarized(run.eval_id, run_id):
        return done
    options = replace(
        preparation.options,
        run_id=run_id,
        selection=Selection(examples=tuple(examples)),
        repetitions=run.repetitions,
        resume=None,
        reuse=None,
        by=(),
        agreement=None,
    )
    again = replace(preparation, options=options, dataset=run.dataset, partial=False, checks=())
    launch = again.draft("confirmation")
    if launch.run.fingerprint != run.fingerprint:
        return None
    with again.begin(launch).rows.claim():
        await execute(launch)
        await score(launch)
        rerun = summarize(launch)
    store.catalog.close(launch.run)
    preparation.progress.run = run
    return rerun
