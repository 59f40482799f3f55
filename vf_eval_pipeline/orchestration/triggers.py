"""What starts an eval by itself: the night, or a changed dataset. Both spend money, so both start switched off."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import dagster as dg
import msgspec

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.names import job_name
from vf_eval_pipeline.orchestration.location import UNREADABLE, EvalSpec, Location, dataset_files, examples_version
from vf_eval_pipeline.orchestration.tags import NIGHTLY_TAG


def nightly(location: Location, name: str, job: Any, when: tuple[str, str]) -> dg.ScheduleDefinition:
    """Each eval has its own schedule and its own run, so that none can stop another."""
    return dg.ScheduleDefinition(
        name=f"nightly_{name}",
        job=job,
        cron_schedule=when[0],
        execution_timezone=when[1],
        tags={NIGHTLY_TAG: "true"},
        default_status=dg.DefaultScheduleStatus("RUNNING" if location.settings.nightly else "STOPPED"),
    )


class _Seen(msgspec.Struct, array_like=True):
    files: str  # Their sizes and times, which spare reading them again.
    version: str
    changes: int = 0  # Dagster never uses a run key twice, and a dataset may return to an earlier version.


def _stamp(spec: EvalSpec) -> str:
    with suppress(OSError):
        found = [path.stat() for path in dataset_files(spec.definition, spec.location.project.root)]
        return " ".join(f"{file.st_size}:{file.st_mtime_ns}" for file in found) or spec.code_versions["dataset"]
    return UNREADABLE


def dataset_changes(location: Location, specs: Mapping[str, EvalSpec], jobs: Mapping[str, Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name="dataset_changes",
        jobs=list(jobs.values()),
        minimum_interval_seconds=location.settings.sensor_interval_s,
        default_status=dg.DefaultSensorStatus("RUNNING" if location.settings.on_dataset_change else "STOPPED"),
        description="Runs an eval when an example of its dataset is added, edited or removed.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        seen = msgspec.json.decode(context.cursor or "{}", type=dict[str, _Seen])
        requests = []
        for name, spec in specs.items():
            before, stamp = seen.get(name), _stamp(spec)
            if before and before.files == stamp:
                continue
            seen[name] = now = _Seen(stamp, examples_version(spec.definition, location.project.root))
            if before:
                now.changes = before.changes + (now.version != before.version)
                if now.changes != before.changes:
                    key = f"{name}/{now.changes}/{now.version}"
                    requests.append(dg.RunRequest(run_key=key, job_name=job_name(name)))
        return dg.SensorResult(requests, None if requests else "No dataset has changed.", dumps(seen))

    return sensor
