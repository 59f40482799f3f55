"""The pages about evals and their runs: each one's address, and what it shows."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import RedirectResponse, Response

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, UsageError, describe
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.history.acceptances import Acceptances
from vf_eval_pipeline.history.comparing import compare_stored
from vf_eval_pipeline.reports.failures import passed_before
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.studio.dependencies import RunsDep, StoreDep, WorkspaceDep
from vf_eval_pipeline.studio.editing.evals import full_id
from vf_eval_pipeline.studio.pages import differences, history, records
from vf_eval_pipeline.studio.pages.paging import PageNumber
from vf_eval_pipeline.studio.pages.rendering import Render, link
from vf_eval_pipeline.targets.resolve import label_of

router = APIRouter()

_NEW_SHOWN, _REPETITIONS_SHOWN = 10, 50


@router.get("/")
def evals(render: Render, workspace: WorkspaceDep, store: StoreDep) -> Response:
    found, latest = workspace.discovery(), history.overview(store, workspace.root)
    rows = [(d.eval_id, d.title, label_of(d), latest.pop(d.eval_id, None)) for d in found.evals]
    gone = [(eval_id, row["name"], row["run"].target, row) for eval_id, row in sorted(latest.items())]
    return render("evals", rows=rows, gone=gone, failures=found.failures)


@router.get("/evals/{eval_id:path}")
def one_eval(eval_id: str, render: Render, workspace: WorkspaceDep, store: StoreDep, page: PageNumber = 1) -> Response:
    eval_id = full_id(eval_id)
    definition = next((d for d in workspace.discovery().evals if d.eval_id == eval_id), None)
    listed = history.runs(store, workspace.root, page, eval_id)
    if not (definition or listed.rows or store.catalog.paths(eval_id)):
        raise NotFoundError(f'There is no eval "{eval_id}".')
    return render(
        "eval",
        eval_id=eval_id,
        definition=definition,
        target=definition and label_of(definition),
        trends=history.trends(store, workspace.root, eval_id),
        page=listed,
    )


@router.get("/runs")
def all_runs(
    render: Render, workspace: WorkspaceDep, store: StoreDep, page: PageNumber = 1, status: history.Status = ""
) -> Response:
    return render("runs", page=history.runs(store, workspace.root, page, status=status), status=status)


def _stored(store: Store, run_id: str) -> tuple[Report, Run]:
    report = store.report(run_id)
    assert report.run is not None
    return report, report.run


@router.get("/runs/{run_id}")
def one_run(
    run_id: str,
    render: Render,
    workspace: WorkspaceDep,
    store: StoreDep,
    runs: RunsDep,
    search: Annotated[records.Search, Query()],
) -> Response:
    try:
        report, run = _stored(store, run_id)
    except NotFoundError:
        job = runs.get(run_id)
        if job["run_id"] != run_id:
            return RedirectResponse(link("runs", job["run_id"]))
        return render("waiting", job=job, run=store.catalog.pending(run_id))
    new, (earlier, children) = report.new_failures, history.relatives(store, workspace.root, run)
    page = records.find(store, run, search, new)
    by_example = {row["example_id"]: row for row in page.rows if row["is_new"] and not search.given}
    newly = dict(islice(by_example.items(), _NEW_SHOWN))
    acceptances = Acceptances(workspace.project, store, run.eval_id).stored(run.variant)
    return render(
        "run",
        report=report,
        job=None if report.decided else runs.get(run.run_id),
        run=store.catalog.pending(run.run_id),
        search=search,
        page=page,
        new=list(newly.values()),
        before=passed_before(report, newly),
        strips=history.strips(store, run, earlier, {row["example_id"] for row in page.rows}),
        previous=earlier[0]["run_id"] if earlier else None,
        children=children,
        accepted=[each for each in acceptances if each.run.run_id == run.run_id],
    )


@router.get("/runs/{run_id}/examples/{position}")
def one_example(
    run_id: str,
    position: int,
    render: Render,
    workspace: WorkspaceDep,
    store: StoreDep,
    opened: Annotated[records.Opened, Query()],
) -> Response:
    report, run = _stored(store, run_id)
    found = records.repetitions(store, run, position)
    name, new = found[0].example_id, report.new_failures
    chosen = opened.repetition or next((record for record in found if not record.passed), found[0]).repetition
    if chosen > len(found):
        raise NotFoundError(f"The run {run.run_id} has no repetition {chosen} of this example.")
    first = (chosen - 1) // _REPETITIONS_SHOWN * _REPETITIONS_SHOWN
    return render(
        "example",
        report=report,
        position=position,
        records=found[first : first + _REPETITIONS_SHOWN],
        repetitions=len(found),
        chosen=chosen,
        search=opened.given,
        is_new=name in new,
        before=passed_before(report, [name] if name in new else []).get(name),
        strip=history.strips(store, run, history.relatives(store, workspace.root, run)[0], [name]).get(name),
        around=records.failures_around(store, run, position, opened, new),
    )


@router.get("/compare")
def compare(
    render: Render,
    workspace: WorkspaceDep,
    store: StoreDep,
    run: Annotated[list[str], Query(default_factory=list)],
    page: PageNumber = 1,
) -> Response:
    if len(set(run)) != 2:
        raise UsageError("Choose two runs to compare.")
    (before, old), (after, new) = sorted((_stored(store, name) for name in set(run)), key=lambda pair: pair[1].run_id)
    if before.eval_id != after.eval_id:
        raise UsageError(f"These are runs of {before.eval_id} and of {after.eval_id}. Choose two of one eval.")
    try:
        comparison, refusal = compare_stored(workspace.project, store, after, before), ""
    except EvalError as error:
        comparison, refusal = None, describe(error)
    return render(
        "compare",
        before=before,
        after=after,
        comparison=comparison,
        refusal=refusal,
        found=differences.between(store, old, new, page),
    )
