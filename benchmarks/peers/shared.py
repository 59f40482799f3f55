"""The agent that every Python contender evaluates. With BENCH_URL it calls that server; else it returns at once."""

import asyncio
import atexit
import json
import os
import statistics
import time
from pathlib import Path

URL = os.environ.get("BENCH_URL")
CONCURRENCY = int(os.environ.get("BENCH_CONCURRENCY", "16"))
PATTERN = r"^ans-\d+$"
_sessions, _latencies = [], []


def rows():
    with Path("data.jsonl").open() as file:
        yield from map(json.loads, file)


async def agent(question):
    if not URL:
        return question[:12]
    if not _sessions:
        import aiohttp

        _sessions.append(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        atexit.register(lambda: Path("latency.txt").write_text(str(statistics.median(_latencies) * 1000)))
    started = time.perf_counter()
    async with _sessions[0].post(f"{URL}/answer", json={"question": question}) as reply:
        answer = (await reply.json())["answer"]
    _latencies.append(time.perf_counter() - started)
    return answer


def run(evaluation):
    """Prints how many examples passed, which the benchmark checks."""
    print(f"{asyncio.run(evaluation)} passed")
