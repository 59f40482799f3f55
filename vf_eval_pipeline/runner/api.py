"""`run_eval` and `run_eval_async`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from vf_eval_pipeline.analysis.baseline import Rule
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import UsageError, resume_hint, suggest
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.runner.evaluate import Request, evaluate
from vf_eval_pipeline.stages.compare import CompareOptions, FailOn
from vf_eval_pipeline.stages.export import ExportOptions, listed
from vf_eval_pipeline.stages.launch import Progress
from vf_eval_pipeline.stages.options import LATEST, RunOptions, tolerances_from
from vf_eval_pipeline.store import Store

FilePath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The flags of `vf-eval run`, as keywords."""

    target: Any
    model: str | None
    max_output_tokens: int | None
    repetitions: int | None
    concurrency: int | None
    limit: int | None
    where: str | Sequence[str]
    examples: str | Sequence[str]
    resume: bool | str
    reuse: str | None
    rescore: str | None
    accept_code_change: bool
    max_tokens: int | None
    max_cost: float | None
    by: str | Sequence[str]
    agreement: str | None
    baseline: FilePath | Report | None
    write_baseline: FilePath | None
    regression_rule: Rule | None
    fail_on: FailOn | None
    baseline_pass_rate_drop_threshold: float | None
    baseline_metric_pass_rate_drop_threshold: float | None
    baseline_failed_delta_threshold: int | None
    baseline_usage_increase_threshold: float | None
    baseline_latency_increase_threshold: float | None
    project: FilePath | None
    dataset_base: FilePath | None
    store: Store | FilePath | None
    report_dir: FilePath | None
    report: FilePath | None
    junit: FilePath | None
    platform: Any
    export: str | Sequence[str]
    require_export: bool
    export_context: Mapping[str, Any] | None


def _several(value: Any) -> tuple[Any, ...]:
    return () if value is None else tuple(value) if isinstance(value, list | tuple | set) else (value,)


def request_from(options: Options, launched_by: str = "python") -> Request:
    for name in options.keys() - Options.__annotations__.keys():
        raise UsageError(f'run_eval has no option "{name}". {suggest(name, Options.__annotations__)}')
    given: dict[str, Any] = dict(options)
    paths = {name: Path(given[name]) for name in ("report_dir", "report", "junit", "write_baseline") if given.get(name)}
    run = {name: given[name] for name in RunOptions.__dataclass_fields__ if given.get(name) is not None}
    run["resume"] = LATEST if given.get("resume") is True else given.get("resume") or None
    run["dataset_base"] = Path(given["dataset_base"]) if given.get("dataset_base") else None
    run["by"] = _several(given.get("by"))
    examples = tuple(str(name).strip() for name in _several(given.get("examples")))
    selection = Selection(given.get("limit"), _several(given.get("where")), examples)
    run_options = RunOptions(**run, selection=selection, launched_by=launched_by)
    ids = listed(",".join(_several(given.get("export"))))
    project = Project(given.get("project"))
    return Request(
        project=project,
        store=project.store(given.get("store")),
        run=run_options,
        compare=CompareOptions(
            baseline=given.get("baseline"),
            rule=given.get("regression_rule"),
            tolerances=tolerances_from(given),
            fail_on=given.get("fail_on") or "failure",
        ),
        export=ExportOptions(
            ids=ids,
            platforms=_several(given.get("platform")),
            required=bool(given.get("require_export")),
            context=given.get("export_context"),
        ),
        default_report_dir=launched_by != "python",
        **paths,
    )


async def _run(definition: EvalDefinition | str, options: Options, progress: Progress) -> Report:
    if not isinstance(definition, EvalDefinition | str):
        raise UsageError(
            f"run_eval takes what eval_agent or eval_tool returns, or an eval's id; not {definition!r:.80}."
        )
    request = request_from(options)
    found = request.project.find(definition) if isinstance(definition, str) else definition
    return (await evaluate(found, request, progress)).report


async def run_eval_async(definition: EvalDefinition | str, **options: Unpack[Options]) -> Report:
    """Runs an eval, given as a definition or by its id, and stores it. Failed gates show in the report."""
    return await _run(definition, options, Progress())


def run_eval(definition: EvalDefinition | str, **options: Unpack[Options]) -> Report:
    """`run_eval_async` for sync code. It also works where an event loop is running, as in a notebook."""
    progress = Progress()
    try:
        return run_sync(_run(definition, options, progress))
    except KeyboardInterrupt as interrupt:
        if progress.run:
            interrupt.add_note(resume_hint(progress.run.eval_id, progress.run.run_id, "python"))
        raise
