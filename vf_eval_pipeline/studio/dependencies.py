"""What routes ask FastAPI for."""

from typing import Annotated, Any

from fastapi import Depends, Request

from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.studio.access import Caller
from vf_eval_pipeline.studio.api.runs.runs import Runs
from vf_eval_pipeline.studio.problems import Problem
from vf_eval_pipeline.studio.settings import READ, RUN, WRITE, Capability
from vf_eval_pipeline.studio.workspace import Workspace

_MAY = {READ: "read this project", WRITE: "change evals", RUN: "start or stop runs"}


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller  # No request gets past the guard without one.
    return caller


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


CallerDep = Annotated[Caller, Depends(_caller)]
WorkspaceDep = Annotated[Workspace, Depends(_workspace)]


async def _project(workspace: WorkspaceDep) -> Project:
    return workspace.project


def _store(workspace: WorkspaceDep) -> Store:
    return workspace.store()


async def _runs(request: Request) -> Runs:
    runs: Runs = request.app.state.runs
    return runs


RunsDep = Annotated[Runs, Depends(_runs)]
ProjectDep = Annotated[Project, Depends(_project)]
StoreDep = Annotated[Store, Depends(_store)]


def needs(capability: Capability) -> Any:
    """For `dependencies=[needs(WRITE)]`."""

    async def check(caller: CallerDep) -> None:
        if not caller.can(capability):
            raise Problem(403, "FORBIDDEN", f"Your key may not {_MAY[capability]}. That takes one with {capability}.")

    return Depends(check)
