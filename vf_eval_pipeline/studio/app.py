"""The web application: the eval API and Studio's pages behind one guard."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.secrets import remember_environment
from vf_eval_pipeline.core.version import VERSION
from vf_eval_pipeline.studio import pages
from vf_eval_pipeline.studio.access import Access
from vf_eval_pipeline.studio.api import openapi, routes
from vf_eval_pipeline.studio.api.runs.runs import Runs
from vf_eval_pipeline.studio.dependencies import needs
from vf_eval_pipeline.studio.guard import Guard
from vf_eval_pipeline.studio.problems import error_response
from vf_eval_pipeline.studio.settings import READ
from vf_eval_pipeline.studio.workspace import Workspace


def create_app(project: str | os.PathLike[str] | None = None, *, token: str, hosts: Sequence[str] = ()) -> FastAPI:
    """`token` has every capability. `hosts` are names to answer to, beside loopback's and the settings'."""
    remember_environment(os.environ)
    workspace = Workspace(project)
    runs = Runs(workspace)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        runs.close()

    app = FastAPI(title="vf-eval", version=VERSION, openapi_url=None, lifespan=lifespan, redirect_slashes=False)
    app.state.workspace, app.state.runs = workspace, runs
    app.include_router(routes.router)
    app.include_router(openapi.router)
    access = Access(workspace.root, token)
    app.add_middleware(Guard, access=access, hosts=[*hosts, *workspace.settings.allowed_hosts])
    for kind in (EvalError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, error_response)
    app.include_router(pages.router, dependencies=[needs(READ)], include_in_schema=False)
    return app
