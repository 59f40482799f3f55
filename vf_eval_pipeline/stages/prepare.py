"""Everything that comes before the first paid call: which run this is, and what it takes over."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import IncompleteRunError, NotFoundError, UsageError, some_of
from vf_eval_pipeline.core.jsonio import encode, plain
from vf_eval_pipeline.core.run import DatasetInfo, Fingerprint, Origin, Run, new_run_id
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.project.code import digest
from vf_eval_pipeline.stages.judge import reusable
from vf_eval_pipeline.stages.launch import Launch, Progress
from vf_eval_pipeline.stages.load import load, select
from vf_eval_pipeline.stages.options import LATEST, RunOptions
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.adopt import Adoption
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.resolve import resolve


def unfinished(store: Store, name: str, eval_id: str | None = None) -> Run:
    """The run that `--resume NAME` means."""
    if name == LATEST:
        runs = (run for run in store.catalog.all_pending(eval_id) if run.origin not in ("partitions", "confirmation"))
        if run := next((run for run in runs if not run.continued_as), None):
            return run
        raise NotFoundError(f"There is no unfinished run{f' of {eval_id}' if eval_id else ''} to resume.")
    run = stored_run(store, name, eval_id)
    return unfinished(store, run.continued_as, eval_id) if run.continued_as else run


def stored_run(store: Store, name: str, eval_id: str | None = None) -> Run:
    """A run, summarized or not."""
    run = store.catalog.pending(name) or store.catalog.find(name, eval_id).run
    assert run is not None
    if eval_id not in (None, run.eval_id):
        raise UsageError(f"{run.run_id} is a run of {run.eval_id}, not of {eval_id}.")
    return run


@dataclass
class Preparation:
    project: Project
    definition: EvalDefinition
    store: Store
    options: RunOptions
    progress: Progress = field(default_factory=Progress)
    dataset: DatasetInfo | None = None  # A version that is stored already; otherwise the dataset is read now.
    partial: bool = False  # Only some partitions will run, so the run is never summarized by itself.
    checks: Sequence[Callable[[Launch], None]] = ()  # Each may refuse a run before it begins.

    def launch(self) -> Launch:
        """A new run, a resumed one, or one that reuses or re-scores another's outputs, as the options ask."""
        options, store, eval_id = self.options, self.store, self.definition.eval_id
        if options.resume:
            return self._resume(unfinished(store, options.resume, eval_id))
        if options.run_id and (
            store.catalog.pending(options.run_id) or store.catalog.summarized(eval_id, options.run_id)
        ):
            return self._resume(unfinished(store, options.run_id, eval_id))
        if options.rescore:
            return self._rescore(stored_run(store, options.rescore, eval_id))
        if options.reuse:
            return self._reuse(stored_run(store, options.reuse, eval_id))
        return self.begin(self.draft())

    def target(self) -> Target:
        """Raises if it cannot be called with these options."""
        options = self.options
        target = resolve(self.definition, self.project.lookup, options.target)
        if (options.model or options.max_output_tokens) and not target.takes_model:
            raise UsageError(
                f"{target.label} cannot take a model or an output limit, so setting one would change nothing. "
                + target.model_advice
            )
        target.preflight(options.model)
        return target

    def draft(self, origin: Origin = "fresh") -> Launch:
        """A run of the eval as it reads now. It is not stored until it begins."""
        target = self.target()
        launch = self.draft_like(self._fingerprint(target), self.stored_dataset(), origin)
        launch.target = target
        return launch

    def draft_like(self, fingerprint: Fingerprint, dataset: DatasetInfo, origin: Origin) -> Launch:
        """A run that only takes over stored calls."""
        for metric in self.definition.metrics:
            if metric.preflight:
                metric.preflight()
        launch = self._launch(self._new_run(fingerprint, dataset, origin))
        for check in self.checks:
            check(launch)
        return launch

    def stored_dataset(self) -> DatasetInfo:
        base = self.options.dataset_base or self.project.root
        self.dataset = self.dataset or load(self.definition, self.store, base)
        return self.dataset

    def begin(self, launch: Launch, adoption: Adoption | None = None) -> Launch:
        if adoption:
            adoption.copy()
        self.store.catalog.begin(launch.run)
        self.project.keep_out_of_git()
        self.progress.run = launch.run
        return launch

    def attach(self, run: Run) -> Launch:
        """A launch that works on a run's stored calls, and makes none."""
        self.progress.run = run
        return self._launch(run)

    def _launch(self, run: Run) -> Launch:
        wanted = select(Examples(self.store.files, run.eval_id, run.dataset), run)
        return Launch(self.project, self.definition, self.store, self.options, run, wanted, None, self.progress)

    def _new_run(self, fingerprint: Fingerprint, dataset: DatasetInfo, origin: Origin) -> Run:
        definition, options = self.definition, self.options
        return Run(
            run_id=options.run_id or new_run_id(),
            eval_id=definition.eval_id,
            name=definition.title,
            target_kind=definition.target_kind,
            fingerprint=fingerprint,
            dataset=dataset,
            repetitions=options.repetitions or definition.repetitions,
            started_at=iso_now(),
            provenance=self.project.provenance,
            launched_by=options.launched_by,
            launch_id=options.launch_id,
            selection=options.selection,
            origin="partitions" if self.partial else origin,
            min_pass_rate=None if definition.min_pass_rate is None else float(definition.min_pass_rate),
            source_path=definition.source_path,
            tags=list(definition.tags),
            metadata=plain(definition.metadata),
        )

    def _fingerprint(self, target: Target) -> Fingerprint:
        files = self.project.code_of(self.definition)
        code = digest(encode(files))
        self.store.catalog.save_code(code, files)
        stand_in = self.options.target
        settings = {
            **target.settings(),
            "max_output_tokens": self.options.max_output_tokens,
            "stand-in": getattr(stand_in, "__qualname__", None),
        }
        given = plain({name: value for name, value in settings.items() if value is not None})
        return Fingerprint(target.label, code, self.options.model or target.default_model, given)

    def _resume(self, old: Run) -> Launch:
        options = self.options
        if self.store.catalog.summarized(old.eval_id, old.run_id) or old.origin == "rescore":
            return self.attach(old)
        asked = {"repetitions": (options.repetitions, old.repetitions), "selection": (options.selection, old.selection)}
        for name, (now, then) in asked.items():
            if now and now != then:
                raise UsageError(f"{old.run_id} began with {name} {then or 'unset'}, which resuming cannot change.")
        self.options = replace(
            options,
            model=options.model or old.model,
            max_output_tokens=options.max_output_tokens or old.fingerprint.settings.get("max_output_tokens"),
            repetitions=old.repetitions,
            selection=old.selection,
            run_id=None,
        )
        launch = self.draft("assembled")
        new_code = self.code_changed(old, launch.run)
        if not new_code and launch.run.dataset.hash == old.dataset.hash:
            self.progress.run = old
            return replace(launch, run=old, resumed=True)
        # A run has one dataset version and one fingerprint, so the work goes on under a new id.
        self.store.rows(old).salvage()
        launch.run.assembled = True
        self.begin(launch, adopt(launch, [old], errors=not new_code, judgements=not new_code))
        self.store.catalog.begin(structs.replace(old, continued_as=launch.run.run_id))
        return launch

    def _reuse(self, source: Run) -> Launch:
        launch = self.draft("reuse")
        launch.run.assembled = self.code_changed(source, launch.run) or source.assembled
        if self.store.catalog.pending(source.run_id):
            self.store.rows(source).salvage()
        return self.begin(launch, adopt(launch, [source], errors=False))

    def _rescore(self, source: Run) -> Launch:
        self.options = replace(self.options, repetitions=source.repetitions, selection=source.selection)
        launch = self.draft_like(source.fingerprint, source.dataset, "rescore")
        launch.run.assembled = source.assembled
        launch.run.provenance = source.provenance  # The outputs are still those of that commit.
        adoption = adopt(launch, [source], errors=True)
        if missing := launch.example_ids(launch.lacking(adoption.have)):
            raise IncompleteRunError(
                f"{source.run_id} has no output for {some_of(missing)}. "
                f"Finish it with: vf-eval run --resume {source.run_id}",
                missing,
            )
        return self.begin(launch, adoption)

    def code_changed(self, source: Run, run: Run) -> bool:
        """Whether the code differs and that was accepted. Raises if the two runs' outputs must not be mixed."""
        if differences := source.fingerprint.differences(run.fingerprint):
            raise IncompleteRunError(
                f"The outputs of {source.run_id} cannot be used: {'; '.join(differences)}. "
                "Use the same settings, or start a new run."
            )
        if source.fingerprint.code == run.fingerprint.code:
            return False
        if not self.options.accept_code_change:
            raise IncompleteRunError(
                f"The code has changed since {source.run_id}: {some_of(changed_files(self.store, source, run))}. "
                "One summary does not mix outputs of two versions. Start a new run, or keep the old outputs "
                "with --accept-code-change; the run is then marked as assembled."
            )
        return True


def changed_files(store: Store, old: Run, new: Run) -> list[str]:
    before, after = (store.catalog.code(run.fingerprint.code) for run in (old, new))
    return sorted({name for name, _ in before.items() ^ after.items()})


def adopt(launch: Launch, sources: Iterable[Run], *, errors: bool, judgements: bool = False) -> Adoption:
    """Chooses each call from the first source that has it, and notes the sources in the run."""
    adoption = Adoption(launch.rows, launch.wanted)
    keep = (lambda *_: True) if judgements else reusable(launch.definition.metrics)
    for source in sources:
        if adoption.take(launch.store.rows(source), errors=errors, judgements=keep):
            launch.run.sources.append(source.run_id)
        if 1 not in launch.lacking(adoption.have):
            break
    return adoption
