"""`--against`: the merge base as the reference, from its stored runs and from calls of its agent."""

import asyncio
from collections.abc import Mapping

from vf_eval_pipeline.commits.agent import CannotLoad, Commit, OldAgent
from vf_eval_pipeline.commits.imports import require_current
from vf_eval_pipeline.commits.repository import Repository
from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.engine.extra_calls import ExtraCalls, total
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.fingerprint.dependencies import version_of
from vf_eval_pipeline.fingerprint.places import variable_state
from vf_eval_pipeline.history.line import Checkout, Line
from vf_eval_pipeline.history.reference import History
from vf_eval_pipeline.regression.baseline import mostly_errors
from vf_eval_pipeline.regression.both_sides import OLD_RETRIES, BothSides
from vf_eval_pipeline.regression.comparison import ComparedWith, Comparison, FollowUps
from vf_eval_pipeline.regression.explanation import Groups
from vf_eval_pipeline.regression.reference import Acceptance
from vf_eval_pipeline.regression.trial import MOST_CALLS
from vf_eval_pipeline.store.records import TARGET


class MergeBase:
    """Made before the first paid call, which a merge base that cannot be used then spares."""

    def __init__(self, planner: Planner, plan: Plan, name: str) -> None:
        self._planner, self._plan, self._name = planner, plan, name
        project, run = planner.command.project, plan.run
        if planner.request.target or not run.source_path:
            raise UsageError("--against runs an eval's file at another commit. Name the eval, and give no target.")
        self._repository = repository = Repository(project.root)
        sha = repository.merge_base(name)
        require_current(repository.top)
        self._checkout = Checkout(sha, tree=repository.tree(sha))
        self.stored = self._stored_run()
        self.agent: OldAgent | None = None
        self._notes: list[str] = []
        try:
            self.agent = self._load()
        except CannotLoad as error:
            if not self.stored:
                advice = "To gate a change that mends it, give --against an earlier commit."
                raise CannotLoad(f'The merge base of "{name}" is of no use. {error}\n{advice}') from error
            self._notes.append(f"Only its stored runs were used. {error}")

    def _stored_run(self) -> Report | None:
        """The newest whole run of that very commit, or of the same files."""
        catalog, base = self._plan.store.catalog, self._checkout
        for run, verdict in catalog.counted(self._plan.run.eval_id, self._plan.run.variant):
            its = Checkout.of(run.provenance)
            same = not its.dirty and (its.sha == base.sha or its.tree == base.tree)
            usable = same and verdict != "invalid" and run.run_id < self._plan.run.run_id and not run.assembled
            if (
                usable
                and not self._other_variables(run)
                and (report := catalog.summarized(run.eval_id, run.run_id))
                and not mostly_errors(report)
            ):
                return report
        return None

    def _other_variables(self, run: Run) -> bool:
        """Whether the run's agent read a variable that is now set otherwise, and not by the project itself."""
        used, own = self._plan.store.rows(run).used().get(TARGET), self._planner.command.project.own_variables()
        read = version_of(used.entries).items() if used else ()
        return any(kind == "variable" and name not in own and variable_state(name) != was for (kind, name), was in read)

    def _load(self) -> OldAgent | None:
        command, run, sha = self._planner.command, self._plan.run, self._checkout.sha
        assert sha is not None
        if run.live:
            raise CannotLoad(f"{run.target} is a deployed service, whose old version cannot be run from git.")
        if sha not in command.commits:
            command.commits[sha] = command.closing.enter_context(Commit(command.project, self._repository, sha))
        command.commits[sha].files.share(self._plan.tracking.target.entries)
        limit = run.fingerprint.settings.get("max_output_tokens")
        agent = command.commits[sha].agent(self._plan.definition, run.variant, limit)
        new = f"The merge base of {self._name} has no such eval, so nothing was compared."
        run.notes += [new] * (not (agent or self.stored or new in run.notes))
        return agent

    def _probes(self) -> ExtraCalls:
        assert self.agent is not None
        self.agent.commit.files.share(self._plan.tracking.target.entries)  # Now with what today's calls have imported.
        most = self._plan.run.repetitions * (1 + OLD_RETRIES) + MOST_CALLS
        return ExtraCalls.probing(self._planner, self._plan, self.agent, most)

    async def whole_run(self) -> Report | None:
        """For the rules that compare two runs."""
        if self.stored or not self.agent:
            return self.stored
        probes, plan = self._probes(), self._plan
        await probes.make(dict.fromkeys(plan.rows.examples.ids(plan.wanted), plan.run.repetitions))
        probes.keep()
        return plan.store.catalog.summarized(plan.run.eval_id, probes.plan.run.run_id)

    def accepted(self, history: History) -> list[Acceptance]:
        """What has been accepted since the merge base, in a file or in the store."""
        project, run, acceptances = history.project, self._plan.run, history.acceptances
        head, base = (Line.of(project.root, checkout) for checkout in (history.head, self._checkout))
        since = [
            acceptances.calls_of(each)
            for each in acceptances.stored(run.variant)
            if head.reaches(its := each.run.checkout) and (its.dirty or its.sha not in base.ancestors)
            if not (its.dirty and its.sha != history.head.sha and its.sha in base.ancestors - {base.head.sha})
        ]
        had = {f.stem for f in self._repository.files(base.head.sha or "", project.acceptance_folder(run.eval_id))}
        files = (acceptances.from_file(name, run.variant) for name in run.acceptance_files if name not in had)
        return [*since, *filter(None, files)]

    async def settle(self, sides: BothSides, new: ExtraCalls, slices: Mapping[str, Groups]) -> Comparison:
        """Calls either agent until the verdict is sure."""
        old = self._probes()
        sides.add(await old.restore(), await new.restore())
        while wanted := sides.wanted():
            both = await asyncio.gather(old.make(wanted.old), new.make(wanted.new), return_exceptions=True)
            for error in (result for result in both if isinstance(result, BaseException)):
                raise error
            sides.add(*both)  # type: ignore[arg-type]
        comparison, cost = sides.comparison(slices), total(old.keep(), new.keep())
        if not self.stored:
            comparison.baseline_run_id = old.plan.run.run_id if old.calls else ""
        if old.calls and comparison.verdict == "invalid":
            comparison.notes.append(f"To see the old agent's calls: vf-eval show {old.plan.run.run_id}")
        if old.calls:
            examples = len({*(old.plan.uneven or ()), *(new.plan.uneven or ())})
            comparison.follow_ups = FollowUps(old.calls + new.calls, examples, old_agent=old.calls)
        if comparison.follow_ups:
            comparison.follow_ups.cost_usd = cost
        return comparison

    def name_in(self, comparison: Comparison) -> None:
        runs = comparison.compared_with if self.stored and comparison.compared_with else ComparedWith(1, [])
        runs.source, runs.commits = f"the merge base of {self._name}", [*runs.commits, self._checkout.sha or ""]
        comparison.compared_with, comparison.merge_base = runs, self._checkout.sha
        head = Checkout.of(self._plan.run.provenance)
        if head.tree == self._checkout.tree:
            self._notes.append("This checkout has the same files as the merge base, so no change was tested.")
        comparison.notes += self._notes
