"""From a request's body to checked values for an eval's fields."""

import inspect
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError, some_of
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.text import preview, printable
from vf_eval_pipeline.studio.editing.bodies import CreateEval, DatasetBody, MetricBody, UpdateEval
from vf_eval_pipeline.studio.editing.catalogue import metric_factories, python_name
from vf_eval_pipeline.studio.editing.declarations import FIELDS
from vf_eval_pipeline.studio.editing.specs import FILE_KINDS, JUDGE, DatasetSpec, MetricSpec

_TARGET_KINDS = ("agent", "tool", "model")


def values_of(body: CreateEval | UpdateEval, root: Path, current: dict[str, Any] | None = None) -> dict[str, Any]:
    """The fields that the body sets. A dataset that an eval has already is not checked again."""
    values = {name: getattr(body, name) for name in FIELDS if name in body.model_fields_set}
    for name in ("target", "dataset"):
        if name in values and values[name] is None:
            raise DefinitionError(f"{name}: an eval needs one, so it cannot be null.")
    if body.target:
        values["target"] = _target(body.target)
    if body.dataset:
        values["dataset"] = dataset = _dataset(body.dataset)
        if dataset != (current or {}).get("dataset"):
            _check_dataset(dataset, root)
    if body.metrics:
        values["metrics"] = [_metric(metric) for metric in body.metrics]
    return values


def _target(target: str) -> str:
    kind, colon, name = target.strip().partition(":")
    if colon and not (kind in _TARGET_KINDS and name):
        raise DefinitionError(f'target is "{preview(target)}"; write agent:NAME, tool:NAME or model:PROVIDER/NAME.')
    return target.strip()


def _dataset(body: DatasetBody) -> DatasetSpec:
    if body.kind == "dynamic":
        raise DefinitionError("dataset: a dynamic dataset is code. Write it in the eval's source.")
    if body.kind == "inline" or (body.kind is None and (body.examples or not body.path)):
        if not body.examples or body.options or (body.path and body.kind is None):
            raise DefinitionError("dataset: give either examples, at least one, or a file's path and its options.")
        rows = [example.model_dump(exclude_unset=True) for example in body.examples]
        kept = [{k: v for k, v in row.items() if v is not None or k in ("input", "reference")} for row in rows]
        return DatasetSpec("inline", kept)
    if not body.path or body.examples:
        raise DefinitionError(f"dataset: a {body.kind} dataset has a path, and no examples.")
    suffix = PurePosixPath(body.path.lower().removesuffix(".gz")).suffix[1:]
    kind = body.kind or {"ndjson": "jsonl", "yml": "yaml"}.get(suffix, suffix)
    if kind not in FILE_KINDS:
        raise DefinitionError(f"dataset: the path does not tell its format. Set kind to one of {some_of(FILE_KINDS)}.")
    return DatasetSpec(kind, body.path, body.options)


def _check_dataset(spec: DatasetSpec, root: Path) -> None:
    source = spec.build()
    if spec.kind == "inline":
        for _ in source.entries(root):
            pass
    elif not _is_inside(spec.content, root):
        raise DefinitionError(f'dataset: "{preview(spec.content)}" is no path within the project, from its root.')


def _is_inside(path: str, root: Path) -> bool:
    parsed = PureWindowsPath(path)  # It knows both separators, and drives.
    if parsed.anchor or ".." in parsed.parts or path.startswith("~") or "://" in path or printable(path) != path:
        return False
    try:
        return (root / path).resolve().is_relative_to(root)
    except (OSError, RuntimeError):
        return False


def _metric(body: MetricBody) -> MetricSpec:
    name = python_name(body.name if "." in body.name or not body.family else f"{body.family}.{body.name}")
    config = {snake_case(option): value for option, value in (body.config or {}).items()}
    if isinstance(config.get(JUDGE), dict):
        config[JUDGE] = {snake_case(option): value for option, value in config[JUDGE].items()}
    ordered = {
        option: config[option] for option in inspect.signature(metric_factories()[name]).parameters if option in config
    }
    threshold = body.threshold.model_dump(exclude_none=True) if body.threshold else {}
    spec = MetricSpec(name, ordered | config, body.severity, threshold)
    spec.build()
    return spec
