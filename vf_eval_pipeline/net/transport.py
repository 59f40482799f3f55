"""Connections for httpx, and for httpx2, which the model SDKs use. Every hop of a request is checked here.

They are aiohttp's, because httpx's own pool collapses under concurrency. They belong to the event loop and
not to a client, so a client may be used on any loop and needs no closing.
"""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from ipaddress import ip_address, ip_network
from ssl import SSLContext
from types import ModuleType
from typing import Any
from urllib.request import getproxies, proxy_bypass

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.net.endpoint import check_url, is_loopback, shown

_FIRST_HOP = "vf_eval_first_hop"
# Credentials go by many names, so a redirect to another origin keeps only the headers that are known to hold none.
_HARMLESS = frozenset(
    {"accept", "accept-encoding", "content-encoding", "content-length", "content-type", "host", "user-agent"}
)


class RedirectError(EvalError):
    pass


class Transport:
    """`library` is the module httpx or httpx2."""

    def __init__(self, library: ModuleType) -> None:
        self._library = library

    async def handle_async_request(self, request: Any) -> Any:
        url = request.url
        origin = (url.scheme, url.netloc)
        first = request.extensions.get(_FIRST_HOP)
        if first is None:
            request.extensions = {**request.extensions, _FIRST_HOP: (origin, request.method)}
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.host)):
            check_url(str(url), "The address of a redirect" if first else "The address")
        if first and first[1] != request.method:
            raise RedirectError(
                f"The server redirects to {shown(str(url))} in a way that drops the request's body. "
                "If the service has moved there, use that address."
            )
        if first and first[0] != origin:
            for name in set(request.headers) - _HARMLESS:
                del request.headers[name]
        connections = _by_loop.get(asyncio.get_running_loop()) or await _Connections.open()
        return await connections.to(self._library, proxy_for(url.host, url.port)).handle_async_request(request)

    async def __aenter__(self) -> "Transport":
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def aclose(self) -> None:
        pass


@lru_cache(maxsize=256)
def proxy_for(host: str, port: int | None) -> str | None:
    """The proxy that the environment names for an HTTPS server. Loopback never has one."""
    proxies = getproxies()
    if is_loopback(host) or not (proxy := proxies.get("https") or proxies.get("all")):
        return None
    port = port or 443
    if proxy_bypass(f"{host}:{port}") or any(_covers(entry, host, port) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY is the host's address or network. urllib compares only their spellings."""
    network = entry.strip().removesuffix(f"]:{port}").replace("[", "").removesuffix("]")
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False


@cache
def _tls() -> SSLContext:
    """What the model SDKs trust: SSL_CERT_FILE or SSL_CERT_DIR, or else the operating system's certificates."""
    import httpx2

    return httpx2.create_ssl_context()


class _Connections:
    """One event loop's connections."""

    def __init__(self) -> None:
        self._pools: dict[tuple[ModuleType, str | None], Any] = {}
        self.lifetime = self._until_the_loop_ends()

    @classmethod
    async def open(cls) -> "_Connections":
        connections = _by_loop[asyncio.get_running_loop()] = cls()
        await anext(connections.lifetime)
        return connections

    def to(self, library: ModuleType, proxy: str | None) -> Any:
        if (library, proxy) not in self._pools:
            adapter = import_module("httpx_aiohttp.httpx2" if library.__name__ == "httpx2" else "httpx_aiohttp")
            self._pools[library, proxy] = adapter.AiohttpTransport(
                verify=_tls(), proxy=proxy and library.Proxy(proxy), limits=library.Limits(max_connections=None)
            )
        return self._pools[library, proxy]

    async def _until_the_loop_ends(self) -> AsyncGenerator[None]:
        """`asyncio.run` closes a loop's open generators, which is the only notice that it gives of its end."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            del _by_loop[loop]
            for pool in self._pools.values():
                await pool.aclose()


_by_loop: dict[asyncio.AbstractEventLoop, _Connections] = {}


@atexit.register
def _close_all() -> None:
    async def close(connections: _Connections) -> None:
        await connections.lifetime.aclose()

    for loop, connections in list(_by_loop.items()):
        with suppress(Exception):
            if loop.is_running():
                asyncio.run_coroutine_threadsafe(close(connections), loop).result(timeout=1)
            elif not loop.is_closed():
                loop.run_until_complete(close(connections))
