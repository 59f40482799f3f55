"""The slow suite in Braintrust, which has no limit across evals: they run side by side, each with an equal share."""

import asyncio

from braintrust import EvalAsync
from slow_suite import EVALS, IN_FLIGHT, agent, judge, questions


async def fits(input, output, expected):
    return await judge(input)


def evaluate(number):
    data, share = [{"input": question} for question in questions(number)], IN_FLIGHT // EVALS
    return EvalAsync(f"e{number}", data=data, task=agent, scores=[fits], no_send_logs=True, max_concurrency=share)


async def main():
    await asyncio.gather(*map(evaluate, range(EVALS)))


asyncio.run(main())
