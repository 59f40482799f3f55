"""The pages about evals and their runs: each one's address, and what it shows."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from vf_eval_pipeline.core.errors import NotFoundError, UsageError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.regression.deltas import Tolerances, metric_deltas
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.studio.dependencies import RunsDep, StoreDep, WorkspaceDep
from vf_eval_pipeline.studio.editing.evals import full_id
from vf_eval_pipeline.studio.pages import differences, history, records
from vf_eval_pipeline.studio.pages.paging import PageNumber
from vf_eval_pipeline.studio.pages.rendering import Render
from vf_eval_pipeline.targets.resolve import label_of

router = APIRouter()


@router.get("/")
def evals(render: Render, workspace: WorkspaceDep, store: StoreDep) -> Response:
    found, latest = workspace.discovery(), history.overview(store)
    rows = [(d.eval_id, d.title, label_of(d), latest.pop(d.eval_id, None)) for d in found.evals]
    gone = [(eval_id, row["name"], row["target"], row) for eval_id, row in sorted(latest.items())]
    return render("evals", rows=rows, gone=gone, failures=found.failures)


@router.get("/evals/{eval_id:path}")
def one_eval(eval_id: str, render: Render, workspace: WorkspaceDep, store: StoreDep, page: PageNumber = 1) -> Response:
    eval_id = full_id(eval_id)
    definition = next((d for d in workspace.discovery().evals if d.eval_id == eval_id), None)
    listed = history.runs(store, page, eval_id)
    if not (definition or store.catalog.paths(eval_id)):
        raise NotFoundError(f'There is no eval "{eval_id}".')
    return render(
        "eval",
        eval_id=eval_id,
        definition=definition,
        target=definition and label_of(definition),
        trends=history.trends(store, eval_id),
        page=listed,
    )


@router.get("/runs")
def all_runs(
    render: Render, store: StoreDep, page: PageNumber = 1, status: Literal["", "passed", "failed"] = ""
) -> Response:
    return render("runs", page=history.runs(store, page, status=status), status=status)


def _stored(store: Store, run_id: str) -> tuple[Report, Run]:
    report = store.report(run_id)
    assert report.run is not None
    return report, report.run


@router.get("/runs/{run_id}")
def one_run(
    run_id: str, render: Render, store: StoreDep, runs: RunsDep, search: Annotated[records.Search, Query()]
) -> Response:
    try:
        report, run = _stored(store, run_id)
    except NotFoundError:
        return render("waiting", run=runs.get(run_id))
    return render(
        "run",
        report=report,
        search=search,
        page=records.find(store, run, search),
        previous=history.previous(store, report),
        comparison=report.comparison,
    )


@router.get("/runs/{run_id}/examples/{position}")
def one_example(run_id: str, position: int, render: Render, store: StoreDep) -> Response:
    report, run = _stored(store, run_id)
    found = records.repetitions(store, run, position)
    return render("example", report=report, records=found, around=records.failures_around(store, run, position))


@router.get("/compare")
def compare(
    render: Render, store: StoreDep, run: Annotated[list[str], Query(default_factory=list)], page: PageNumber = 1
) -> Response:
    if len(set(run)) != 2:
        raise UsageError("Choose two runs to compare.")
    (before, old), (after, new) = sorted((_stored(store, name) for name in set(run)), key=lambda pair: pair[1].run_id)
    if before.eval_id != after.eval_id:
        raise UsageError(f"These are runs of {before.eval_id} and of {after.eval_id}. Choose two of one eval.")
    return render(
        "compare",
        before=before,
        after=after,
        metrics=metric_deltas(after.summary, before.summary, Tolerances()),
        found=differences.between(store, old, new, page),
    )
