"""A short version of the simulated nights, through `run_eval` and a real store."""

import shutil

import pytest

from support.agent import World


def chances(kind, draw):
    if kind == "flaky":
        return draw.betavariate(0.64, 0.88)
    return draw.choices([0.995, draw.uniform(0.3, 0.95), 0.02], [70, 22, 8])[0]


@pytest.mark.parametrize("kind", ["flaky", "mixed"])
def test_quiet_nights_pass_and_a_break_or_a_drop_does_not(project, kind):
    world = World(50, seed=1)
    world.chances = usual = {name: chances(kind, world.random) for name in world.chances}
    quiet = [world.gate(concurrency=1) for _ in range(12)]
    assert all(report.passed for report in quiet[1:])
    shutil.copytree(project.store, "copy")

    world.chances = usual | {(best := max(usual, key=usual.get)): 0}
    assert [row.example_id for row in world.gate(concurrency=1).comparison.broken] == [best]

    scale = 1 - 0.1 / (sum(usual.values()) / 50)
    world.chances = {name: chance * scale for name, chance in usual.items()}
    assert any(world.gate(concurrency=1, store="copy").comparison.regressed for _ in range(3))
