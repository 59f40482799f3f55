"""The job `all_evals`: many evals side by side in one Dagster run, with one budget."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dagster as dg
from pydantic import Field

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, NotFoundError, UsageError, suggest
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.launch import run_suite
from vf_eval_pipeline.orchestration import metadata, running, unofficial
from vf_eval_pipeline.orchestration.location import EvalSpec, Location
from vf_eval_pipeline.orchestration.options import RESOURCE, in_dagsters_words
from vf_eval_pipeline.project.discovery import Discovery, LoadFailure


class Choice(dg.Config):
    tags: list[str] = Field([], description="Only evals that have one of these tags.")
    evals: list[str] = Field([], description="Only the evals with these ids.")


def _run(location: Location, specs: Mapping[str, EvalSpec], context: Any, choice: Choice) -> Iterator[Any]:
    first = running.first_attempt(context)
    command, finished = running.command_of(location, context, first), list[Evaluation]()
    if command.request.only_failed:
        raise UsageError("--only-failed applies to one eval. Launch that eval's job.")
    chosen, showing = _chosen(choice, command.project.discover()), []

    def show(spec: EvalSpec, evaluation: Evaluation) -> None:
        for event in _events(context.instance, spec, evaluation):
            context.log_event(event)

    def ended(evaluation: Evaluation, error: EvalError | None) -> None:
        """An event costs Dagster milliseconds, so an eval's are logged while the others still wait for calls."""
        if not error:
            finished.append(evaluation)
            if spec := specs.get(slug(evaluation.run.eval_id)):
                showing.append(logger.submit(show, spec, evaluation))

    with ThreadPoolExecutor(1) as logger:
        outcome = running.wait(context, command, run_suite(command, chosen, running.derived_id(first, "suite"), ended))
    for shown in showing:
        shown.result()
    for entry in outcome.entries:
        context.log.info(in_dagsters_words(f"{entry.eval_id} {entry.status}: {entry.outcome}"))
    faults = [f"{entry.eval_id}: {entry.outcome}" for entry in outcome.entries if entry.report is None]
    if faults := faults + [problem for evaluation in finished for problem in evaluation.unsent]:
        raise EvalError("\n".join(faults))
    yield dg.Output(None, metadata={"reports": dg.MetadataValue.path(outcome.artifacts["directory"])})


def all_evals(location: Location, specs: Mapping[str, EvalSpec]) -> dg.JobDefinition:
    @dg.op(name="choose_evals", required_resource_keys={RESOURCE}, out=dg.Out(dg.Nothing))
    def run_chosen(context: dg.OpExecutionContext, config: Choice):  # type: ignore[no-untyped-def]
        yield from running.as_failure(_run(location, specs, context, config))

    @dg.job(name="all_evals", executor_def=dg.in_process_executor)
    def job() -> None:
        """Runs all evals side by side, or those with some tags."""
        run_chosen()

    return job


def _chosen(choice: Choice, found: Discovery) -> list[EvalDefinition | LoadFailure]:
    """A broken eval's tags are unknown, so a choice by tag leaves it out."""
    items: list[EvalDefinition | LoadFailure] = [*found.evals, *found.failures]
    names, tags = {slug(item.eval_id) for item in items}, {tag for item in found.evals for tag in item.tags}
    for name in {slug(name) for name in choice.evals} - names:
        raise NotFoundError(f'There is no eval "{name}". {suggest(name, names)}')
    for tag in set(choice.tags) - tags:
        raise NotFoundError(f'No eval has the tag "{tag}". {suggest(tag, tags)}')
    named = [item for item in items if not choice.evals or slug(item.eval_id) in map(slug, choice.evals)]
    if not (chosen := [item for item in named if not choice.tags or set(choice.tags) & set(getattr(item, "tags", ()))]):
        raise NotFoundError("No eval fits this choice.")
    return chosen


def _events(instance: dg.DagsterInstance, spec: EvalSpec, evaluation: Evaluation) -> Iterator[Any]:
    """What the eval's own job would have shown."""
    plan, report, store = evaluation.plan, evaluation.report, evaluation.command.store
    whole = {None: metadata.of_dataset(plan.run.dataset) | metadata.of_run(store, plan.run)}
    versions: dict[str, Any] = {"version": str(plan.run.dataset.hash), "code_version": spec.code_versions["dataset"]}
    yield from unofficial.materializations(instance, spec.key("dataset"), whole, **versions)
    keys = spec.partitioning.key_by_position(plan.rows.examples)
    for stage in ("executions", "scores"):
        yield from metadata.partition_events(
            instance, spec, plan, stage, metadata.by_partition(spec, plan, stage, keys)
        )
    yield from metadata.verdict_events(instance, spec, store, report)
    exported = {None: metadata.of_exports(store, report, evaluation.artifacts)}
    yield from unofficial.materializations(
        instance, spec.key("exports"), exported, version=report.run_id, upstream=spec.key("comparison")
    )
