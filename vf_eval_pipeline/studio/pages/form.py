"""The form for a new eval, and for one that exists. Its script fills it from the eval API."""

from fastapi import APIRouter
from starlette.responses import Response

from vf_eval_pipeline.studio.editing.evals import full_id
from vf_eval_pipeline.studio.pages.rendering import Render

router = APIRouter()


@router.get("/new")
def new(render: Render) -> Response:
    return render("form", eval_id="")


@router.get("/edit/{eval_id:path}")
def edit(eval_id: str, render: Render) -> Response:
    return render("form", eval_id=full_id(eval_id))
