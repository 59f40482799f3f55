"""The runs that reach the store, for a sensor to take one by one."""

import time
from collections.abc import Iterator

import msgspec

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.store import Store

_LATE_S = 600  # A file can show up after one that is newer by its time: clocks differ, and uploads take a while.
_DECIDING_S = 3600
_MOST_S = 15  # A tick has a minute, and what it finds has yet to be sent.


def _is_settled(report: Report, stored_at: float) -> bool:
    """Whether the run has its verdict, or has waited for it so long that none will come."""
    return report.verdict is None or report.verdict.decided or time.time() - stored_at > _DECIDING_S


class NewRuns(msgspec.Struct):
    """Part of a sensor's cursor. Ids will not do as a position, since runs do not end in the order they began."""

    since: float = 0
    taken: dict[str, float] = {}

    def new(self, store: Store) -> Iterator[tuple[Report, Run]]:
        """Takes the runs that count and have a verdict, oldest first, for as long as a tick has time."""
        ends = time.monotonic() + _MOST_S
        times = {file.path: file.modified for file in store.files.entries("runs")}
        stored = {run_id: times[path] for run_id, path in store.catalog.paths().items() if path in times}
        fresh = sorted((at, run_id) for run_id, at in stored.items() if at >= self.since and run_id not in self.taken)
        if self.taken:
            self.since = max(self.since, min([max(self.taken.values()) - _LATE_S, *(at for at, _ in fresh)]))
            self.taken = {run_id: at for run_id, at in self.taken.items() if at >= self.since}
        for at, run_id in fresh:
            if time.monotonic() > ends:
                return
            if _is_settled(report := store.report(run_id), at):
                self.taken[run_id] = at
                if report.run and report.run.counts:
                    yield report, report.run
