"""Tokens and money spent by a call."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import msgspec

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.vendor_usage import vendor_figures

Amount = int | float | None


class Usage(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False, repr_omit_defaults=True):
    """None means "not measured", which is never zero."""

    input_tokens: Amount = None
    output_tokens: Amount = None
    total_tokens: Amount = None
    reasoning_tokens: Amount = None
    billable_input_tokens: Amount = None
    billable_output_tokens: Amount = None
    cached_input_tokens: Amount = None
    cache_creation_input_tokens: Amount = None
    cache_read_input_tokens: Amount = None
    cost_usd: Amount = None
    provider_input_cost_usd: Amount = None
    provider_output_cost_usd: Amount = None
    provider_cost_usd: Amount = None
    veryfront_input_charge_usd: Amount = None
    veryfront_output_charge_usd: Amount = None
    veryfront_charge_usd: Amount = None
    veryfront_billed_usd: Amount = None
    cost_credits: Amount = None
    estimated_cost_usd: Amount = None  # From a price list, so it never satisfies a budget.
    cost_source: Literal["gateway", "partial", "missing"] | None = None
    billing_mode: Literal["direct", "deferred"] | None = None
    usage_capture_status: Literal["complete", "partial", "missing"] | None = None

    @property
    def tokens(self) -> Amount:
        """The reported total, else input plus output when both are known."""
        if self.total_tokens is not None or self.input_tokens is None or self.output_tokens is None:
            return self.total_tokens
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> Amount:
        """The most final of the reported costs, in US dollars."""
        for amount in (self.veryfront_billed_usd, self.veryfront_charge_usd, self.cost_usd):
            if amount is not None:
                return amount
        return self.provider_cost_usd

    @property
    def spent_tokens(self) -> Amount:
        """The total, or else whichever side was reported."""
        sides = [amount for amount in (self.input_tokens, self.output_tokens) if amount is not None]
        return self.tokens if self.tokens is not None else sum(sides) if sides else None

    @property
    def spent_usd(self) -> Amount:
        """The reported cost, or else the estimate."""
        return self.estimated_cost_usd if self.cost is None else self.cost

    @classmethod
    def of(cls, given: "Usage | Mapping[str, Any] | None") -> "Usage":
        """Takes our names in either case style, or a provider's usage object. Other keys are ignored."""
        if given is None:
            return NO_USAGE
        if not isinstance(given, Usage):
            named = given if isinstance(given, Mapping) else vars(given)
            ours = {_SPELLINGS[key]: value for key, value in named.items() if key in _SPELLINGS}
            given = cls(**ours | vendor_figures(named))
        plain: dict[str, Any] = {}
        for name, value in zip(cls.__struct_fields__, msgspec.structs.astuple(given), strict=True):
            if value is None:
                continue
            if states := _STATES.get(name):
                if value not in states:
                    raise EvalError(f"usage.{name} is {value!r}; it must be one of {', '.join(states)}.")
            elif type(value) not in (int, float) or not 0 <= value < _LARGEST:
                plain[name] = _amount(name, value)
        return msgspec.structs.replace(given, **plain) if plain else given


def _amount(name: str, value: Any) -> int | float:
    """A Decimal, a Fraction or a NumPy number as Python's own, which is what can be stored and summed."""
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if 0 <= float(value) < _LARGEST:
                return int(value) if isinstance(value, Integral) else float(value)
    raise EvalError(f"usage.{name} is {value!r:.80}; it must be a number, zero or more.")


_LARGEST = 2**62
NO_USAGE = Usage()
WIRE_NAMES = dict(zip(Usage.__struct_fields__, Usage.__struct_encode_fields__, strict=True))
_STATES = {
    "cost_source": ("gateway", "partial", "missing"),
    "billing_mode": ("direct", "deferred"),
    "usage_capture_status": ("complete", "partial", "missing"),
}
_SPELLINGS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    **{name: name for name in WIRE_NAMES},
    **{wire: name for name, wire in WIRE_NAMES.items()},
}


class UsageTotal:
    """Sums each figure over the calls that report it, and derives nothing."""

    def __init__(self) -> None:
        self._calls = 0
        self._sums: dict[str, Any] = {}
        self._states: dict[str, set[str]] = {}
        self._reported: dict[str, int] = {}

    def add(self, usages: Iterable[Usage]) -> "UsageTotal":
        given = list(usages)
        self._calls += len(given)
        rows = [msgspec.structs.astuple(usage) for usage in given if usage is not NO_USAGE]
        for name, column in zip(Usage.__struct_fields__, zip(*rows, strict=True), strict=False):
            if values := [value for value in column if value is not None]:
                self._reported[name] = self._reported.get(name, 0) + len(values)
                if name in _STATES:
                    self._states.setdefault(name, set()).update(values)
                else:
                    self._sums[name] = sum(values, self._sums.get(name, 0))
        return self

    def coverage(self) -> dict[str, int]:
        """How many calls reported each figure, by wire name."""
        return {WIRE_NAMES[name]: self._reported[name] for name in self._sums}

    def total(self) -> Usage:
        states: dict[str, Any] = {}
        for name, seen in self._states.items():
            if name == "billing_mode":
                states[name] = "deferred" if "deferred" in seen else "direct"
            else:
                kinds = seen | {"missing"} if self._reported[name] < self._calls else seen
                states[name] = next(iter(kinds)) if len(kinds) == 1 else "partial"
        sums = {name: round(value, 12) for name, value in self._sums.items()}
        return Usage(**sums, **states)
