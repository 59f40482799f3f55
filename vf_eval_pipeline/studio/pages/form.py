"""The form for a new eval, and for one that exists. Its script fills it from the eval API."""

from fastapi import APIRouter
from starlette.responses import Response

from vf_eval_pipeline.studio.dependencies import needs
from vf_eval_pipeline.studio.editing.evals import full_id
from vf_eval_pipeline.studio.editing.specs import FILE_KINDS
from vf_eval_pipeline.studio.pages.rendering import Render
from vf_eval_pipeline.studio.settings import WRITE

router = APIRouter()


@router.get("/new", dependencies=[needs(WRITE)])
def new(render: Render) -> Response:
    return render("form", eval_id="", formats=FILE_KINDS)


@router.get("/edit/{eval_id:path}")
def edit(eval_id: str, render: Render) -> Response:
    return render("form", eval_id=full_id(eval_id), formats=FILE_KINDS)
