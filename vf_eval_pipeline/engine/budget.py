"""What one command may spend, on its targets and judges together."""

import threading
from dataclasses import dataclass, field

from vf_eval_pipeline.core.errors import StopRun
from vf_eval_pipeline.core.usage import Usage


@dataclass
class Budget:
    max_tokens: float | None
    max_cost: float | None
    tokens: float = 0
    cost: float = 0
    estimated: bool = False  # Some of the cost is from a price list.
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def limited(self) -> bool:
        return self.max_tokens is not None or self.max_cost is not None

    def spend(self, usage: Usage) -> None:
        with self._lock:
            self.tokens += usage.spent_tokens or 0
            self.cost += usage.spent_usd or 0
            self.estimated |= usage.cost is None and usage.spent_usd is not None

    @property
    def used_up(self) -> str | None:
        """Why no further call may start, if that is so."""
        if self.max_tokens is not None and self.tokens >= self.max_tokens:
            return f"Stopped after {self.tokens:,.0f} tokens; --max-tokens is {self.max_tokens:,.0f}."
        if self.max_cost is not None and self.cost >= self.max_cost - 1e-12:
            return (
                f"Stopped after {'an estimated ' * self.estimated}${self.cost:.4g}; --max-cost is ${self.max_cost:g}."
            )
        return None


@dataclass(eq=False)
class BudgetSpent(StopRun):
    """The budget is used up, or cannot be kept. Resuming goes on without it."""

    why: str
    budget: Budget

    def __str__(self) -> str:
        """With what the calls that were still in flight have added."""
        return self.budget.used_up or self.why


class Account:
    """One run's use of the budget. A target that does not say what it spends cannot be kept within one."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._answered = self._saw_tokens = self._saw_cost = False

    def spend(self, usage: Usage, *, answered: bool) -> None:
        """`answered`: it is the target's, and the call succeeded, so it has no excuse for being empty."""
        self._budget.spend(usage)
        self._saw_tokens |= usage.spent_tokens is not None
        self._saw_cost |= usage.spent_usd is not None
        self._answered |= answered

    def check(self) -> None:
        """Raises BudgetSpent if another call must not start."""
        budget = self._budget
        if why := budget.used_up:
            raise BudgetSpent(why, budget)
        if self._answered and budget.max_cost is not None and not self._saw_cost:
            raise BudgetSpent(
                "--max-cost cannot be kept, because the target reports no cost and its price is unknown.", budget
            )
        if self._answered and budget.max_tokens is not None and not self._saw_tokens:
            raise BudgetSpent("--max-tokens cannot be kept, because the target reports no tokens.", budget)
