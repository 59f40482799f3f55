"""An eval whose answers a test sets from outside, without changing the target's code."""

from vf_eval_pipeline import run_eval

SOURCE = """
import os
from vf_eval_pipeline import Result, Score, datasets, eval_agent, metric, metrics

async def target(number, ctx):
    wrong = {{str(number), f"{{number}}#{{ctx.repetition}}"}} & set(os.environ.get("QUIZ_WRONG", "").split())
    text = f"{{'wrong' if wrong else 'right'}} about {{number}}{{' on ' + ctx.model if ctx.model else ''}}"
    return Result(text=text, usage={{"totalTokens": 10, "costUsd": 0.01}})

@metric
def tone(record):
    curt = record.input == 3
    return Score(value=0.25 if curt else 0.75, passed=not curt, explanation="too brusque" if curt else None)

evaluation = eval_agent(
    target=target,
    concurrency=1,
    dataset=datasets.inline([{{"id": f"q{{n}}", "input": n, "reference": "right"}} for n in range({examples})]),
    metrics=[metrics.answer.contains(), tone.soft()],
)
"""


class Quiz:
    def __init__(self, project, monkeypatch):
        self._project, self._monkeypatch = project, monkeypatch
        self.write(6)

    def write(self, examples, name="quiz"):
        self._project.write(f"evals/{name}.eval.py", SOURCE.format(examples=examples))

    def gets_wrong(self, numbers):
        """Each is an example's number, or "3#4" for one repetition of it."""
        self._monkeypatch.setenv("QUIZ_WRONG", " ".join(map(str, numbers)))

    def run(self, wrong=(), **options):
        self.gets_wrong(wrong)
        return run_eval("quiz", **options)
