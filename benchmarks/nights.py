"""Simulates nightly gates, and prints how often the adaptive rule raises an alarm: `python benchmarks/nights.py`.

A night has 50 examples, called once each. An agent is each example's chance to pass.
"""

import argparse
import time
from collections import Counter

import numpy as np

from vf_eval_pipeline.regression.decision import Decision
from vf_eval_pipeline.regression.reference import PastRun, Reference
from vf_eval_pipeline.regression.tally import FAILED, LATENCY, PASSED, Measure, Tally

EXAMPLES, QUIET_NIGHTS, LATER_NIGHTS = 50, 10, 20


def mixed(random):
    kind = random.random(EXAMPLES)
    return np.where(kind < 0.7, 0.995, np.where(kind < 0.92, random.uniform(0.3, 0.95, EXAMPLES), 0.02))


def three_gates(random):
    """Each gate fails by itself: one is flaky on many examples, one on a few, and one hardly ever."""
    few = np.where(random.random(EXAMPLES) < 0.1, 0.6, 1)
    return np.array([random.beta(3, 0.5, EXAMPLES), few, np.full(EXAMPLES, 0.998)])


AGENTS = {
    "flaky": lambda random: random.beta(0.64, 0.88, EXAMPLES),
    "mixed": mixed,
    "strong": lambda random: random.beta(4, 0.6, EXAMPLES),
    "three gates": three_gates,
    "even": lambda random: random.uniform(0.2, 1, EXAMPLES),
}


def tally(name, example, passed, examples=EXAMPLES):
    """`passed` has a row for each gate, and a column for each call."""
    keys = np.arange(examples, dtype=np.uint64)
    gates = [Measure(f"gate{row}", f"gate{row}", better="higher") for row in range(len(passed))]
    results = np.where(passed, PASSED, FAILED).astype(np.int8)
    calls = (example, np.zeros(len(example), bool), results, passed.astype(float), {LATENCY: np.ones(len(example))})
    return Tally(name, [str(n) for n in range(examples)], keys, keys, gates, *calls)


def call(random, chances, example):
    chances = np.atleast_2d(chances)
    return tally("night", example, random.random((len(chances), len(example))) < chances[:, example], chances.shape[1])


def night(random, reference, chances):
    """Gates one run. Returns the reference after it, whether it was red, and the number of follow-up calls."""
    run = call(random, chances, np.arange(np.shape(chances)[-1]))
    decision = Decision(reference, run)
    while wanted := decision.wanted():
        decision.add(call(random, chances, np.repeat([int(name) for name in wanted], list(wanted.values()))))
    comparison, more = decision.comparison(), decision.follow_ups
    after = reference.after(PastRun(run, more, comparison and comparison.verdict))
    return after, bool(comparison and comparison.fails), more.calls if more else 0


def first_alarm(random, reference, nights):
    """The number of the first red night, given each night's chances."""
    for number, chances in enumerate(nights, 1):
        reference, red, _ = night(random, reference, chances)
        if red:
            return number
    return np.inf


def lowered(chances, drop):
    """Every chance of the first gate is scaled alike."""
    chances = np.atleast_2d(chances).copy()
    chances[0] *= 1 - drop / chances.prod(axis=0).mean()
    return chances


def play(agent, seed, later_nights=LATER_NIGHTS):
    """One agent's quiet nights, and then each kind of change from the same history."""
    random = np.random.default_rng(seed)
    chances, reference, found = agent(random), Reference(), Counter()
    for _ in range(QUIET_NIGHTS):
        reference, red, _ = night(random, reference, chances)
        found["early alarms"] += red / (QUIET_NIGHTS - 1)
    later = reference
    for _ in range(later_nights):
        later, red, calls = night(random, later, chances)
        found["later alarms"] += red / later_nights
        found["extra calls"] += calls / EXAMPLES / later_nights
    broken = np.atleast_2d(chances).copy()
    together = broken.prod(axis=0)
    broken[0, random.choice(np.flatnonzero(together >= min(0.95, together.max())))] = 0
    found["broken"] = first_alarm(random, reference, [broken]) == 1
    caught = first_alarm(random, reference, [lowered(chances, 0.1)] * 3)
    found["drop"], found["drop in 3"] = caught == 1, caught <= 3
    found["slide"] = first_alarm(random, reference, [lowered(chances, n / 100) for n in range(1, 13)]) <= 12
    steady = (together > 0.5).astype(float)
    once = night(random, Reference(), steady)[0]
    found["deterministic"] = night(random, once, steady * (np.arange(EXAMPLES) != steady.argmax()))[1]
    return found


def rates(agent, seeds, **options):
    plays = [play(agent, seed, **options) for seed in seeds]
    return {name: float(np.mean([found[name] for found in plays])) for name in plays[0]}


ROWS = {
    "early alarms": ("False alarms, nights 2 to 10", "at most 3%"),
    "later alarms": ("False alarms, nights 11 to 30", "at most 1%"),
    "extra calls": ("Extra calls on those nights", "at most 30%"),
    "broken": ("One reliable example breaks: caught that night", "95%"),
    "drop": ("A drop of 10 points: caught that night", "65% flaky, 80% mixed"),
    "drop in 3": ("The same, within 3 nights", "90%"),
    "slide": ("A point a night: caught within 12", "90%"),
    "deterministic": ("Deterministic, one earlier run, one broken example", "100%"),
}


def speed(examples, runs):
    random = np.random.default_rng(0)
    chances, everyone = random.beta(0.64, 0.88, examples), np.arange(examples)
    past = [PastRun(call(random, chances, np.tile(everyone, 2)), verdict="no-regression")]
    past += [PastRun(call(random, chances, everyone), verdict="no-regression") for _ in range(runs - 1)]
    started = time.process_time()
    stored = Reference().after(*past).to_bytes()
    folded, run = time.process_time(), past[-1].tally
    reference = Reference.from_bytes(stored)
    decision = Decision(reference, run, max_follow_ups=0)
    decision.wanted()
    reference.after(PastRun(run, None, decision.comparison().verdict)).to_bytes()
    print(
        f"{examples:,} examples, {runs:,} runs: {time.process_time() - folded:.3f} s from a stored reference "
        f"of {len(stored) / 1e3:,.0f} kB, and {folded - started:.2f} s to build that"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("--speed", action="store_true", help="time the rule instead")
    options = parser.parse_args()
    if options.speed:
        speed(100_000, 30)
        speed(50, 1000)
        return
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    found = {name: rates(AGENTS[name], seeds) for name in options.agent or AGENTS}
    print(f"| {options.seeds} seeds | {' | '.join(map(str.capitalize, found))} | Target |")
    print("| --- |" + " ---: |" * len(found) + " --- |")
    for row, (title, target) in ROWS.items():
        print(f"| {title} | {' | '.join(f'{rate[row]:.1%}' for rate in found.values())} | {target} |")


if __name__ == "__main__":
    main()
