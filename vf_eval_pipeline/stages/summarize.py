"""Summarize: close the run with one row in `runs`. From then on it never changes."""

from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.errors import IncompleteRunError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.stages.launch import Launch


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
    launch.store.catalog.summarize(report)
    return report
