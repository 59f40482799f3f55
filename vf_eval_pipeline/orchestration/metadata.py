"""What a materialization shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import dagster as dg
from msgspec import UNSET

from vf_eval_pipeline.core.canonical import text_of
from vf_eval_pipeline.core.errors import some_of
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.names import job_name, slug
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import DatasetInfo, Run
from vf_eval_pipeline.core.text import count, preview
from vf_eval_pipeline.engine.evaluation import UNSENT
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.engine.runs import settings_of
from vf_eval_pipeline.orchestration import unofficial
from vf_eval_pipeline.orchestration.location import EvalSpec
from vf_eval_pipeline.orchestration.options import RESOURCE
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.reports import changes, facts, markdown
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.reading import scan
from vf_eval_pipeline.store.records import WHOLE, RunRows
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.store.tables import EXECUTIONS, VERDICTS

Metadata = dict[str, Any]

OWN_MODEL = "(the target's own)"

_NO_BASELINE = "There is no earlier run to compare with."
_FAILURES_SHOWN = 50
_PREVIEW = 400


def known(entries: Metadata) -> Metadata:
    """What was not measured has no entry, so that it is not plotted as zero. Figures are rounded."""
    return {name: _rounded(value) for name, value in entries.items() if value is not None}


def _rounded(value: Any) -> Any:
    return value if not isinstance(value, float) else round(value, 2) if abs(value) > 1 else float(f"{value:.4g}")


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


def of_dataset(info: DatasetInfo) -> Metadata:
    return {"examples": info.examples, "dagster/row_count": info.examples, "source": info.path or info.kind}


def by_partition(spec: EvalSpec, plan: Plan, stage: str, keys: Sequence[str]) -> dict[str, Metadata]:
    """Of `executions` or `scores`. `keys` has the partition of each example."""
    previews = _output_previews(plan.rows, keys, plan.wanted) if spec.partitioning.rule == "example" else {}
    described = (_of_executions if stage == "executions" else _of_scores)(plan.rows, keys, plan.wanted, previews)
    whole = plan.part == WHOLE and plan.run.counts and isinstance(spec.partitioning.rule, int)
    return {key: {"records": 0} for key in spec.partitioning.keys if whole} | described  # A bucket may be empty.


def partition_events(
    instance: dg.DagsterInstance, spec: EvalSpec, plan: Plan, stage: str, described: dict[str, Metadata]
) -> Iterator[dg.AssetMaterialization]:
    shared = of_run(plan.store, plan.run)
    return unofficial.materializations(
        instance,
        spec.key(stage),
        {key: entries | shared for key, entries in described.items()},
        version=plan.run.run_id,
        code_version=spec.code_versions[stage],
        upstream=spec.key("dataset" if stage == "executions" else "executions"),
    )


@dataclass
class _Calls:
    calls: int = 0
    errors: int = 0
    milliseconds: float = 0
    tokens: int | None = None
    cost: float | None = None
    error: str | None = None


def _of_executions(
    rows: RunRows, keys: Sequence[str], wanted: ExampleSet, outputs: dict[str, str]
) -> dict[str, Metadata]:
    tallies: dict[str, _Calls] = {}
    columns = ["position", "completed", "error", "duration_ms", "total_tokens", "cost_usd"]
    for position, completed, error, milliseconds, tokens, cost in scan(rows.files, rows.paths(EXECUTIONS), columns):
        if position in wanted:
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


def _output_previews(rows: RunRows, keys: Sequence[str], wanted: ExampleSet) -> dict[str, str]:
    """The start of each partition's output, where a partition is one example."""
    previews: dict[str, str] = {}
    for position, text in scan(rows.files, rows.paths(EXECUTIONS), ["position", "output_text"]):
        if position in wanted and keys[position] not in previews:
            previews[keys[position]] = preview(text, _PREVIEW)
    return previews


def _of_scores(rows: RunRows, keys: Sequence[str], wanted: ExampleSet, outputs: dict[str, str]) -> dict[str, Metadata]:
    records: dict[str, int] = {}
    failed: dict[str, int] = {}
    reasons: dict[str, str] = {}
    for position, reason, name in scan(rows.files, rows.paths(VERDICTS), ["position", "reason", "example_id"]):
        if position in wanted:
            key = keys[position]
            records[key] = records.get(key, 0) + 1
            if reason is not None:
                failed[key] = failed.get(key, 0) + 1
                if key not in reasons:
                    reasons[key] = preview(reason if name == key else f"{name}: {reason}", _PREVIEW)
    all_failed = some_of(list(failed), 20) if failed else None  # Dagster shows each partition that ran as green.
    return {
        key: known(
            {
                "verdict": "failed" if key in failed else "passed",
                "failure": reasons.get(key),
                "output": outputs.get(key),
                "passed": total - failed.get(key, 0),
                "records": total,
                "pass_rate": 1 - failed.get(key, 0) / total,
                "failed_partitions": all_failed,
            }
        )
        for key, total in records.items()
    }


