"""What the platforms share: settings, stable ids and names, and bodies of bounded size."""

import asyncio
import gc
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from hashlib import blake2b
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import urlsplit

import httpx

from vf_eval_pipeline.core.errors import EvalError, UsageError
from vf_eval_pipeline.core.jsonio import Wire, encode
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.record import MetricResult, Record
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.summary import MetricSummary
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.net.endpoint import check_url, shown
from vf_eval_pipeline.platforms.context import ExportContext

SILENCE_S = 12  # A request is tried four times, so a server that hangs costs under a minute.
UPLOAD_SILENCE_S = 50  # For a large body that is sent once.
_AT_ONCE = 4


def endpoint(given: str | None, keyword: str, variables: Iterable[str], default: str | None = None) -> str:
    """The first that is set. All must pass the transport rule, since other tools may read any of them."""
    found = [
        (value.strip(), name)
        for name, value in [(keyword, given), *((v, os.environ.get(v)) for v in variables)]
        if value
    ]
    for value, name in found[: 1 if given else None]:
        check_url(value, name)
    return found[0][0].rstrip("/") if found else default or ""


def needed(given: str | None, variable: str) -> str:
    if value := (given or os.environ.get(variable) or "").strip():
        return value
    raise UsageError(f"{variable} is not set.")


def announce(logger: logging.Logger, platform: str, address: str) -> None:
    scheme = urlsplit(address).scheme.lower()
    posture = {"https": "encrypted", "http": "cleartext to loopback only"}.get(scheme, "no network of ours")
    logger.info("%s transport checked: %s (%s).", platform, posture, shown(address))


def answer(reply: httpx.Response, *path: str | int) -> Any:
    """A member of a JSON reply. A login page or a proxy's answer is no success."""
    try:
        value = reply.json()
        for key in path:
            value = value[key]
    except (ValueError, LookupError, TypeError):
        where = shown(str(reply.url).partition("?")[0])
        raise EvalError(f"{where} did not answer as expected: {preview(reply.text, 200)}. Check the address.") from None
    return value


def digest(size: int, *parts: object) -> str:
    """An id that is the same each time a run is exported."""
    return blake2b(encode(parts), digest_size=size).hexdigest()


def seconds(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


def run_name(report: Report) -> str:
    return f"{report.eval_id}-{report.run_id}"


def about(report: Report, context: ExportContext) -> Wire:
    facts = {
        **context.metadata,
        "run_id": report.run_id,
        "eval_id": report.eval_id,
        "target": report.target,
        "model": report.model,
        "dataset_hash": report.dataset and report.dataset.hash,
        "branch": context.branch,
        "commit_sha": context.commit_sha,
        "trace": context.trace,
    }
    return {name: value for name, value in facts.items() if value is not None}


def row_metadata(record: Record) -> Wire:
    return {**record.metadata, "example_id": record.example_id, "repetition": record.repetition}


class ScoreNames:
    """A name of its own for each metric, as `spell` writes it, that is the same from run to run."""

    def __init__(self, rows: list[MetricSummary], spell: Callable[[str], str] = str) -> None:
        spelt = Counter([spell(row.name) for row in rows] + ["passed"])
        self._names: dict[object, str] = {}
        for row in rows:
            identity, name = (row.name, row.key, row.severity), spell(row.name)
            self._names[identity] = name if spelt[name] == 1 else f"{name}_{row.severity}_{digest(3, *identity)}"

    def __call__(self, metric: MetricResult | MetricSummary) -> str:
        return self._names[metric.name, metric.key, metric.severity]


def batched(items: Iterable[Any], most: int, size: int) -> Iterator[list[bytes]]:
    """The items as JSON, at most `most` and about `size` bytes a batch."""
    batch: list[bytes] = []
    used = 0
    for data in map(encode, items):
        if batch and (len(batch) == most or used + len(data) > size):
            yield batch
            batch, used = [], 0
            gc.collect(1)  # httpx leaves each sent body in a reference cycle.
        batch.append(data)
        used += len(data) + 1
    if batch:
        yield batch


def array(batch: list[bytes]) -> bytes:
    return b"[" + b",".join(batch) + b"]"


async def each(batches: Iterator[Any], send: Callable[[Any], Awaitable[object]]) -> None:
    """Sends a few at a time, and stops at the first that fails."""

    async def lane() -> None:
        for batch in batches:
            await send(batch)

    try:
        async with asyncio.TaskGroup() as lanes:
            for _ in range(_AT_ONCE):
                lanes.create_task(lane())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class Spooled:
    """A request's body, kept on disk so that its length is known and it can be sent again."""

    def __init__(self, chunks: Iterable[bytes], kind: str = "application/json") -> None:
        self._file = TemporaryFile()  # noqa: SIM115 - closed by `close`.
        self._file.writelines(chunks)
        self.headers = {"content-length": str(self._file.tell()), "content-type": kind}

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(MIB):
            yield chunk

    def close(self) -> None:
        self._file.close()
