"""A report as MLflow's params, tags and metrics."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.summary import Classification
from vf_eval_pipeline.core.usage import WIRE_NAMES
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.sending import ScoreNames, digest

EXPORT_ID = "veryfront.export_id"

Figures = Iterator[tuple[str, float | None]]


def _texts(values: dict[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value not in (None, "")}


def params(report: Report, context: ExportContext) -> dict[str, str]:
    identity = {
        "eval_id": report.eval_id,
        "run_id": report.run_id,
        "target": report.target,
        "target_kind": report.target_kind,
    }
    paths = {"source_path": context.source_path, "report_path": context.report_path, "model": report.model}
    return _texts({**{f"framework_{key}": value for key, value in identity.items()}, **paths})


def tags(report: Report, context: ExportContext) -> dict[str, str]:
    own = {
        "framework": "veryfront",
        "definition_id": report.eval_id,
        "target": report.target,
        "target_kind": report.target_kind,
        "run_id": report.run_id,
        "status": "failed" if report.summary.failed else "passed",
        "model": report.model,
        "tags": ",".join(context.tags),
        **{
            key: getattr(context, key)
            for key in ("source_path", "report_path", "environment", "branch", "commit_sha", "run_url")
        },
    }
    trace = context.trace or {}
    return _texts(
        {
            **{f"eval.{key}": value for key, value in own.items()},
            "veryfront.summary.passed": report.summary.passed,
            "veryfront.summary.failed": report.summary.failed,
            "trace.id": trace.get("traceId"),
            "trace.span_id": trace.get("spanId"),
        }
    )


def _key(name: str) -> str:
    """MLflow takes only a few characters in a key, and 250 of them."""
    return re.sub("[^a-z0-9]+", "_", name.lower().replace("&", "and")).strip("_")[:60] or "unnamed"


def _keys(labels: Iterable[str]) -> dict[str, str]:
    spelt = {label: _key(label) for label in labels}
    uses = Counter(spelt.values())
    return {label: key if uses[key] == 1 else f"{key}_{digest(3, label)}" for label, key in spelt.items()}


def metrics(report: Report) -> dict[str, float]:
    return {key: float(value) for key, value in _figures(report) if value is not None}


def _figures(report: Report) -> Figures:
    summary = report.summary
    for name in ("pass_rate", "records", "passed", "failed", "errors", "skipped_results"):
        yield f"veryfront_{name}", getattr(summary, name)
    yield "veryfront_gate_failures", summary.gate_failure_count
    yield "veryfront_failed_examples", len(summary.failed_examples)
    yield "veryfront_flaky_examples", summary.flakes.flaky
    for name in ("total", "min", "max", "mean", "p50", "p95"):
        yield f"duration_ms_{name}", getattr(summary.duration, f"{name}_ms")
    for name in ("total", "mean", "p95"):
        yield f"duration_seconds_{name}", getattr(summary.duration, f"{name}_ms") / 1000
    yield from ((name, value) for name in WIRE_NAMES if isinstance(value := getattr(summary.usage, name), int | float))
    names = ScoreNames(summary.metrics, _key)
    classified = [row for row in summary.metrics if row.classification]
    for row in summary.metrics:
        figures = {"passed": row.passed, "failed": row.failed, "skipped": row.skipped, "score_mean": row.mean_score}
        for name, value in {"pass_rate": row.pass_rate if row.measured else None, **figures}.items():
            yield f"veryfront_metric.{names(row)}.{name}", value
        for name, value in _classification(row.classification) if row.classification else ():
            yield f"classification.{names(row)}.{name}", value
            if len(classified) == 1:
                yield name, value


def _classification(found: Classification) -> Figures:
    for name in ("accuracy", "macro_precision", "macro_recall", "macro_f1", "confidence_mean"):
        yield name, getattr(found, name)
    yield "evaluated_count", found.evaluated
    yield "correct_count", found.correct
    yield "failure_count", found.evaluated - found.correct
    keys = _keys({*found.confusion, *(label for row in found.confusion.values() for label in row)})
    for expected, row in found.confusion.items():
        correct, total = row.get(expected, 0), sum(row.values())
        for name, value in (("accuracy", correct / total), ("correct", correct), ("total", total)):
            yield f"category.{keys[expected]}.{name}", value
        yield from ((f"confusion.{keys[expected]}.{keys[predicted]}", number) for predicted, number in row.items())
