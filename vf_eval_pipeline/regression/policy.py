"""A model comparison's policy: what a candidate must meet, and what makes one better."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import field

from vf_eval_pipeline.core.errors import UsageError, suggest
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.usage import WIRE_NAMES

_TOKENS = ("input", "output", "total", "billableInput", "billableOutput")
_MONEY = (*(name for name in WIRE_NAMES.values() if name.endswith("Usd") and "estimated" not in name), "costCredits")
USAGE_METRICS = (*(f"{kind}Tokens" for kind in _TOKENS), *_MONEY)
METRICS = ("passRate", "failed", "gateFailures", "groundednessScore", "p95Ms", *USAGE_METRICS)


class Constraint(WireStruct, forbid_unknown_fields=True):
    min: float | None = None
    max: float | None = None
    max_regression_pct: float | None = None  # A share: 0.5 allows 50%.


class Objective(WireStruct, forbid_unknown_fields=True):
    weight: float
    direction: Literal["minimize", "maximize"]


class Policy(WireStruct, forbid_unknown_fields=True):
    constraints: dict[str, Constraint] = field(default_factory=dict)
    objectives: dict[str, Objective] = field(default_factory=dict)
    min_groundedness: float = 0.8
    min_cost_improvement_pct: float = 0.1
    min_token_improvement_pct: float = 0.1
    min_latency_improvement_pct: float = 0.1

    @classmethod
    def of(cls, given: Any, where: str) -> "Policy":
        """Takes keys in camelCase or snake_case."""
        try:
            policy = msgspec.convert(_camel(given), cls)
        except msgspec.ValidationError as error:
            raise UsageError(
                f'{where}: {error}. A policy reads like {{"constraints": {{"p95Ms": {{"maxRegressionPct": 0.5}}}}, '
                '"objectives": {"totalTokens": {"weight": 1, "direction": "minimize"}}}.'
            ) from error
        for name in (*policy.constraints, *policy.objectives):
            if name not in METRICS:
                raise UsageError(f'{where}: there is no metric "{name}". {suggest(name, METRICS)}')
        for name, constraint in policy.constraints.items():
            if constraint == Constraint() or (constraint.max_regression_pct or 0) < 0:
                raise UsageError(f"{where}: the constraint on {name} needs min, max, or a maxRegressionPct from 0.")
        for name, objective in policy.objectives.items():
            if not objective.weight > 0:
                raise UsageError(f"{where}: the weight of {name} is {objective.weight:g}; it must be above 0.")
        return policy


def _camel(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    words = ((str(key).split("_"), item) for key, item in value.items())
    return {first + "".join(map(str.capitalize, rest)): _camel(item) for (first, *rest), item in words}
