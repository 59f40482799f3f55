"""A run's stored verdict as the results of tests. One of them fails exactly when the run does."""

from collections.abc import Collection
from itertools import chain
from typing import Literal, NamedTuple

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.reports import changes, failures
from vf_eval_pipeline.reports.blame import Blame
from vf_eval_pipeline.reports.suite import SuiteEntry


class Shown(NamedTuple):
    status: Literal["passed", "failed", "tolerated", "skipped", "error"]
    reason: str = ""


def results(entry: SuiteEntry, example_ids: Collection[str]) -> tuple[dict[str, Shown], Shown | None]:
    """The result of each of these examples, and that of one more test if they do not explain the verdict."""
    report = entry.report
    if report is None:
        unjudged = Shown("skipped", f"{entry.eval_id} has no verdict.")
        return dict.fromkeys(example_ids, unjudged), Shown("error", mask("\n".join(entry.problems)))
    blame = Blame(report)
    found = _examples(report, blame)
    shown = {name: found.get(name, Shown("skipped", "The run left it out.")) for name in example_ids}
    failing = {name for name, result in shown.items() if result.status == "failed"}
    problems, comparison = blame.other_problems if failing else report.problems, report.comparison
    if comparison and comparison.verdict == "regression" and failing & blame.by_comparison:
        problems = [problem for problem in problems if problem != changes.problem(comparison)]
    return shown, Shown("failed", mask("\n".join(problems))) if problems else None


def _examples(report: Report, blame: Blame) -> dict[str, Shown]:
    outcomes = {outcome.example_id: outcome for outcome in report.outcomes()}
    shown = dict.fromkeys(outcomes, Shown("passed"))
    new = set(report.new_failures)
    broken = {row.example_id: row.record for row in report.comparison.broken} if report.comparison else {}
    others = ((record, None) for batch in report.source.batches(failed_only=True) for record in batch)
    for record, before in chain(failures.pairs(report, report.new_failures), others):
        name, outcome = record.example_id, outcomes[record.example_id]
        if shown[name].status != "passed":  # An example shows its first failed record.
            continue
        why = preview(failures.masked(record.reason or "", 1200), 300)
        why += f" ({outcome.records - outcome.passed} of {outcome.records} calls failed)" * (outcome.records > 1)
        if name in blame:
            history = [f"It broke: {broken[name]}."] if name in broken else []
            evidence = failures.evidence(record, before, ("Before", "Now") if name in new else None)
            shown[name] = Shown("failed", "\n".join([why, *history, "", evidence]))
        else:
            shown[name] = Shown("tolerated", f"{blame.excuse(name)}. {why}")
    return shown
