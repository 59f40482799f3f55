"""Prune: which old runs can go, and tidying the files of the rest."""

import os
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.history.line import Checkout
from vf_eval_pipeline.history.reference import History
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store.compact import Merge, compact, merge_of
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.store.experiments import named_runs
from vf_eval_pipeline.store.files import File
from vf_eval_pipeline.store.index import all_runs, update_index
from vf_eval_pipeline.store.reading import values_of
from vf_eval_pipeline.store.store import Store
from vf_eval_pipeline.store.tables import (
    COMPARISONS,
    DEPENDENCIES,
    EXAMPLES,
    EXECUTIONS,
    EXPERIMENTS,
    JUDGEMENTS,
    SCORES,
    VERDICTS,
)

_BY_RUN = (EXECUTIONS, JUDGEMENTS, SCORES, VERDICTS, DEPENDENCIES, COMPARISONS, EXPERIMENTS)
_DAY_S = 86_400  # A file that no run claims may be that of a run which is just beginning.


@dataclass
class Pruning:
    """Making one changes nothing."""

    project: Project
    store: Store
    runs: list[Run] = field(default_factory=list)
    spared: dict[str, str] = field(default_factory=dict)  # Old runs that stay, and why.
    leftovers: list[File] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    size: int = 0

    @classmethod
    def plan(cls, project: Project, store: Store, *, days: float, keep: int, eval_id: str | None = None) -> "Pruning":
        """A run goes if it is older than `days`, and its eval and model have `keep` newer whole runs."""
        plan, pending = cls(project, store), list(store.catalog.all_pending())
        rows = values_of(all_runs(store.files).select(["run", "records"]))
        stored = [(msgspec.json.decode(text, type=Run), records) for text, records in rows]
        guarded, newer, has_baseline = _guarded(store), Counter[object](), set()
        for run, _ in stored:
            line = (run.eval_id, run.variant)
            if run.counts and line not in has_baseline and (verdict := store.comparisons.get(run.run_id)):
                has_baseline.add(line)
                guarded.setdefault(verdict.baseline_run_id, "the baseline of the latest comparison")
            old = time.time() - datetime.fromisoformat(run.started_at).timestamp() >= days * _DAY_S
            if old and newer[line] >= keep and eval_id in (None, run.eval_id):
                plan.runs.append(run)
            newer[line] += run.counts
        plan.spared = {run.run_id: guarded[run.run_id] for run in plan.runs if run.run_id in guarded}
        plan.runs = [run for run in plan.runs if run.run_id not in guarded]
        going = {run.run_id for run in plan.runs}
        staying = {run.run_id: (run, records) for run, records in stored if run.run_id not in going}
        plan._sort_files(going, staying, pending, eval_id)
        return plan

    def _sort_files(
        self, going: set[str], staying: dict[str, tuple[Run, int]], pending: list[Run], eval_id: str | None
    ) -> None:
        files, busy, stale = self.store.files, {run.run_id for run in pending}, time.time() - _DAY_S
        for table in _BY_RUN:
            by_run = defaultdict(list)
            for file in files.entries(table.name):
                if file.path.count("/") > 1:
                    by_run[file.path.split("/")[1]].append(file)
            for run_id, found in by_run.items():
                if run_id in going:
                    self.size += sum(file.size for file in found)
                elif run_id in busy:
                    continue
                elif run_id not in staying:
                    self.leftovers += found if max(file.modified for file in found) < stale else ()
                elif table in _BY_RUN[:4] and eval_id in (None, staying[run_id][0].eval_id):
                    self.merges += filter(None, [merge_of(files, table, found, staying[run_id][1])])
        used = {Examples(files, run.eval_id, run.dataset).path for run in [*pending, *(r for r, _ in staying.values())]}
        spare = [file for file in files.entries(EXAMPLES.name) if file.path.count("/") > 1 and file.path not in used]
        self.leftovers += [file for file in [*spare, *files.entries("tmp")] if file.modified < stale]
        self.size += sum(file.size for file in self.leftovers)

    def carry_out(self) -> int:
        """Returns how many small files were merged away."""
        store, files = self.store, self.store.files
        guarded = _guarded(store)  # Someone may have pinned a run while the plan was being read.
        self.runs = [run for run in self.runs if run.run_id not in guarded]
        for eval_id, variant in {(run.eval_id, run.variant) for run in self.runs}:
            history = History(self.project, store, eval_id, variant, Checkout())
            history.keep_before_pruning({run.run_id for run in self.runs})
        for run in self.runs:
            # Its row goes first, so that no reader finds a run with records missing.
            files.remove(f"runs/{safe_name(run.eval_id)}/{run.run_id}.parquet")
            for table in _BY_RUN:
                if files.exists(folder := f"{table.name}/{run.run_id}"):
                    files.remove_folder(folder)
        begun = [*store.catalog.all_pending(), *(self._stored() if self.leftovers else ())]
        used = {Examples(files, run.eval_id, run.dataset).path for run in begun}
        for file in self.leftovers:
            if file.path not in used:
                files.remove(file.path)
        merged = 0
        for merge in self.merges:
            aside = f"tmp/{os.urandom(8).hex()}"
            merged += compact(files, merge, aside) * (len(merge.paths) - 1)
            files.remove_folder(aside)
        update_index(files)
        return merged

    def _stored(self) -> list[Run]:
        return [msgspec.json.decode(text, type=Run) for text in all_runs(self.store.files)["run"].to_pylist()]


def _guarded(store: Store) -> dict[str, str]:
    pending = list(store.catalog.all_pending())
    return {
        **dict.fromkeys(named_runs(store), "a named experiment"),
        **{source: "used by a run in progress" for run in pending for source in run.sources},
        **{run.run_id: "in progress" for run in pending},
        **{pin.run_id: "a pinned baseline" if pin.pinned else "an accepted baseline" for pin in store.baselines.all()},
    }
