"""Everything that comes before the first paid call: which run this is, and what it takes over from others."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec import structs

from vf_eval_pipeline import datasets
from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, IncompleteRunError, UsageError, some_of
from vf_eval_pipeline.core.jsonio import plain
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import DatasetInfo, Fingerprint, Origin, Role, Run, new_run_id
from vf_eval_pipeline.core.text import count, iso_now
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.request import LATEST, Request
from vf_eval_pipeline.engine.runs import newest_first, settings_of, stored_run, unfinished
from vf_eval_pipeline.engine.selection import select
from vf_eval_pipeline.engine.tracking import Tracking
from vf_eval_pipeline.fingerprint.dependencies import digest_of
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.adopt import Adoption
from vf_eval_pipeline.store.examples import save_examples
from vf_eval_pipeline.store.records import TARGET, WHOLE, RunRows, Used
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.resolve import resolve

_NOTHING = Used("", {})


@dataclass
class Plan:
    """A run, and the part of it that this process works on. Nothing of a new one is stored until it begins."""

    store: Store
    definition: EvalDefinition
    run: Run
    wanted: ExampleSet
    tracking: Tracking
    target: Target | None  # None when no call may be made.
    concurrency: int
    per_minute: float | None
    part: str = WHOLE
    resumed: bool = False
    uneven: dict[int, int] | None = None  # The calls on each example, where that is not the run's repetitions.
    after_repetition: int = 0  # What `ctx.repetition` counts on from. An agent may take its seed from that.
    adoption: Adoption | None = None
    replaces: Run | None = None  # An unfinished run whose work goes on in this one.

    @cached_property
    def rows(self) -> RunRows:
        return self.store.rows(self.run)

    def repetitions(self, position: int) -> int:
        return self.uneven[position] if self.uneven else self.run.repetitions

    @property
    def records(self) -> int:
        return sum(self.uneven.values()) if self.uneven else len(self.wanted) * self.run.repetitions

    def narrowed(self, wanted: ExampleSet, part: str = WHOLE) -> "Plan":
        return replace(self, wanted=self.wanted & wanted, part=part)

    def missing(self) -> list[str]:
        """The examples that lack a stored call."""
        lacking = self.adoption.missing if self.adoption else self.rows.executed().incomplete(self.wanted)
        return self.rows.examples.ids(lacking) if lacking else []

    def require_complete(self, advice: str = "") -> None:
        if missing := self.missing():
            message = f"There is no usable output for {count(len(missing), 'example')}: {some_of(missing)}. {advice}"
            raise IncompleteRunError(message.strip(), missing)

    def summarized(self, summarizer: Summarizer | None = None) -> Report:
        """Reads the scored records, unless `summarizer` has seen them already."""
        run = self.run
        if summarizer is None:
            summarizer = Summarizer()
            for batch in self.rows.scored(self.wanted):
                summarizer.add(batch)
        summary = summarizer.summary()
        if summary.records != self.records:
            raise IncompleteRunError(f"{run.run_id} has {summary.records:,} of its {self.records:,} records.")
        run.metrics = self.tracking.described
        if run.role in ("main", "candidate") and (used := self.rows.used().get(TARGET)):
            run.fingerprint = structs.replace(run.fingerprint, code=digest_of(used.entries))  # With what calls read.
        return Report.of(run, iso_now(), summary, self.rows)

    def keep(self) -> float | None:
        """Summarizes and closes a run that was made for another's verdict, and returns what it cost."""
        report = self.summarized()
        self.store.catalog.save(report)
        self.store.catalog.close(self.run)
        usages = [report.summary.judge_usage, report.summary.usage if self.run.role == "follow-up" else None]
        costs = [usage.spent_usd for usage in usages if usage and usage.spent_usd is not None]
        return sum(costs) if costs else None

    def begin(self) -> None:
        catalog = self.store.catalog
        if catalog.summarized(self.run.eval_id, self.run.run_id):
            return
        if self.adoption:
            self.adoption.copy()
            self.adoption = None
        if self.target or not self.resumed:
            self.rows.save_used(self.tracking.news())
            if self.part == WHOLE:
                catalog.begin(self.run)
        if self.replaces:
            catalog.begin(structs.replace(self.replaces, continued_as=self.run.run_id))


