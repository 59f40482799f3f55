"""The suite that `real_suite.py` times. An example's call and its judge each take the same time in every run."""

import asyncio
import math
import os
import random
import time
from pathlib import Path

EVALS, EXAMPLES = 8, 30
IN_FLIGHT = int(os.environ.get("BENCH_CONCURRENCY", "16"))
MEDIAN_S = {"call": 0.6, "judge": 0.3}
SIGMA, LONGEST_S = 0.9, 8


def questions(number):
    return [f"question {n} of eval {number}" for n in range(EXAMPLES)]


def seconds(step, question):
    return min(random.Random(f"{step} {question}").lognormvariate(math.log(MEDIAN_S[step]), SIGMA), LONGEST_S)


async def wait(step, question):
    """Notes each wait, so that the benchmark can check how many there were, and how many at once."""
    started = time.monotonic()
    await asyncio.sleep(seconds(step, question))
    with Path("waits.log").open("a") as log:
        log.write(f"{started} {time.monotonic()}\n")


async def agent(question):
    await wait("call", question)
    return question


async def judge(question):
    await wait("judge", question)
    return 1
