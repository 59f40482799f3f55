"""Shows runs from the command line and from Python as materializations."""

from collections.abc import Mapping
from contextlib import suppress

import dagster as dg
import msgspec

from vf_eval_pipeline.core.errors import EvalError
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
        shown: dict[str, str] = {}
        for report, run in feed.new(store):
            spec = specs.get(slug(report.eval_id))
            if spec and spec.definition.eval_id == report.eval_id and run.launched_by != "dagster":
                with suppress(EvalError):  # The sensor for alerts says why it cannot be compared.
                    report.comparison = location.comparison(report, run)
                events += metadata.verdict_events(context.instance, spec, store, report)
                shown[report.eval_id] = report.run_id
        for eval_id, run_id in shown.items():  # Dagster shows the last event, so a run that came late must not be it.
            last = metadata.last_counted(store, eval_id)
            if last and last.run_id > run_id and last.run_id in feed.taken:
                events += metadata.verdict_events(context.instance, specs[slug(eval_id)], store, last)
        reason = None if events else "No run has reached the store from outside."
        return dg.SensorResult(skip_reason=reason, asset_events=events, cursor=dumps(feed))

    return sensor
