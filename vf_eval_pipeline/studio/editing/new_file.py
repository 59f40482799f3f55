"""The source of a new eval file."""

from dataclasses import replace
from typing import Any

from vf_eval_pipeline.core.record import TargetKind
from vf_eval_pipeline.studio.editing.declarations import DEFAULTS, PACKAGE
from vf_eval_pipeline.studio.editing.shapes import Origins, Shape, call, listed, literal, render
from vf_eval_pipeline.studio.editing.specs import Spelling

VARIABLE = "evaluation"
_ORDER = ("name", "description", "target", "dataset", "metrics", "repetitions", "tags", "metadata")


def new_source(values: dict[str, Any]) -> str:
    used: set[str] = set()

    def spell(name: str) -> str:
        used.add(name)
        return name

    given = [name for name in _ORDER if values.get(name) not in (None, DEFAULTS.get(name))]
    fields = {name: field_shape(name, values[name], spell) for name in given}
    made = replace(call(spell(f"eval_{kind_of(values['target'])}"), fields), spread=True)
    return f"from {PACKAGE} import {', '.join(sorted(used))}\n\n{VARIABLE} = {render(made)}\n"


def kind_of(target: str, otherwise: TargetKind = "agent") -> TargetKind:
    """`otherwise` is the kind of a bare name."""
    return "tool" if target.startswith("tool:") else "agent" if ":" in target else otherwise


def field_shape(name: str, value: Any, spell: Spelling, origins: Origins | None = None) -> Shape:
    if name == "metrics":
        return listed((metric.shape(spell) for metric in value), spread=len(value) > 1, origins=origins)
    if name == "tags":
        return listed(map(literal, value), origins=origins)
    shape: Shape = value.shape(spell, origins) if name == "dataset" else literal(value)
    return shape
