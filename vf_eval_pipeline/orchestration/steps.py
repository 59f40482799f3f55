"""What each of an eval's six assets does: take one step of the engine, and say what came of it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from vf_eval_pipeline.core.errors import EvalError, IncompleteRunError, describe, some_of
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.engine import models
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.files import ReportFiles
from vf_eval_pipeline.engine.launch import candidates, run_candidates
from vf_eval_pipeline.engine.plan import Plan
from vf_eval_pipeline.orchestration import metadata, unofficial
from vf_eval_pipeline.orchestration.binding import Step
from vf_eval_pipeline.orchestration.metadata import Metadata
from vf_eval_pipeline.orchestration.options import in_dagsters_words
from vf_eval_pipeline.orchestration.running import wait
from vf_eval_pipeline.orchestration.tags import RUN_ID_TAG, SHARE_TAG, SPREAD_TAG, STATE_TAG, WAITING
from vf_eval_pipeline.reports import changes, markdown
from vf_eval_pipeline.store.examples import Examples

Events = Iterator[Any]
_FAULT = "candidates"


def dataset(step: Step) -> Events:
    info = step.dataset()
    about = {"run_id": step.run_id, "model": step.request.model or metadata.OWN_MODEL}
    origin = metadata.origin(step.store, step.command.project.provenance, info.hash)
    yield dg.MaterializeResult(
        data_version=dg.DataVersion(str(info.hash)), metadata=metadata.of_dataset(info) | about | origin
    )


def executions(step: Step) -> Events:
    """Calls the target. Each record is scored as its call finishes, so `scores` has only to show them."""
    try:
        evaluation = step.to_execute()
    except IncompleteRunError as refusal:
        if not (step.partial and step.sums_up and refusal.missing):
            raise
        advice = "Nothing was called. Select these too, or materialize only `executions` and `scores`."
        check, error = _refused(step, refusal, advice)
        yield unofficial.check_event(step.spec.key("summary"), check)
        raise error from None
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
    tags = step.context.run.tags
    if step.partial or SHARE_TAG in tags or unofficial.BACKFILL_TAG in tags or not step.sums_up:
        return 1
    workers = step.spec.location.settings.workers
    return min(workers, plan.concurrency, len(step.partitions(plan))) if workers > 1 else 1


def _measure(step: Step, evaluation: Evaluation) -> None:
    with evaluation.plan.rows.claim(evaluation.plan.part):
        wait(step.context, step.command, evaluation.measure(), step.part)


def scores(step: Step) -> Events:
    evaluation = step.to_score()
    _measure(step, evaluation)
    yield from _by_partition(step, evaluation.plan, "scores", {})


def _by_partition(step: Step, plan: Plan, stage: str, totals: Metadata) -> Events:
    """Dagster makes an event for each partition of a range. Any other is logged by hand, even one it has yet to see."""
    context, described = step.context, metadata.by_partition(step.spec, plan, stage, step.keys(plan))
    totals = totals | metadata.of_run(step.store, plan.run)
    for key in step.ranged or ():
        unasked = {"note": "This run had no example in this partition."}
        context.add_asset_metadata(described.pop(key, unasked) | totals, partition_key=key)
    for event in metadata.partition_events(context.instance, step.spec, plan, stage, described):
        context.log_event(event)
    yield dg.MaterializeResult(metadata=None if step.ranged else totals, data_version=dg.DataVersion(plan.run.run_id))


def summary(step: Step) -> Events:
    """It also decides, so that what it shows is the stored verdict."""
    if not step.has_last_word():
        step.context.log.info("The last run of this backfill makes the summary.")
        return
    try:
        evaluation = step.to_summarize()
        if not evaluation.is_scored:
            _measure(step, evaluation)
        with evaluation.plan.rows.claim():
            report = evaluation.summarize()
    except IncompleteRunError as refusal:
        advice = "Finished calls are saved, and materializing `summary` with what follows it makes none again."
        check, error = _refused(step, refusal, advice)
        yield check
        raise error from None
    if not (report.verdict and report.verdict.decided):
        step.decide(evaluation)
    evaluation.close()
    yield dg.MaterializeResult(
        metadata=metadata.of_summary(step.store, report), data_version=dg.DataVersion(report.run_id)
    )
    yield from metadata.checks(step.store, report, "summary")


def _refused(step: Step, refusal: IncompleteRunError, advice: str) -> tuple[dg.AssetCheckResult, EvalError]:
    examples, missing = Examples(step.store.files, step.eval_id, step.dataset()), set(refusal.missing)
    pairs = zip(step.spec.partitioning.key_by_position(examples), examples.ids(), strict=True)
    keys = list(dict.fromkeys(key for key, name in pairs if name in missing))
    message = f"The summary is refused. {refusal}\nMissing partitions: {some_of(keys, 300)}. {advice}"
    check = dg.AssetCheckResult(
        passed=False,
        check_name="complete",
        description=markdown.text(in_dagsters_words(message), 10_000),
        metadata={"missing_examples": len(missing), "missing_partitions": dg.MetadataValue.json(keys[:1000])},
    )
    return check, EvalError(message)


def comparison(step: Step) -> Events:
    evaluation = step.summarized()
    step.decide(evaluation)
    entries = metadata.of_comparison(step.store, evaluation.report, evaluation.report.comparison)
    try:
        entries |= _with_candidates(step, evaluation) if step.request.candidate_models else {}
    except EvalError as error:  # The eval's own verdict and reports come first, so the run's last step fails for it.
        entries[_FAULT] = in_dagsters_words(f"The candidates were not compared. {describe(error)}")
    yield dg.MaterializeResult(metadata=entries)
    yield from metadata.checks(step.store, evaluation.report, "comparison")
    if _FAULT in entries and not unofficial.selects(step.context.run, step.spec.key("exports")):
        raise EvalError(entries[_FAULT])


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
        raise dg.Failure(in_dagsters_words(" ".join(evaluation.unsent)), metadata=entries)
    yield dg.MaterializeResult(metadata=entries)
    if fault := step.shown("comparison", _FAULT, own=True):
        raise EvalError(fault)
