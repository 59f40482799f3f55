"""Shows runs from the command line and from Python as materializations."""

from collections.abc import Iterator, Mapping

import dagster as dg
import msgspec

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.orchestration import metadata
from vf_eval_pipeline.orchestration.feed import Feed
from vf_eval_pipeline.orchestration.spec import EvalSpec, Site
from vf_eval_pipeline.store import Store


def outside_runs(site: Site, specs: Mapping[str, EvalSpec]) -> dg.SensorDefinition:
    @dg.sensor(
        name="outside_runs",
        minimum_interval_seconds=site.settings.sensor_interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Shows runs that reach the store from the command line or from Python.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        feed, store = msgspec.json.decode(context.cursor or "{}", type=Feed), site.store
        events: list[dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation] = []
        for report, at in feed.new(store):
            feed.taken[report.run_id] = at
            spec, run = specs.get(slug(report.eval_id)), report.run
            if spec and spec.definition.eval_id == report.eval_id and run and run.launched_by != "dagster":
                events += _events(spec.key("summary"), store, report) if run.origin != "confirmation" else ()
        reason = None if events else "No run has reached the store from outside."
        return dg.SensorResult(skip_reason=reason, asset_events=events, cursor=dumps(feed))

    return sensor


def _events(
    key: dg.AssetKey, store: Store, report: Report
) -> Iterator[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
    version = {"dagster/data_version": report.run_id}
    yield dg.AssetMaterialization(key, metadata=metadata.of_summary(store, report), tags=version)
    for check in metadata.summary_checks(report):
        yield dg.AssetCheckEvaluation(
            key, str(check.check_name), check.passed, check.metadata, description=check.description
        )
