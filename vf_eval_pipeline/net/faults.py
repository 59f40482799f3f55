"""What a failed request says about the next one, whichever library raised it."""

import math
import time
from collections.abc import Iterator, Mapping

from vf_eval_pipeline.core.errors import EvalError, StopRun


class HttpError(EvalError):
    """A request failed. `status` is None when no reply came; `sent` is false when no server can have acted on it."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        body: str = "",
        retry_after: float | None = None,
        sent: bool = True,
    ) -> None:
        super().__init__(message)
        self.status, self.body, self.retry_after, self.sent = status, body, retry_after, sent


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and then what it was raised from."""
    for _ in range(16):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def ours(error: BaseException) -> BaseException:
    """SDKs wrap what our HTTP client raises in an error that says less."""
    return next((cause for cause in causes(error) if isinstance(cause, StopRun | HttpError)), error)


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error of ours, a model SDK, httpx, requests, aiohttp or urllib."""
    for cause in causes(error):
        for holder in (cause, getattr(cause, "response", None)):
            for name in ("status_code", "status"):
                if isinstance(status := getattr(holder, name, None), int) and 400 <= status <= 599:
                    return status
    return None


def unreachable(error: BaseException) -> bool:
    """Whether no connection was made, so that nothing was sent."""
    for cause in causes(error):
        if isinstance(cause, HttpError):
            return cause.status is None and not cause.sent
        if _NO_CONNECTION.intersection(kind.__name__ for kind in type(cause).__mro__):
            return True
    return False


# By name, so that no HTTP library need be imported. httpx's ConnectError is missing on purpose: on the aiohttp
# transport it also stands for a connection that broke after the request was sent.
_NO_CONNECTION = frozenset({"ConnectionRefusedError", "gaierror", "ClientConnectorError", "ConnectionTimeoutError"})


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if text := headers.get(name):
            try:
                seconds = float(text) * unit
            except ValueError:
                seconds = _seconds_until(text)
            if math.isfinite(seconds):
                return max(seconds, 0)
    return None


def _seconds_until(date: str) -> float:
    from email.utils import mktime_tz, parsedate_tz

    try:
        return mktime_tz(parts) - time.time() if (parts := parsedate_tz(date)) else math.nan
    except (ValueError, OverflowError):
        return math.nan
