"""The slow suite as a plain asyncio loop: in order, or with `longest-first` as the best that a schedule can do."""

import asyncio
import sys

from slow_suite import EVALS, IN_FLIGHT, agent, judge, questions, seconds


async def main():
    everything = [question for number in range(EVALS) for question in questions(number)]
    if "longest-first" in sys.argv:
        everything.sort(key=lambda question: seconds("call", question) + seconds("judge", question), reverse=True)
    pending = iter(everything)

    async def work():
        for question in pending:
            await judge(await agent(question))

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))


asyncio.run(main())
