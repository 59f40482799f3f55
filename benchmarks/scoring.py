"""CPU time to score one record with each built-in metric, here and in another checkout.

    python benchmarks/scoring.py [OTHER_CHECKOUT]

Each checkout runs in a process of its own. They take turns at each pass over the records, and the best pass counts.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from itertools import product
from subprocess import PIPE, Popen
from typing import Any

from harness import HERE, QUIET, print_table

RECORDS = 1000
PROCESSES = 5  # For each checkout, one after another: where memory happens to lie makes a difference.
PASSES = 20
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


def serve() -> None:
    """Prints the workloads' names. Then times one pass for each name that it reads, in microseconds a record."""
    from vf_eval_pipeline import Record

    fixed = {"id": "a:1", "evalId": "eval:x", "exampleId": "a", "repetition": 1, "durationMs": 1, "completed": True}
    prepared = {
        # Every tenth answer is wrong.
        name: (metric, [Record.from_wire(fixed | fields(n, n if n % 10 else n + 1)) for n in range(RECORDS)])
        for name, (metric, fields) in workloads().items()
    }
    print(json.dumps(list(prepared)), flush=True)
    for line in sys.stdin:
        metric, records = prepared[line.strip()]
        started = time.process_time()
        for record in records:
            metric.result(metric.measure(record))
        print((time.process_time() - started) / RECORDS * 1e6, flush=True)


def start(checkout: str) -> Any:
    environment = {**os.environ, **QUIET, "PYTHONPATH": checkout}
    return Popen([sys.executable, __file__, "--serve"], env=environment, stdin=PIPE, stdout=PIPE, text=True)


def main(checkouts: list[str]) -> None:
    if hasattr(os, "sched_setaffinity"):  # Both meet the same core, and whatever else is running on it.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    best: dict[str, list[float]] = {}
    for _ in range(PROCESSES):
        with ExitStack() as stack:
            workers = [stack.enter_context(start(checkout)) for checkout in checkouts]
            names, *_ = [json.loads(worker.stdout.readline()) for worker in workers]
            for name, (number, worker) in product(names * PASSES, enumerate(workers)):
                print(name, file=worker.stdin, flush=True)
                timings = best.setdefault(name, [math.inf] * len(workers))
                timings[number] = min(timings[number], float(worker.stdout.readline()))
    best["All of them"] = [sum(column) for column in zip(*best.values(), strict=True)]
    rows = [[name, *(f"{timing:.2f}" for timing in timings)] for name, timings in best.items()]
    print_table(["Metric", "This checkout, µs", "The other, µs"][: len(checkouts) + 1], rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main([str(HERE.parent), *sys.argv[1:2]])
