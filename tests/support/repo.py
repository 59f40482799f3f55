"""A git repository whose agent is a table of chances, and which logs each call with the version that made it."""

import json
from collections import Counter

from support.agent import commit, git

AGENT = """
import os, random

VERSION = {version!r}
CHANCES = {chances!r}


def answer(question, ctx):
    with open({log!r}, "a") as log:
        log.write(f"{{VERSION}} {{ctx.example_id}}\\n")
    luck = random.Random(f"{{os.environb.get(b'SEED')}} {{VERSION}} {{ctx.example_id}} {{ctx.repetition}}").random()
    down = ctx.example_id.encode() in os.environb.get(b"DOWN", b"").split()
    text = "right" if luck < CHANCES.get(ctx.example_id, 1) and not down else f"wrong in {{VERSION}}"
    return {{"text": text, "usage": {{"cost_usd": 0.01}}}}
"""
EVAL = """
from {module} import answer
from vf_eval_pipeline import datasets, eval_agent, metrics

evaluation = eval_agent(target=answer, dataset=datasets.jsonl("cases.jsonl"), metrics=[{metric}])
"""


class Repo:
    def __init__(self, project, examples=10, *, file="bot.py", module="bot", folder=""):
        self.project, self._file, self._module, self._folder = project, file, module, folder
        self._log = project.root.parent / "calls.log"
        git("init", "-qb", "main")
        project.write(".gitignore", "__pycache__/\n.veryfront/\n.env\n")
        self.examples(examples)
        self.scored_by("metrics.answer.exact_match()")

    def examples(self, number):
        rows = ({"id": f"e{n}", "input": f"q{n}", "reference": "right"} for n in range(number))
        self.project.write(f"{self._folder}cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def scored_by(self, metric, name="quiz"):
        self.project.write(f"{self._folder}evals/{name}.eval.py", EVAL.format(module=self._module, metric=metric))

    def agent(self, version, chances=None, *, more=""):
        source = AGENT.format(version=version, chances=chances or {}, log=str(self._log))
        self.project.write(self._file, source + more)

    def commit(self, version, chances=None, *, more=""):
        self.agent(version, chances, more=more)
        return commit(f"Version {version}")

    def branch(self, version, chances=None, *, more=""):
        git("checkout", "-qB", "change")
        return self.commit(version, chances, more=more)

    def calls(self):
        """Of each version, since this was last asked."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        self._log.write_text("")
        return Counter(line.split()[0] for line in lines)
