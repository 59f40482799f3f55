"""Which run is the baseline: one that is named, the pinned one, or the latest whole run that was no regression."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from vf_eval_pipeline.analysis.baseline import Comparer, Comparison, mostly_errors
from vf_eval_pipeline.analysis.deltas import Tolerances
from vf_eval_pipeline.analysis.flakiness import Evidence, alike
from vf_eval_pipeline.core.errors import NotFoundError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.engine.request import names_a_file
from vf_eval_pipeline.reports.reading import read_report
from vf_eval_pipeline.store import Store

_HISTORY = 8  # Earlier runs that are searched for signs of flakiness.
_UNJUDGED = 10  # Runs that were never compared are compared when they might become the baseline; this many at most.


def named(store: Store, name: str, eval_id: str | None = None) -> Report:
    """A report file, or a stored run."""
    return read_report(Path(name)) if names_a_file(name, Path.cwd()) else store.catalog.find(name, eval_id)


def earlier(store: Store, run: Run) -> Iterator[Report]:
    """Whole runs of the same eval, target and model that began before this one, newest first."""
    for run_id in store.catalog.paths(run.eval_id):
        report = store.catalog.summarized(run.eval_id, run_id) if run_id < run.run_id else None
        if (
            report
            and report.run
            and report.run.counts
            and not report.run.assembled
            and (report.target, report.model) == (run.target, run.model)
        ):
            yield report


def standing(store: Store, run_id: str) -> Comparison | None:
    """What the adaptive rule said of the run."""
    return store.comparisons.get(run_id)


def pinned(store: Store, run: Run) -> Report | None:
    pin = store.baselines.get(run.eval_id, run.variant)
    if not (pin and pin.pinned):
        return None
    if report := store.catalog.summarized(run.eval_id, pin.run_id):
        return report
    raise NotFoundError(f"The pinned baseline {pin.run_id} is no longer in the store. Pin another run.")


def automatic(store: Store, run: Run) -> Report | None:
    if report := pinned(store, run):
        return None if report.run_id == run.run_id else report
    pin = store.baselines.get(run.eval_id, run.variant)
    accepted = store.catalog.summarized(run.eval_id, pin.run_id) if pin and pin.run_id < run.run_id else None
    baseline = accepted if accepted and accepted.target == run.target else None
    unjudged: list[Report] = []
    for report in earlier(store, run):
        if accepted and report.run_id <= accepted.run_id:
            break
        verdict = standing(store, report.run_id)
        if mostly_errors(report):
            continue
        if verdict and verdict.verdict != "regression":
            baseline = report
            break
        if verdict is None and len(unjudged) < _UNJUDGED:
            unjudged.append(report)
        elif verdict is None:
            baseline = report
            break
    for report in reversed(unjudged):
        if baseline is None or not judged(store, report, baseline).regressed:
            baseline = report
    return baseline


def adaptive(
    store: Store, current: Report, baseline: Report, tolerances: Tolerances, by: tuple[str, ...] = ()
) -> Comparer:
    """The adaptive rule, with what the store knows of the eval's flakiness."""
    history = list(islice(earlier(store, current.run), _HISTORY)) if current.run else []
    verdicts = (standing(store, report.run_id) for report in history if alike(report, current))
    shown = next((v.current_run_id for v in verdicts if v and v.flaky_by == "rerun"), None)
    known = Evidence("history", f"a re-run showed that for {shown}") if shown else None
    calls = [report for report in history if report.run and report.run.origin == "fresh"]
    return Comparer(current, baseline, tolerances, "adaptive", by, calls, known)


def judged(store: Store, current: Report, baseline: Report) -> Comparison:
    """Gives a run its standing, without a call to the target."""
    comparison = adaptive(store, current, baseline, Tolerances()).comparison()
    store.comparisons.add("auto", current, baseline, comparison.to_wire())
    return comparison
