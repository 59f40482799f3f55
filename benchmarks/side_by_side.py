"""The overhead and network workloads, beside every peer: `python benchmarks/side_by_side.py [NAME...]`."""

import sys
from functools import partial

import contenders
from chart import bar_chart
from contenders import US, measure
from harness import HERE, VF_EVAL, median, print_table, timed, workload
from slow_server import slow_server

# The slower a peer is, the smaller its large run.
LARGE = {"pydantic-evals": 10_000, "promptfoo": 1000, "Inspect AI": 1000}
NETWORK = {US: 5000, "Bare loop": 5000, "Braintrust": 5000, "pydantic-evals": 5000, "Inspect AI": 1000}
OVER_THE_NETWORK = """
from shared import PATTERN, agent
from vf_eval_pipeline import datasets, eval_agent, metrics

answer = metrics.answer
checks = [answer.exact_match(), answer.contains(), answer.regex(PATTERN)]
evaluation = eval_agent(target=agent, dataset=datasets.jsonl("data.jsonl"), metrics=checks, concurrency=256)
"""


def overhead(name, examples, runs=3):
    with workload(examples) as folder:
        return median(partial(measure, name, folder, examples), runs)


def network(name, url):
    if not (examples := NETWORK.get(name)):
        return ""
    with workload(examples, OVER_THE_NETWORK) as folder:
        timing = median(partial(measure, name, folder, examples, BENCH_URL=url, BENCH_CONCURRENCY="256"))
        return f"{timing.seconds:.2f} s for {examples:,}; {float((folder / 'latency.txt').read_text()):.0f} ms"


def main(names):
    contenders.install()
    rows, costs = [], {}
    with slow_server() as url:
        for name in names or contenders.COMMANDS:
            size = LARGE.get(name, 100_000)
            small, large = overhead(name, 10, runs=7), overhead(name, size)
            costs[name] = (large.seconds - small.seconds) / (size - 10) * 1e6
            big = f"{size:,}: {large.seconds:.2f} s, {large.megabytes:.0f} MB"
            rows.append([name, f"{small.seconds:.2f} s", big, f"{costs[name]:,.0f} µs", network(name, url)])
    if not names:
        huge = overhead(US, 1_000_000)
        rows.insert(
            1, [US, "", f"1,000,000: {huge.seconds:.1f} s, {huge.megabytes:.0f} MB", f"{huge.seconds:.0f} µs", ""]
        )
        (HERE.parent / "docs" / "images" / "overhead.svg").write_text(bar_chart(costs, highlight=US))
    print_table(["", "10 examples", "Large run", "Per extra example", "Network: wall; median latency"], rows)
    with workload(0) as folder:
        print(f"\n`vf-eval --help`: {median(partial(timed, [*VF_EVAL, '--help'], folder), 7).seconds:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1:])
