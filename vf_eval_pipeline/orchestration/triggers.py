"""What happens by itself: a run at night or for a changed dataset, which both start switched off, and a reload."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.names import job_name
from vf_eval_pipeline.orchestration.location import EvalSpec, Location, dataset_files, examples_version
from vf_eval_pipeline.orchestration.tags import NIGHTLY_TAG
from vf_eval_pipeline.orchestration.unofficial import is_backfilling
from vf_eval_pipeline.project.discovery import eval_files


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


def _stamp(files: Iterable[Path]) -> str:
    return " ".join(f"{path.stat().st_size}:{path.stat().st_mtime_ns}" if path.exists() else "-" for path in files)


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
            before, stamp = seen.get(name), _stamp(dataset_files(spec.definition, location.project.root))
            stamp = stamp or spec.code_versions["dataset"]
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


def project_changes(location: Location, specs: Mapping[str, EvalSpec], webserver: str) -> dg.SensorDefinition:
    project = location.project
    read = [Path(r.name) for r in project.origin(untouched=True).loading.reads if r.kind in ("module", "file")]

    def stamp() -> tuple[list[Path], str]:
        datasets = (file for spec in specs.values() for file in dataset_files(spec.definition, project.root))
        files = [project.root / "pyproject.toml", *read, *datasets, *eval_files(project.eval_folders)]
        return files, _stamp(files)

    loaded = stamp()

    @dg.sensor(name="project_changes", minimum_interval_seconds=2, default_status=dg.DefaultSensorStatus.RUNNING)
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Reloads the code location when an eval, its code or its dataset changes."""
        if stamp() == loaded or is_backfilling(context.instance):
            return dg.SkipReason("Nothing has changed, or a backfill still needs the partitions as they were.")
        from vf_eval_pipeline.net.http import async_client, send_sync

        reload = {"query": "mutation { reloadWorkspace { __typename } }"}
        send_sync(async_client(timeout_s=50), "POST", f"{webserver}/graphql", json=reload, resend=False)
        return dg.SkipReason("The project has changed, and was reloaded.")

    return sensor
