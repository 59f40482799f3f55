"""What a materialization shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg
from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.text import count, preview
from vf_eval_pipeline.reports import facts, markdown
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.reading import scan
from vf_eval_pipeline.store.records import Mask, RunRows
from vf_eval_pipeline.store.tables import EXECUTIONS, VERDICTS

Metadata = dict[str, Any]

OWN_MODEL = "(the target's own)"

_FAILURES_SHOWN = 50
_PREVIEW = 400


def known(entries: Metadata) -> Metadata:
    """What was not measured has no entry, so that it is not plotted as zero."""
    return {name: value for name, value in entries.items() if value is not None}


def origin(store: Store, provenance: Metadata, dataset_hash: str | None) -> Metadata:
    git = provenance.get("git", {})
    return known(
        {
            "dataset_hash": dataset_hash,
            "git_sha": git.get("sha"),
            "git_branch": git.get("branch"),
            "git_dirty": git.get("dirty"),
            "store": dg.MetadataValue.path(store.path),
        }
    )


def of_run(store: Store, run: Run) -> Metadata:
    model = run.model or OWN_MODEL
    return {"run_id": run.run_id, "model": model, **origin(store, run.provenance, run.dataset.hash)}


@dataclass
class _Calls:
    calls: int = 0
    errors: int = 0
    milliseconds: float = 0
    tokens: int | None = None
    cost: float | None = None
    error: str | None = None


def of_executions(rows: RunRows, keys: Sequence[str], wanted: Mask, outputs: dict[str, str]) -> dict[str, Metadata]:
    """By partition."""
    tallies: dict[str, _Calls] = {}
    columns = ["position", "completed", "error", "duration_ms", "total_tokens", "cost_usd"]
    for position, completed, error, milliseconds, tokens, cost in scan(rows.files, rows.paths(EXECUTIONS), columns):
        if wanted[position]:
            tally = tallies.get(keys[position]) or tallies.setdefault(keys[position], _Calls())
            tally.calls += 1
            tally.milliseconds += milliseconds
            if error is not None or not completed:
                tally.errors += 1
                tally.error = tally.error or (error and preview(error, _PREVIEW))
            if tokens is not None:
                tally.tokens = (tally.tokens or 0) + tokens
            if cost is not None:
                tally.cost = (tally.cost or 0) + cost
    return {
        key: known(
            {
                "output": outputs.get(key),
                "error": tally.error,
                "calls": tally.calls,
                "errors": tally.errors,
                "mean_ms": tally.milliseconds / tally.calls,
                "total_tokens": tally.tokens,
                "cost_usd": tally.cost,
            }
        )
        for key, tally in tallies.items()
    }


def output_previews(rows: RunRows, keys: Sequence[str], wanted: Mask) -> dict[str, str]:
    """The start of each partition's output, where a partition is one example."""
    previews: dict[str, str] = {}
    outputs = rows.ordered(EXECUTIONS, "repetition", "output_text")
    for position, key in enumerate(keys):
        if wanted[position] and (calls := outputs.take(position, position + 1)):
            previews[key] = preview(calls[0][2], _PREVIEW)
    return previews


def of_scores(rows: RunRows, keys: Sequence[str], wanted: Mask, outputs: dict[str, str]) -> dict[str, Metadata]:
    """By partition."""
    records: dict[str, int] = {}
    failed: dict[str, int] = {}
    reasons: dict[str, str] = {}
    for position, reason, name in scan(rows.files, rows.paths(VERDICTS), ["position", "reason", "example_id"]):
        if wanted[position]:
            key = keys[position]
            records[key] = records.get(key, 0) + 1
            if reason is not None:
                failed[key] = failed.get(key, 0) + 1
                if key not in reasons:
                    reasons[key] = preview(reason if name == key else f"{name}: {reason}", _PREVIEW)
    return {
        key: known(
            {
                "verdict": "failed" if key in failed else "passed",
                "failure": reasons.get(key),
                "output": outputs.get(key),
                "passed": total - failed.get(key, 0),
                "records": total,
                "pass_rate": 1 - failed.get(key, 0) / total,
            }
        )
        for key, total in records.items()
    }


def of_summary(store: Store, report: Report) -> Metadata:
    assert report.run is not None
    summary, usage = report.summary, report.summary.usage
    failures = [
        dg.TableRecord(
            {
                "record": record.id,
                "why": preview(record.reason or "", 200),
                "output": preview(record.text, 200),
                "reference": "" if record.reference is UNSET else preview(text_of(record.reference), 200),
            }
        )
        for record in report.failed_records(_FAILURES_SHOWN)
    ]
    numbers = {
        "pass_rate": float(summary.pass_rate),
        "p95_ms": float(summary.duration.p95_ms),
        "total_tokens": usage.tokens and int(usage.tokens),
        "cost_usd": usage.cost and float(usage.cost),
        "estimated_cost_usd": usage.estimated_cost_usd and float(usage.estimated_cost_usd),
    }
    return known(
        {
            "result": f"{report.status}: {facts.headline(summary)}",
            **numbers,
            # Dagster draws one line for each name, so a model that was chosen gets lines of its own.
            **({f"{name} ({report.model})": value for name, value in numbers.items()} if report.model else {}),
            "records": summary.records,
            "passed": summary.passed,
            "failed": summary.failed,
            "errors": summary.errors,
            "report": dg.MetadataValue.md(markdown.render(report)),
            "failures": dg.MetadataValue.table(failures) if failures else None,
            "assembled": report.run.assembled,
            "filtered": report.run.filtered,
            "launched_by": report.run.launched_by,
            **of_run(store, report.run),
        }
    )


def summary_checks(report: Report) -> list[dg.AssetCheckResult]:
    summary = report.summary
    complete = f"{count(summary.records, 'record')}, all with one fingerprint."
    gates = " ".join(map(markdown.text, report.problems)) or facts.headline(summary)
    numbers: Metadata = {"pass_rate": float(summary.pass_rate), "failed": summary.failed, "run_id": report.run_id}
    return [
        dg.AssetCheckResult(passed=True, check_name="complete", description=complete),
        dg.AssetCheckResult(passed=report.passed, check_name="gates", description=gates, metadata=numbers),
    ]
