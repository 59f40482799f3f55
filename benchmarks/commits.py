"""Simulates pull requests, early stops and bisecting: `python benchmarks/commits.py`.

The agents are those of `nights.py`.
"""

import argparse
from collections import Counter

import numpy as np
from nights import AGENTS, QUIET_NIGHTS, call, lowered, night

from vf_eval_pipeline.regression.bisection import Bisection
from vf_eval_pipeline.regression.both_sides import BothSides
from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.early import LOOKS, Evidence
from vf_eval_pipeline.regression.paired import ALPHA, paired_test
from vf_eval_pipeline.regression.reference import Reference

KINDS = ("flaky", "mixed", "strong")
COMMITS = 64


def called(random, chances, wanted):
    return call(random, chances, np.repeat([int(name) for name in wanted], list(wanted.values()))) if wanted else None


def pull_request(random, old, new):
    """With an empty store. Returns the comparison, and the calls beyond the run's own."""
    sides, calls = BothSides(Reference(), call(random, new, np.arange(len(new)))), 0
    while wanted := sides.wanted():
        sides.add(called(random, old, wanted.old), called(random, new, wanted.new))
        calls += sum(wanted.old.values()) + sum(wanted.new.values())
    return sides.comparison(), calls


def broken(random, chances, number):
    """Some reliable examples never pass: those with a chance of 0.95 or more, or else the best."""
    reliable = np.flatnonzero(chances >= min(0.95, np.sort(chances)[-number]))
    return chances * ~np.isin(np.arange(len(chances)), random.choice(reliable, number, replace=False))


def pull_requests(agent, seed):
    random = np.random.default_rng(seed)
    chances = agent(random)[:40]
    gated = (pull_request(random, chances, new) for new in (chances, broken(random, chances, 3)))
    return [figure for comparison, calls in gated for figure in (comparison.fails, calls)]


def some_fall(random, chances):
    """Examples that mostly pass lose most of their chance, until the pass rate is 10 points lower."""
    after = chances.copy()
    for example in random.permutation(np.flatnonzero(chances > 0.5)):
        if chances.mean() - after.mean() < 0.1:
            after[example] *= random.uniform(0, 0.5)
    return after


DROPS = {"some examples fall": some_fall, "all fall alike": lambda _, chances: lowered(chances, 0.1)[0]}


def bisect(agent, drop, seed):
    """After 10 quiet nights and a red one. Returns whether the commit is right, and the calls."""
    random = np.random.default_rng(seed)
    good, reference = agent(random), Reference()
    bad, culprit = drop(random, good), random.integers(1, COMMITS + 1)
    for _ in range(QUIET_NIGHTS):
        reference = night(random, reference, good)[0]
    run = call(random, bad, np.arange(len(bad)))
    decision = Decision(reference, run)
    while wanted := decision.wanted():
        decision.add(called(random, bad, wanted))
    calls = reference.meeting(run, decision.follow_ups)[1]
    search = Bisection(COMMITS + 1, reference.passes(calls.gates, flaky=True), calls.sums(Series.passing(calls.gates)))
    while probe := search.wanted():
        commit, wanted = probe
        search.add(commit, np.array([wanted, random.binomial(wanted, bad if commit >= culprit else good)]))
    return search.finding().first_bad == culprit, sum(counts[0].sum() for counts in search.probes.values())


def stops_early(agent, seed, examples=1000):
    """Whether an unchanged agent raises an alarm under the paired rule, early or at the end."""
    random = np.random.default_rng(seed)
    chances = np.concatenate([agent(random) for _ in range(examples // 50)])
    before, now = (random.random((2, examples)) < chances).astype(int).tolist()
    evidence = Evidence(ALPHA / LOOKS)
    for old, new in zip(before, now, strict=True):
        if old != new:
            evidence.add((1, old), (1, new))
    moves = Counter((old, 1, new, 1) for old, new in zip(before, now, strict=True))
    return evidence.decided or paired_test(moves, alpha=ALPHA / LOOKS).verdict == "regression"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    def row(title, cells):
        print(f"| {title} | {' | '.join(cells)} |")

    row(f"{options.seeds} seeds", map(str.capitalize, KINDS))
    row("---", ["---:"] * len(KINDS))
    found = [np.array([pull_requests(AGENTS[kind], seed) for seed in seeds]) for kind in KINDS]
    row("A harmless change passes", (f"{1 - f[:, 0].mean():.1%}, {np.median(f[:, 1]):.0f} calls" for f in found))
    row("3 reliable examples break: it fails", (f"{f[:, 2].mean():.1%}, {np.median(f[:, 3]):.0f} calls" for f in found))
    many = range(seeds.start, seeds.start + 10 * options.seeds)
    rates = (np.mean([stops_early(AGENTS[kind], seed) for seed in many]) for kind in KINDS)
    row("False alarms with `--stop-early`, paired, on 1,000 examples", (f"{rate:.1%}" for rate in rates))
    for title, drop in DROPS.items():
        found = [np.array([bisect(AGENTS[kind], drop, seed) for seed in seeds]) for kind in KINDS]
        row(f"Bisect is right: {title}", (f"{f[:, 0].mean():.1%}, {np.median(f[:, 1]):.0f} calls" for f in found))


if __name__ == "__main__":
    main()
