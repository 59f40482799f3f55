"""What a verdict cost, in words: the target's calls, the judges and the follow-up calls."""

from collections.abc import Iterator, Sequence

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.reports import changes, facts


def lines(report: Report) -> list[tuple[str, str]]:
    """Labelled lines. A run that took over stored outputs says so, since it did not pay for those."""
    about = dict(facts.details(report))
    found = {
        "Target": f"{count(report.summary.records, 'call')}, {about.get('Usage', 'usage not measured')}",
        "Outputs": about.get("Outputs"),
        "Judges": about.get("Judges"),
        "Follow-ups": report.comparison and dict(changes.details(report.comparison)).get("Follow-ups"),
    }
    return [(label, text) for label, text in found.items() if text]


def total(reports: Sequence[Report], *, whole: bool = True) -> str:
    """The sum in dollars. It is a lower bound if a part is not measured, or if the reports are not the `whole`."""
    amounts = [amount for report in reports for amount in _amounts(report)]
    if not (known := [amount for amount in amounts if amount is not None]):
        return "not measured"
    usages = [usage for report in reports for usage in (report.summary.usage, report.summary.judge_usage) if usage]
    notes = " (estimated)" * any(usage.cost is None and usage.spent_usd is not None for usage in usages)
    notes += ", counting outputs that earlier runs paid for" * any(r.run and r.run.sources for r in reports)
    return f"{'' if whole and len(known) == len(amounts) else 'at least '}{facts.money(sum(known))}{notes}"


def _amounts(report: Report) -> Iterator[float | None]:
    """None for each part that is not measured."""
    summary = report.summary
    yield summary.usage.spent_usd
    if min((summary.usage_coverage or {}).values(), default=summary.records) < summary.records:
        yield None
    if summary.judge_usage:
        yield summary.judge_usage.spent_usd
    if report.comparison and report.comparison.follow_ups:
        yield report.comparison.follow_ups.cost_usd
