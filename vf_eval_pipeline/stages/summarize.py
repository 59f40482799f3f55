"""Summarize: close the run with one row in `runs`. From then on it never changes."""

from vf_eval_pipeline.analysis.agreement import judge_agreement, labels_of
from vf_eval_pipeline.analysis.slices import groups_of, slices_of
from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.errors import IncompleteRunError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.stages.launch import Launch


def check_metadata_keys(launch: Launch) -> None:
    """Finds a misspelt `by` or `agreement` before the first paid call."""
    for key in launch.options.by:
        groups_of(launch.rows.examples, key)
    if launch.options.agreement:
        labels_of(launch.rows.examples, launch.options.agreement)


def summarize(launch: Launch, summarizer: Summarizer | None = None) -> Report:
    """Reads the scored records, unless `summarizer` has seen them already."""
    if summarizer is None:
        summarizer = Summarizer()
        for batch in launch.rows.scored(launch.wanted):
            summarizer.add(batch)
    summary = summarizer.summary()
    if summary.records != launch.records:
        raise IncompleteRunError(f"{launch.run.run_id} has {summary.records:,} of its {launch.records:,} records.")
    report = Report.of(launch.run, iso_now(), summary, launch.rows)
    summary.slices = {key: slices_of(launch.rows, key) for key in launch.options.by}
    if launch.options.agreement:
        summary.agreement = judge_agreement(report, labels=launch.options.agreement)
    launch.store.catalog.summarize(report)
    return report
