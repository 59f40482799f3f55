import json
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, Evaluator
from shared import CONCURRENCY, PATTERN, agent, rows, run


@dataclass
class Contains(Evaluator):
    def evaluate(self, ctx):
        return ctx.expected_output in ctx.output


@dataclass
class Regex(Evaluator):
    def evaluate(self, ctx):
        return bool(re.search(PATTERN, ctx.output))


async def main():
    cases = [
        Case(name=r["id"], inputs=r["input"], expected_output=r["reference"], metadata=r["metadata"]) for r in rows()
    ]
    dataset = Dataset(name="bench", cases=cases, evaluators=[EqualsExpected(), Contains(), Regex()])
    report = await dataset.evaluate(agent, max_concurrency=CONCURRENCY, progress=False)
    results = [{"output": case.output, "scores": [a.value for a in case.assertions.values()]} for case in report.cases]
    Path("pydantic.jsonl").write_text("\n".join(map(json.dumps, results)))
    return sum(all(result["scores"]) for result in results)


run(main())
