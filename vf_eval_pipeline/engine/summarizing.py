"""A measured run as a report."""

from msgspec import structs

from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.errors import IncompleteRunError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.engine.plan import Plan, metrics_of
from vf_eval_pipeline.fingerprint.dependencies import digest_of
from vf_eval_pipeline.store.records import TARGET


def summarized(plan: Plan, summarizer: Summarizer | None = None) -> Report:
    """Reads the scored records, unless `summarizer` has seen them already."""
    run = plan.run
    if summarizer is None:
        summarizer = Summarizer()
        for batch in plan.rows.scored(plan.wanted):
            summarizer.add(batch)
    summary = summarizer.summary()
    if summary.records != plan.records:
        raise IncompleteRunError(f"{run.run_id} has {summary.records:,} of its {plan.records:,} records.")
    run.metrics = metrics_of(plan)
    if run.role != "rescore" and (used := plan.rows.used().get(TARGET)):
        run.fingerprint = structs.replace(run.fingerprint, code=digest_of(used.entries))  # With what its calls read.
    return Report.of(run, iso_now(), summary, plan.rows)
