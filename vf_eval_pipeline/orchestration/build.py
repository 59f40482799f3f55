"""A project's evals as Dagster definitions."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from vf_eval_pipeline.core.errors import DefinitionError, describe, suggest
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.net.endpoint import check_url
from vf_eval_pipeline.orchestration.alert_sensor import regression_alerts
from vf_eval_pipeline.orchestration.assets import broken_asset, eval_assets, eval_job
from vf_eval_pipeline.orchestration.bisect_job import bisect_job
from vf_eval_pipeline.orchestration.launcher import launcher
from vf_eval_pipeline.orchestration.location import EvalSpec, Location
from vf_eval_pipeline.orchestration.options import RESOURCE, Options
from vf_eval_pipeline.orchestration.outside import outside_runs
from vf_eval_pipeline.orchestration.settings import DagsterSettings
from vf_eval_pipeline.orchestration.suite import all_evals
from vf_eval_pipeline.orchestration.triggers import dataset_changes, nightly, project_changes
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.project.discovery import LoadFailure

logger = logging.getLogger(__name__)


def build_definitions(
    project: str | os.PathLike[str] | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    dataset_deps: Mapping[str, Sequence[Any]] | None = None,
) -> dg.Definitions:
    """Assets, jobs, schedules and sensors for every eval, to use alone or with `Definitions.merge`.

    `dataset_deps` maps an eval's id to the assets that its dataset is made from.
    """
    loaded = Project(project)
    location = Location(
        loaded, loaded.settings.section("dagster", DagsterSettings), os.fspath(store) if store else None
    )
    location.nightly()
    if webhook := location.settings.webhook:
        remember(webhook.partition("://")[2].partition("/")[2])  # Its path is its password.
        check_url(webhook, "The alerts' webhook")
    specs, failures = _specs(location)
    deps = {slug(eval_id): upstream for eval_id, upstream in (dataset_deps or {}).items()}
    for name in deps.keys() - specs.keys() - failures.keys():
        raise DefinitionError(f'dataset_deps names "{name}", which is no eval. {suggest(name, specs)}')
    assets: list[dg.AssetsDefinition] = []
    jobs: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        for name, spec in specs.items():
            own = eval_assets(spec, deps.get(name, ()))
            assets += own
            jobs[name] = eval_job(name, own, spec.definition.description or spec.definition.title)
        for name, failure in failures.items():
            logger.error("%s", failure.message)
            assets.append(broken_asset(failure, name))
            jobs[name] = eval_job(name, assets[-1:], f"This eval cannot be loaded. {failure.message}")
        # A broken eval keeps its schedule, so that its night fails aloud.
        times = {name: specs[name].nightly if name in specs else location.nightly() for name in jobs}
        bisecting = bisect_job(location)
        return dg.Definitions(
            assets=assets,
            jobs=[*jobs.values(), all_evals(location, specs), bisecting],
            schedules=[nightly(location, name, jobs[name], when) for name, when in times.items() if when],
            sensors=[
                *([launcher(specs, jobs), dataset_changes(location, specs, jobs)] if jobs else []),
                *([project_changes(location, specs, webserver)] if (webserver := location.settings.own_ui) else []),
                outside_runs(location, specs),
                regression_alerts(location, bisecting),
            ],
            resources={RESOURCE: Options()},
        )


def code_location() -> dg.Definitions:
    """Also runs backfills in one process, where Dagster's default would start one for each step."""
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))


def _specs(location: Location) -> tuple[dict[str, EvalSpec], dict[str, LoadFailure]]:
    """By slug. Two evals with one slug both count as broken."""
    found = location.project.discover()
    failures = {slug(failure.eval_id): failure for failure in found.failures}
    specs: dict[str, EvalSpec] = {}
    for definition in found.evals:
        spec, path = EvalSpec(location, definition), str(definition.source_path)
        if other := specs.pop(spec.slug, None):
            message = (
                f"{other.definition.source_path} and {path} would both be named {spec.slug} in Dagster. "
                "Rename one of them."
            )
            failures[spec.slug] = LoadFailure(definition.eval_id, path, message)
        elif spec.slug not in failures:
            try:
                _ = spec.partitioning, spec.code_versions, spec.nightly
                specs[spec.slug] = spec
            except Exception as error:
                failures[spec.slug] = LoadFailure(definition.eval_id, path, f"{path}: {describe(error)}")
    return specs, failures
