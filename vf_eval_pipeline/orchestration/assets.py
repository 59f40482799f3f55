"""An eval's six assets and its job."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from vf_eval_pipeline.core.names import job_name, slug
from vf_eval_pipeline.orchestration import steps
from vf_eval_pipeline.orchestration.binding import Step
from vf_eval_pipeline.orchestration.location import EvalSpec
from vf_eval_pipeline.orchestration.options import RESOURCE
from vf_eval_pipeline.orchestration.running import as_failure
from vf_eval_pipeline.orchestration.tags import EVAL_TAG
from vf_eval_pipeline.project.discovery import LoadFailure
from vf_eval_pipeline.reports import markdown

_ABOUT = {
    "dataset": "The examples, checked and hashed.",
    "executions": "The target's output for each example.",
    "scores": "Each metric's result for each output. Green means scored: a partition's first entry is its verdict.",
    "summary": "Pass rate, latency and usage of one whole run.",
    "comparison": "The run against its baseline, and against candidate models.",
    "exports": "Report files, and exports to platforms.",
}
STAGES = list(_ABOUT)
_CHECKS = {
    "summary": {
        "complete": "Every example has an output, and all share one target, model and code version.",
        "gates": "The eval's gates and budgets pass.",
    },
    "comparison": {"no_regression": "The run is no worse than its baseline, beyond noise."},
}


def eval_assets(spec: EvalSpec, dataset_deps: Sequence[Any]) -> list[dg.AssetsDefinition]:
    tags = {f"vf-eval/{name}": "" for tag in spec.definition.tags if (name := slug(tag).strip("_")[:50])}
    assets, partitions = [], dg.StaticPartitionsDefinition(spec.partitioning.keys)
    for number, stage in enumerate(STAGES):
        about = spec.definition.description if stage == "summary" else None
        shown: dict[str, Any] = {
            "key": spec.key(stage),
            "group_name": spec.slug,
            "description": markdown.text(about, 2000) if about else _ABOUT[stage],
            "tags": tags,
            "code_version": spec.code_versions.get(stage),
            "partitions_def": partitions if stage in ("executions", "scores") else None,
        }
        if stage == "scores":
            assets.append(_scores_asset(spec, shown))
            continue
        deps = [spec.key(STAGES[number - 1])] if number else dataset_deps
        declare = dg.multi_asset(
            name=f"{spec.slug}__{stage}",
            specs=[dg.AssetSpec(**shown, deps=deps, skippable=True)],
            backfill_policy=dg.BackfillPolicy.single_run() if stage == "executions" else None,
            required_resource_keys={RESOURCE},
            can_subset=stage in _CHECKS,  # Only then may a step leave out a check.
            check_specs=[
                dg.AssetCheckSpec(name, asset=spec.key(stage), description=text, blocking=name == "complete")
                for name, text in _CHECKS.get(stage, {}).items()
            ],
        )
        assets.append(declare(_compute(spec, getattr(steps, stage))))
    return assets


@dg.op(ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
def after_executions() -> None:
    """Takes the input in place of the scoring step."""


def _scores_asset(spec: EvalSpec, shown: dict[str, Any]) -> dg.AssetsDefinition:
    """In a run without partitions, Dagster fails a partitioned step that has a partitioned asset as its input."""
    declare = dg.op(
        name=f"{spec.slug}__score",
        ins={"after": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys={RESOURCE},
    )
    score = declare(_compute(spec, steps.scores))

    ins = {"executions": dg.AssetIn(spec.key("executions"), dagster_type=dg.Nothing)}

    @dg.graph_asset(**shown, ins=ins, backfill_policy=dg.BackfillPolicy.single_run())
    def scores(executions):  # type: ignore[no-untyped-def]
        return score(after_executions(executions))

    return scores


def _compute(spec: EvalSpec, body: Callable[[Step], Iterator[Any]]) -> Callable[..., Any]:
    def events(context: dg.AssetExecutionContext) -> Iterator[Any]:
        checks = {key.name for key in context.selected_asset_check_keys}
        for event in body(Step(spec, context)):
            if event.check_name in checks if isinstance(event, dg.AssetCheckResult) else context.selected_asset_keys:
                yield event

    def compute(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]
        yield from as_failure(events(context))

    return compute


def broken_asset(failure: LoadFailure, name: str) -> dg.AssetsDefinition:
    """Stands where the eval would be, says what is wrong, and fails when it is run."""

    @dg.asset(
        key=[name, "load_error"],
        group_name=name,
        description=f"**This eval cannot be loaded.** {markdown.text(failure.message, 2000)}",
        kinds={"error"},
        required_resource_keys={RESOURCE},
    )
    def load_error() -> None:
        raise dg.Failure(failure.message, allow_retries=False)

    return load_error


def eval_job(name: str, assets: Sequence[dg.AssetsDefinition], description: str) -> Any:
    return dg.define_asset_job(
        job_name(name),
        selection=dg.AssetSelection.assets(*(asset.key for asset in assets)),
        description=markdown.text(description, 2000),
        tags={EVAL_TAG: name},
        executor_def=dg.in_process_executor,
    )
