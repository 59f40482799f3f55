"""What every request passes before it reaches a route: its host, its origin, its token and its size."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vf_eval_pipeline.core.jsonio import nested_deeper_than
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.studio.access import Access, Caller, unauthorized
from vf_eval_pipeline.studio.problems import Problem, error_response
from vf_eval_pipeline.studio.sign_in import SIGN_IN, SIGN_OUT, return_address, sign_in_page

MAX_BODY_BYTES = 2 * MIB
MAX_BODY_NESTING = 50  # Values become Python source, whose parser has a limit of its own.

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[^:]*)(?::(\d{1,5}))?", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, hosts: Iterable[str]) -> None:
        self._app, self._access = app, access
        self._hosts = {*LOOPBACK, *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, answer = Request(scope, receive), self._app
        try:
            cookie = f"vf_eval_studio_{self._port(request)}"
            _check_origin(request)
            if scope["path"] == SIGN_IN and request.method == "POST":
                fields = dict(parse_qsl((await _body(request)).decode(errors="replace")))
                answer = self._sign_in(request, cookie, fields.get("token", "").strip())
            elif scope["path"] == SIGN_IN:
                answer = sign_in_page(request)
            elif scope["path"] == SIGN_OUT and request.method == "POST":
                self._access.close_session(request.cookies.get(cookie))
                answer = RedirectResponse(SIGN_IN, 303)
            elif request.method == "GET" and "token" in request.query_params:
                answer = self._sign_in(request, cookie, request.query_params["token"])
            else:
                request.state.caller = self._caller(request, cookie)
                receive = _replaying(await _body(request), receive)
        except Problem as problem:
            answer = error_response(request, problem)
        except ClientDisconnect:
            return None
        return await answer(scope, receive, send_with_headers)

    def _port(self, request: Request) -> str:
        """Refuses an unknown host, which is what a site sends after pointing its own name at this machine."""
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not host or host[1] not in self._hosts:
            advice = "Use 127.0.0.1, or add the name to allowed-hosts in [tool.vf-eval.studio]."
            raise Problem(403, "UNKNOWN_HOST", f"Studio does not answer to this host name. {advice}")
        return host[2] or ""

    def _caller(self, request: Request, cookie: str) -> Caller:
        if "authorization" not in request.headers:
            return self._access.by_session(request.cookies.get(cookie))
        scheme, _, token = request.headers["authorization"].partition(" ")
        if scheme.lower() != "bearer":
            raise unauthorized("The Authorization header holds no bearer token.")
        return self._access.by_token(token.strip())

    def _sign_in(self, request: Request, cookie: str, token: str) -> Response:
        session = self._access.open_session(token)
        self._access.close_session(request.cookies.get(cookie))
        response = RedirectResponse(return_address(request), 303)
        response.set_cookie(
            cookie, session, httponly=True, samesite="strict", secure=request.scope["scheme"] == "https"
        )
        return response


def _check_origin(request: Request) -> None:
    """Another page may link to Studio and do nothing else. To a cookie, other ports of this host are the same site."""
    headers = request.headers
    host = headers["host"].lower()
    own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    own_page = headers.get("sec-fetch-site") in (None, "none", "same-origin")
    link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    if not (own_origin and (own_page or link)):
        raise Problem(403, "FOREIGN_ORIGIN", "Studio does not answer requests from other sites' pages.")


async def _body(request: Request) -> bytes:
    too_large = Problem(
        413,
        "BODY_TOO_LARGE",
        f"The body is over the limit of {MAX_BODY_BYTES // MIB} MiB. Put a large dataset in a file, and send its path.",
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    if b"\0" in body:  # The JSON parser would take it for UTF-16, whose nesting is not counted below.
        raise Problem(400, "INVALID_REQUEST", "The body is not JSON in UTF-8.")
    if nested_deeper_than(body.decode("latin-1"), MAX_BODY_NESTING):
        raise Problem(400, "BODY_TOO_DEEP", f"The body is nested deeper than the limit of {MAX_BODY_NESTING} levels.")
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
