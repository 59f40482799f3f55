"""The adaptive rule over 1,000 seeded nights. Each night has its own agent, baseline and run, and no history."""

import random
from functools import cache

import pytest

from support.scoring import record, scored
from vf_eval_pipeline import Report, metrics
from vf_eval_pipeline.analysis.baseline import Comparer
from vf_eval_pipeline.analysis.summary import summarize
from vf_eval_pipeline.core.outcomes import RecordsInMemory

NIGHTS = 1000
# Of tau-bench's 50 airline tasks, 14, 12, 10, 4 and 10 pass 0, 1, 2, 3 and 4 of 4 trials.
TAU = [passes / 4 for passes, tasks in enumerate([14, 12, 10, 4, 10]) for _ in range(tasks)]


@cache
def outcome(example, repetition, passed):
    found = record(id=f"{example}:{repetition}", exampleId=example, repetition=repetition)
    found.metrics = [scored(metrics.answer.contains("yes"), "yes" if passed else "no")]
    return found


def night(rng, chances, repetitions, only=None):
    rows = [(str(n), k, rng.random() < p) for n, p in enumerate(chances) for k in range(1, repetitions + 1)]
    records = [outcome(*row) for row in rows if only is None or row[0] in only]
    return Report("run", "eval:x", "agent", "agent:x", None, "", "", summarize(records), RecordsInMemory(records))


def alarms(before, after, repetitions):
    rng, raised = random.Random(1), 0
    for _ in range(NIGHTS):
        today = after(rng)
        baseline = night(rng, before, repetitions)
        comparer = Comparer(night(rng, today, repetitions), baseline, rule="adaptive")
        doubtful = comparer.to_confirm()[:20]
        raised += comparer.comparison(night(rng, today, repetitions, doubtful) if doubtful else None).regressed
    print(f"{raised} alarms")
    return raised / NIGHTS


@pytest.mark.parametrize("repetitions", [1, 4])
def test_an_unchanged_flaky_agent_rarely_alarms(repetitions):
    assert alarms(TAU, lambda rng: TAU, repetitions) <= 0.05


def test_a_drop_of_10_points_is_mostly_caught():
    assert alarms(TAU, lambda rng: [p * 0.32 / 0.42 for p in TAU], 4) >= 0.75


def test_one_broken_example_of_a_deterministic_agent_is_always_caught():
    def one_broken(rng):
        broken = rng.randrange(45)
        return [n != broken for n in range(45)] + [0] * 5

    assert alarms([1] * 45 + [0] * 5, one_broken, 1) == 1
