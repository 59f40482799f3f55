"""What the first four assets do: call a stage, and say what came of it."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.errors import EvalError, IncompleteRunError, RunStopped, some_of
from vf_eval_pipeline.core.names import job_name
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.orchestration import metadata
from vf_eval_pipeline.orchestration.metadata import Metadata
from vf_eval_pipeline.orchestration.step import Step
from vf_eval_pipeline.orchestration.tags import RUN_ID_TAG, SHARE_TAG, SPREAD_TAG, STATE_TAG, WAITING
from vf_eval_pipeline.reports import markdown
from vf_eval_pipeline.stages.execute import execute
from vf_eval_pipeline.stages.files import ReportFiles
from vf_eval_pipeline.stages.launch import Launch
from vf_eval_pipeline.stages.score import require_complete, score
from vf_eval_pipeline.stages.summarize import summarize
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.store.records import WHOLE
from vf_eval_pipeline.store.tables import VERDICTS

Events = Iterator[Any]


def dataset(step: Step) -> Events:
    step.handover.dataset = info = step.preparation().stored_dataset()
    yield dg.MaterializeResult(
        data_version=dg.DataVersion(str(info.hash)),
        metadata={
            "examples": info.examples,
            "dagster/row_count": info.examples,
            "source": info.path or info.kind,
            "run_id": step.run_id,
            "model": step.options.model or metadata.OWN_MODEL,
            **metadata.origin(step.store, step.project.provenance, info.hash),
        },
    )


def executions(step: Step) -> Events:
    launch = step.to_execute()
    if (workers := _workers(step, launch)) > 1:
        tags = {SPREAD_TAG: str(workers), RUN_ID_TAG: launch.run.run_id, STATE_TAG: WAITING}
        step.context.instance.add_run_tags(step.context.run.run_id, tags)
        step.context.log.info(f"The sensor `launcher` starts {workers} runs that share the work, then the summary.")
        return
    with launch.rows.claim(launch.part):
        try:
            calls = step.wait(execute(launch))
        except RunStopped as stop:
            raise EvalError(f"{stop.__cause__} Finished calls are saved; re-execute this run to continue.") from stop
    step.context.log.info(f"Made {count(calls, 'call')}; {launch.records - calls:,} were already stored.")
    yield from _by_partition(step, launch, "executions", "dataset", metadata.of_executions, {"calls_made": calls})


def _workers(step: Step, launch: Launch) -> int:
    """Over how many Dagster runs to spread. Only a launch of the whole job is spread."""
    run = step.context.run
    if step.ranged is not None and (step.partial or "dagster/backfill" in run.tags):
        return 1
    selected = run.asset_selection is None or step.spec.key("summary") in run.asset_selection
    own_job = run.job_name == job_name(step.spec.slug)
    if SHARE_TAG in run.tags or not (selected and own_job and launch.target) or step.spec.site.settings.workers == 1:
        return 1
    return min(step.spec.site.settings.workers, launch.concurrency, len(step.partitions(launch)))


def scores(step: Step) -> Events:
    launch = step.to_score()
    if not step.store.catalog.summarized(step.eval_id, launch.run.run_id):
        with launch.rows.claim(launch.part):
            _score(step, launch)
    yield from _by_partition(step, launch, "scores", "executions", metadata.of_scores, {})


def _score(step: Step, launch: Launch) -> None:
    if launch.part != WHOLE or launch.run.origin == "partitions":
        step.wait(score(launch))
        return
    summarizer, files = Summarizer(), ReportFiles(step.project.report_dir(launch.run.run_id))
    with files.results_sinks() as sinks:
        step.wait(score(launch, [summarizer.add, *sinks]))
    step.handover.summarizer, step.handover.files = summarizer, files


def _by_partition(
    step: Step,
    launch: Launch,
    stage: str,
    upstream: str,
    describe: Callable[..., dict[str, Metadata]],
    totals: Metadata,
) -> Events:
    spec, context, keys = step.spec, step.context, step.keys(launch)
    previews = metadata.output_previews(launch.rows, keys, launch.wanted) if spec.partitioning.rule == "example" else {}
    described = describe(launch.rows, keys, launch.wanted, previews)
    known = set(spec.partitioning.keys)
    totals = {**totals, **metadata.of_run(step.store, launch.run)}
    if unknown := [key for key in described if key not in known]:
        totals["without_partition"] = some_of(unknown)
        context.log.warning(f"These ran but have no partition until the code location reloads: {some_of(unknown)}.")
    if step.ranged is not None:
        for key in step.ranged:
            gone = {"note": "No selected example of the dataset, as it reads now, is in this partition."}
            context.add_asset_metadata(described.get(key, gone), partition_key=key)
    else:
        if not (step.share or launch.run.filtered) and isinstance(spec.partitioning.rule, int):
            described = {key: described.get(key, {"records": 0}) for key in spec.partitioning.keys}
        tags = _version_tags(step, stage, upstream, launch.run.run_id)
        shared = metadata.of_run(step.store, launch.run)
        for key in (key for key in described if key in known):
            entries = {**described[key], **shared}
            context.log_event(dg.AssetMaterialization(spec.key(stage), metadata=entries, partition=key, tags=tags))
    yield dg.MaterializeResult(metadata=totals, data_version=dg.DataVersion(launch.run.run_id))


def _version_tags(step: Step, stage: str, upstream: str, version: str) -> dict[str, str]:
    """Dagster adds these only to events of its own making, and staleness is worked out from them."""
    key = step.spec.key(upstream)
    tags = {"dagster/code_version": step.spec.code_versions[stage], "dagster/data_version": version}
    for record in step.context.instance.fetch_materializations(key, limit=1).records:
        seen = (record.asset_materialization and record.asset_materialization.tags) or {}
        tags[f"dagster/input_data_version/{key.to_user_string()}"] = seen.get("dagster/data_version", "INITIAL")
        tags[f"dagster/input_event_pointer/{key.to_user_string()}"] = str(record.storage_id)
    return tags


def summary(step: Step) -> Events:
    try:
        launch = step.to_summarize()
        report = step.store.catalog.summarized(step.eval_id, launch.run.run_id)
        if report is None:
            require_complete(launch)
    except IncompleteRunError as refusal:
        yield _incomplete(step, refusal)
        return
    if report is None:
        with launch.rows.claim():
            if not step.handover.summarizer and not _is_scored(launch):
                _score(step, launch)
            report = summarize(launch, step.handover.summarizer)
    step.store.catalog.close(launch.run)
    step.handover.report = report
    yield dg.MaterializeResult(
        metadata=metadata.of_summary(step.store, report),
        data_version=dg.DataVersion(report.run_id),
        check_results=metadata.summary_checks(report),
    )


def _is_scored(launch: Launch) -> bool:
    files = launch.rows.files
    return sum(files.parquet(path).metadata.num_rows for path in launch.rows.paths(VERDICTS)) == launch.records


def _incomplete(step: Step, refusal: IncompleteRunError) -> dg.AssetCheckResult:
    preparation = step.preparation()
    examples = Examples(step.store.files, step.eval_id, preparation.stored_dataset())
    missing = set(refusal.missing)
    pairs = zip(step.spec.partitioning.key_by_position(examples), examples.column("example_id"), strict=True)
    keys = list(dict.fromkeys(key for key, (name,) in pairs if name in missing))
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
