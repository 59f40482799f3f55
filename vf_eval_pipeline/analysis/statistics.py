"""How sure a pass rate is. The unit is the example: its repetitions are not independent draws."""

import math
from collections import Counter

from vf_eval_pipeline.core.summary import Statistics

Shapes = Counter[tuple[int, int]]  # How many examples had (records, passes).

Z = 1.959963984540054  # For two-sided 95% intervals.
_SMALL_T = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004, 2.262157)
_MOST_K = 16


def t_quantile(freedom: int) -> float:
    """Student's counterpart of Z, by Fisher's expansion. SciPy takes longer to import than a small run lasts."""
    if freedom <= len(_SMALL_T):
        return _SMALL_T[freedom - 1]
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term / float(freedom) ** power for power, term in enumerate(terms, 1))


def rate_interval(shapes: Shapes) -> tuple[tuple[float, float], float]:
    """Wilson's interval on the effective sample size, and the standard error."""
    examples = shapes.total()
    rate = math.fsum(n * passes / size for (size, passes), n in shapes.items()) / examples
    spread = math.fsum(n * (passes / size - rate) ** 2 for (size, passes), n in shapes.items())
    variance = spread / (examples * (examples - 1)) if len(shapes) > 1 else 0.0
    effective = float(examples)
    if variance:
        records = sum(n * size for (size, _), n in shapes.items())
        estimate = rate * (1 - rate) / variance * (Z / t_quantile(examples - 1)) ** 2
        effective = min(max(estimate, examples), records)
    pull = Z * Z / effective
    centre, reach = rate + pull / 2, Z * math.sqrt((rate * (1 - rate) + pull / 4) / effective)
    low, high = (round((centre + side * reach) / (1 + pull), 12) for side in (-1, 1))
    return (max(0.0, low), min(1.0, high)), math.sqrt(variance)


def statistics_of(shapes: Shapes) -> Statistics:
    trials = min(size for size, _ in shapes)

    def all_alike(k: int, passing: bool) -> float:
        """The chance that k of an example's trials, drawn without replacement, all pass or all fail."""
        chances = (n * math.comb(c if passing else size - c, k) / math.comb(size, k) for (size, c), n in shapes.items())
        return math.fsum(chances) / shapes.total()

    ks = sorted({*range(1, min(trials, _MOST_K) + 1), trials})
    at_k = {str(k): round(1 - all_alike(k, False), 12) for k in ks}
    hat_k = {str(k): round(all_alike(k, True), 12) for k in ks}
    return Statistics(*rate_interval(shapes), at_k, hat_k)
