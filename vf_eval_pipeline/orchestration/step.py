"""Ties a Dagster step to its run in the store."""

import asyncio
import signal
import threading
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import compress
from typing import Any, TypeVar

import dagster as dg

from vf_eval_pipeline.analysis.baseline import Comparison
from vf_eval_pipeline.analysis.policy import Policy
from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.errors import EvalError, IncompleteRunError, NotFoundError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import RUN_ID_LENGTH, DatasetInfo, Run, new_run_id
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.orchestration.options import Options
from vf_eval_pipeline.orchestration.spec import EvalSpec
from vf_eval_pipeline.orchestration.tags import LAST_SHARE, RUN_ID_TAG, SHARE_TAG
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.stages.assemble import assemble, newest_first
from vf_eval_pipeline.stages.compare import BaselinePlan
from vf_eval_pipeline.stages.export import ExportPlan
from vf_eval_pipeline.stages.files import ReportFiles
from vf_eval_pipeline.stages.launch import Launch, Progress
from vf_eval_pipeline.stages.models import folders_of, read_policy
from vf_eval_pipeline.stages.prepare import Preparation
from vf_eval_pipeline.stages.summarize import check_metadata_keys
from vf_eval_pipeline.store.records import WHOLE

T = TypeVar("T")

_LOG_EVERY_S = 15


@dataclass
class Handover:
    """What a step leaves for the next in the same process. Without it, the next reads the store."""

    project: Project
    dataset: DatasetInfo | None = None
    keys: list[str] | None = None
    summarizer: Summarizer | None = None
    files: ReportFiles | None = None
    report: Report | None = None
    comparison: Comparison | None = None


_handovers: dict[tuple[str, str], Handover] = {}
_MOST_HANDOVERS = 8


