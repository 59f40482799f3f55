"""What each of an eval's six assets does: take one step of the engine, and say what came of it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from vf_eval_pipeline.core.errors import IncompleteRunError, some_of
from vf_eval_pipeline.core.names import job_name
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.engine import models
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.files import ReportFiles
from vf_eval_pipeline.engine.launch import candidates, run_candidates
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.orchestration import metadata, unofficial
from vf_eval_pipeline.orchestration.binding import Step
from vf_eval_pipeline.orchestration.metadata import Metadata
from vf_eval_pipeline.orchestration.running import wait
from vf_eval_pipeline.orchestration.tags import RUN_ID_TAG, SHARE_TAG, SPREAD_TAG, STATE_TAG, WAITING
from vf_eval_pipeline.reports import changes, markdown
from vf_eval_pipeline.store.examples import Examples

Events = Iterator[Any]


def dataset(step: Step) -> Events:
    info = step.dataset()
    about = {"run_id": step.run_id, "model": step.request.model or metadata.OWN_MODEL}
    origin = metadata.origin(step.store, step.command.project.provenance, info.hash)
    yield dg.MaterializeResult(
        data_version=dg.DataVersion(str(info.hash)), metadata=metadata.of_dataset(info) | about | origin
    )


def executions(step: Step) -> Events:
    """Calls the target. Each record is scored as its call finishes, so `scores` has only to show them."""
    evaluation = step.to_execute()
    plan = evaluation.plan
    if (workers := _workers(step, plan)) > 1:
        tags = {SPREAD_TAG: str(workers), RUN_ID_TAG: plan.run.run_id, STATE_TAG: WAITING}
        unofficial.tag_run(step.context.instance, step.context.run.run_id, tags)
        step.context.log.info(f"The sensor `launcher` starts {workers} runs that share the work, then the summary.")
        return
    _measure(step, evaluation)
    calls = evaluation.calls_made
    step.context.log.info(f"Made {count(calls, 'call')}; {plan.records - calls:,} were already stored.")
    yield from _by_partition(step, plan, "executions", {"calls_made": calls})


def _workers(step: Step, plan: Plan) -> int:
    """Over how many Dagster runs to spread. Only a launch of the whole job is spread."""
    run, workers = step.context.run, step.spec.location.settings.workers
    if step.ranged is not None and (step.partial or unofficial.BACKFILL_TAG in run.tags):
        return 1
    selected = run.asset_selection is None or step.spec.key("summary") in run.asset_selection
    if workers == 1 or SHARE_TAG in run.tags or not (selected and run.job_name == job_name(step.spec.slug)):
        return 1
    return min(workers, plan.concurrency, len(step.partitions(plan)))


def _measure(step: Step, evaluation: Evaluation) -> None:
    with evaluation.plan.rows.claim(evaluation.plan.part):
        wait(step.context, step.command, evaluation.measure())


def scores(step: Step) -> Events:
    evaluation = step.to_score()
    _measure(step, evaluation)
    yield from _by_partition(step, evaluation.plan, "scores", {})


def _by_partition(step: Step, plan: Plan, stage: str, totals: Metadata) -> Events:
    spec, context = step.spec, step.context
    described = metadata.by_partition(spec, plan, stage, step.keys(plan))
    totals = {**totals, **metadata.of_run(step.store, plan.run)}
    known = set(spec.partitioning.keys)
    if unknown := [key for key in described if key not in known]:
        totals["without_partition"] = some_of(unknown)
        context.log.warning(f"These ran but have no partition until the code location reloads: {some_of(unknown)}.")
    if step.ranged is None:
        for event in metadata.partition_events(context.instance, spec, plan, stage, described):
            context.log_event(event)
    for key in step.ranged or ():
        gone = {"note": "No selected example of the dataset, as it reads now, is in this partition."}
        context.add_asset_metadata(described.get(key, gone), partition_key=key)
    yield dg.MaterializeResult(metadata=totals, data_version=dg.DataVersion(plan.run.run_id))


def summary(step: Step) -> Events:
    try:
        evaluation = step.to_summarize()
        if not evaluation.is_scored:
            _measure(step, evaluation)
        with evaluation.plan.rows.claim():
            report = evaluation.summarize()
    except IncompleteRunError as refusal:
        yield _incomplete(step, refusal)
        return
    evaluation.close()
    yield dg.MaterializeResult(
        metadata=metadata.of_summary(step.store, report),
        data_version=dg.DataVersion(report.run_id),
        check_results=metadata.summary_checks(report),
    )


def _incomplete(step: Step, refusal: IncompleteRunError) -> dg.AssetCheckResult:
    examples, missing = Examples(step.store.files, step.eval_id, step.dataset()), set(refusal.missing)
    pairs = zip(step.spec.partitioning.key_by_position(examples), examples.ids(), strict=True)
    keys = list(dict.fromkeys(key for key, name in pairs if name in missing))
    new = [key for key in keys if key not in step.spec.partitioning.keys]
    reload = f" Reload the code location to see {some_of(new)}." if new else ""
    message = f"The summary is refused. {refusal} Missing partitions: {some_of(keys, 300)}.{reload}"
    step.context.log.error(message)
    return dg.AssetCheckResult(
        passed=False,
        check_name="complete",
        description=markdown.text(message, 10_000),
        metadata={"missing_examples": len(missing), "missing_partitions": dg.MetadataValue.json(keys[:1000])},
    )


def comparison(step: Step) -> Events:
    evaluation = step.summarized()
    wait(step.context, step.command, evaluation.decide())
    entries = metadata.of_comparison(step.store, evaluation.report)
    if step.request.candidate_models:
        entries |= _with_candidates(step, evaluation)
    yield dg.MaterializeResult(metadata=entries, check_results=[metadata.regression_check(evaluation.report)])


def _with_candidates(step: Step, evaluation: Evaluation) -> Metadata:
    command, report, names = step.command, evaluation.report, step.request.candidate_models
    folder = command.project.report_dir(report.run_id)
    evaluations = candidates(command, step.definition, names, report.run_id, folder, report.run_id)
    reports = [report, *wait(step.context, command, run_candidates(command, evaluations))]
    names = (report.model or metadata.OWN_MODEL, *names)
    compared = models.compare_runs(step.store, names, reports, models.read_policy(step.request), step.request)
    paths = models.write_comparison(ReportFiles(folder), compared, reports)
    for candidate in evaluations:
        candidate.close()
    return {
        "recommendation": changes.advice(compared),
        "models": dg.MetadataValue.md(changes.models_markdown(compared, reports)),
        **{name: dg.MetadataValue.path(paths[name]) for name in ("comparisonMarkdown", "comparisonHtml")},
    }


def exports(step: Step) -> Events:
    evaluation = step.summarized()
    evaluation.export()
    step.store.tidy()
    entries = metadata.of_exports(step.store, evaluation.report, evaluation.artifacts)
    if evaluation.unsent:
        raise dg.Failure(" ".join(evaluation.unsent), metadata=entries)
    yield dg.MaterializeResult(metadata=entries)
