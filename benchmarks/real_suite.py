"""A suite whose time goes on slow calls and judges: `python benchmarks/real_suite.py [ROW...] [--in-flight N...]`."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from contenders import HOME, PYTHON, US
from harness import HERE, VF_EVAL, print_table, timed
from peers.slow_suite import EVALS, EXAMPLES

PEERS = HERE / "peers"
BRAINTRUST = HOME / "braintrust" / "bin" / "python"
ENVIRONMENT = {
    "BRAINTRUST_API_URL": "http://127.0.0.1:9",
    "BRAINTRUST_APP_URL": "http://127.0.0.1:9",
    "PYTHONPATH": os.pathsep.join([str(PEERS), str(HERE.parent)]),
}
EVAL = """
from slow_suite import agent, judge, questions
from vf_eval_pipeline import datasets, eval_agent, metrics


async def fits(case):
    return {"score": await judge(case.input)}


evaluation = eval_agent(
    target=agent,
    dataset=datasets.inline([{"id": f"q{n}", "input": question} for n, question in enumerate(questions(NUMBER))]),
    metrics=[metrics.judge.rubric("Fits.", judge=fits)],
)
"""
JOB = """
import pathlib, time
from dagster import DagsterInstance
from slow_suite import IN_FLIGHT
from vf_eval_pipeline import build_definitions

job, instance = build_definitions().resolve_job_def("all_evals"), DagsterInstance.ephemeral()
run = job.execute_in_process({"resources": {"options": {"config": {"concurrency": IN_FLIGHT}}}}, instance)
ended = time.time()
assert run.success
pathlib.Path("job.txt").write_text(str(ended - instance.get_run_step_stats(run.run_id)[0].start_time))
"""
# A row with two titles runs twice in one project, so that its second run has the first one's history.
TITLES = {
    "cli": [f"{US}, first run", f"{US}, second run"],
    "dagster": ["Dagster's `all_evals`, first run", "Dagster's `all_evals`, second run"],
    "braintrust": ["Braintrust, the evals side by side"],
    "bare": ["A bare loop, in order"],
    "limit": ["A bare loop, longest first"],
}


def command(row: str, in_flight: int) -> list[object]:
    return {
        "cli": [*VF_EVAL, "run", "--concurrency", in_flight],
        "dagster": [sys.executable, "-c", JOB],
        "braintrust": [BRAINTRUST, PEERS / "slow_suite_braintrust.py"],
        "bare": [sys.executable, PEERS / "slow_suite_bare.py"],
        "limit": [sys.executable, PEERS / "slow_suite_bare.py", "longest-first"],
    }[row]


def install_braintrust() -> None:
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, BRAINTRUST.parents[1]], check=True)
    wanted = f"braintrust=={PYTHON['braintrust']}"
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", BRAINTRUST, wanted], check=True)


def most_at_once(folder: Path) -> int:
    """The peak of calls and judges in flight, in a run that is checked to have made each of them once."""
    (log := folder / "waits.log").touch()
    waits = [line.split() for line in log.read_text().splitlines()]
    log.unlink()
    if len(waits) != 2 * EVALS * EXAMPLES:
        raise SystemExit(f"{len(waits)} calls and judgements were made, not {2 * EVALS * EXAMPLES}.")
    changes = sorted(change for start, end in waits for change in ((float(start), 1), (float(end), -1)))
    return max(accumulate(step for _, step in changes))


def cells(row: str, in_flight: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="vf-eval-bench-") as name:
        folder = Path(name)
        (folder / "evals").mkdir()
        for number in range(EVALS):
            (folder / "evals" / f"e{number}.eval.py").write_text(EVAL.replace("NUMBER", str(number)))
        for _ in TITLES[row]:
            environment = {**ENVIRONMENT, "BENCH_CONCURRENCY": str(in_flight)}
            whole = timed(command(row, in_flight), folder, environment, ok=[0]).seconds
            cell = f"{whole:.1f} s"
            if row == "dagster":
                job = float((folder / "job.txt").read_text())
                cell = f"{job:.1f} s, and {whole - job:.1f} s to start"
            peak = most_at_once(folder)
            yield cell if peak == in_flight else f"{cell} (at most {peak} at once)"


def main() -> None:
    parser = argparse.ArgumentParser(description="Times 8 evals of 30 examples with slow calls and judges.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(TITLES)}; by default all")
    parser.add_argument("--in-flight", nargs="+", type=int, default=[16, 64], metavar="N", help="by default 16 and 64")
    arguments = parser.parse_args()
    rows = arguments.rows or list(TITLES)
    if unknown := set(rows) - set(TITLES):
        parser.error(f"there is no row {', '.join(unknown)}")
    if "braintrust" in rows:
        install_braintrust()
    lines = (
        line
        for row in rows
        for line in zip(TITLES[row], *(list(cells(row, n)) for n in arguments.in_flight), strict=True)
    )
    print_table(["Calls in flight, in all", *map(str, arguments.in_flight)], lines)


if __name__ == "__main__":
    main()
