"""The page that stands alone, for signing in and for errors, and the address that signing in leads back to."""

from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import Template
from starlette.requests import Request
from starlette.responses import HTMLResponse

from vf_eval_pipeline.reports.templating import environment

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"


def sign_in_page(request: Request) -> HTMLResponse:
    return HTMLResponse(lone_page(request, "Sign in", "", sign_in=True))


def lone_page(request: Request, title: str, detail: str, *, sign_in: bool) -> str:
    """It holds its own style and shows nothing of the project, since its reader may not be signed in."""
    action = f"{SIGN_IN}?{urlencode({'next': return_address(request)})}" if sign_in else None
    return _template().render(title=title, lines=detail.splitlines(), action=action)


def return_address(request: Request) -> str:
    """The page that was asked for, without any token. It is always on this server."""
    if request.scope["path"] == SIGN_IN:
        address = quote(request.query_params.get("next", ""), safe="/:?=&%+")
    else:
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        address = quote(request.scope["path"], safe="/:") + (query and f"?{query}")
    return "/" + address.lstrip("/")  # Two slashes would name another host.


@cache
def _template() -> Template:
    pages = Path(__file__).with_name("pages")
    return environment(pages / "templates", pages / "static").get_template("lone.html")
