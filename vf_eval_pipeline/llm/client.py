"""The HTTP client that model SDKs are given. Retries happen here, a request at a time, so no tool runs twice."""

from collections.abc import Awaitable, Callable
from functools import cache

import aiohttp
import httpx2

from vf_eval_pipeline.core.errors import StopRun
from vf_eval_pipeline.net.faults import HttpError
from vf_eval_pipeline.net.replies import broken, refusal
from vf_eval_pipeline.net.retry import TRANSIENT, retrying
from vf_eval_pipeline.net.transport import Transport

# No example causes these. A 400 or a 403 may be about one example, so the pool judges those by their number.
_ADVICE = {
    401: "Check the provider's API key.",
    402: "Check the account's credit.",
    404: "Check the model's name and the base URL.",
    429: "The rate limit did not lift. Wait, or lower --concurrency or requests_per_minute.",
}
_NO_CREDIT = "insufficient_quota"  # OpenAI sends it as a 429, though waiting does not help.


class _Retrying(httpx2.AsyncBaseTransport):
    def __init__(self, send: Callable[[httpx2.Request], Awaitable[httpx2.Response]]) -> None:
        self._send = send

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await retrying(lambda: self._attempt(request), resend=True)
        except HttpError as error:
            if error.status in _ADVICE:
                raise StopRun(f"{error}\n{_ADVICE[error.status]}") from None
            if not error.sent:
                raise StopRun(f"{error}\nCheck the base URL, and that the server is up.") from None
            raise

    async def _attempt(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await self._send(request)
        except (httpx2.HTTPError, aiohttp.ClientError, TimeoutError) as error:
            raise broken(request, error) from error
        if response.status_code not in TRANSIENT and response.status_code not in _ADVICE:
            return response
        refused = await refusal(request, response)
        if _NO_CREDIT in refused.body:
            refused.status = 402
        raise refused


def _client(send: Callable[[httpx2.Request], Awaitable[httpx2.Response]]) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(600, connect=10)
    return httpx2.AsyncClient(transport=_Retrying(send), timeout=timeout, follow_redirects=True, trust_env=False)


@cache
def http_client() -> httpx2.AsyncClient:
    """Works on any event loop. An SDK that is given it must have its own retries off."""
    return _client(Transport(httpx2).handle_async_request)
