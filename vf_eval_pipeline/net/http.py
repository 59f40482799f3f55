"""HTTP requests under the transport rule, with one layer of retries.

client = async_client(base_url, setting="LANGFUSE_HOST", headers={...})
reply = send_sync(client, "POST", "/scores", json=scores, resend=True).json()
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, cast

import aiohttp
import httpx

from vf_eval_pipeline.core.errors import describe
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.core.version import VERSION
from vf_eval_pipeline.net.endpoint import check_url
from vf_eval_pipeline.net.faults import HttpError
from vf_eval_pipeline.net.replies import broken, refusal
from vf_eval_pipeline.net.retry import DEADLINE_S, USUAL, Patience, retrying
from vf_eval_pipeline.net.transport import Transport

__all__ = ["HttpError", "async_client", "send", "send_sync", "stream"]

MAX_REPLY_BYTES = 256 * MIB
_CONNECT_S = 10


def async_client(
    base_url: str | None = None,
    *,
    setting: str = "The URL",
    headers: Mapping[str, str] | None = None,
    auth: tuple[str, str] | None = None,
    timeout_s: float | None = 60,
) -> httpx.AsyncClient:
    """Works on any event loop and needs no closing. `timeout_s` is the longest silence of the server.

    `setting` names `base_url` in an error. The password and credential headers are masked from now on.
    """
    if base_url is not None:
        check_url(base_url, setting)
    if auth:
        headers = {**(headers or {}), "authorization": _basic(auth)}
        remember(auth[1])
    for name, value in (headers or {}).items():
        if any(word in name.lower() for word in ("auth", "key", "token", "secret", "cookie")):
            remember(value.rpartition(" ")[2])
    return httpx.AsyncClient(
        base_url=base_url or "",
        headers={"user-agent": f"vf-eval-pipeline/{VERSION}", **(headers or {})},
        timeout=httpx.Timeout(timeout_s, connect=_CONNECT_S),
        transport=cast(httpx.AsyncBaseTransport, Transport(httpx)),
        follow_redirects=True,
        max_redirects=5,
        trust_env=False,
    )


def _basic(auth: tuple[str, str]) -> str:
    return next(httpx.BasicAuth(*auth).auth_flow(httpx.Request("GET", "/"))).headers["authorization"]


async def send(
    client: httpx.AsyncClient,
    method: str,
    url: str,
    *,
    resend: bool,
    deadline_s: float = DEADLINE_S,
    patience: Patience = USUAL,
    **options: Any,
) -> httpx.Response:
    """The whole reply, or an HttpError for any status but 2xx. `options` are httpx's: json, content, params, headers.

    `resend` says that the request does no harm if the server gets it twice. `deadline_s` bounds all tries together,
    and `patience` sets their number.
    """
    request = _request(client, method, url, options)
    ends = asyncio.get_running_loop().time() + deadline_s

    async def attempt() -> httpx.Response:
        with _translated(request):
            async with asyncio.timeout_at(ends):
                return await _whole(await _open(client, request))

    return await retrying(attempt, resend=resend, deadline_s=deadline_s, patience=patience)


def send_sync(
    client: httpx.AsyncClient, method: str, url: str, *, resend: bool, deadline_s: float = DEADLINE_S, **options: Any
) -> httpx.Response:
    """`send`, for code that is not async."""
    return run_sync(send(client, method, url, resend=resend, deadline_s=deadline_s, **options))


@asynccontextmanager
async def stream(
    client: httpx.AsyncClient, method: str, url: str, *, resend: bool, **options: Any
) -> AsyncIterator[httpx.Response]:
    """Like `send`, with the body still to read. Once a reply has begun, nothing is sent again."""
    request = _request(client, method, url, options)
    response = await retrying(lambda: _open(client, request), resend=resend)
    try:
        with _translated(request):
            yield response
    finally:
        await response.aclose()


def _request(client: httpx.AsyncClient, method: str, url: str, options: dict[str, Any]) -> httpx.Request:
    if "json" in options:
        options["content"] = encode(options.pop("json"))
        options["headers"] = httpx.Headers(options.get("headers"))
        options["headers"].setdefault("content-type", "application/json")
    try:
        return client.build_request(method, url, **options)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise HttpError(f"The request cannot be made: {describe(error)}", sent=False) from None


async def _open(client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
    with _translated(request):
        response = await client.send(request, stream=True)
        if not response.is_success:
            raise await refusal(request, response)
        return response


async def _whole(response: httpx.Response) -> httpx.Response:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                message = f"The reply of {response.url.host} is over {MAX_REPLY_BYTES // MIB} MiB. Ask for less."
                raise HttpError(message, status=response.status_code)
    finally:
        await response.aclose()
    response.headers.pop("content-encoding", None)
    return httpx.Response(response.status_code, headers=response.headers, content=bytes(body), request=response.request)


@contextmanager
def _translated(request: httpx.Request) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, aiohttp.ClientError, TimeoutError) as error:
        raise broken(request, error) from error
