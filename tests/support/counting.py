"""A project whose agent logs each call, so that a test can count what was paid for.

`broken.txt` and `HANG` play a remote service, so the agent reads them in ways that its fingerprint cannot see.
"""

from collections import Counter

EVAL = """
import asyncio
import os

import pyarrow

from vf_eval_pipeline import datasets, eval_agent, metric, metrics


def log(name, line):
    with open(os.path.join({root!r}, name), "a") as file:
        file.write(line + "\\n")


async def answer(question, ctx):
    await asyncio.sleep({delay})
    log("calls.log", ctx.example_id)
    if ctx.example_id in os.environb.get(b"HANG", b"").decode().split():
        await asyncio.sleep(3600)
    broken = os.path.join({root!r}, "broken.txt")
    wrong = pyarrow.OSFile(broken).read().decode().split() if os.access(broken, os.R_OK) else []
    return "wrong" if ctx.example_id in wrong or ctx.model == "test/bad" else question


@metric
async def judged(record):
    log("judged.log", record.example_id)
    return True


evaluation = eval_agent(
    target=answer,
    dataset=datasets.jsonl("datasets/{name}.jsonl"),
    metrics=[metrics.answer.exact_match(), {metrics}],
    {options}
)
"""


def rows(examples, failing=10):
    """Every `failing`th example has a reference that the agent does not give."""
    return [
        {
            "id": f"e{n}",
            "input": f"q{n}",
            "reference": "other" if failing and n % failing == failing - 1 else f"q{n}",
            "metadata": {"split": "odd" if n % 2 else "even"},
        }
        for n in range(examples)
    ]


def counting(project, examples, *, name="count", failing=10, delay=0, judge=False, **options):
    project.write_jsonl(f"datasets/{name}.jsonl", rows(examples, failing))
    given = ", ".join(f"{key}={value!r}" for key, value in options.items())
    source = EVAL.format(root=str(project.root), name=name, delay=delay, metrics="judged" * judge, options=given)
    project.write(f"evals/{name}.eval.py", source)


def calls(project, log="calls.log"):
    path = project.root / log
    return Counter(path.read_text().split()) if path.exists() else Counter()
