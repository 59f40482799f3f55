"""The API's description."""

from fastapi import APIRouter, Request
from fastapi.openapi.utils import get_openapi

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.studio.api import routes
from vf_eval_pipeline.studio.api.documents import ProblemDocument
from vf_eval_pipeline.studio.dependencies import WorkspaceDep, needs
from vf_eval_pipeline.studio.problems import PROBLEM_TYPE
from vf_eval_pipeline.studio.settings import READ

router = APIRouter()

_SCHEMAS = "#/components/schemas/"
_PROBLEMS = {
    "400": "The request is wrong.",
    "401": "The token is missing or not valid.",
    "403": "The token lacks the capability, or the host or origin is refused.",
    "404": "There is no such project, eval, branch or run.",
    "409": "The request conflicts with the files or the run as they are now.",
    "413": "The body is too large.",
    "429": "Too many runs are waiting.",
    "502": "Dagster did not answer, or refused.",
    "503": "The store or a file cannot be read or written.",
}


@router.get("/openapi.json", dependencies=[needs(READ)])
def describe_api(request: Request, workspace: WorkspaceDep) -> Wire:
    document = get_openapi(title="vf-eval eval API", version=request.app.version, routes=routes.router.routes)
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]  # A wrong request gets a problem, with 400.
    problem = ProblemDocument.model_json_schema(ref_template=_SCHEMAS + "{model}")
    schemas |= problem.pop("$defs") | {"ProblemDocument": problem}
    content = {PROBLEM_TYPE: {"schema": {"$ref": f"{_SCHEMAS}ProblemDocument"}}}
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        operation["description"] += f" Requires {operation['x-capability']}."
        operation["responses"].pop("422", None)
        operation["responses"] |= {code: {"description": text, "content": content} for code, text in _PROBLEMS.items()}
        for parameter in operation["parameters"]:
            if parameter["name"] == "project_reference":
                parameter["schema"]["enum"] = [workspace.reference]
    bearer = {"type": "http", "scheme": "bearer", "description": "Studio's token, an API key or a JWT."}
    document["components"]["securitySchemes"] = {"bearerAuth": bearer}
    return document | {"security": [{"bearerAuth": []}]}
