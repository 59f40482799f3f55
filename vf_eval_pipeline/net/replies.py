"""Failed requests of httpx and httpx2, as HttpErrors that hold no secret."""

from typing import Any

from vf_eval_pipeline.core.errors import describe
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.net.endpoint import shown
from vf_eval_pipeline.net.faults import HttpError, retry_after, unreachable

_READ_BYTES = 64 * 1024
_BODY_CHARACTERS = 2000


async def refusal(request: Any, response: Any) -> HttpError:
    """Reads the start of a reply that is no success, and closes it."""
    start = b""
    try:
        async for chunk in response.aiter_bytes():
            start += chunk
            if len(start) >= _READ_BYTES:
                break
    except Exception:  # The status says enough.
        pass
    finally:
        await response.aclose()
    # Masked before it is cut, or half a key would be left.
    body = mask(start.decode(errors="replace"))[:_BODY_CHARACTERS]
    status = response.status_code
    message = f"{_name(request)} answered {status}{': ' if body.strip() else ''}{preview(body, 400)}"
    return HttpError(message, status=status, body=body, retry_after=retry_after(response.headers))


def broken(request: Any, error: BaseException) -> HttpError:
    """For a request that got no reply, or only part of one."""
    if unreachable(error):
        return HttpError(f"{_name(request)} could not connect ({describe(error)})", sent=False)
    if isinstance(error, TimeoutError) or "Timeout" in type(error).__name__:
        return HttpError(f"{_name(request)} timed out")
    return HttpError(f"{_name(request)} broke off ({describe(error)})")


def _name(request: Any) -> str:
    return f"{request.method} {shown(str(request.url).partition('?')[0])}"
