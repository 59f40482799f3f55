"""Two runs, example by example: which examples changed, and whether that is more than noise."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from vf_eval_pipeline.analysis.statistics import Z
from vf_eval_pipeline.core.outcomes import Outcome
from vf_eval_pipeline.core.record import WireStruct

Verdict = Literal["regression", "no-regression", "inconclusive", "invalid"]
Moves = Counter[tuple[int, int, int, int]]  # How many examples went from (passes, records) to (passes, records).

ALPHA = 0.05
EPSILON = 1e-9
_DETECTABLE = 1.645 + 0.842  # Standard errors that a one-sided test at 5% finds four times in five.
_MOST_STEPS = 200_000  # A wider distribution is normal for every purpose.
_TAIL = 20  # Times the root of n: past that, a binomial's terms underflow.


class Paired(WireStruct):
    examples: int
    difference: float
    interval: tuple[float, float]
    p_value: float  # One-sided: the chance of a drop this large from noise alone.
    verdict: Verdict
    detectable_drop: float
    gain_p_value: float | None = None  # The same for a gain.


def joined(before: Iterable[Outcome], after: Iterable[Outcome]) -> Iterator[tuple[Outcome | None, Outcome | None]]:
    """By example id. Only examples that are out of step are held in memory."""
    olds: dict[str, Outcome] = {}
    news: dict[str, Outcome] = {}
    for old, new in zip_longest(before, after):
        if old and new and old.example_id == new.example_id:
            yield old, new
            continue
        if old and old.example_id in news:
            yield old, news.pop(old.example_id)
        elif old:
            olds[old.example_id] = old
        if new and new.example_id in olds:
            yield olds.pop(new.example_id), new
        elif new:
            news[new.example_id] = new
    yield from ((old, None) for old in olds.values())
    yield from ((None, new) for new in news.values())


@dataclass
class Pairing:
    """`moves`, `dropped` and `fixed` cover only examples that have the same id and content in both runs."""

    moves: Moves = field(default_factory=Counter)
    dropped: list[tuple[Outcome, Outcome]] = field(default_factory=list)
    newly_failed: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, pairs: Iterable[tuple[Outcome | None, Outcome | None]]) -> "Pairing":
        pairing = cls()
        pairing.moves.update(pairing._sort(pairs))
        return pairing

    def _sort(self, pairs: Iterable[tuple[Outcome | None, Outcome | None]]) -> Iterator[tuple[int, int, int, int]]:
        for old, new in pairs:
            if new is None:
                self.removed += [old.example_id] if old else []
                continue
            if new.passed < new.records and (old is None or old.passed == old.records):
                self.newly_failed.append(new.example_id)
            if old is None:
                self.added.append(new.example_id)
            elif old.content_hash != new.content_hash:
                self.changed.append(new.example_id)
            else:
                yield old.passed, old.records, new.passed, new.records
                if change := new.passed * old.records - old.passed * new.records:
                    if change < 0:
                        self.dropped.append((old, new))
                    elif new.passed == new.records:
                        self.fixed.append(new.example_id)

    @property
    def same_examples(self) -> bool:
        return not (self.added or self.removed or self.changed)


def estimate(examples: int, total: float, squares: float) -> Paired:
    """Agresti and Min's interval, from the sums of the examples' differences and of their squares. No test is made."""
    if not examples:
        return Paired(0, 0.0, (-1.0, 1.0), 1.0, "invalid", 1.0)
    # The four pseudo-differences, +1, -1, 0 and 0 at half weight, add 2 to the count and 1 to the squares.
    centre = total / (examples + 2)
    error = math.sqrt(squares + 1 - total * centre) / (examples + 2)
    interval = max(-1.0, centre - Z * error), min(1.0, centre + Z * error)
    return Paired(examples, total / examples, interval, 1.0, "inconclusive", min(1.0, _DETECTABLE * error))


def paired_test(moves: Moves, tolerance: float = 0, alpha: float = ALPHA) -> Paired:
    """A sign-flip test on the differences of example means."""
    unit = math.lcm(*(size for move in moves for size in move[1::2]))
    steps: Counter[int] = Counter()
    for (before, of_before, after, of_after), number in moves.items():
        steps[after * unit // of_after - before * unit // of_before] += number
    total = sum(step * number for step, number in steps.items()) / unit
    squares = sum(step * step * number for step, number in steps.items()) / unit**2
    paired = estimate(moves.total(), total, squares)
    if not paired.examples:
        return paired
    paired.p_value = _sign_flip(steps)
    paired.gain_p_value = _sign_flip(Counter({-step: number for step, number in steps.items()}))
    if paired.p_value <= alpha and -paired.difference > tolerance + EPSILON:
        paired.verdict = "regression"
    elif paired.interval[0] > -tolerance or min(steps) >= 0:
        paired.verdict = "no-regression"
    return paired


def _sign_flip(steps: Counter[int]) -> float:
    """The chance that random signs on the same sizes give a sum no higher than this one."""
    sizes: Counter[int] = Counter()
    for step, number in steps.items():
        if step:
            sizes[abs(step)] += number
    if min(steps) >= 0:
        return 1.0
    common = math.gcd(*sizes)
    gained = sum(step * number for step, number in steps.items() if step > 0) // common
    sizes = Counter({size // common: number for size, number in sizes.items()})
    reach = {size: min(number // 2 + 1, int(_TAIL * math.sqrt(number))) for size, number in sizes.items()}
    if sum(2 * size * reach[size] for size in sizes) > _MOST_STEPS:
        mean = sum(size * number for size, number in sizes.items()) / 2
        spread = math.sqrt(sum(size * size * number for size, number in sizes.items())) / 2
        return math.erfc((mean - gained - 0.5) / spread / math.sqrt(2)) / 2

    import numpy as np

    chances, lowest = np.ones(1), 0
    for size, number in sizes.items():
        heads = range(max(0, number // 2 - reach[size]), min(number, number // 2 + reach[size]) + 1)
        whole = math.lgamma(number + 1) - number * math.log(2)
        wider = np.zeros(len(chances) + size * (len(heads) - 1))
        for place, k in enumerate(heads):
            chance = math.exp(whole - math.lgamma(k + 1) - math.lgamma(number - k + 1))
            wider[place * size : place * size + len(chances)] += chance * chances
        chances, lowest = wider, lowest + size * heads[0]
    return min(1.0, float(chances[: max(0, gained - lowest + 1)].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for having made all of these tests."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = highest = max(highest, min(1.0, p_values[place] * (len(p_values) - rank)))
    return adjusted