class Step:
    def __init__(self, spec: EvalSpec, context: dg.AssetExecutionContext, options: Options) -> None:
        self.spec, self.context, self.options = spec, context, options
        self.eval_id = spec.definition.eval_id
        self.progress = Progress()
        key = (context.run.run_id, self.eval_id)
        if key not in _handovers:
            _handovers[key] = Handover(Project(spec.site.project.root))
            for old in list(_handovers)[:-_MOST_HANDOVERS]:
                del _handovers[old]
        self.handover = _handovers[key]
        self.project, self.store = self.handover.project, spec.site.store
        self.definition = self.project.find(self.eval_id)

    @cached_property
    def _first_attempt(self) -> dg.RunRecord:
        """Re-executing a failed or cancelled run continues it. Re-executing a successful one starts afresh."""
        instance = self.context.instance
        record: dg.RunRecord | None = instance.get_run_record_by_id(self.context.run.run_id)
        assert record is not None
        while parent_id := record.dagster_run.parent_run_id:
            parent = instance.get_run_record_by_id(parent_id)
            if parent is None or parent.dagster_run.is_success:
                break
            record = parent
        return record

    def _derived_id(self, purpose: str) -> str:
        first = self._first_attempt
        unique = blake2b(f"{first.dagster_run.run_id} {self.eval_id} {purpose}".encode(), digest_size=8).digest()
        return new_run_id(first.create_timestamp, unique)

    @cached_property
    def run_id(self) -> str:
        tags = self._first_attempt.dagster_run.tags
        inherited = self._first_attempt.dagster_run.parent_run_id and SHARE_TAG not in tags
        given = None if inherited else tags.get(RUN_ID_TAG)
        return tags.get(self._own_tag) or given or self._derived_id("")

    @property
    def _own_tag(self) -> str:
        """Holds the run that `resume` chose. A fresh launch may inherit the tag, but never asks for it."""
        return f"vf-eval/resumed-{self._derived_id('')[-16:]}"

    @property
    def share(self) -> tuple[int, int] | None:
        """Which of how many workers this Dagster run is."""
        tag = self.context.run.tags.get(SHARE_TAG, LAST_SHARE)
        number, _, total = tag.partition("/")
        return None if tag == LAST_SHARE else (int(number), int(total))

    @cached_property
    def ranged(self) -> list[str] | None:
        """The partitions that Dagster was asked for, if any."""
        context = self.context
        asked = context.has_partition_key or context.has_partition_key_range
        return list(context.partition_keys) if asked and context.assets_def.partitions_def else None

    @property
    def partial(self) -> bool:
        """Asking for every partition means the whole eval, with any example that is too new to have one."""
        return self.ranged is not None and len(self.ranged) < len(self.spec.partitioning.keys)

    def preparation(self, run_id: str | None = None) -> Preparation:
        options = self.options.for_run(run_id or self.run_id, self._first_attempt.dagster_run.run_id)
        dataset = self.handover.dataset
        return Preparation(self.project, self.definition, self.store, options, self.progress, dataset, self.partial)

    def _own_run(self, run_id: str | None = None) -> Run | None:
        catalog, run_id = self.store.catalog, run_id or self.run_id
        report = catalog.summarized(self.eval_id, run_id)
        run = report.run if report else catalog.pending(run_id)
        return self._own_run(run.continued_as) if run and run.continued_as else run

    def baseline_plan(self) -> BaselinePlan:
        return BaselinePlan(self.options.for_comparison(self.project.root), self.store, self.eval_id)

    def policy(self) -> Policy:
        path = self.options.comparison_policy
        return read_policy(self.project.root / path if path else None)

    def _checked_preparation(self) -> Preparation:
        """What the later assets would refuse is refused now, before the first paid call."""
        preparation, candidates = self.preparation(), self.options.candidate_models
        ExportPlan(self.options.for_export(), self.project, self.store)
        self.policy()
        folders_of([*filter(None, [self.options.model]), *candidates])
        for model in candidates:
            replace(preparation, options=replace(preparation.options, model=model)).target()
        return replace(preparation, checks=(self.baseline_plan().check, check_metadata_keys))

    def to_execute(self) -> Launch:
        preparation, begun = self._checked_preparation(), self._own_run()
        if begun:
            preparation.options = replace(preparation.options, resume=None, run_id=begun.run_id)
            if self.share:  # All shares work on the dataset as it read at the launch, whatever this machine has.
                preparation.dataset = begun.dataset
                preparation.options = replace(preparation.options, accept_code_change=False)
        launch = preparation.launch()
        if launch.run.run_id != self.run_id:
            first_id = self._first_attempt.dagster_run.run_id
            self.context.instance.add_run_tags(first_id, {self._own_tag: launch.run.run_id})
        return self._narrowed(launch)

    def to_score(self) -> Launch:
        """The calls of this launch; or, where it made none, the newest stored ones."""
        if run := self._own_run():
            return self._narrowed(self.preparation().attach(run))
        newest = self._newest()
        unfinished = not self.store.catalog.summarized(self.eval_id, newest.run_id)
        if unfinished and not self.partial and self._is_whole_and_current(newest):
            return self.preparation().attach(newest)
        return assemble(self.preparation(), newest, self._narrowed, judgements=False)

    def to_summarize(self) -> Launch:
        """Raises IncompleteRunError rather than miss an example or blend two fingerprints."""
        own = self._own_run()
        if own and own.origin != "partitions":
            return self.preparation().attach(own)
        newest = own or self._newest()
        if self._is_whole_and_current(newest):
            launch = self.preparation().attach(newest)
            if 1 not in launch.lacking():
                return launch
        assembled_id = self._derived_id("summary")
        if assembled := self._own_run(assembled_id):
            return self.preparation().attach(assembled)
        self.handover.summarizer = self.handover.files = None
        return assemble(self.preparation(assembled_id), newest)

    def report(self) -> Report:
        """The run that this launch summarized, or else the one that `summary` shows."""
        if self.handover.report is None:
            own = [run.run_id for run in map(self._own_run, (self.run_id, self._derived_id("summary"))) if run]
            event = self.context.instance.get_latest_materialization_event(self.spec.key("summary"))
            shown = event and event.asset_materialization and event.asset_materialization.metadata.get("run_id")
            run_ids = [*own, str(shown.value)] if shown else own
            reports = (self.store.catalog.summarized(self.eval_id, run_id) for run_id in run_ids)
            self.handover.report = next(filter(None, reports), None)
        if self.handover.report is None:
            raise NotFoundError(f"{self.eval_id} has no summary yet. Materialize {self.spec.slug}/summary first.")
        return self.handover.report

    def _newest(self) -> Run:
        """The latest launch from Dagster, else the latest of any kind; with the chosen model, if one is set."""
        runs = (run for run in newest_first(self.store, self.eval_id) if self.options.model in (None, run.model))
        runs = (run for run in runs if run.origin != "confirmation" and not _is_candidate(run))
        first = newest = next(runs, None)
        while newest and newest.launched_by != "dagster":
            newest = next(runs, None)
        if first is None:
            ids = [entry.example.id for entry in self.definition.dataset.entries(self.project.root)]
            raise IncompleteRunError(f"{self.eval_id} has not been executed yet. Materialize its executions.", ids)
        return newest or first

    def _is_whole_and_current(self, run: Run) -> bool:
        preparation = self.preparation()
        self.handover.dataset = preparation.stored_dataset()
        same = (run.dataset.hash, run.selection) == (self.handover.dataset.hash, preparation.options.selection)
        return same and run.origin != "partitions"

    def keys(self, launch: Launch) -> list[str]:
        """The partition of each example, by position."""
        if self.handover.keys is None:
            self.handover.keys = self.spec.partitioning.key_by_position(launch.rows.examples)
        return self.handover.keys

    def partitions(self, launch: Launch) -> list[str]:
        """Those that hold a selected example, the largest first, so that dealing them out gives even shares."""
        return [key for key, _ in Counter(compress(self.keys(launch), launch.wanted)).most_common()]

    def _narrowed(self, launch: Launch) -> Launch:
        """The launch's part for this Dagster run, with its part of the eval's limits."""
        if self.share:
            number, total = self.share
            keys = self.keys(launch)
            mine = set(self.partitions(launch)[number - 1 :: total])
            slots = len(range(number - 1, launch.concurrency, total))
            return _limited(launch.narrowed(f"share-{number}", bytearray(k in mine for k in keys)), slots, 1 / total)
        if not self.partial:
            return launch
        chosen = set(self.ranged or ())
        part = len(chosen) / max(self._backfill_size(), len(chosen))
        narrowed = launch.narrowed(WHOLE, bytearray(key in chosen for key in self.keys(launch)))
        return _limited(narrowed, max(1, int(launch.concurrency * part)), part)

    def _backfill_size(self) -> int:
        """A backfill with gaps is several Dagster runs at once, which divide the limits among them."""
        backfill_id = self.context.run.tags.get("dagster/backfill")
        backfill = self.context.instance.get_backfill(backfill_id) if backfill_id else None
        if backfill and backfill.asset_backfill_data:
            subsets = backfill.asset_backfill_data.target_subset.partitions_subsets_by_asset_key
            return len(subsets.get(self.context.asset_key, ()))
        return len(backfill.partition_names or ()) if backfill else 0

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a stage, and logs its progress."""

        async def log_progress() -> None:
            while True:
                await asyncio.sleep(_LOG_EVERY_S)
                self.context.log.info(f"{self.progress.stage}: {self.progress.done:,} of {self.progress.total:,}")

        async def logged() -> T:
            logging = asyncio.create_task(log_progress())
            try:
                return await work
            finally:
                logging.cancel()

        with _plain_interrupts():
            return run_sync(logged())


def _is_candidate(run: Run) -> bool:
    return run.launched_by == "dagster" and len(run.run_id) > RUN_ID_LENGTH


def _limited(launch: Launch, concurrency: int, part: float) -> Launch:
    options, rate = launch.options, launch.definition.requests_per_minute
    launch.definition = replace(launch.definition, requests_per_minute=rate and rate * part)
    launch.options = replace(
        options,
        concurrency=concurrency,
        max_tokens=options.max_tokens and max(1, int(options.max_tokens * part)),
        max_cost=options.max_cost and options.max_cost * part,
    )
    return launch


@contextmanager
def _plain_interrupts() -> Iterator[None]:
    """Dagster cancels with an exception of its own, which an event loop would swallow as a callback's fault."""
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = [signal.signal(number, signal.default_int_handler) for number in signals]
    try:
        yield
    except KeyboardInterrupt as interrupt:
        raise dg.DagsterExecutionInterruptedError from interrupt
    finally:
        for number, handler in zip(signals, handlers, strict=True):
            signal.signal(number, handler)


@contextmanager
def as_failure() -> Iterator[None]:
    """Our errors reach Dagster as their message, without the causes, whose text is not masked."""
    try:
        yield
    except EvalError as error:
        message = mask(str(error))
    else:
        return
    raise dg.Failure(message, allow_retries=False)
