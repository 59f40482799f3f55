"""The one layer of retries."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple, TypeVar

from vf_eval_pipeline.core.call import current_clock, off_the_clock
from vf_eval_pipeline.net.faults import HttpError
from vf_eval_pipeline.net.throttle import Throttle, current_throttle

T = TypeVar("T")

DEADLINE_S = 120.0
_TRIES_WHEN_LIMITED = 8  # The waits between them span a minute, the usual window of a rate limit.
_LONGEST_WAIT_S = 30.0
TRANSIENT = frozenset({408, 429, 500, 502, 503, 504, 529})


class Patience(NamedTuple):
    tries: int = 4
    first_wait_s: float = 0.5


USUAL = Patience()


async def retrying(
    attempt: Callable[[], Awaitable[T]], *, resend: bool, deadline_s: float = DEADLINE_S, patience: Patience = USUAL
) -> T:
    """Repeats `attempt` while it raises an HttpError that may pass, and no try would start past the deadline.

    Without `resend`, that is only a 429 or a failure to connect: then the server has done nothing.
    """
    throttle = current_throttle.get() or Throttle()
    spent = 0.0
    for tries in count(1):
        await _enter(throttle)
        started = time.monotonic()
        try:
            value = await attempt()
        except HttpError as error:
            if error.status == 429:
                throttle.refused(started)
            wait = _wait_after(error, tries, resend, patience)
            if wait is None or (spent := spent + time.monotonic() - started + wait) > deadline_s:
                raise
        else:
            throttle.accepted()
            return value
        finally:
            throttle.leave()
        with off_the_clock():
            await asyncio.sleep(wait)
    raise AssertionError("unreachable")


def _wait_after(error: HttpError, tries: int, resend: bool, patience: Patience) -> float | None:
    limited = error.status == 429
    transient = error.status is None or error.status in TRANSIENT
    if not (limited or not error.sent or (resend and transient)):
        return None
    if tries >= (_TRIES_WHEN_LIMITED if limited else patience.tries):
        return None
    backoff = min(patience.first_wait_s * 2.0 ** (tries - 1), _LONGEST_WAIT_S) * random.uniform(0.75, 1.25)
    return backoff if error.retry_after is None else max(error.retry_after, backoff / 10)


async def _enter(throttle: Throttle) -> None:
    clock = current_clock.get()
    if throttle.interval_s and clock:
        clock.requests += 1
        if clock.requests > 1:  # The call itself waited for the turn of its first request.
            with off_the_clock():
                await asyncio.sleep(throttle.turn() - time.monotonic())
    while not throttle.enter():
        with off_the_clock():
            await asyncio.sleep(random.uniform(0.01, 0.1))
