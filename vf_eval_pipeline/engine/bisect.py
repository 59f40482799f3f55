"""`vf-eval bisect`: finds the commit behind a regression, by calling the agents of the commits in between."""

from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np

from vf_eval_pipeline.commits.agent import CannotLoad, Commit
from vf_eval_pipeline.commits.repository import Repository
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import NotFoundError, RunStopped, StopRun, UsageError
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.run import Fingerprint, new_run_id
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.extra_calls import ExtraCalls, total
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.history.moved import Moved, Regressed
from vf_eval_pipeline.history.tallies import measures_of
from vf_eval_pipeline.regression.bisection import MOST_PER_PROBE, Bisection
from vf_eval_pipeline.regression.tally import Tally
from vf_eval_pipeline.reports.culprit import Culprit
from vf_eval_pipeline.store.records import TARGET

_MOST_OPEN = 3  # Commits that stay checked out, since a search returns to the last few.
_EMPTY_PROBES = 2  # After so many probes with nothing but errors, a commit is skipped.


async def bisect(command: Command, definition: EvalDefinition, good: str | None, bad: str | None) -> Culprit:
    """What is not given comes from the eval's latest regression. A search that was stopped is continued."""
    project, store, eval_id = command.project, command.store, definition.eval_id
    repository = Repository(project.root)
    found = Regressed.latest(project, store, eval_id, command.request.model)
    last = repository.commit(bad or (found and found.bad.sha) or "HEAD")
    found = found if found and found.bad.sha == last else None
    if not (good := good or (found.good(store) if found else None)):
        raise NotFoundError(f"No stored regression of {eval_id} says where to begin. Name a commit with --good REV.")
    if found and found.comparison.found and set(found.comparison.found) <= {"errors", "budget"}:
        raise UsageError("The regression is in cost, time or errors that pass. Bisecting follows passes and scores.")
    first = repository.commit(good)
    culprit = Culprit(eval_id, first, last, found.report.run_id if found else None, bool(found and found.bad.dirty))
    if found and first == last:
        return culprit.without_calls()
    plan = Planner(command, definition, command.request).without_target(Fingerprint("", ""), "probe")
    measures, ids = measures_of(plan.tracking.described), plan.rows.examples.ids(plan.wanted)
    cases = {
        name: int(case, 16) for name, case in plan.wanted.pick(plan.rows.examples.column("example_id", "case_hash"))
    }
    moved = Moved.of(project, store, found, cases, measures) if found else Moved.unknown(ids, measures)
    _identify(
        plan,
        [
            eval_id,
            first,
            last,
            culprit.run_id,
            plan.run.dataset.hash,
            ids,
            measures,
            command.request.model,
            project.settings.code,
        ],
    )
    search = _Search(command, definition, plan, repository, repository.line(first, last), moved, found)
    try:
        return await search.run(culprit)
    except StopRun as stop:
        raise RunStopped(str(stop), "Finished calls are saved. The same command goes on from them.") from stop
    finally:
        search.close()


def _identify(plan: Plan, question: object) -> None:
    """Gives the run the id of an unfinished search for the same thing, if there is one."""
    mark = blake2b(encode(question), digest_size=8).digest()
    pending = (run.run_id.rpartition("_")[0] for run in plan.store.catalog.all_pending(plan.run.eval_id))
    plan.run.run_id = next((name for name in pending if name.endswith(mark.hex())), new_run_id(unique=mark))


