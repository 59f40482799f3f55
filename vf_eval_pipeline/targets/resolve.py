"""From what a definition names to something that can be called."""

from copy import copy
from typing import Any

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.targets.bare_model import model
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Lookup
from vf_eval_pipeline.targets.frameworks import adapted
from vf_eval_pipeline.targets.functions import FunctionAgent, FunctionTool
from vf_eval_pipeline.targets.registry import names_of


def label_of(definition: EvalDefinition) -> str:
    """The target's name in reports. It loads nothing."""
    kind, target = definition.target_kind, definition.target
    if isinstance(target, Target):
        return target.label
    if isinstance(target, str):
        return target.strip() if ":" in target else f"{kind}:{target.strip()}"
    names = [name for of_kind, name in names_of(target) if of_kind == kind]
    names += [getattr(target, attribute, None) for attribute in ("__name__", "name")]  # type: ignore[misc]
    return f"{kind}:{next((name for name in names if isinstance(name, str)), type(target).__name__)}"


def resolve(definition: EvalDefinition, lookup: Lookup, stand_in: Any = None) -> Target:
    """`stand_in` is called in the named target's place, under that target's name."""
    kind, label = definition.target_kind, label_of(definition)
    subject = definition.target if stand_in is None else stand_in
    if isinstance(subject, str):
        prefix, _, name = subject.strip().partition(":") if ":" in subject else (kind, "", subject.strip())
        if prefix != kind and (prefix, kind) != ("model", "agent"):
            other = ', or "model:PROVIDER/NAME"' * (kind == "agent")
            raise DefinitionError(f'The target "{subject}" must be written "{kind}:NAME"{other}.')
        label, subject = f"{prefix}:{name}", model(name) if prefix == "model" else lookup(kind, name)
    target = _target(definition, label, subject)
    return target if definition.mock_tools is None else target.with_mocks(definition.mock_tools)


def _target(definition: EvalDefinition, label: str, subject: Any) -> Target:
    if isinstance(subject, Target):
        named = copy(subject)
        named.label = label
        return named
    if definition.target_kind == "agent" and (target := adapted(label, subject)):
        return target
    if not callable(subject):
        raise DefinitionError(f"{label} is a {type(subject).__name__}, which cannot be called. Wrap it in a function.")
    if definition.target_kind == "tool":
        return FunctionTool(label, subject, definition.input)
    return FunctionAgent(label, subject)
