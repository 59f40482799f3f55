"""From a request's body to checked values for an eval's fields."""

import inspect
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError, some_of
from vf_eval_pipeline.core.factory import snake_case
from vf_eval_pipeline.core.text import preview, printable
from vf_eval_pipeline.studio.editing.bodies import Changes, CreateEval, DatasetBody, MetricBody
from vf_eval_pipeline.studio.editing.catalogue import JUDGE, judge_factory, metric_factories, python_name
from vf_eval_pipeline.studio.editing.declarations import FIELDS
from vf_eval_pipeline.studio.editing.specs import FILE_KINDS, DatasetSpec, MetricSpec, example_row

_OTHER_ENDINGS = {"ndjson": "jsonl", "yml": "yaml"}


def values_of(body: CreateEval | Changes, root: Path, current: dict[str, Any] | None = None) -> dict[str, Any]:
    """The fields that the body sets. The path of a dataset that the eval has already is not checked again."""
    values = {name: getattr(body, name) for name in FIELDS if name in body.model_fields_set}
    for name in ("target", "dataset"):
        if name in values and values[name] is None:
            raise DefinitionError(f"{name}: an eval needs one, so it cannot be null.")
    if body.target and body.target != (current or {}).get("target"):
        values["target"] = body.target.strip()
    if body.dataset:
        values["dataset"] = dataset = _dataset(body.dataset)
        dataset.build()
        had = getattr((current or {}).get("dataset"), "content", None)
        if dataset.kind != "inline" and dataset.content != had and not _is_inside(dataset.content, root):
            raise DefinitionError(
                f'The dataset "{preview(dataset.content)}" is outside the project. '
                "Give a path from the project's folder, such as datasets/questions.jsonl."
            )
    if body.metrics:
        values["metrics"] = [_numbered_metric(number, metric) for number, metric in enumerate(body.metrics, 1)]
    return values


def _dataset(body: DatasetBody) -> DatasetSpec:
    if body.kind == "dynamic":
        raise DefinitionError("A dynamic dataset is code. Write it in the eval's source.")
    if body.path and (body.examples or body.kind == "inline"):
        raise DefinitionError(
            f'The dataset is either inline examples or the file "{preview(body.path)}", not both. Leave one out.'
        )
    if not body.path:
        if body.kind not in (None, "inline") or body.options:
            raise DefinitionError("The dataset has a format or options, which are for a file. Give the file's path.")
        if not body.examples:
            raise DefinitionError("The dataset is empty. Add at least one example, or give a file's path.")
        return DatasetSpec("inline", [example_row(row.model_dump(exclude_unset=True)) for row in body.examples])
    ending = PurePosixPath(body.path.lower().removesuffix(".gz")).suffix[1:]
    kind = body.kind or _OTHER_ENDINGS.get(ending, ending)
    if kind not in FILE_KINDS:
        raise DefinitionError(
            f'The format of the dataset "{preview(body.path)}" is not known. Set its kind to one of '
            f"{some_of(FILE_KINDS)}."
        )
    return DatasetSpec(kind, body.path, body.options)


def _is_inside(path: str, root: Path) -> bool:
    parsed = PureWindowsPath(path)  # It knows both separators, and drives.
    if parsed.anchor or ".." in parsed.parts or path.startswith("~") or "://" in path or printable(path) != path:
        return False
    try:
        return (root / path).resolve().is_relative_to(root)
    except (OSError, RuntimeError):
        return False


def _numbered_metric(number: int, body: MetricBody) -> MetricSpec:
    try:
        return _metric(body)
    except DefinitionError as error:
        raise DefinitionError(f"Metric {number}: {error}") from error


def _metric(body: MetricBody) -> MetricSpec:
    name = python_name(body.name if "." in body.name or not body.family else f"{body.family}.{body.name}")
    config = _snake_cased(body.config or {})
    parameters = inspect.signature(metric_factories()[name]).parameters
    if judge_factory(name) and config.get(JUDGE) is None and parameters[JUDGE].default is inspect.Parameter.empty:
        config[JUDGE] = {}  # The built-in judge, with the model that the environment names.
    if isinstance(config.get(JUDGE), dict):
        config[JUDGE] = _snake_cased(config[JUDGE])
    ordered = {option: config[option] for option in parameters if option in config}
    threshold = _snake_cased(body.threshold.model_dump(exclude_none=True)) if body.threshold else {}
    spec = MetricSpec(name, ordered | config, body.severity, threshold)
    spec.build()
    return spec


def _snake_cased(options: dict[str, Any]) -> dict[str, Any]:
    return {snake_case(name): value for name, value in options.items()}
