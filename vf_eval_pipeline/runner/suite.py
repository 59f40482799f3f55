"""Every eval of a project, one after another. One that fails or breaks does not stop the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, NotFoundError
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.project.discovery import LoadFailure
from vf_eval_pipeline.reports.suite import SuiteEntry, child_folder, suite_document, write_suite
from vf_eval_pipeline.runner.evaluate import Evaluated, Request, evaluate
from vf_eval_pipeline.stages.export import ExportPlan
from vf_eval_pipeline.stages.files import ReportFiles
from vf_eval_pipeline.stages.launch import Progress
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.targets.resolve import label_of

_CHILD = re.compile(r"(evalrun_\d{8}_\d{9}_[0-9a-f]{16})_\d{3,}")


@dataclass
class SuiteResult:
    entries: list[SuiteEntry]
    document: Wire
    artifacts: dict[str, str]


def suite_of(run_id: str) -> str | None:
    """The suite that a run was part of."""
    match = _CHILD.fullmatch(run_id)
    return match[1] if match else None


async def run_suite(
    request: Request, progress: Progress, on_done: Callable[[SuiteEntry, Evaluated | None], None] = lambda *_: None
) -> SuiteResult:
    """With `request.run.run_id` of an earlier suite, its finished evals are kept and the others go on."""
    found = request.project.discover()
    items: list[EvalDefinition | LoadFailure] = [*found.evals, *found.failures]
    items.sort(key=lambda item: item.eval_id)
    if not items:
        raise NotFoundError(request.project.no_evals())
    suite_id, started_at = request.run.run_id or new_run_id(), iso_now()
    folder = request.report_dir or request.project.report_dir(suite_id)
    ExportPlan(request.export, request.project, request.store, quiet=True)
    ReportFiles(folder, junit=request.junit).check()
    begun = _children(request.store, suite_id) if request.run.run_id else {}
    entries = []
    for number, item in enumerate(items, 1):
        evaluated = None
        if isinstance(item, LoadFailure):
            entry = SuiteEntry(item.eval_id, item.path, None, [item.message])
        else:
            run_id = begun.get(item.eval_id, f"{suite_id}_{number:03}")
            # An eval added since the suite began may find its number taken.
            taken = item.eval_id not in begun and run_id in begun.values()
            options = replace(request.run, run_id=new_run_id() if taken else run_id)
            child = replace(request, run=options, report_dir=folder / child_folder(number, item.eval_id), junit=None)
            entry, evaluated = await _run_child(item, child, progress)
        entries.append(entry)
        on_done(entry, evaluated)
    document = suite_document(suite_id, started_at, iso_now(), entries)
    return SuiteResult(entries, document, write_suite(folder, document, entries, request.junit))


async def _run_child(
    definition: EvalDefinition, request: Request, progress: Progress
) -> tuple[SuiteEntry, Evaluated | None]:
    identity = (definition.eval_id, definition.title, label_of(definition))
    try:
        evaluated = await evaluate(definition, request, progress)
    except EvalError as error:
        return SuiteEntry(*identity, [str(error)]), None
    return SuiteEntry(*identity, evaluated.problems, evaluated.report, evaluated.artifacts), evaluated


def _children(store: Store, suite_id: str) -> dict[str, str]:
    """The run that each eval has under the suite, by the eval's id."""
    done = [store.report(run_id) for run_id in store.catalog.paths() if suite_of(run_id) == suite_id]
    pending = [run for run in store.catalog.all_pending() if suite_of(run.run_id) == suite_id]
    return {report.eval_id: report.run_id for report in done} | {run.eval_id: run.run_id for run in pending}
