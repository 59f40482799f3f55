"""The floor: the workload as a plain asyncio loop over dicts, saved as Parquet."""

import asyncio
import re

import pyarrow as pa
import pyarrow.parquet as pq
from shared import CONCURRENCY, PATTERN, agent, rows, run


async def main():
    pending, results = rows(), []

    async def work():
        for row in pending:
            output, reference = await agent(row["input"]), row["reference"]
            scores = {"exact": output == reference, "contains": reference in output}
            results.append({"id": row["id"], "output": output, "regex": bool(re.search(PATTERN, output)), **scores})

    await asyncio.gather(*(work() for _ in range(CONCURRENCY)))
    pq.write_table(pa.Table.from_pylist(results), "bare.parquet")
    return sum(result["exact"] for result in results)


run(main())
