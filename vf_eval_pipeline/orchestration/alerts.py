"""What an alert says. It holds counts, metric names and example ids: never an input, an output or an error's text."""

from html import escape

import dagster as dg
import msgspec

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.orchestration.tags import CULPRIT_TAG
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.reports import changes, facts
from vf_eval_pipeline.reports.culprit import Culprit

_IDS, _REASONS = 50, 8
_TOLD = ("Newly failing", "Compared with", "Changed since", "Next")


def _alert(kind: str, subject: str, lines: list[str], url: str, /, **fields: object) -> Wire:
    """Slack shows `text`, in which it reads &, < and > as markup. Other receivers take the fields."""
    text = escape("\n".join(filter(None, lines)), quote=False)
    link = f"<{escape(url, quote=False)}|Open in Dagster>"
    return {"id": f"{kind}/{subject}", "kind": kind, "text": f"{text}\n{link}", "url": url, **fields}


def _of_run(report: Report) -> Wire:
    summary = report.summary
    return {
        "evalId": report.eval_id,
        "runId": report.run_id,
        "model": report.model,
        "commit": report.metadata.get("provenance", {}).get("git", {}).get("sha"),
        "records": summary.records,
        "passed": summary.passed,
        "errors": summary.errors,
        "passRate": summary.pass_rate,
    }


def _title(report: Report) -> str:
    return report.eval_id + (f" on {report.model}" if report.model else "")


def regression(url: str, report: Report, comparison: Comparison) -> Wire:
    newly = comparison.new_failed_examples
    worse = [row.name for row in comparison.metric_deltas if row.regressed and row.current_pass_rate is not None]
    worse += [row.name for row in comparison.budget_deltas if row.regressed]
    lines = [
        f"Regression in {_title(report)}: {facts.headline(report.summary)}",
        *comparison.reasons[:_REASONS],
        *(f"{label}: {text}" for label, text in changes.details(comparison) if label in _TOLD),
    ]
    return _alert(
        "regression",
        report.run_id,
        lines,
        url,
        **_of_run(report),
        baselineRunId=comparison.baseline_run_id,
        rule=comparison.rule,
        reasons=comparison.reasons[:_REASONS],
        passRateDelta=comparison.pass_rate_delta,
        paired=comparison.paired.to_wire(),
        newFailedCount=len(newly),
        newFailedExamples=newly[:_IDS],
        regressedMetrics=list(dict.fromkeys(worse)),
    )


def invalid(url: str, report: Report) -> Wire:
    lines = [f"The nightly run of {_title(report)} is invalid: it cannot tell whether the agent got worse."]
    lines += report.comparison.reasons[:_REASONS] if report.comparison else []
    return _alert("invalid", report.run_id, lines, url, **_of_run(report))


def crash(ui: str, run: dg.DagsterRun) -> Wire:
    lines = [f"The nightly job {run.job_name} failed. Re-executing it keeps the calls that finished."]
    return _alert("crash", run.run_id, lines, f"{ui}/runs/{run.run_id}", job=run.job_name, dagsterRunId=run.run_id)


def culprit(ui: str, run: dg.DagsterRun) -> Wire:
    url = f"{ui}/runs/{run.run_id}"
    if not (run.is_success and CULPRIT_TAG in run.tags):
        lines = ["Bisecting a regression did not finish. Re-executing it keeps the calls that finished."]
        return _alert("bisect", run.run_id, lines, url, commit=None, dagsterRunId=run.run_id)
    found = msgspec.json.decode(run.tags[CULPRIT_TAG], type=Culprit)
    lines = [f"The regression in {found.eval_id}: {found.headline}"]
    return _alert("bisect", run.run_id, lines, url, **found.document(), dagsterRunId=run.run_id)
