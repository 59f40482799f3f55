"""Reports as JSON, written a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vf_eval_pipeline.core.jsonio import Wire, encode, encode_lines, plain
from vf_eval_pipeline.core.lazy import LazyList, in_batches
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.summary import Summary
from vf_eval_pipeline.reports.output import output_file


def json_chunks(value: Any, indent: bytes = b"\n") -> Iterator[bytes]:
    """Indented JSON, in which each item of a LazyList takes one line."""
    inner = indent + b"  "
    if isinstance(value, LazyList) and len(value):
        opening = b"["
        for batch in filter(None, value.batches()):
            yield opening + inner + encode_lines(batch)[:-1].replace(b"\n", b"," + inner)
            opening = b","
        yield indent + b"]"
    elif isinstance(value, dict) and value:
        for number, (key, item) in enumerate(value.items()):
            yield (b"," if number else b"{") + inner + encode(key) + b": "
            yield from json_chunks(item, inner)
        yield indent + b"}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for number, item in enumerate(value):
            yield (b"," if number else b"[") + inner
            yield from json_chunks(item, inner)
        yield indent + b"]"
    else:
        yield encode(value)


def write_json(path: Path, document: Any) -> None:
    with output_file(path) as file:
        file.writelines(json_chunks(document))
        file.write(b"\n")


def summary_document(summary: Summary) -> Wire:
    lists = {"gateFailures": summary.gate_failures, "failedExamples": summary.failed_examples}
    return {**plain(summary.totals()), **lists}


def report_document(report: Report) -> Wire:
    """`report.json`, for `json_chunks`."""
    return {**report.header(), "summary": summary_document(report.summary), "records": report.records}


def summary_file_document(report: Report, baseline: Wire | None = None) -> Wire:
    compared = {"baseline": baseline} if baseline else {}
    return {**report.header("eval-summary"), "summary": summary_document(report.summary), **compared}


def short_summary(report: Report) -> Wire:
    totals = plain(report.summary.totals())
    counts = {key: totals[key] for key in ("records", "passed", "failed", "passRate", "metrics")}
    return {"runId": report.run_id, "evalId": report.eval_id, "target": report.target, **counts}


def write_results(path: Path, report: Report) -> None:
    with output_file(path) as file:
        file.writelines(map(encode_lines, in_batches(report.records)))
