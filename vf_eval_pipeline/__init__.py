"""Find out whether your LLM agent got worse.

Names load when they are first used, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vf_eval_pipeline.core.version import VERSION as __version__

if TYPE_CHECKING:
    from vf_eval_pipeline import datasets, judges, metrics, platforms, targets
    from vf_eval_pipeline.analysis.agreement import judge_agreement
    from vf_eval_pipeline.core.definition import EvalDefinition, eval_agent, eval_tool
    from vf_eval_pipeline.core.errors import EvalError
    from vf_eval_pipeline.core.judge import JudgeInput
    from vf_eval_pipeline.core.metric import Metric, Score
    from vf_eval_pipeline.core.record import Example, Record, ToolCall
    from vf_eval_pipeline.core.report import Report
    from vf_eval_pipeline.core.result import Result
    from vf_eval_pipeline.core.usage import Usage
    from vf_eval_pipeline.engine.api import run_eval, run_eval_async
    from vf_eval_pipeline.metrics.checks import CheckContext
    from vf_eval_pipeline.metrics.custom import metric
    from vf_eval_pipeline.orchestration import build_definitions
    from vf_eval_pipeline.platforms.redaction import redact
    from vf_eval_pipeline.regression.baseline import compare_to_baseline
    from vf_eval_pipeline.regression.models import compare_models
    from vf_eval_pipeline.store import Store
    from vf_eval_pipeline.studio.editing.document import create_eval_source_document
    from vf_eval_pipeline.targets.context import Context
    from vf_eval_pipeline.targets.registry import agent, tool

__all__ = [
    "CheckContext",
    "Context",
    "EvalDefinition",
    "EvalError",
    "Example",
    "JudgeInput",
    "Metric",
    "Record",
    "Report",
    "Result",
    "Score",
    "Store",
    "ToolCall",
    "Usage",
    "__version__",
    "agent",
    "build_definitions",
    "compare_models",
    "compare_to_baseline",
    "create_eval_source_document",
    "datasets",
    "eval_agent",
    "eval_tool",
    "judge_agreement",
    "judges",
    "metric",
    "metrics",
    "platforms",
    "redact",
    "run_eval",
    "run_eval_async",
    "targets",
    "tool",
]

# The module of each name. The names that are missing here are subpackages.
_HOMES = {
    "analysis.agreement": ["judge_agreement"],
    "core.definition": ["EvalDefinition", "eval_agent", "eval_tool"],
    "core.errors": ["EvalError"],
    "core.judge": ["JudgeInput"],
    "core.metric": ["Metric", "Score"],
    "core.record": ["Example", "Record", "ToolCall"],
    "core.report": ["Report"],
    "core.result": ["Result"],
    "core.usage": ["Usage"],
    "metrics.checks": ["CheckContext"],
    "metrics.custom": ["metric"],
    "orchestration": ["build_definitions"],
    "platforms.redaction": ["redact"],
    "engine.api": ["run_eval", "run_eval_async"],
    "regression.baseline": ["compare_to_baseline"],
    "regression.models": ["compare_models"],
    "store": ["Store"],
    "studio.editing.document": ["create_eval_source_document"],
    "targets.context": ["Context"],
    "targets.registry": ["agent", "tool"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        home = next((module for module, names in _HOMES.items() if name in names), None)
        if home is None and name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.{home or name}")
        globals()[name] = value = getattr(module, name) if home else module
        return value

    def __dir__() -> list[str]:
        return __all__
