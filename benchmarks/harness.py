"""What the benchmarks share: the workload's files, and timing a whole process."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
VF_EVAL = [str(Path(sys.executable).with_name("vf-eval"))]
QUIET = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "PYTHONDONTWRITEBYTECODE": "",
}

EVAL = """
from vf_eval_pipeline import datasets, eval_agent, metrics


async def echo(question):
    return question[:12]


evaluation = eval_agent(
    target=echo,
    dataset=datasets.jsonl("data.jsonl"),
    metrics=[metrics.answer.exact_match(), metrics.answer.contains(), metrics.answer.regex(r"^ans-\\d+$")],
)
"""

# A child's peak memory starts at its parent's, so the parent must be small.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - started, usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=open("timing.txt", "w"))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float


def write_dataset(path: Path, examples: int) -> None:
    """Inputs of 200 characters that start with the answer. Every tenth reference differs from it."""
    words = [f"{word}{number}" for number, word in enumerate(["tide", "ferry", "harbour", "cargo", "pilot"] * 200)]
    rng = random.Random(7)
    with path.open("w") as file:
        for n in range(examples):
            answer = f"ans-{n:08}"
            question = f"{answer} {' '.join(rng.choices(words, k=30))}"[:200]
            reference = answer if n % 10 else "another answer"
            row = {"id": f"ex-{n}", "input": question, "reference": reference, "metadata": {"split": f"s{n % 4}"}}
            file.write(json.dumps(row) + "\n")


@contextmanager
def workload(examples: int, source: str = EVAL) -> Iterator[Path]:
    """A project with `data.jsonl` and the eval `bench`."""
    with tempfile.TemporaryDirectory(prefix="vf-eval-bench-") as name:
        folder = Path(name)
        (folder / "evals").mkdir()
        (folder / "evals" / "bench.eval.py").write_text(source)
        write_dataset(folder / "data.jsonl", examples)
        yield folder


def timed(
    command: Sequence[object], folder: Path, env: dict[str, str] | None = None, ok: Sequence[int] = (0, 1)
) -> Timing:
    """Wall time and peak memory of one process. Its output is left in `output.log`."""
    log = folder / "output.log"
    with log.open("wb") as output:
        stopwatch = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
        environment = {**os.environ, **QUIET, **(env or {})}
        subprocess.run(stopwatch, cwd=folder, env=environment, stdout=output, stderr=output, check=True)
    seconds, kilobytes, code = map(float, (folder / "timing.txt").read_text().split())
    with log.open("rb") as output:
        output.seek(max(0, log.stat().st_size - 4000))
        tail = output.read().decode(errors="replace")
    if code not in ok or "Traceback" in tail or tail.startswith("Error:"):
        raise SystemExit(f"{command} failed:\n{tail}")
    return Timing(seconds, kilobytes / 1024)


def median(measure: Callable[[], Timing], runs: int = 3) -> Timing:
    timings = [measure() for _ in range(runs)]
    return Timing(statistics.median(t.seconds for t in timings), max(t.megabytes for t in timings))


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in chain([head, ["---"] * len(head)], rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
