"""Pairs expected steps with calls, one to one.

Each step comes as a bit mask of the calls that fit it, so one integer operation covers all calls.
Both functions return the largest pairing there is, as {call: step}.
"""

from collections.abc import Sequence


def pair_in_order(masks: Sequence[int], calls: int) -> dict[int, int]:
    """The longest common subsequence, by the bit-parallel method. A row's 0 bits are where its length grows."""
    everything = (1 << calls) - 1
    rows = [everything]
    for mask in masks:
        fitting = rows[-1] & mask
        rows.append(((rows[-1] + fitting) | (rows[-1] - fitting)) & everything)
    pairs = {}
    open_calls = everything
    for step in reversed(range(len(masks))):
        before, after = ~rows[step] & open_calls, ~rows[step + 1] & open_calls
        if after.bit_count() > before.bit_count():
            call = after.bit_length() - 1
            pairs[call] = step
            open_calls = (1 << call) - 1
    return pairs


def pair_in_any_order(masks: Sequence[int], calls: int) -> dict[int, int]:
    """A maximum matching, by augmenting paths: a loose step gives up a call that a stricter one needs."""
    pairs: dict[int, int] = {}
    free = useful = (1 << calls) - 1
    for start in range(len(masks)):
        unseen = useful
        reached_by: dict[int, tuple[int, int]] = {}  # A step: the call it holds, and the step that wants that call.
        queue = [start]
        for step in queue:
            if available := masks[step] & free:
                call = _lowest(available)
                free ^= 1 << call
                pairs[call] = step
                while step != start:
                    call, step = reached_by[step]
                    pairs[call] = step
                break
            taken = masks[step] & unseen
            unseen ^= taken
            while taken:
                call = _lowest(taken)
                taken &= taken - 1
                reached_by[pairs[call]] = (call, step)
                queue.append(pairs[call])
        else:
            useful = unseen  # No later path gets through the calls of a failed search either.
    return pairs


def _lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