def of_summary(store: Store, report: Report) -> Metadata:
    run, summary, usage = report.run, report.summary, report.summary.usage
    assert run is not None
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
    # Dagster draws one line for each name, so a model that was chosen gets lines of its own.
    numbers |= {f"{name} ({report.model})": value for name, value in numbers.items() if report.model}
    numbers |= {name: getattr(summary, name) for name in ("records", "passed", "failed", "errors")}
    problems = [problem for problem in report.problems if problem != UNSENT]  # That is for `exports` to show.
    return known(
        {
            "result": f"{_caveat(run)}{'failed' if problems else 'passed'}: {facts.headline(summary)}",
            "why": preview(" ".join(problems), _PREVIEW) or None,
            "failures": dg.MetadataValue.table(failures) if failures else None,
            "run_the_failed_again": dg.MetadataValue.url(_launchpad(run)) if failures and run.counts else None,
            **(numbers if run.counts else {}),
            "report": dg.MetadataValue.md(markdown.render(report)),
            "assembled": run.assembled,
            "filtered": run.filtered,
            "launched_by": run.launched_by,
            **of_run(store, run),
        }
    )


def _caveat(run: Run) -> str:
    what = f"A trial of {run.variant}" if run.counts else f"Only a part ({run.selection})"
    return "" if run.is_the_evals_own else f"{what}, which sets no check; "


def _launchpad(run: Run) -> str:
    """The eval's Launchpad, filled in to call the run's failed examples again."""
    options = {"only_failed": True, "accept_code_change": False, **settings_of(run).given}
    config = urlencode({"config": dumps({"resources": {RESOURCE: {"config": options}}})}, safe='{}":,')
    return f"/guess/{job_name(slug(run.eval_id))}/playground/setup?{config}"


def of_comparison(store: Store, report: Report, compared: Comparison | None) -> Metadata:
    run = report.run
    assert run is not None
    if compared is None or not run.counts:
        said = changes.headline(compared) if compared else _NO_BASELINE
        return {"verdict": _caveat(run) + said, **of_run(store, run)}
    entries = {
        "verdict": compared.verdict,
        "why": preview(" ".join(compared.reasons[:3]), _PREVIEW) or None,
        "comparison": dg.MetadataValue.md(changes.section(compared)),
        "pass_rate_delta": float(compared.pass_rate_delta),
        "p_value": compared.paired.p_value,
        "newly_failing": len(compared.new_failed_examples),
        "fixed": len(compared.fixed_examples),
        "rule": f"{compared.rule} ({compared.rule_reason})",
        "baseline_run_id": compared.baseline_run_id,
    }
    return known(entries) | of_run(store, run)


def last_counted(store: Store, eval_id: str, *, compared: bool = False) -> Report | None:
    for report in store.catalog.history(eval_id):
        if report.run and report.run.is_the_evals_own:
            report.comparison = report.comparison or store.comparisons.get(report.run_id)
            if report.comparison or not compared:
                return report
    return None


def checks(store: Store, shown: Report, stage: str) -> list[dg.AssetCheckResult]:
    """Dagster greys out a check that a run leaves out. So a run that does not count repeats the last that did."""
    counts = shown.run and shown.run.is_the_evals_own
    if (report := shown if counts else last_counted(store, shown.eval_id, compared=stage == "comparison")) is None:
        return []
    summary, compared = report.summary, report.comparison
    if stage == "summary":
        problems = [problem for problem in report.gate_problems if problem in report.problems]
        results = {
            "complete": (True, [f"{count(summary.records, 'record')}, and none is missing."]),
            "gates": (not problems, problems or [facts.headline(summary)]),
        }
    else:
        said = [changes.headline(compared) + ".", *compared.reasons[:3]] if compared else [_NO_BASELINE]
        results = {"no_regression": (not (compared and compared.fails), said)}
    about = known({"pass_rate": float(summary.pass_rate), "failed": summary.failed, "run_id": report.run_id})
    return [
        dg.AssetCheckResult(passed=ok, check_name=name, description=markdown.text(" ".join(said), 1000), metadata=about)
        for name, (ok, said) in results.items()
    ]


def of_exports(store: Store, report: Report, paths: dict[str, str]) -> Metadata:
    assert report.run is not None
    entries: Metadata = {name: dg.MetadataValue.path(path) for name, path in paths.items()}
    for export in report.exports:
        url = export.receipt and export.receipt.url
        outcome = "sent" if export.ok else f"failed: {export.error}"
        entries[f"export {export.exporter_id}"] = dg.MetadataValue.url(url) if url else outcome
    return entries | of_run(store, report.run)


def verdict_events(instance: dg.DagsterInstance, spec: EvalSpec, store: Store, report: Report) -> Iterator[Any]:
    """`summary` and `comparison` with their checks, for a run that was made outside the eval's job."""
    shown = {"summary": ("scores", of_summary(store, report))}
    if report.comparison or (report.run and report.run.launched_by == "dagster"):
        shown["comparison"] = ("summary", of_comparison(store, report, report.comparison))
    for stage, (upstream, entries) in shown.items():
        key = spec.key(stage)
        yield from unofficial.materializations(
            instance, key, {None: entries}, version=report.run_id, upstream=spec.key(upstream)
        )
        yield from (unofficial.check_event(key, check) for check in checks(store, report, stage))
