"""The pages' style sheet and scripts."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.responses import Response

from vf_eval_pipeline.reports.templating import TEMPLATES

router = APIRouter()

_STATIC = Path(__file__).with_name("static")
_SCRIPTS = ("studio.js", "form.js", "fields.js", "boxes.js")
_FILES = {
    "studio.css": ("text/css", [TEMPLATES / "report.css", _STATIC / "studio.css", _STATIC / "form.css"]),
    **{name: ("text/javascript", [_STATIC / name]) for name in _SCRIPTS},
}


@cache
def _content(name: str) -> bytes:
    return b"".join(path.read_bytes() for path in _FILES[name][1])


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_content(name), media_type=_FILES[name][0])
