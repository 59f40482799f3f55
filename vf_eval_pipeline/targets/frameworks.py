"""Recognizing other frameworks' agents and results, without importing a framework that is not in use."""

import inspect
from importlib import import_module
from typing import Any

from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.targets.base import Target

# By a class's package and name: the module that adapts it.
_AGENTS = {
    ("pydantic_ai", "AbstractAgent"): "for_pydantic_ai",
    ("agents", "AgentBase"): "for_openai_agents",
    ("langchain_core", "Runnable"): "for_langchain",
    ("langgraph", "StateGraph"): "for_langchain",
}
_RUNS = {
    ("pydantic_ai", "AgentRunResult"): "for_pydantic_ai",
    ("agents", "RunResultBase"): "for_openai_agents",
}


def _adapter(value: Any, known: dict[tuple[str, str], str]) -> Any:
    for kind in type(value).__mro__:
        if name := known.get((kind.__module__.partition(".")[0], kind.__name__)):
            return import_module(f"vf_eval_pipeline.targets.{name}")
    return None


def _is_factory(subject: Any) -> bool:
    """A function of `model` and `tools`, or of one of them with a default, builds a LangChain agent."""
    parameters = inspect.signature(subject).parameters if inspect.isfunction(subject) else {}
    optional = all(parameter.default is not parameter.empty for parameter in parameters.values())
    return bool(parameters) and parameters.keys() <= {"model", "tools"} and (len(parameters) == 2 or optional)


def adapted(label: str, subject: Any) -> Target | None:
    module = _adapter(subject, _AGENTS)
    if module is None and _is_factory(subject):
        module = import_module("vf_eval_pipeline.targets.for_langchain")
    target: Target | None = module and module.Adapter(label, subject)
    return target


def result_of_run(returned: Any) -> Result | None:
    """What a function returned, if that is a framework's record of a run."""
    module = _adapter(returned, _RUNS)
    result: Result | None = module and module.result_of(returned)
    return result
