"""Metrics on the tools that an agent called. A failed or denied attempt counts as a call."""

from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.errors import some_of
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.metric import Measurement, Metric, Score, verdict
from vf_eval_pipeline.core.record import Record, ToolCall
from vf_eval_pipeline.core.text import count, preview
from vf_eval_pipeline.metrics.matching import Match, fits, holds_list
from vf_eval_pipeline.metrics.options import expectation, given, require_amounts, require_choice, tool_name
from vf_eval_pipeline.metrics.trajectory import trajectory

__all__ = ["called_tool", "no_failed_tools", "not_called_tool", "tool_call_count", "trajectory"]


@factory("metrics.agent.no_failed_tools")
def no_failed_tools() -> Metric:
    def measure(record: Record) -> Measurement:
        failed = [call for call in record.tool_calls if call.failed]
        if not failed:
            return True
        why = f"{failed[0].name} failed: {preview(failed[0].error or str(failed[0].status), 200)}"
        return Score(0.0, False, why, {"failedTools": [call.name for call in failed]})

    return Metric("agent.noFailedTools", measure)


@factory("metrics.agent.called_tool")
def called_tool(tool: str, *, input: Any = UNSET, match: Match = "partial") -> Metric:
    """Some call of the tool has `input`: among other fields (`partial`), or as its whole input (`exact`).

    A list must have the expected length either way. `{"$anyOf": [...]}` stands for any one of several values:

        metrics.agent.called_tool("send", input={"to": ["ann"], "priority": {"$anyOf": ["high", "urgent"]}})
    """
    name = "agent.calledTool"
    tool = tool_name(name, tool)
    require_choice(name, "match", match, ("partial", "exact"))
    wanted, partial = expectation(name, "input", input), match == "partial"

    def measure(record: Record) -> Measurement:
        calls = _calls(record, tool)
        evidence: dict[str, Any] = {"tool": tool, "calls": len(calls)}
        if wanted is not UNSET:
            evidence |= {"expectedInput": wanted, "match": match}
        for call in calls:
            if wanted is UNSET or (call.input is not UNSET and fits(wanted, call.input, partial)):
                return Score(1.0, True, None, evidence)
        if not calls:
            others = some_of(list(dict.fromkeys(call.name for call in record.tool_calls)), 5)
            return Score(0.0, False, f"{tool} was not called (called: {others or 'nothing'}).", evidence)
        evidence["actualInputs"] = inputs = [None if call.input is UNSET else call.input for call in calls]
        why = f"{tool} was called with {preview(dumps(inputs[0]))}, not {preview(dumps(wanted))}."
        return Score(0.0, False, why, evidence)

    options = {"tool": tool} if wanted is UNSET else {"tool": tool, "input": wanted, "match": match}
    return Metric(name, measure, options, tool, version="2" if partial and holds_list(wanted) else None)


@factory("metrics.agent.not_called_tool")
def not_called_tool(tool: str) -> Metric:
    tool = tool_name("agent.notCalledTool", tool)

    def measure(record: Record) -> Measurement:
        calls = len(_calls(record, tool))
        return verdict(not calls, f"{tool} was called {count(calls, 'time')}.", {"tool": tool, "calls": calls})

    return Metric("agent.notCalledTool", measure, {"tool": tool}, tool)


@factory("metrics.agent.tool_call_count")
def tool_call_count(tool: str, *, exact: int | None = None, min: int | None = None, max: int | None = None) -> Metric:
    name = "agent.toolCallCount"
    tool = tool_name(name, tool)
    bounds = given(exact=exact, min=min, max=max)
    require_amounts(name, **bounds)
    require(bounds and (exact is None or len(bounds) == 1), name, "give either exact=, or min= and max=")
    require(all(bound % 1 == 0 for bound in bounds.values()), name, "calls are counted in whole numbers")
    low, high = bounds.get("exact", min or 0), bounds.get("exact", bounds.get("max", float("inf")))
    require(low <= high, name, f"min={min} is above max={max}")
    wanted = ", ".join(f"{bound} {number}" for bound, number in bounds.items())

    def measure(record: Record) -> Measurement:
        calls = len(_calls(record, tool))
        why = f"{tool} was called {count(calls, 'time')}; expected {wanted}."
        return verdict(low <= calls <= high, why, {"tool": tool, "calls": calls, "expected": bounds})

    return Metric(name, measure, {"tool": tool, **bounds}, f"{tool}, {wanted}")


def _calls(record: Record, tool: str) -> list[ToolCall]:
    return [call for call in record.trace.tool_calls if call.name == tool]
