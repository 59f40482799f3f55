"""Evals that replay public data sets."""

from support import public_data, read_jsonl
from vf_eval_pipeline import datasets, eval_agent, metric

GSM8K = """
import json
from vf_eval_pipeline import datasets, eval_agent, metrics

questions = [json.loads(line)["question"] for line in open({test!r})]
solutions = dict(zip(questions, map(json.loads, open({solutions!r}))))
evaluation = eval_agent(
    target=lambda question, ctx: solutions[question][ctx.model]["solution"],
    dataset=datasets.jsonl({test!r}, input="question", reference="answer"),
    metrics=[metrics.answer.numeric(pattern=r"(?m)^A: (.*)$")],
)
"""


def gsm8k(project):
    test, solutions = (str(public_data(f"data/gsm8k/{name}.jsonl")) for name in ("test", "model_solutions"))
    project.write("evals/gsm8k.eval.py", GSM8K.format(test=test, solutions=solutions))


def tau_bench(*trials):
    """Each of the given trials is a repetition, scored by its recorded reward."""
    rows = read_jsonl(public_data("data/tau_bench_airline/gpt-4o_trajectories.jsonl"))
    recorded = {(row["task_id"], row["trial"]): row for row in rows}
    return eval_agent(
        id="eval:tau",
        target=lambda task, ctx: recorded[task, trials[ctx.repetition - 1]]["traj"],
        dataset=datasets.inline([{"id": task, "input": task} for task in range(50)]),
        metrics=[metric(lambda r: recorded[r.input, trials[r.repetition - 1]]["reward"] == 1, name="reward")],
        repetitions=len(trials),
    )