@dataclass
class Planner:
    command: Command
    definition: EvalDefinition
    request: Request  # The command's, as it applies to this run.
    run_id: str = field(default_factory=new_run_id)  # If that run has begun, it is continued.
    role: Role = "main"
    suite_id: str | None = None
    parent_run_id: str | None = None
    dataset: DatasetInfo | None = None  # A version that is stored already; otherwise the dataset is read now.
    part: str = "*"  # Whose journals to save before a run is continued.

    def plan(self) -> Plan:
        """A new run, a continued one, or one that reuses or re-scores another's outputs, as the request asks."""
        request, store, eval_id = self.request, self.command.store, self.definition.eval_id
        if request.resume:
            return self._resume(unfinished(store, request.resume, eval_id))
        if store.catalog.run(eval_id, self.run_id):
            return self._resume(unfinished(store, self.run_id, eval_id))
        if request.rescore:
            return self._rescore(stored_run(store, request.rescore, eval_id))
        if request.reuse:
            plan = self._draft("reuse")
            alike = (
                r.run_id for r in newest_first(store, eval_id) if r.role != "follow-up" and r.model == plan.run.model
            )
            done = (run_id for run_id in alike if store.catalog.summarized(eval_id, run_id))
            source = stored_run(store, next(done, LATEST) if request.reuse == LATEST else request.reuse, eval_id)
            used = self._used_by(source)
            plan.run.assembled = self._mixes_versions(plan, source, used) or source.assembled
            self._adopt(plan, [source], errors=False)
            return plan
        return self._draft("fresh")

    def target(self, *, calls: bool = True) -> Target:
        """Raises if it cannot be called as the request asks."""
        request = self.request
        target = resolve(self.definition, self.command.project.lookup, request.target)
        if (request.model or request.max_output_tokens) and not target.takes_model:
            raise UsageError(
                f"{target.label} cannot take a model or an output limit, so setting one would change nothing. "
                + target.model_advice
            )
        if calls:
            target.preflight(request.model)
        return target

    def stored_dataset(self) -> DatasetInfo:
        """Reads and checks the whole dataset, hashes it, and stores this version."""
        if self.dataset is None:
            store, source = self.command.store, self.definition.dataset
            entries = source.entries(Path(self.request.dataset_base or self.command.project.root))
            store.create()
            self.dataset = save_examples(store.files, self.definition.eval_id, source.kind, source.path, entries)
        return self.dataset

    def attach(self, run: Run) -> Plan:
        """Works on a run's stored calls, and makes none."""
        plan = self._plan(run, self.tracking(None), None)
        plan.tracking.keep_judgements(plan.rows.used(), same_run=True)
        plan.resumed = True
        return plan

    def rescoring(self, source: Report) -> Plan:
        """A report's outputs under today's metrics. One from a file is stored first."""
        if begun := self.command.store.catalog.pending(self.run_id):
            self._used_by(begun)
            return self.attach(begun)
        if source.run:
            return self._rescore(source.run)
        self.definition = replace(
            self.definition, dataset=datasets.inline(source.source.examples), tags=(), metadata={}
        )
        self.request, self.role, self.dataset = Request(concurrency=self.request.concurrency), "rescore", None
        plan = self.without_target(Fingerprint(source.target, "", source.model), "rescore")
        plan.run.repetitions = source.summary.records // source.summary.flakes.examples
        plan.run.sources = [source.run_id]
        plan.rows.hold(source)
        return plan

    def without_target(self, fingerprint: Fingerprint, origin: Origin) -> Plan:
        """A new run under today's metrics, for outputs that come from elsewhere."""
        return self._plan(self._new_run(fingerprint, origin), self.tracking(None), None)

    def revisit(self, run: Run) -> Plan:
        """A summarized run. It has a target, for follow-up calls, only if that is still as it was."""
        plan = self.attach(run)
        with suppress(EvalError):
            today = replace(self, request=settings_of(run), dataset=run.dataset)._draft("fresh")
            if run.role == "main" and not (run.assembled or self._mixes_versions(today, run, plan.rows.used())):
                plan.tracking, plan.target = today.tracking, today.target
        return plan

    def assemble(self, like: Run, narrow: Callable[[Plan], Plan] = lambda plan: plan) -> Plan:
        """Takes the newest call on each example as it reads now, from runs of the target as it is now.

        Raises IncompleteRunError if an example has no such call.
        """
        self.request = self.request.over(settings_of(like))
        plan, store = narrow(self._draft("assembled", calls=False)), self.command.store
        plan.run.assembled, plan.target, refusals = True, None, []

        def usable(run: Run) -> bool:
            try:
                self._mixes_versions(plan, run, store.rows(run).used())
            except IncompleteRunError as refusal:
                refusals.append(str(refusal))
                return False
            return True

        def runs(*, copies: bool) -> Iterator[Run]:
            found = (run for run in newest_first(store, like.eval_id) if run.role in ("main", "partial"))
            return (run for run in found if (run.origin == "assembled" and run.run_id != like.run_id) == copies)

        # A copy's id is newer than its calls, so copies matter only when the runs that made the calls are pruned.
        self._adopt(plan, filter(usable, chain(runs(copies=False), runs(copies=True))), errors=True)
        plan.require_complete(refusals[0] if refusals else "They are new, or were edited.")
        return plan

    def tracking(self, target: Target | None) -> Tracking:
        return Tracking(self.command.project, self.definition, target, untouched=self.command.front_end != "python")

    def _plan(self, run: Run, tracking: Tracking, target: Target | None) -> Plan:
        store, definition = self.command.store, self.definition
        for metric in definition.metrics:
            if metric.preflight:
                metric.preflight()
        limits = (self.request.concurrency or definition.concurrency, definition.requests_per_minute)
        return Plan(store, definition, run, select(store.rows(run).examples, run), tracking, target, *limits)

    def _draft(self, origin: Origin, *, calls: bool = True) -> Plan:
        """A new run of the eval as it reads now."""
        request, target = self.request, self.target(calls=calls)
        tracking, stand_in = self.tracking(target), getattr(request.target, "__qualname__", None)
        settings = {**target.settings(), "max_output_tokens": request.max_output_tokens, "stand-in": stand_in}
        given = plain({name: value for name, value in settings.items() if value is not None})
        code = digest_of(tracking.target.entries)
        run = self._new_run(Fingerprint(target.label, code, request.model or target.default_model, given), origin)
        run.variant = request.model if request.model != target.default_model or self.role == "candidate" else None
        return self._plan(run, tracking, target)

    def _new_run(self, fingerprint: Fingerprint, origin: Origin) -> Run:
        definition, command, now = self.definition, self.command, iso_now()
        return Run(
            run_id=self.run_id,
            eval_id=definition.eval_id,
            name=definition.title,
            target_kind=definition.target_kind,
            fingerprint=fingerprint,
            dataset=self.stored_dataset(),
            repetitions=self.request.repetitions or definition.repetitions,
            started_at=now,
            provenance=command.project.provenance,
            launched_by=command.front_end,
            launch_id=command.launch_id,
            role=self.role,
            suite_id=self.suite_id,
            parent_run_id=self.parent_run_id,
            request=command.request.stored(),
            selection=self.request.selection,
            origin="partitions" if self.role == "partial" else origin,
            launches=[now],
            acceptance_files=command.project.acceptance_files(definition.eval_id),
            min_pass_rate=None if definition.min_pass_rate is None else float(definition.min_pass_rate),
            source_path=definition.source_path,
            tags=list(definition.tags),
            metadata=plain(definition.metadata),
        )

    def _used_by(self, run: Run) -> dict[str, Used]:
        rows = self.command.store.rows(run)
        rows.salvage(self.part)
        return rows.used()

    def _resume(self, old: Run) -> Plan:
        request, catalog, used = self.request, self.command.store.catalog, self._used_by(old)
        if old.role == "rescore":
            return self.attach(old)
        asked = {"repetitions": (request.repetitions, old.repetitions), "selection": (request.selection, old.selection)}
        for name, (now, then) in asked.items():
            if now and now != then:
                raise UsageError(f"{old.run_id} began with {name} {then or 'unset'}, which resuming cannot change.")
        self.request = request.over(settings_of(old).but(**old.selection.options))
        self.run_id, self.role, self.suite_id, self.parent_run_id = (
            new_run_id(),
            old.role,
            old.suite_id,
            old.parent_run_id,
        )
        plan, finished = self._draft("assembled"), catalog.summarized(old.eval_id, old.run_id) is not None
        mixed = self._mixes_versions(plan, old, used)
        rescored = finished and bool(old.metrics) and old.metrics != plan.tracking.described
        if not (mixed or rescored) and plan.run.dataset.hash == old.dataset.hash:
            plan.tracking.target.edition = used.get(TARGET, _NOTHING).edition
            plan.tracking.target.inherit(used.get(TARGET, _NOTHING).entries)
            plan.tracking.keep_judgements(used, same_run=True)
            if not finished:
                old.request, old.min_pass_rate = plan.run.request, plan.run.min_pass_rate
                old.launches += plan.run.launches if self.part == "*" else []
            return replace(plan, run=old, resumed=True)
        # A run has one dataset version and one fingerprint, so the work goes on under a new id.
        plan.run.assembled, plan.run.report_dir = mixed or old.assembled, old.report_dir
        plan.replaces = None if finished else old
        self._adopt(plan, [old], errors=not mixed)
        return plan

    def _rescore(self, source: Run) -> Plan:
        self.request = self.request.but(repetitions=source.repetitions, **source.selection.options)
        self.role, self.parent_run_id, self.dataset = "rescore", source.run_id, source.dataset
        run = self._new_run(source.fingerprint, "rescore")
        run.selection, run.variant, run.assembled, run.launches = source.selection, source.variant, source.assembled, []
        run.provenance = source.provenance  # The outputs are still those of that commit.
        plan = self._plan(run, self.tracking(None), None)
        plan.tracking.target.copy(self._used_by(source).get(TARGET, _NOTHING).entries)
        self._adopt(plan, [source], errors=True)
        plan.require_complete(f"Finish the run with: vf-eval run --resume {source.run_id}")
        return plan

    def _mixes_versions(self, plan: Plan, source: Run, used: dict[str, Used]) -> bool:
        """Whether the target has changed and that was accepted. Raises if the source's outputs must not be kept."""
        if differences := source.fingerprint.differences(plan.run.fingerprint):
            raise IncompleteRunError(
                f"The outputs of {source.run_id} cannot be used: {'; '.join(differences)}. "
                "Use the same settings, or start a new run."
            )
        changes = plan.tracking.target_changes(used[TARGET].entries) if TARGET in used else ["all of it"]
        if changes and not self.request.accept_code_change:
            raise IncompleteRunError(
                f"The target has changed since {source.run_id}: {some_of(changes)}. "
                "One summary does not mix outputs of two versions. Start a new run, or keep the old outputs "
                "with --accept-code-change; the run is then marked as assembled."
            )
        return bool(changes)

    def _adopt(self, plan: Plan, sources: Iterable[Run], *, errors: bool) -> None:
        """Chooses each call from the first source that has it, and notes the sources in the run."""
        plan.adoption = adoption = Adoption(plan.rows, plan.wanted)
        tracking, run = plan.tracking, plan.run
        for source in sources:
            rows = self.command.store.rows(source)
            used = rows.used()
            entries, judged_by = used.get(TARGET, _NOTHING).entries, tracking.keep_judgements(used, same_run=False)
            if adoption.take(rows, given=tracking.target.names("given", entries), errors=errors, judged_by=judged_by):
                run.sources.append(source.run_id)
                run.launches = sorted({*run.launches, *source.launches})
                if run.role != "rescore":
                    tracking.target.inherit(entries)
            if not adoption.missing:
                run.launches = [at for at in run.launches if at != run.started_at]
                break
