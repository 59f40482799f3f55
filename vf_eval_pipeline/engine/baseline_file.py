"""`--baseline` and `--write-baseline` as a file, or as a folder with a file for each eval."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from vf_eval_pipeline.core.errors import EvalError, UsageError
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.engine.request import AUTO, Request
from vf_eval_pipeline.regression.reference import Reference
from vf_eval_pipeline.reports.reading import read_report
from vf_eval_pipeline.reports.wire import report_document, write_json

logger = logging.getLogger(__name__)


def with_files(request: Request, eval_id: str, *, suite: bool = False) -> Request:
    """Puts the eval's own file in the place of each folder. An eval that has none yet is held against its history."""
    baseline, written = request.baseline, request.write_baseline

    def is_folder(name: str) -> bool:
        path = Path(name)
        if suite and (path.is_file() or path.suffix == ".json" or not path.is_absolute()):
            raise UsageError(f"{name} can be the baseline of one eval. Name that eval, or give a folder for the suite.")
        return suite or ((name.endswith(os.sep) or path.is_dir()) and not (path / "summary.json").exists())

    def file_in(folder: str) -> Path:
        return Path(folder) / f"{safe_name(eval_id)}.json"

    if baseline and baseline != AUTO and is_folder(baseline):
        if not (any(Path(baseline).glob("*.json")) or (written and Path(written) == Path(baseline))):
            raise UsageError(f"There are no baselines in {baseline}. Save them with --write-baseline.")
        baseline = str(file_in(baseline)) if file_in(baseline).exists() else AUTO
    written = str(file_in(written)) if written and is_folder(written) else written
    return request.but(baseline=baseline, write_baseline=written)


def write_baseline(path: Path, report: Report, reference: Reference) -> bool:
    """Whether the file now stands for this run. It carries each example's record."""
    old, unchanged, filtered = None, False, bool(report.metadata.get("selection"))
    with suppress(EvalError):  # A file that cannot be read is replaced.
        old = read_report(path)
        if old.history:
            unchanged = _said(old, Reference.from_wire(old.history)) == _said(report, reference)
    if old and filtered and not old.metadata.get("selection"):
        logger.warning("%s was not written, since it has a whole run and this one is filtered.", path)
        return False
    if not unchanged:
        write_json(path, {**report_document(report), "history": reference.to_wire()})
    if flaw := "failed" if report.problems else "is filtered" if filtered else None:
        logger.warning("Warning: the run that was saved as the baseline, in %s, %s.", path, flaw)
    return True


def _said(report: Report, reference: Reference) -> list[object]:
    """All that a baseline says, but for its ids, times, usage and outputs."""
    results = [
        (name, case, [(r.key or r.name, r.severity, r.passed, r.score) for r in results])
        for name, case, results in report.source.results()
    ]
    measures = {measure.identity for measure in reference.measures}
    return [report.eval_id, report.target, report.model, measures, list(report.outcomes()), results]
