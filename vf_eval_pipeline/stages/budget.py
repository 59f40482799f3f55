"""`--max-tokens` and `--max-cost`: what one command may spend, on the target and on judges together."""

from dataclasses import dataclass

from vf_eval_pipeline.core.errors import StopRun
from vf_eval_pipeline.core.usage import Usage


@dataclass
class Spent:
    """Shared by all runs of a command."""

    tokens: float = 0
    cost: float = 0
    estimated: bool = False


@dataclass
class Budget:
    max_tokens: int | None
    max_cost: float | None
    spent: Spent
    _saw_tokens: bool = False
    _saw_cost: bool = False
    _blind: str | None = None

    @property
    def limited(self) -> bool:
        return self.max_tokens is not None or self.max_cost is not None

    def spend(self, usage: Usage, *, expected: bool = True) -> None:
        """`expected`: the call succeeded, so it has no excuse for not saying what it used."""
        counted = [amount for amount in (usage.input_tokens, usage.output_tokens) if amount is not None]
        tokens = usage.tokens if usage.tokens is not None else sum(counted) if counted else None
        cost = usage.estimated_cost_usd if usage.cost is None else usage.cost
        self.spent.tokens += tokens or 0
        self.spent.cost += cost or 0
        self._saw_tokens |= tokens is not None
        self._saw_cost |= cost is not None
        self.spent.estimated |= usage.cost is None and cost is not None
        if expected and self.max_tokens is not None and not self._saw_tokens:
            self._blind = "--max-tokens cannot be kept, because the target reports no tokens."
        if expected and self.max_cost is not None and not self._saw_cost:
            self._blind = "--max-cost cannot be kept, because the target reports no cost and its price is unknown."

    def check(self) -> None:
        """Raises StopRun if another call must not start."""
        if self.max_tokens is not None and self.spent.tokens >= self.max_tokens:
            raise StopRun(f"Stopped after {self.spent.tokens:,.0f} tokens; --max-tokens is {self.max_tokens:,}.")
        if self.max_cost is not None and self.spent.cost >= self.max_cost - 1e-12:
            amount = f"{'an estimated ' * self.spent.estimated}${self.spent.cost:.4g}"
            raise StopRun(f"Stopped after {amount}; --max-cost is ${self.max_cost:g}.")
        if self._blind:
            raise StopRun(self._blind)
