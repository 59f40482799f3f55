"""One run, from its plan to its verdict: call and score, summarize, decide, export."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from pathlib import Path

from msgspec import structs

from vf_eval_pipeline.analysis.agreement import judge_agreement, labels_of, require_unseen
from vf_eval_pipeline.analysis.slices import groups_of, slices_of
from vf_eval_pipeline.analysis.summary import Summarizer
from vf_eval_pipeline.core.errors import RunStopped, StopRun, StoreError
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Report, Verdict
from vf_eval_pipeline.core.threads import in_thread
from vf_eval_pipeline.engine.budget import BudgetSpent
from vf_eval_pipeline.engine.command import Progress
from vf_eval_pipeline.engine.early_stop import EarlyStop
from vf_eval_pipeline.engine.export import ExportPlan
from vf_eval_pipeline.engine.files import ReportFiles
from vf_eval_pipeline.engine.measuring import measure
from vf_eval_pipeline.engine.plan import Plan, Planner
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.engine.scoring import Sink
from vf_eval_pipeline.engine.telemetry import meters
from vf_eval_pipeline.reports import changes
from vf_eval_pipeline.store.records import WHOLE, Placed

UNSENT = "The required export has not been sent."


class Evaluation:
    """Making one checks all that can be checked without a paid call, and stores nothing of the run."""

    def __init__(self, planner: Planner, plan: Plan | None = None, *, quiet: bool = False) -> None:
        self.command = command = planner.command
        self.request = request = planner.request
        self._exports = ExportPlan(request, command.project, command.store, quiet=quiet)
        self.files = ReportFiles.of(request)
        self.plan = plan or planner.plan()
        self.run = run = self.plan.run
        folder = request.report_dir or run.report_dir
        if folder or command.front_end != "python":
            self.files.folder = Path(folder) if folder else command.project.report_dir(run.run_id)
        run.report_dir = folder
        self._gate = None
        if request.compares or request.write_baseline:
            from vf_eval_pipeline.engine.gate import Gate  # A plain run does without the statistics' imports.

            self._gate = Gate(planner, self.plan)
        for key in request.by:
            groups_of(self.plan.rows.examples, key)
        if request.agreement:
            labels_of(self.plan.rows.examples, request.agreement)
            require_unseen(self.plan.tracking.metrics, request.agreement)
        self.progress, self.rank, self.calls_made = Progress(run), 0, 0
        self.artifacts: dict[str, str] = {}
        self.unsent: list[str] = []  # Why a required export failed.
        self.stop: EarlyStop | None = None  # A comparison gives its runs theirs.
        self._summarizer: Summarizer | None = None
        self._measured = False
        self._report = command.store.catalog.summarized(run.eval_id, run.run_id)

    def begin(self) -> None:
        """From here on the run can be resumed."""
        self.plan.begin()
        self.command.project.keep_out_of_git()
        self.command.progress.append(self.progress)

    async def carry_out(self) -> Report:
        """All steps. Those that only compute run on a thread, so that other runs' calls are not held up."""
        with self.plan.rows.claim():
            await self.measure()
            await in_thread(self.summarize)
            await self.decide()
            await in_thread(self.export)
        return self.report

    @property
    def is_summarized(self) -> bool:
        return self._report is not None

    @property
    def is_scored(self) -> bool:
        return self.is_summarized or self._measured or self.plan.rows.is_scored(self.plan.records)

    @property
    def report(self) -> Report:
        assert self._report is not None
        return self._report

    async def measure(self) -> None:
        """Makes the calls that the plan lacks, and scores all of its records. The caller holds the claim."""
        if self.is_summarized or self._measured:
            return
        with self._resumable():
            if stop := self.stop or await self._own_stop():
                await self._measure(stop)
                if stop.stopped:
                    stop.narrow()
            if not stop or stop.stopped:  # What a stopped run has is scored again, in order and without a call.
                await self._measure(None)
        self._measured = True

    async def _measure(self, stop: EarlyStop | None) -> None:
        plan, summarizer = self.plan, Summarizer()
        whole = plan.part == WHOLE and plan.run.role != "partial"
        with self.files.results_sink(whole) as write_results:
            counters = meters(plan.run) if not plan.run.selection.stopped_early else []
            sinks: list[Sink] = [partial(_to_each, [summarizer.add, write_results, *counters])]
            sinks += [self._gate.tallying()] if self._gate and whole else []
            self.calls_made += await measure(self.command, plan, self.progress, *sinks, rank=self.rank, stop=stop)
        self._summarizer = summarizer if whole else None

    async def _own_stop(self) -> EarlyStop | None:
        if not (self.request.stop_early and self.plan.target):
            return None
        floor = self.run.min_pass_rate
        allowed = inf if floor is None and self.request.excuses_known_failures else (1 - (floor or 1) + 1e-9)
        stop = EarlyStop(self.plan, self.run.run_id, allowed * self.plan.records if floor != 0 else inf)
        return await self._gate.watching(stop) if self._gate else stop

    @contextmanager
    def _resumable(self) -> Iterator[None]:
        try:
            yield
        except (StopRun, StoreError) as stop:
            if isinstance(stop, BudgetSpent) and self.plan.part == WHOLE:
                self._lift_budget()
            raise RunStopped(str(stop), self.command.resume_hint(self.run)) from stop

    def _lift_budget(self) -> None:
        """Whoever resumes a run that its budget stopped means to spend more."""
        run, catalog = (self._report and self._report.run) or self.run, self.command.store.catalog
        run.request = Request.from_stored(run.request).but(max_tokens=None, max_cost=None).stored()
        with suppress(StoreError):
            catalog.begin(run)
            if self._report:
                catalog.save(self._report)

    def summarize(self) -> Report:
        """Closes the run's figures with one row in `runs`. From then on only its verdict is added."""
        if self._report is None:
            self.progress.stage = "Summarizing"
            self._report = report = self.plan.summarized(self._summarizer)
            report.summary.slices = {key: slices_of(self.plan.rows, key) for key in self.request.by}
            if self.request.agreement:
                report.summary.agreement = judge_agreement(report, labels=self.request.agreement)
            self._conclude(
                Verdict([], decided=not self.request.compares), report.gate_problems + self._awaited_export()
            )
        return self._report

    async def decide(self) -> None:
        """Compares the run with its baseline, if that is asked for, and stores the verdict."""
        report, request = self.report, self.request
        if not (self._gate and request.compares):
            return
        self.progress.stage = "Comparing"
        with self._resumable():
            verdict = await self._gate.compare(report)
        report.find_baseline = partial(self._gate.find_baseline, report.eval_id)
        excused = request.excuses_known_failures and report.comparison is not None
        problems = report.under_floor + report.unmeasured if excused else report.gate_problems
        if report.comparison and report.comparison.fails:
            problems.append(changes.problem(report.comparison))
        self._conclude(verdict, problems + self._awaited_export())
        self._gate.set_baseline(report)

    def export(self) -> None:
        """Writes the report files, and sends the report. A required export that fails changes the verdict."""
        report, stored = self.report, self.report.verdict
        assert stored is not None
        self.progress.stage = "Writing"
        problems = [problem for problem in stored.problems if not problem.startswith((UNSENT, "The export to "))]
        report.verdict = structs.replace(stored, problems=problems + self._awaited_export())
        self.artifacts = self.files.write(report)
        report.verdict = structs.replace(stored, problems=problems)
        self.artifacts |= self._gate.write_baseline(report) if self._gate else {}
        if self._exports.selected:  # The files come first, since an export may hang; then they gain its receipts.
            self.progress.stage = "Exporting"
            self.unsent = self._exports.send(report, self.files.report)
            problems = problems + self.unsent
        if problems != stored.problems:
            self._conclude(stored, problems)
        if self._exports.selected:
            self.files.write(report)
        self.progress.stage = "Done"

    def close(self) -> None:
        """Nothing is left to resume."""
        self.command.store.catalog.close(self.run)
        with suppress(ValueError):
            self.command.progress.remove(self.progress)

    def _awaited_export(self) -> list[str]:
        return [UNSENT] if self._exports.required else []

    def _conclude(self, verdict: Verdict, problems: list[str]) -> None:
        self.report.verdict = structs.replace(verdict, problems=problems)
        self.command.store.catalog.save(self.report)


def _to_each(sinks: list[Callable[[list[Record]], object]], batch: list[Placed]) -> None:
    records = [placed.record for placed in batch]
    for sink in sinks:
        sink(records)
