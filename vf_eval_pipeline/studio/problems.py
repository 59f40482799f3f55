"""Errors as responses: a problem document for programs, and a page for people."""

from collections.abc import Mapping
from html import escape
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, StoreError, describe
from vf_eval_pipeline.core.jsonio import encode, well_formed

PROBLEM_TYPE = "application/problem+json"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>{title} · Studio</title>
<body style="font:16px/1.5 system-ui,sans-serif;max-width:38rem;margin:15vh auto;padding:0 1rem">
<h1>{title}</h1><p style="white-space:pre-wrap">{detail}</p><p><a href="/">Go to Studio</a></p></body></html>"""


class Problem(EvalError):
    """A refusal that has an HTTP status of its own. `more` becomes further members of the problem document."""

    def __init__(self, status: int, code: str, message: str, **more: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.more = status, code, more


def error_response(request: Request, error: Exception) -> Response:
    problem = _as_problem(error)
    title, detail = HTTPStatus(problem.status).phrase, describe(problem)
    headers = dict(getattr(error, "headers", None) or {})
    if problem.status == 401:
        title, headers["WWW-Authenticate"] = "Sign in first", "Bearer"
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(_PAGE.format(title=title, detail=escape(well_formed(detail))), problem.status, headers)
    document = {
        "type": f"urn:vf-eval:problem:{problem.code.lower().replace('_', '-')}",
        "title": title,
        "status": problem.status,
        "detail": detail,
        "error": problem.code,
        "message": detail,
    }
    return Response(encode(document | problem.more), problem.status, headers, PROBLEM_TYPE)


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case RequestValidationError():
            return Problem(400, "INVALID_REQUEST", " ".join(map(_fault, error.errors()[:5])))
        case HTTPException():
            return Problem(error.status_code, HTTPStatus(error.status_code).name, error.detail)
        case NotFoundError():
            return Problem(404, error.code, str(error))
        case StoreError():
            return Problem(503, "STORE_UNAVAILABLE", str(error))
        case EvalError():
            return Problem(400, "INVALID_REQUEST", str(error))
    return Problem(500, "INTERNAL_ERROR", "Studio failed on this request. Its terminal shows the cause.")


def _fault(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not JSON: {fault['ctx']['error']}, at character {fault['loc'][-1]}."
    if isinstance(fault.get("input"), bytes):
        return "Send the body as JSON, with the header Content-Type: application/json."
    where = ".".join(map(str, fault["loc"][1:] or fault["loc"]))
    return f"{where:.200}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
