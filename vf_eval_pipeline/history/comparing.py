"""Comparisons that make no call, and what the store can add to any comparison."""

from collections.abc import Sequence

from vf_eval_pipeline.analysis.slices import groups_of
from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import FORMAT_1_FILE, Run
from vf_eval_pipeline.fingerprint.dependencies import differences
from vf_eval_pipeline.history.line import Checkout
from vf_eval_pipeline.history.reference import History, changed_gates
from vf_eval_pipeline.history.tallies import renamed, tally_of
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.regression.baseline import compare_reports, mostly_errors, require_comparable
from vf_eval_pipeline.regression.comparison import Comparison, Rule
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.deltas import Tolerances
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.records import TARGET


def history_of(project: Project, store: Store, report: Report) -> History:
    if report.run:
        return History.of(project, store, report.run, report.run.metrics)
    return History(project, store, report.eval_id, None, Checkout.of(report.metadata.get("provenance", {})))


def require_usable(baseline: Report, run: Run | Report, rule: Rule) -> None:
    require_comparable(baseline, run.eval_id, run.target_kind, run.target, rule)
    if rule == "adaptive" and mostly_errors(baseline):
        raise EvalError(f"Most calls of the baseline {baseline.run_id} ended in errors. Choose another.")


def compare_stored(
    project: Project,
    store: Store,
    current: Report,
    baseline: Report | None,
    *,
    rule: Rule = "adaptive",
    tolerances: Tolerances | None = None,
    by: Sequence[str] = (),
) -> Comparison | None:
    """A run against another, or with None against its history. Follow-up calls that were made for it count."""
    if baseline:
        require_usable(baseline, current, rule)
    if baseline and (rule != "adaptive" or not current.summary.statistics):
        return compare_reports(current, baseline, tolerances or Tolerances(), rule, by)
    history = history_of(project, store, current)
    tally, follow_ups = history.tallies.get(current.run_id) if current.run else (tally_of(current), None)
    chosen = baseline or history.pinned()
    reference = history.reference_of(chosen) if chosen else history.reference(current.run_id)
    same_gates = changed_gates(reference, tally.measures)
    decision = Decision(reference, renamed(tally, same_gates), tolerances=tolerances, max_follow_ups=0)
    if follow_ups:
        decision.add(renamed(follow_ups, same_gates))
    comparison = decision.comparison({key: groups_of(current.source.examples, key) for key in by})
    if baseline and comparison is None:
        raise EvalError(f"The baseline {baseline.run_id} measured too little to be compared with. Choose another.")
    return comparison and explained(comparison, history, current, chosen)


def explained(comparison: Comparison, history: History, current: Report, chosen: Report | None) -> Comparison:
    """Adds which runs and commits it was compared with, and what has changed since the newest."""
    store, with_runs = history.store, comparison.compared_with
    comparison.eval_id = current.eval_id
    if current.metadata.get("selection") and comparison.dataset_change:
        comparison.dataset_change.removed = []  # They were only left out.
    before = store.catalog.summarized(current.eval_id, comparison.baseline_run_id) or chosen
    if with_runs:
        checkouts = [past.checkout for past in map(history.past, with_runs.run_ids) if past]
        checkouts = checkouts or ([Checkout.of(before.metadata.get("provenance", {}))] if before else [])
        with_runs.commits = [checkout.sha for checkout in checkouts if checkout.sha]
        with_runs.branch = checkouts[-1].branch if checkouts else None
    if before:
        comparison.changes = _changes(store, before, current)
    return comparison


def _changes(store: Store, old: Report, new: Report) -> list[str]:
    pairs = {"target": (old.target, new.target), "model": (old.model, new.model)}
    found = [
        f"the {name}, from {was or 'not set'} to {now or 'not set'}" for name, (was, now) in pairs.items() if was != now
    ]
    if old.run and new.run:
        then, today = (store.rows(run).used().get(TARGET) for run in (old.run, new.run))
        if then and today and all(kind != FORMAT_1_FILE for kind, _ in then.entries):
            found += differences(then.entries, today.entries)
        if old.run.metrics and old.run.metrics != new.run.metrics:
            found.append("the metrics")
    if old.dataset and new.dataset and old.dataset.hash != new.dataset.hash:
        found.append("the dataset")
    return found
