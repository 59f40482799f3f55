"""The routes of the eval API."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Response

from vf_eval_pipeline.core.errors import NotFoundError, UsageError
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.studio.api import documents
from vf_eval_pipeline.studio.api.runs.documents import EvalRun, ReportList, RunList
from vf_eval_pipeline.studio.api.runs.start_run import StartRun
from vf_eval_pipeline.studio.dependencies import CallerDep, RunsDep, WorkspaceDep, needs
from vf_eval_pipeline.studio.editing.bodies import Branch, CreateEval, PreviewEval, UpdateEval
from vf_eval_pipeline.studio.editing.catalogue import metric_kinds, target_entries
from vf_eval_pipeline.studio.editing.document import document_of
from vf_eval_pipeline.studio.editing.evals import Evals, full_id
from vf_eval_pipeline.studio.settings import READ, RUN, WRITE, Capability


async def _known_project(project_reference: str, workspace: WorkspaceDep) -> None:
    if project_reference != workspace.reference:
        raise NotFoundError(f'There is no project "{preview(project_reference)}". This is "{workspace.reference}".')


router = APIRouter(prefix="/projects/{project_reference}", generate_unique_id_function=lambda route: route.name)

EvalId = Annotated[str, Path(description="With or without the prefix eval:.", examples=["eval:capital-cities"])]
InBranch = Annotated[Branch | None, Query()]
_EVAL = "/evals/{eval_id:path}"


F = TypeVar("F", bound=Callable[..., Any])


def _route(method: str, path: str, capability: Capability, model: Any, status: int = 200) -> Callable[[F], F]:
    return router.api_route(
        path,
        methods=[method],
        response_model=model,
        status_code=status,
        dependencies=[needs(capability), Depends(_known_project)],
        openapi_extra={"x-capability": capability},
    )


def _json(document: Any, status: int = 200, location: str | None = None) -> Response:
    """Encoded as the store does it, which has a form for anything that an eval file can hold."""
    return Response(encode(document), status, {"Location": location} if location else None, "application/json")


def _address(*parts: str) -> str:
    return "/".join(["/projects", *(quote(part, safe=":") for part in parts)])


@_route("GET", "/evals", READ, documents.EvalList)
def list_evals(workspace: WorkspaceDep, caller: CallerDep, branch: InBranch = None) -> Response:
    """Every eval, sorted by id, and every file that does not load."""
    found = Evals(workspace, branch).listing()
    listed = [document_of(each, caller.capabilities, listed=True) for each in found.evals]
    errors = [{"id": f.eval_id, "source_path": f.path, "message": f.message} for f in found.failures]
    return _json({"data": listed, "errors": errors})


@_route("POST", "/evals", WRITE, documents.EvalDocument, 201)
def create_eval(body: CreateEval, workspace: WorkspaceDep, caller: CallerDep, branch: InBranch = None) -> Response:
    """Writes an eval file in the project, or commits one to a preview branch."""
    if body.branch and branch and body.branch != branch:
        raise UsageError("The body and the query name different branches. Name the branch once.")
    found = Evals(workspace, body.branch or branch).create(body)
    query = f"?branch={quote(found.branch)}" if found.branch else ""
    location = _address(workspace.reference, "evals", found.eval_id) + query
    return _json(document_of(found, caller.capabilities), 201, location)


@_route("POST", f"{_EVAL}/runs", RUN, EvalRun, 202)
def start_run(eval_id: EvalId, workspace: WorkspaceDep, runs: RunsDep, body: StartRun | None = None) -> Response:
    """Starts a run of the eval as the working tree has it, or with `resume` continues one, and answers at once."""
    run = runs.start(Evals(workspace).get(eval_id).eval_id, body.model_dump(exclude_defaults=True) if body else {})
    return _json(run, 202, _address(workspace.reference, "runs", run["run_id"]))


@_route("GET", f"{_EVAL}/reports", READ, ReportList)
def list_reports(
    eval_id: EvalId,
    workspace: WorkspaceDep,
    runs: RunsDep,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    cursor: Annotated[str | None, Query(description="The next_cursor of the page before.")] = None,
) -> Response:
    """The eval's summarized runs, newest first. They outlast the eval."""
    page = runs.reports(full_id(eval_id), limit, cursor)
    if not (page["data"] or workspace.store().catalog.paths(full_id(eval_id))):
        Evals(workspace).get(eval_id)
    return _json(page)


@_route("GET", _EVAL, READ, documents.EvalDocument)
def get_eval(eval_id: EvalId, workspace: WorkspaceDep, caller: CallerDep, branch: InBranch = None) -> Response:
    """The eval's document, with its source."""
    return _json(document_of(Evals(workspace, branch).get(eval_id), caller.capabilities))


@_route("PATCH", _EVAL, WRITE, documents.EvalDocument)
def update_eval(
    eval_id: EvalId, body: UpdateEval, workspace: WorkspaceDep, caller: CallerDep, branch: InBranch = None
) -> Response:
    """Changes some fields, keeping the file's comments and other code; or replaces its source."""
    return _json(document_of(Evals(workspace, branch).update(eval_id, body), caller.capabilities))


@_route("DELETE", _EVAL, WRITE, None, 204)
def delete_eval(
    eval_id: EvalId, workspace: WorkspaceDep, version: str | None = None, branch: InBranch = None
) -> Response:
    """Removes the eval. Its runs stay, and so does other code in its file: in _NAME.py, if no eval is left."""
    Evals(workspace, branch).delete(eval_id, version)
    return Response(status_code=204)


@_route("POST", "/preview", WRITE, documents.EvalDocument)
def preview_eval(body: PreviewEval, workspace: WorkspaceDep, caller: CallerDep) -> Response:
    """The document and the source of an edit that is not saved yet. It has no id. Nothing is written or run."""
    return _json(document_of(Evals(workspace).preview(body), caller.capabilities))


@_route("GET", "/runs", READ, RunList)
def list_active_runs(runs: RunsDep) -> Response:
    """The runs that were started here and have not ended."""
    return _json({"data": runs.active()})


@_route("GET", "/runs/{run_id}", READ, EvalRun)
def get_run(run_id: str, runs: RunsDep) -> Response:
    """How a run stands, with its report once it has one."""
    return _json(runs.get(run_id))


@_route("POST", "/runs/{run_id}/cancel", RUN, EvalRun, 202)
def cancel_run(run_id: str, runs: RunsDep) -> Response:
    """Stops a run. Its finished calls stay, and it can be resumed."""
    return _json(runs.cancel(run_id), 202)


@_route("GET", "/metrics", READ, documents.MetricList)
def list_metrics() -> Response:
    """The built-in metrics and their options."""
    return _json({"data": metric_kinds()})


@_route("GET", "/targets", READ, documents.TargetList)
def list_targets(workspace: WorkspaceDep) -> Response:
    """The functions under agents/ and tools/ that have @agent or @tool."""
    return _json({"data": target_entries(workspace.root)})
