"""Finds the run in the store that a step of an eval's job works on."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import dagster as dg

from vf_eval_pipeline.core.errors import IncompleteRunError, NotFoundError, UsageError
from vf_eval_pipeline.core.names import job_name
from vf_eval_pipeline.core.run import DatasetInfo, Run
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.models import folders_of, read_policy
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.engine.runs import newest_first
from vf_eval_pipeline.orchestration import metadata, running, unofficial
from vf_eval_pipeline.orchestration.location import EvalSpec
from vf_eval_pipeline.orchestration.tags import LAST_SHARE, RUN_ID_TAG, SHARE_TAG
from vf_eval_pipeline.store.sets import ExampleSet


@dataclass
class _Shared:
    """What the steps of one Dagster run share in a process. Without it they read the store."""

    command: Command
    dataset: DatasetInfo | None = None
    keys: list[str] | None = None
    evaluation: Evaluation | None = None
    decided: bool = False


_shared: dict[tuple[str, str], _Shared] = {}
_MOST_SHARED = 8


class Step:
    def __init__(self, spec: EvalSpec, context: dg.AssetExecutionContext) -> None:
        self.spec, self.context, self.eval_id = spec, context, spec.definition.eval_id
        self._first = running.first_attempt(context)
        key = (context.run.run_id, self.eval_id)
        if key not in _shared:
            _shared[key] = _Shared(running.command_of(spec.location, context, self._first))
            for old in list(_shared)[:-_MOST_SHARED]:
                del _shared[old]
        self._shared = _shared[key]
        self.command = self._shared.command
        self.store, self.request = self.command.store, self.command.request
        self.definition = self.command.project.find(self.eval_id)

    def derived_id(self, purpose: str) -> str:
        return running.derived_id(self._first, f"{self.eval_id} {purpose}")

    @cached_property
    def run_id(self) -> str:
        first = self._first.dagster_run
        inherited = unofficial.parent_id(first) and SHARE_TAG not in first.tags
        return (
            first.tags.get(self._own_tag) or (None if inherited else first.tags.get(RUN_ID_TAG)) or self.derived_id("")
        )

    @property
    def _own_tag(self) -> str:
        """Holds the run that `resume` chose. A fresh launch may inherit the tag, but never asks for it."""
        return f"vf-eval/resumed-{self.derived_id('')[-16:]}"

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

    @cached_property
    def partial(self) -> bool:
        """Asking for every partition means the whole eval, with any example that was too new to be offered."""
        if self.request.only_failed:
            return self.context.assets_def.partitions_def is not None
        keys, asked = set(self.spec.partitioning.keys), set(self.ranged or ())
        if not asked or asked == keys:
            return False
        alone = self.sums_up and self.backfill <= asked
        last = metadata.last_counted(self.store, self.eval_id) if alone else None
        known = self.spec.partitioning.key_by_position(self.store.rows(last.run).examples) if last and last.run else ()
        return asked != keys.intersection(known)

    @property
    def sums_up(self) -> bool:
        """Whether this is the eval's own job, with its summary."""
        run = self.context.run
        return run.job_name == job_name(self.spec.slug) and unofficial.selects(run, self.spec.key("summary"))

    @cached_property
    def backfill(self) -> set[str]:
        return unofficial.backfill_keys(self.context.instance, self.context.run, self.spec.key("executions"))

    def has_last_word(self) -> bool:
        """A job's backfill with gaps is a run for each range. Only the newest sums up, once the others have ended."""
        run = self.context.run
        last = next((key for key in reversed(self.spec.partitioning.keys) if key in self.backfill), None)
        while last and unofficial.last_key(run):
            runs = running.runs_with(self.context.instance, unofficial.BACKFILL_TAG, run.tags[unofficial.BACKFILL_TAG])
            if runs[0].run_id != run.run_id or last not in map(unofficial.last_key, runs):
                return False
            if all(map(unofficial.is_over, runs[1:])):
                break
            time.sleep(1)
        return True

    @property
    def part(self) -> float | None:
        """This Dagster run's part of the eval's limits and of the budget, while others work beside it."""
        if self.share:
            return 1 / self.share[1]
        return len(self.ranged) / len(self.backfill) if self.ranged and self.backfill else None

    def dataset(self) -> DatasetInfo:
        self._shared.dataset = self._planner().stored_dataset()
        return self._shared.dataset

    def to_execute(self) -> Evaluation:
        """What the later assets would refuse is refused now, before the first paid call."""
        planner, begun, request = self._planner(), self._own_run(), self.request
        read_policy(request)
        folders_of([*filter(None, [request.model]), *request.candidate_models])
        for model in request.candidate_models:
            replace(planner, request=request.but(model=model)).target()
        if begun:
            planner.request, planner.run_id = request.but(resume=None), begun.run_id
        if begun and self.share:  # All shares work on the dataset as it read at the launch, whatever this machine has.
            planner.dataset, planner.part = begun.dataset, f"share-{self.share[0]}"
            planner.request = planner.request.but(accept_code_change=False)
        plan = self._narrowed(planner.plan())
        if self.partial and self.sums_up and not (plan.resumed or plan.adoption):
            self._require_the_rest(plan)
        evaluation = self._begun(planner, plan, quiet=False)
        if evaluation.run.run_id != self.run_id:
            unofficial.tag_run(
                self.context.instance, self._first.dagster_run.run_id, {self._own_tag: evaluation.run.run_id}
            )
        return evaluation

    def _require_the_rest(self, plan: Plan) -> None:
        """Raises IncompleteRunError if the summary will lack what this launch leaves out. A first run may do that."""
        if metadata.last_counted(self.store, self.eval_id):
            rest = ExampleSet(not (n in plan.wanted or key in self.backfill) for n, key in enumerate(self.keys(plan)))
            self._planner(self.derived_id("summary")).assemble(plan.run, lambda whole: whole.narrowed(rest))

    def to_score(self) -> Evaluation:
        """The calls of this launch; or, where it made none, the newest stored ones."""
        planner = self._planner()
        if self._shared.evaluation:
            return self._shared.evaluation
        if run := self._own_run():
            return self._begun(planner, self._narrowed(planner.attach(run)))
        newest = self._newest()
        unfinished = not self.store.catalog.summarized(self.eval_id, newest.run_id)
        if unfinished and not self.partial and self._is_whole_and_current(newest):
            return self._begun(planner, planner.attach(newest))
        return self._begun(planner, planner.assemble(newest, self._narrowed))

    def to_summarize(self) -> Evaluation:
        """Raises IncompleteRunError rather than miss an example or blend two fingerprints."""
        if self._shared.evaluation and self._shared.evaluation.run.role != "partial":
            return self._shared.evaluation
        planner, own = self._planner(self.derived_id("summary")), self._own_run()
        if whole := (own if own and own.role != "partial" else self._own_run(planner.run_id)):
            return self._begun(planner, planner.attach(whole))
        newest = own or self._newest()
        if self._is_whole_and_current(newest) and not (plan := planner.attach(newest)).missing():
            return self._begun(planner, plan)
        return self._begun(planner, planner.assemble(newest))

    def summarized(self) -> Evaluation:
        """The run that this launch summarized, or else the one that `summary` shows."""
        if self._shared.evaluation and self._shared.evaluation.is_summarized:
            return self._shared.evaluation
        own = [run.run_id for run in map(self._own_run, (self.run_id, self.derived_id("summary"))) if run]
        for run_id in filter(None, [*own, self.shown("summary", "run_id")]):
            if (report := self.store.catalog.summarized(self.eval_id, run_id)) and report.run:
                planner = self._planner()
                return self._begun(planner, planner.revisit(report.run))
        raise NotFoundError(f"{self.eval_id} has no summary yet. Materialize {self.spec.slug}/summary first.")

    def shown(self, stage: str, name: str, *, own: bool = False) -> str | None:
        """An entry of an asset's latest materialization; with `own`, only if this Dagster run made it."""
        event = self.context.instance.get_latest_materialization_event(self.spec.key(stage))
        if not (event and event.asset_materialization) or (own and event.run_id != self.context.run.run_id):
            return None
        return getattr(event.asset_materialization.metadata.get(name), "value", None)

    def decide(self, evaluation: Evaluation) -> None:
        if not self._shared.decided:
            running.wait(self.context, self.command, evaluation.decide())
            self._shared.decided = True

    def keys(self, plan: Plan) -> list[str]:
        """The partition of each example, by position."""
        if self._shared.keys is None:
            self._shared.keys = self.spec.partitioning.key_by_position(plan.rows.examples)
        return self._shared.keys

    def partitions(self, plan: Plan) -> list[str]:
        """Those that hold a selected example, the largest first, so that dealing them out gives even shares."""
        return [key for key, _ in Counter(plan.wanted.pick(self.keys(plan))).most_common()]

    def _planner(self, run_id: str | None = None) -> Planner:
        run_id, role = run_id or self.run_id, "partial" if self.partial else "main"
        return Planner(self.command, self.definition, self.request, run_id, role, dataset=self._shared.dataset)  # type: ignore[arg-type]

    def _begun(self, planner: Planner, plan: Plan, *, quiet: bool = True) -> Evaluation:
        self._shared.evaluation = evaluation = Evaluation(planner, plan, quiet=quiet)
        evaluation.begin()
        return evaluation

    def _own_run(self, run_id: str | None = None) -> Run | None:
        run = self.store.catalog.run(self.eval_id, run_id or self.run_id)
        return self._own_run(run.continued_as) if run and run.continued_as else run

    def _newest(self) -> Run:
        """The latest launch from Dagster, else the latest of any kind; with the chosen model, if one is set."""
        runs = (run for run in newest_first(self.store, self.eval_id) if run.role in ("main", "partial"))
        runs = (run for run in runs if self.request.model in (None, run.model))
        if (first := next(runs, None)) is None:
            ids = [entry.example.id for entry in self.definition.dataset.entries(self.command.project.root)]
            raise IncompleteRunError(f"{self.eval_id} has not been executed yet. Materialize its executions.", ids)
        return first if first.launched_by == "dagster" else next((r for r in runs if r.launched_by == "dagster"), first)

    def _is_whole_and_current(self, run: Run) -> bool:
        return (run.dataset.hash, run.selection, run.role) == (self.dataset().hash, self.request.selection, "main")

    def _narrowed(self, plan: Plan) -> Plan:
        """The plan's part for this Dagster run."""
        if self.request.only_failed:
            last = self.store.catalog.latest_counted(self.eval_id, plan.run.variant)
            if not (failed := {o.example_id for o in (last.outcomes() if last else ()) if o.passed < o.records}):
                raise UsageError("--only-failed finds nothing to call: no example failed in the last whole run.")
            plan = plan.narrowed(ExampleSet(name in failed for name in plan.rows.examples.ids()))
        part = self.part or 1
        if self.share:
            number, total = self.share
            chosen, name = set(self.partitions(plan)[number - 1 :: total]), f"share-{number}"
            slots = len(range(number - 1, plan.concurrency, total))
        elif self.partial and self.ranged:
            chosen, name, slots = set(self.ranged), plan.part, max(1, int(plan.concurrency * part))
        else:
            return plan
        narrowed = plan.narrowed(ExampleSet(key in chosen for key in self.keys(plan)), name)
        return replace(narrowed, concurrency=slots, per_minute=plan.per_minute and plan.per_minute * part)
