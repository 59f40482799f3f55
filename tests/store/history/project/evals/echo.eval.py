"""The eval whose runs the stores beside this project hold. Their fingerprints cover this file, so leave it as it is."""

import os

from vf_eval_pipeline import Result, datasets, eval_agent, metric, metrics


def log(name, line):
    with open(name, "a") as file:  # noqa: PTH123
        file.write(f"{line}\n")


def echo(question, ctx):
    outside = dict(os.environ)
    if outside.get("DIE") == ctx.example_id:
        os._exit(9)
    log("calls.log", ctx.example_id)
    wrong = outside.get("WRONG") == ctx.example_id or ctx.model == "test/bad"
    return Result(text="wrong" if wrong else question, usage={"total_tokens": 10, "cost_usd": 0.25})


@metric(paid=True)
def judged(record):
    log("judged.log", record.example_id)
    return {"score": 0.9, "usage": {"total_tokens": 5, "estimated_cost_usd": 0.5}}


rows = [{"id": f"e{n}", "input": f"q{n}", "reference": f"q{n}", "metadata": {"n": n}} for n in range(3)]
evaluation = eval_agent(
    target=echo, dataset=datasets.inline(rows), metrics=[metrics.answer.exact_match(), judged], concurrency=1
)