@dataclass
class _Search:
    command: Command
    definition: EvalDefinition
    plan: Plan  # It is never stored. Each commit's probes are a run beside it.
    repository: Repository
    commits: list[str]
    moved: Moved
    found: Regressed | None
    _open: dict[int, Commit] = field(default_factory=dict)  # The last that was used comes last.
    _probes: dict[int, ExtraCalls] = field(default_factory=dict)
    _made: int = 0  # By this command.
    _skipped: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._bisection = Bisection(len(self.commits), self.moved.before, self.moved.after)
        self._empty = np.zeros(len(self.commits), int)

    async def run(self, culprit: Culprit) -> Culprit:
        bisection, catalog, run = self._bisection, self.plan.store.catalog, self.plan.run
        begun = {each.run_id for each in catalog.all_pending(run.eval_id)}
        for number, sha in enumerate(self.commits):
            if f"{run.run_id}_{sha[:12]}" in begun:
                await self._probe(number, {})
        while probe := bisection.wanted():
            number, calls = probe
            await self._probe(number, {self.moved.ids[place]: int(calls[place]) for place in np.flatnonzero(calls)})
        finding, probed = bisection.finding(), self._probes.values()
        culprit.calls, culprit.cost_usd = sum(each.calls for each in probed), total(*(each.keep() for each in probed))
        culprit.skipped = {self.commits[number]: why for number, why in sorted(self._skipped.items())}
        culprit.examples, culprit.unexplained = ([self.moved.ids[at] for at in some] for some in bisection.moved())
        return culprit.found(finding, self.commits, self.repository.subject)

    async def _probe(self, number: int, wanted: dict[str, int]) -> None:
        bisection = self._bisection
        try:
            if number not in self._open:
                self._probes[number] = self._checked_out(number)
                if earlier := await self._probes[number].restore():
                    bisection.probes.pop(number, None)
                    bisection.add(number, self.moved.counts(earlier))
            self._open[number] = self._open.pop(number)
            if tallies := await self._call(self._probes[number], wanted):
                bisection.add(number, counts := sum(map(self.moved.counts, tallies), np.zeros_like(self.moved.before)))
                self._empty[number] = 0 if counts.any() else self._empty[number] + 1
                if self._empty[number] == _EMPTY_PROBES:
                    raise CannotLoad(f"The calls of {self.commits[number][:7]} end in errors.")
        except CannotLoad as error:
            if bisection.needs(number):
                raise UsageError(f"{error} Name another commit with --{'bad' if number else 'good'}.") from error
            self._skipped[number] = str(error)
            bisection.skip(number)
            if (probes := self._probes.get(number)) and probes.calls != probes.plan.records:
                self.plan.store.catalog.close(self._probes.pop(number).plan.run)

    async def _call(self, probes: ExtraCalls, wanted: dict[str, int]) -> list[Tally]:
        """Calls in flight are paid for also when the budget ends, so near its end they go one at a time."""
        budget, tallies = self.command.budget, []
        cut = 1 if budget.limited and not self._made else 0  # The first tells what a call costs.
        for some in (dict(list(wanted.items())[:cut]), dict(list(wanted.items())[cut:])):
            limits = ((budget.max_cost, budget.cost), (budget.max_tokens, budget.tokens))
            left = min(((most - spent) / spent * self._made for most, spent in limits if most and spent), default=0)
            probes.plan.concurrency = self.plan.concurrency if left >= sum(some.values()) or not budget.limited else 1
            self._made += sum(some.values())
            tallies.append(await probes.make(some))
        return list(filter(None, tallies))

    def _checked_out(self, number: int) -> ExtraCalls:
        command, plan, sha = self.command, self.plan, self.commits[number]
        while len(self._open) >= _MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        self._open[number] = commit = Commit(command.project, self.repository, sha)
        run = self.found.report.run if self.found else None
        used = plan.store.rows(run).used().get(TARGET) if run else None
        commit.files.share(plan.tracking.target.entries | (used.entries if used else {}))
        agent = commit.agent(self.definition, command.request.model, command.request.max_output_tokens)
        if agent is None:
            raise CannotLoad(f"{sha[:7]} has no eval {plan.run.eval_id}.")
        if "endpoint" in agent.settings():
            raise UsageError(f"{agent.label} is a deployed service, whose old versions cannot be run from git.")
        probes = ExtraCalls.probing(Planner(command, self.definition, command.request), plan, agent, MOST_PER_PROBE)
        probes.plan.run.parent_run_id, probes.plan.run.variant = run.run_id if run else None, command.request.model
        return probes

    def close(self) -> None:
        for commit in self._open.values():
            commit.close()
