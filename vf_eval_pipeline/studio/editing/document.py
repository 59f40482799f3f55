"""An eval as the document that the API serves and a form edits."""

import os
from collections.abc import Sequence
from typing import Any

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.studio.editing.catalogue import JUDGE, camel_case
from vf_eval_pipeline.studio.editing.declarations import DEFAULTS, FIELDS, FUNCTIONS
from vf_eval_pipeline.studio.editing.sources import SourceEval, SourceFile
from vf_eval_pipeline.studio.editing.specs import FILE_KINDS, DatasetSpec, MetricSpec
from vf_eval_pipeline.studio.settings import CAPABILITIES, RUN, Capability
from vf_eval_pipeline.targets.resolve import label_of


def create_eval_source_document(
    definition: EvalDefinition | str,
    *,
    project: str | os.PathLike[str] | None = None,
    capabilities: Sequence[Capability] = CAPABILITIES,
) -> Wire:
    """The document of an eval, given by its id or as a definition. One that discovery did not load has no source."""
    home = Project(project)
    found = home.find(definition) if isinstance(definition, str) else definition
    path = found.source_path
    file = SourceFile(path, (home.root / path).read_bytes()) if path else SourceFile("", b"")
    return document_of(SourceEval(found.eval_id, file, found.export_name or "", found), capabilities)


def document_of(found: SourceEval, capabilities: Sequence[Capability], *, listed: bool = False) -> Wire:
    """In a list, a document has neither the file's text nor the examples."""
    definition, declaration, file = found.definition, found.declaration, found.file
    written = declaration.values if declaration else {}
    values = DEFAULTS | written | (_loaded(definition) if definition else {})
    why = reasons(found)
    editable, dynamic = [name for name in FIELDS if name not in why], [n for n in (*FIELDS, *FUNCTIONS) if n in why]
    kind = definition.target_kind if definition else declaration and declaration.kind
    document = {
        "kind": "eval-source-document",
        "id": found.eval_id,
        "name": values.get("name") or found.eval_id.removeprefix("eval:"),
        "description": values.get("description"),
        "targetKind": kind,
        "target": values.get("target", ""),
        "source": _given(filePath=file.path, exportName=found.variable, content=None if listed else file.text or None),
        "dataset": _dataset(written.get("dataset"), definition, listed),
        "metrics": _metrics(written.get("metrics", []), definition),
        **{name: plain(values[name]) for name in ("repetitions", "tags", "metadata")},
        "editableFields": editable,
        "dynamicFields": dynamic,
        "capabilities": [name for name in capabilities if not (found.branch and name == RUN)],
        "target_kind": kind,
        "source_path": file.path,
        "export_name": found.variable,
        "editable_fields": editable,
        "dynamic_fields": dynamic,
        "version": file.version,
        "branch": found.branch,
    }
    return _given(**document) | ({} if listed else edit_mode(why))


def edit_mode(why: dict[str, str]) -> Wire:
    return {"edit_mode": "source_only" if why else "structured", "source_only_reasons": [*dict.fromkeys(why.values())]}


def reasons(found: SourceEval) -> dict[str, str]:
    """For each field that is code, why."""
    if found.declaration:
        return found.declaration.reasons
    definition = found.definition
    assert definition is not None
    functions = {name: f"{name} is a function." for name in FUNCTIONS if getattr(definition, name)}
    built = f"The eval is not one plain assignment, such as evaluation = eval_{definition.target_kind}(...)."
    return dict.fromkeys(FIELDS, built if found.file.path else "The eval was not loaded from a file.") | functions


def _loaded(definition: EvalDefinition) -> dict[str, Any]:
    values = {name: getattr(definition, name) for name in ("name", "description", "repetitions", "tags", "metadata")}
    return values | {"target": definition.target if isinstance(definition.target, str) else label_of(definition)}


def _given(**members: Any) -> Wire:
    return {name: value for name, value in members.items() if value is not None}


def _dataset(spec: DatasetSpec | None, definition: EvalDefinition | None, listed: bool) -> Wire:
    marks = {"editable": spec is not None, "dynamic": spec is None}
    if spec is None:
        kind, path = (definition.dataset.kind, definition.dataset.path) if definition else ("", None)
        return _given(kind=kind if kind in ("inline", *FILE_KINDS) else "dynamic", path=path, **marks)
    if spec.kind == "inline":
        return _given(kind=spec.kind, examples=None if listed else plain(spec.content), **marks)
    return _given(kind=spec.kind, path=spec.content, options=plain(spec.options) or None, **marks)


def _metrics(specs: list[MetricSpec | str], definition: EvalDefinition | None) -> list[Wire]:
    if definition is None:
        return list(map(_written_metric, specs))
    if len(specs) != len(definition.metrics):
        return list(map(_loaded_metric, definition.metrics))
    return [
        _loaded_metric(metric) if isinstance(spec, str) else _written_metric(spec)
        for spec, metric in zip(specs, definition.metrics, strict=True)
    ]


def _written_metric(spec: MetricSpec | str) -> Wire:
    if isinstance(spec, str):
        return _metric(spec, "check", "gate", None, {}, editable=False)
    family = spec.name.partition(".")[0]
    wire = _metric(camel_case(spec.name), family, spec.severity, spec.threshold, spec.config, editable=True)
    return wire | {"dynamic": JUDGE in spec.config}


def _loaded_metric(metric: Metric) -> Wire:
    return _metric(metric.name, metric.family, metric.severity, metric.threshold, metric.options, editable=False)


def _metric(name: str, family: str, severity: str, threshold: Any, config: dict[str, Any], *, editable: bool) -> Wire:
    identity = {"name": name, "family": family, "severity": severity, "editable": editable, "dynamic": not editable}
    return _given(**identity, threshold=_camel_cased(threshold), config=_camel_cased(config))


def _camel_cased(options: Any) -> Wire | None:
    return {camel_case(name): value for name, value in (plain(options) or {}).items()} or None
