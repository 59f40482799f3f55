"""How often the adaptive rule is right. `benchmarks/nights.py` does the same over more seeds."""

import csv
import re
from collections import defaultdict

import numpy as np
import pytest

from support import public_data, read_jsonl
from support.lines import Line, report
from vf_eval_pipeline import compare_to_baseline


@pytest.mark.parametrize(("agent", "first_night"), [("flaky", 0.65), ("mixed", 0.8)])
def test_the_targets(nights, agent, first_night):
    found = nights.rates(nights.AGENTS[agent], range(50), later_nights=10)
    assert found["early alarms"] <= 0.03 and found["extra calls"] <= 0.3
    # 500 nights cannot tell 0.9% from 1.1%. A true rate of 1% gives at most 9 alarms in 97 samples of 100.
    assert round(found["later alarms"] * 500) <= 9
    assert found["broken"] >= 0.95 and found["deterministic"] == 1
    assert found["drop"] >= first_night and found["drop in 3"] >= 0.9 and found["slide"] >= 0.9


def test_tau_benchs_unchanged_agent_stays_within_the_false_alarm_targets(nights):
    rewards = defaultdict(list)
    for row in read_jsonl(public_data("data/tau_bench_airline/gpt-4o_trajectories.jsonl")):
        rewards[row["task_id"]].append(row["reward"])
    # To answer from a random one of a task's trials is to pass with the share of them that passed.
    chances = np.array([np.mean(trials) for trials in rewards.values()])
    found = nights.rates(lambda _: chances, range(40))
    assert found["early alarms"] <= 0.03 and found["later alarms"] <= 0.01


def test_gpt_4s_fall_on_primes_is_flagged():
    with public_data("data/llmdrift_prime/prime.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    def answers(model):
        ours = sorted(
            (row for row in rows if row["model"].endswith(model)), key=lambda row: (row["dataset"], row["id"])
        )
        right = [re.findall(r"\b(yes|no)\b", row["answer"].lower())[-1:] == [row["ref_answer"].lower()] for row in ours]
        return right.__getitem__

    march, june = answers("gpt-4-0314"), answers("gpt-4-0613")
    line = Line(1000).plain(march)
    assert line.gate(june).regressed and not line.followed
    comparison = compare_to_baseline(report(june, 1000), report(march, 1000), rule="adaptive")
    assert comparison.regressed and comparison.paired.difference == pytest.approx(0.511 - 0.84)
