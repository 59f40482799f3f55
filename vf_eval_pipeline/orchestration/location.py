"""What is known of the project and of each eval when the code location loads."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b, file_digest
from pathlib import Path

import dagster as dg
import msgspec

from vf_eval_pipeline.core.canonical import utf8
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import DatasetError, DefinitionError, EvalError
from vf_eval_pipeline.core.jsonio import dumps, encode
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.fingerprint.places import digest
from vf_eval_pipeline.fingerprint.sources import source_version
from vf_eval_pipeline.history.comparing import compare_stored
from vf_eval_pipeline.orchestration.partitions import Partitioning
from vf_eval_pipeline.orchestration.settings import DagsterSettings
from vf_eval_pipeline.orchestration.unofficial import as_launched
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.targets.resolve import label_of

UNREADABLE = "unreadable"


@dataclass
class Location:
    """What all evals of a code location share."""

    project: Project
    settings: DagsterSettings
    store_location: str | None

    @property
    def store(self) -> Store:
        return self.project.store(self.store_location)

    def comparison(self, report: Report, run: Run) -> Comparison | None:
        """The stored comparison. A plain run from outside has none, so it gets one now, without a call."""
        store = self.store
        found: Comparison | None = report.comparison or store.comparisons.get(run.run_id)
        if found or Request.from_stored(run.request).compares:
            return found
        if found := compare_stored(self.project, store, report, None):
            store.comparisons.add("auto", report, found.baseline_run_id, found.to_wire())
        return found

    def nightly(self, cron: str | None = None, timezone: str | None = None) -> tuple[str, str]:
        """A checked cron text and time zone. What an eval does not set is the project's."""
        cron, timezone = cron or self.settings.cron, timezone or self.settings.timezone
        try:
            dg.ScheduleDefinition("trial", job_name="trial", cron_schedule=cron, execution_timezone=timezone)
        except (dg.DagsterInvalidDefinitionError, ValueError):
            raise DefinitionError(
                f'"{cron}" in the time zone "{timezone}" is no schedule. For 02:00 each night in Paris, '
                'the cron text is "0 2 * * *" and the time zone "Europe/Paris".'
            ) from None
        return cron, timezone


@dataclass
class EvalSpec:
    location: Location
    definition: EvalDefinition

    @cached_property
    def slug(self) -> str:
        return slug(self.definition.eval_id)

    @cached_property
    def partitioning(self) -> Partitioning:
        """A run has the partitions that it was launched with, though the dataset may have changed since."""
        now = lambda: dumps(Partitioning.of(self.definition, self.location.project.root))  # noqa: E731
        return msgspec.json.decode(as_launched(f"vf-eval/{self.slug}", now), type=Partitioning)

    @cached_property
    def nightly(self) -> tuple[str, str] | None:
        given = self.definition.schedule
        if isinstance(given, str):
            return self.location.nightly(given)
        return None if given is False else self.location.nightly(**(given if isinstance(given, Mapping) else {}))

    def key(self, stage: str) -> dg.AssetKey:
        return dg.AssetKey([self.slug, stage])

    @cached_property
    def code_versions(self) -> dict[str, str]:
        """Dagster shows an asset as stale when its version here differs from its last materialization's."""
        definition = self.definition
        scoring = [(metric.key or metric.name, metric.severity) for metric in definition.metrics]
        return {
            "dataset": _quick_version(definition, self.location.project.root),
            "executions": self._target_version(),
            "scores": digest(encode(scoring)),
        }

    def _target_version(self) -> str:
        project, definition = self.location.project, self.definition
        subject = definition.target
        if isinstance(subject, str) and not subject.startswith("model:"):
            with suppress(EvalError):  # The run says why it cannot be found.
                subject = project.lookup(definition.target_kind, subject.rpartition(":")[2].strip())
        subjects = {"target": subject, "mocks": definition.mock_tools, "input": definition.input}
        return digest(label_of(definition) + source_version(project.origin(untouched=True), subjects))


def dataset_files(definition: EvalDefinition, base: Path) -> list[Path]:
    path = base / Path(definition.dataset.path).expanduser() if definition.dataset.path else None
    return [] if path is None else sorted(path.rglob("*.parquet")) if path.is_dir() else [path]


def examples_version(definition: EvalDefinition, base: Path) -> str:
    """Changes when an example does, however the file is saved."""
    version = blake2b(digest_size=8)
    try:
        for entry in definition.dataset.entries(base):
            version.update(utf8(entry.example.id + entry.content_hash))
    except DatasetError:
        return UNREADABLE
    return version.hexdigest()


def _quick_version(definition: EvalDefinition, base: Path) -> str:
    """Like `examples_version`, but spares the loading of a code location the parsing of large files."""
    if not definition.dataset.path:
        return examples_version(definition, base)
    version = blake2b(digest_size=8)
    try:
        for path in dataset_files(definition, base):
            with path.open("rb") as file:
                version.update(file_digest(file, "sha256").digest())
    except OSError:
        return UNREADABLE
    return version.hexdigest()
