"""Whatever a team does in whatever order, the gate is red exactly while an example that should pass is broken."""

import os
import tempfile
from pathlib import Path

from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from support.agent import World, answer, commit, git
from vf_eval_pipeline import datasets, eval_agent, metrics
from vf_eval_pipeline.cli import baseline

NAMES = [f"e{n}" for n in range(8)]
examples = st.sampled_from(NAMES[:4])


class WorkingDays(RuleBasedStateMachine):
    """`must` has the examples that pass in the reference. Each is a name and a version of its text."""

    @initialize()
    def start(self):
        self.home, self.folder = Path.cwd(), tempfile.TemporaryDirectory()
        os.chdir(self.folder.name)
        git("init", "-b", "main")
        commit()
        self.world, self.versions, self.absent, self.tag, self.added = World(8), dict.fromkeys(NAMES, 0), set(), 0, 0
        self.runs, self.latest = [], None
        self.must, self.known = set(), set()
        self.plain_run()

    def teardown(self):
        if hasattr(self, "home"):
            os.chdir(self.home)
            self.folder.cleanup()

    def definition(self, target=answer):
        rows = [
            {"id": name, "input": name, "reference": ["right", f"or {version}"], "metadata": {"tag": self.tag}}
            for name, version in self.cases()
        ]
        more = [metrics.answer.not_contains(f"never {n}") for n in range(self.added)]
        return eval_agent(
            id="shop", target=target, dataset=datasets.inline(rows), metrics=[metrics.answer.contains(), *more]
        )

    def cases(self):
        return [(name, version) for name, version in self.versions.items() if name not in self.absent]

    def passing(self):
        return {case for case in self.cases() if self.world.chances[case[0]]}

    def broken(self):
        return self.must & set(self.cases()) - self.passing()

    def note(self, report, *, joins):
        self.runs.append(report.run_id)
        self.latest = (set(self.cases()), self.passing())
        if joins:
            self.must |= self.passing()
            self.known |= set(self.cases())

    @rule(name=examples)
    def break_(self, name):
        self.world.break_(name)
        commit()

    @rule(name=examples)
    def mend(self, name):
        self.world.mend(name)
        commit()

    @rule(retries=st.integers(0, 1), outage=st.sets(examples, max_size=3))
    def gate(self, retries, outage):
        self.world.errors.update(outage - self.absent)
        for _ in range(1 + retries):
            report = self.world.gate(self.definition())
            edited = [reason[:6] for reason in report.comparison.reasons] == ["Edited"]
            assert not edited or set(self.cases()) - self.known - self.passing()
            quiet = "inconclusive" if edited else "no-regression"
            assert report.comparison.verdict == ("regression" if self.broken() else quiet)
            assert report.passed == (not self.broken())
            self.note(report, joins=report.passed)
        self.world.errors.clear()
        self.world.gate(self.definition())  # Errors on three nights in a row would be a regression of their own.

    @rule()
    def plain_run(self):
        self.note(self.world.run(self.definition()), joins=not self.broken())
        self.must |= self.passing() - self.known  # An example that is new starts its record in any run.
        self.known |= set(self.cases())

    @rule(limit=st.integers(1, 3), gated=st.booleans())
    def filtered_run(self, limit, gated):
        self.world.run(self.definition(), limit=limit, fail_on="regression" if gated else None)

    @rule(choice=st.integers(0, 50))
    def rescore(self, choice):
        self.world.run(self.definition(), rescore=self.runs[choice % len(self.runs)])

    @rule(name=st.sampled_from(NAMES[:2]))
    def edit_an_example(self, name):
        self.versions[name] += 1

    @rule()
    def tag_all_examples(self):
        self.tag += 1

    @rule(name=examples)
    def remove_or_restore_an_example(self, name):
        self.absent ^= {name}

    @precondition(lambda self: self.added < 2)
    @rule()
    def add_a_metric(self):
        self.added += 1

    @rule()
    def total_outage(self):
        self.world.errors.update(dict.fromkeys(NAMES, 100))
        assert self.world.verdict(self.definition()) == "invalid"
        self.world.errors.clear()
        self.latest = None

    @rule(better=st.booleans())
    def try_a_branch(self, better):
        async def rewritten(name):
            return "right" if better else "wrong"

        git("switch", "-C", "experiment")
        Path("experiment.txt").write_text(str(better))
        commit(f"Experiment {len(self.runs)}")
        self.world.gate(self.definition(rewritten))
        git("switch", "main")

    @precondition(lambda self: self.latest)
    @rule()
    def accept(self):
        assert CliRunner().invoke(baseline.command, ["shop", "--accept"], catch_exceptions=False).exit_code == 0
        cases, passing = self.latest
        self.must, self.known = (self.must - cases) | passing, self.known | cases


TestWorkingDays = WorkingDays.TestCase
TestWorkingDays.settings = settings(
    max_examples=int(os.environ.get("VF_EVAL_TEST_DAYS", "12")),
    stateful_step_count=25,
    suppress_health_check=list(HealthCheck),
)
