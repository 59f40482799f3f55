"""The pages' style sheet and scripts."""

from functools import cache
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from vf_eval_pipeline.reports.templating import TEMPLATES

router = APIRouter()

_STATIC = Path(__file__).with_name("static")
_FILES = {
    "studio.css": ("text/css", [TEMPLATES / "report.css", _STATIC / "studio.css"]),
    "studio.js": ("text/javascript", [_STATIC / "studio.js"]),
    "form.js": ("text/javascript", [_STATIC / "form.js"]),
}


@cache
def _static(name: str) -> bytes:
    return b"".join(path.read_bytes() for path in _FILES[name][1])


@router.get("/static/{name}")
async def static(name: Literal["studio.css", "studio.js", "form.js"]) -> Response:
    return Response(_static(name), media_type=_FILES[name][0])
