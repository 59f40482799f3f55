"""Errors as responses: a problem document for programs, and a page for people."""

from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, StoreError, describe
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.studio.sign_in import lone_page
from vf_eval_pipeline.studio.validation import explained

PROBLEM_TYPE = "application/problem+json"
_API_ADVICE = "Send it in the header Authorization: Bearer TOKEN."
_NEEDS_ANOTHER_KEY = ("UNAUTHORIZED", "FORBIDDEN")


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
        title, headers["WWW-Authenticate"] = "Sign in", "Bearer"
    if "text/html" in request.headers.get("accept", ""):
        page = lone_page(request, title, detail, sign_in=problem.code in _NEEDS_ANOTHER_KEY)
        return HTMLResponse(page, problem.status, headers)
    if problem.status == 401:
        detail = f"{detail} {_API_ADVICE}"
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
            return Problem(400, "INVALID_REQUEST", explained(error.errors()))
        case HTTPException():
            return Problem(error.status_code, HTTPStatus(error.status_code).name, error.detail)
        case NotFoundError():
            return Problem(404, error.code, str(error))
        case StoreError():
            return Problem(503, "STORE_UNAVAILABLE", str(error))
        case EvalError():
            return Problem(400, "INVALID_REQUEST", str(error))
    return Problem(500, "INTERNAL_ERROR", "Studio failed on this request. Its terminal shows the cause.")
