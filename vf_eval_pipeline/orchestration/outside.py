"""Shows runs from the command line and from Python as materializations."""

from collections.abc import Mapping

import dagster as dg
import msgspec

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.orchestration import metadata
from vf_eval_pipeline.orchestration.location import EvalSpec, Location
from vf_eval_pipeline.orchestration.new_runs import NewRuns


def outside_runs(location: Location, specs: Mapping[str, EvalSpec]) -> dg.SensorDefinition:
    @dg.sensor(
        name="outside_runs",
        minimum_interval_seconds=location.settings.sensor_interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Shows runs that reach the store from the command line or from Python.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        feed, store = msgspec.json.decode(context.cursor or "{}", type=NewRuns), location.store
        events: list[dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation] = []
        for report, at in feed.new(store):
            feed.taken[report.run_id] = at
            spec, run = specs.get(slug(report.eval_id)), report.run
            if spec and spec.definition.eval_id == report.eval_id and run and run.launched_by != "dagster":
                events += metadata.verdict_events(context.instance, spec, store, report) if run.counts else ()
        reason = None if events else "No run has reached the store from outside."
        return dg.SensorResult(skip_reason=reason, asset_events=events, cursor=dumps(feed))

    return sensor
