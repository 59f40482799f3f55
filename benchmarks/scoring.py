"""CPU time to score one record with each built-in metric, here and in another checkout.

    python benchmarks/scoring.py [OTHER_CHECKOUT]

Each checkout runs in a process of its own. They take turns, and the best of several rounds counts.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import date
from typing import Any

from harness import HERE, QUIET, print_table

RECORDS = 1000
ROUNDS = 5
PROSE = "We take the 12 ferries that leave before noon and count 3 cars on each of them.\n" * 8


def workloads() -> dict[str, tuple[Any, Callable[[int, int], dict[str, Any]]]]:
    """A metric, and a record's fields from what was expected and what was answered."""
    from pydantic import BaseModel

    from vf_eval_pipeline import metrics

    class Booking(BaseModel):
        day: date
        guests: list[int]

    def text(answer: str, reference: str) -> Callable[[int, int], dict[str, Any]]:
        return lambda wanted, got: {"output": {"text": answer % got}, "reference": reference % wanted}

    def labelled(wanted: int, got: int) -> dict[str, Any]:
        return {"output": {"text": f"intent_{got % 77}"}, "reference": f"intent_{wanted % 77}"}

    def booking(wanted: int, got: int) -> dict[str, Any]:
        answer = json.dumps({"day": "2025-03-04", "guests": [1, got]})
        return {"output": {"text": answer}, "reference": {"day": "2025-03-04", "guests": [1, wanted]}}

    def calls(wanted: int, got: int) -> dict[str, Any]:
        made, steps = (
            [{"name": f"tool{n}", "input": {"to": ["ann"], "order": order}} for n in range(5)]
            for order in (got, wanted)
        )
        return {"trace": {"toolCalls": made}, "metadata": {"expectedTools": steps}}

    def retrieval(wanted: int, got: int) -> dict[str, Any]:
        found = [{"source": f"kb/{got}-{n}.md", "content": PROSE[:200]} for n in range(10)]
        return {"retrievedContext": found, "metadata": {"expectedKnowledge": [f"kb/{wanted}-{n}.md" for n in (1, 4)]}}

    answer, agent = metrics.answer, metrics.agent
    return {
        "exact_match": (answer.exact_match(), text("ans-%d", "ans-%d")),
        "contains, short": (answer.contains(), text("It is ans-%d.", "ans-%d")),
        "contains, 650 characters": (answer.contains(), text(PROSE + "It is ans-%d.", "ans-%d")),
        "contains(text)": (answer.contains("0."), text(PROSE + "It is ans-%d.", "%d")),
        "regex": (answer.regex(r"^ans-\d+$"), text("ans-%d", "%d")),
        "numeric, short": (answer.numeric(), text("It is %d.", "%d")),
        "numeric, 650 characters": (answer.numeric(), text(PROSE + "So it is $%d.50.", PROSE + "#### %d.5")),
        "classification": (answer.classification([f"intent_{n}" for n in range(77)]), labelled),
        "json_match": (answer.json_match(), booking),
        "json_schema, a model": (answer.json_schema(Booking), booking),
        "called_tool": (agent.called_tool("tool3", input={"to": ["ann"]}), calls),
        "trajectory": (agent.trajectory(), calls),
        "recall_at_k": (metrics.knowledge.recall_at_k(10), retrieval),
    }


def microseconds() -> dict[str, float]:
    from vf_eval_pipeline import Record

    fixed = {"id": "a:1", "evalId": "eval:x", "exampleId": "a", "repetition": 1, "durationMs": 1, "completed": True}
    timings = {}
    for name, (metric, fields) in workloads().items():
        # Every tenth answer is wrong.
        records = [Record.from_wire(fixed | fields(n, n if n % 10 else n + 1)) for n in range(RECORDS)]
        passes = []
        for _ in range(5):
            started = time.process_time()
            for record in records:
                metric.result(metric.measure(record))
            passes.append((time.process_time() - started) / RECORDS * 1e6)
        timings[name] = min(passes)
    return timings


def main(checkouts: list[str]) -> None:
    rounds: dict[str, list[dict[str, float]]] = {checkout: [] for checkout in checkouts}
    for checkout in checkouts * ROUNDS:
        environment = {**os.environ, **QUIET, "PYTHONPATH": checkout}
        rounds[checkout].append(
            json.loads(subprocess.check_output([sys.executable, __file__, "--measure"], env=environment))
        )
    best = [{name: min(one[name] for one in timings) for name in timings[0]} for timings in rounds.values()]
    rows = [[name, *(f"{timings[name]:.2f}" for timings in best)] for name in best[0]]
    rows.append(["All of them", *(f"{sum(timings.values()):.2f}" for timings in best)])
    print_table(["Metric", "This checkout, µs", "The other, µs"][: len(best) + 1], rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(microseconds()))
    else:
        main([str(HERE.parent), *sys.argv[1:2]])
