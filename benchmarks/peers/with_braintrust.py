import json
import re
from pathlib import Path

from braintrust import EvalAsync
from shared import CONCURRENCY, PATTERN, agent, rows, run


def exact(input, output, expected):
    return output == expected


def contains(input, output, expected):
    return expected in output


def regex(input, output, expected):
    return bool(re.search(PATTERN, output))


async def main():
    data = [{"input": row["input"], "expected": row["reference"], "metadata": row["metadata"]} for row in rows()]
    done = await EvalAsync(
        "bench", data=data, task=agent, scores=[exact, contains, regex], no_send_logs=True, max_concurrency=CONCURRENCY
    )
    with Path("braintrust.jsonl").open("w") as file:
        file.writelines(json.dumps({"output": r.output, "scores": r.scores}) + "\n" for r in done.results)
    return sum(all(result.scores.values()) for result in done.results)


run(main())
