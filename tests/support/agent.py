"""An agent whose behaviour a test steers from outside, as a remote service's would change."""

import random
import subprocess
import sys
from collections import Counter

from vf_eval_pipeline import Result, datasets, eval_agent, metrics, run_eval


class World:
    def __init__(self, examples=20, seed=0):
        self.chances = {f"e{n}": 1.0 for n in range(examples)}
        self.says = {}  # The text that goes with an example's answer.
        self.errors = Counter()  # How many more calls on each example end in an error.
        self.calls = Counter()
        self.random = random.Random(seed)
        sys.vf_eval_world = self  # Where the fingerprint does not look.

    def break_(self, *names):
        self.chances.update(dict.fromkeys(names, 0.0))

    def mend(self, *names):
        self.chances.update(dict.fromkeys(names, 1.0))

    def definition(self, only=None, metadata=None, ids=True, target=None, **options):
        rows = [{"input": name, "reference": "right", "metadata": metadata or {}} for name in only or self.chances]
        rows = [{"id": row["input"], **row} for row in rows] if ids else rows
        options.setdefault("metrics", [metrics.answer.contains()])
        return eval_agent(id="shop", target=target or answer, dataset=datasets.inline(rows), **options)

    def run(self, definition=None, **options):
        return run_eval(definition or self.definition(), **options)

    def gate(self, definition=None, **options):
        return self.run(definition, fail_on="regression", **options)

    def verdict(self, definition=None, **options):
        report = self.gate(definition, **options)
        assert report.passed != report.comparison.fails
        return report.comparison.verdict


async def answer(name):
    world = sys.vf_eval_world
    world.calls[name] += 1
    if world.errors[name] > 0:
        world.errors[name] -= 1
        raise ConnectionError("503 Service Unavailable")
    said = "right" if world.random.random() < world.chances[name] else "wrong"
    return Result(text=f"{said} {world.says.get(name, '')}", usage={"total_tokens": 10, "cost_usd": 0.01})


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def commit(message="A change"):
    git("add", "-A")
    git("commit", "--allow-empty", "-m", message)
    return git("rev-parse", "HEAD")
