"""Builds the reference that a run is compared with: from the eval's history, a pinned or named run, or a file."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import msgspec

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, some_of
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import MetricInfo, Run, new_run_id
from vf_eval_pipeline.fingerprint.places import digest
from vf_eval_pipeline.history.acceptances import Acceptances, Accepted
from vf_eval_pipeline.history.line import Checkout, Line, Past
from vf_eval_pipeline.history.tallies import Tallies, measures_of, renamed, tally_of
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.regression.calls import Series
from vf_eval_pipeline.regression.reference import Acceptance, PastRun, Reference
from vf_eval_pipeline.regression.tally import Measure, Tally
from vf_eval_pipeline.reports.reading import names_a_file, read_report
from vf_eval_pipeline.store import Store

Event = Past | Accepted | str  # A run, an acceptance in the store, or the name of an acceptance's file.

END = "~"  # Sorts after the id of every run.


class NeedsScoring(Exception):
    """A gate is new or has changed, so the reference needs a run's outputs as today's metrics score them."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


def named(store: Store, name: str, eval_id: str | None = None) -> Report:
    """A report file, or a stored run."""
    return read_report(Path(name)) if names_a_file(name, Path.cwd()) else store.catalog.find(name, eval_id)


def new_gates(reference: Reference, measures: Sequence[Measure]) -> list[Measure]:
    """Those without a history. None in a reference that knows its metrics only by name."""
    return [m for m in measures if m.blocks and not (reference.by_name or reference.history(Series.passing([m])))]


def changed_gates(reference: Reference, measures: Sequence[Measure]) -> dict[str, str]:
    """For each gate that has no history but takes the place of one of the same name: that one's identity."""
    now = {measure.identity for measure in measures}
    gone = [old for old in reference.measures if old.blocks and old.identity not in now]
    changed = {}
    for gate in new_gates(reference, measures):
        if old := next((old for old in gone if old.name == gate.name), None):
            changed[gate.identity] = gone.pop(gone.index(old)).identity
    return changed


@dataclass
class History:
    """One eval and variant, as seen from one checkout."""

    project: Project
    store: Store
    eval_id: str
    variant: str | None
    head: Checkout
    measures: Sequence[Measure] = ()  # Today's.
    # Runs' outputs as today's metrics score them, or None for one that cannot be. None if nothing may be scored.
    rescored: dict[str, Tally | None] | None = None

    def __post_init__(self) -> None:
        self.tallies, self.acceptances = (
            Tallies(self.store, self.eval_id),
            Acceptances(self.project, self.store, self.eval_id),
        )
        self._folder = f"history/{safe_name(self.eval_id)}"

    @classmethod
    def of(cls, project: Project, store: Store, run: Run, metrics: Sequence[MetricInfo]) -> "History":
        return cls(project, store, run.eval_id, run.variant, Checkout.of(run.provenance, run), measures_of(metrics))

    def pinned(self) -> Report | None:
        pin = self.store.baselines.get(self.eval_id, self.variant)
        if not (pin and pin.pinned):
            return None
        if report := self.store.catalog.summarized(self.eval_id, pin.run_id):
            return report
        raise NotFoundError(f"The pinned baseline {pin.run_id} is no longer in the store. Pin another run.")

    def latest(self) -> Report | None:
        """The newest whole run that could be of this checkout, whatever its verdict."""
        line, counted = Line.of(self.project.root, self.head), self.store.catalog.counted(self.eval_id, self.variant)
        run = next((run for run, _ in counted if line.reaches(Checkout.of(run.provenance))), None)
        return self.store.catalog.summarized(self.eval_id, run.run_id) if run else None

    def current(self) -> Reference:
        """What the next run will be compared with, if its code and its metrics are those of the latest."""
        if (latest := self.latest()) and latest.run:
            self.measures = measures_of(latest.run.metrics)
            self.head.fingerprint = Past.of(latest.run).checkout.fingerprint if self.head.dirty else None
        pin, report = self.store.baselines.get(self.eval_id, self.variant), self.pinned()
        return self.reference_of(report, accepted_since=pin.chosen_at) if pin and report else self.reference()

    def notes(self, reference: Reference) -> list[str]:
        """Each acceptance that is part of the reference, in a line."""
        stored = {accepted.at: accepted for accepted in self.acceptances.stored(self.variant)}
        lines = []
        for name in reference.accepted:
            found = (
                self.acceptances.calls_of(stored[name])
                if name in stored
                else self.acceptances.from_file(name, self.variant)
            )
            if found:
                what = found.tally.run_id if found.whole else f"{some_of(found.tally.ids)} of {found.tally.run_id}"
                lines.append(f"{what}: {found.note}" if found.note else what)
        return lines

    def reference(self, before: str = END) -> Reference:
        """Of the runs on this line that began before a run, and all acceptances."""
        files = self.project.acceptance_files(self.eval_id)
        return self._for_today(self._folded(list(self._events(self.head, before, files))))

    def reference_of(self, report: Report, *, accepted_since: str | None = None) -> Reference:
        """Of a report that was chosen as the baseline, with the records that its examples had by then.

        With `accepted_since`, a time, later acceptances apply too.
        """
        if report.history:
            reference = Reference.from_wire(report.history)
        elif report.run:
            reference = self._through(
                report, Past.of(report.run, report.verdict.against_history if report.verdict else None)
            )
        else:
            reference = Reference().after(PastRun(self._in_todays_terms(tally_of(report))))
        if accepted_since:
            since = new_run_id(datetime.fromisoformat(accepted_since))[:26]
            later = [
                accepted
                for accepted in self._accepted(Line.of(self.project.root, self.head), [])
                if accepted.at >= since
            ]
            events: list[Event] = [*later, *self.project.acceptance_files(self.eval_id)]
            for event in events:
                reference = reference if _name(event) in reference.accepted else self._after(reference, event)
        return self._for_today(reference)

    def _through(self, report: Report, past: Past) -> Reference:
        """A run that did not join the history is taken as it is, since someone has named it."""
        assert report.run is not None
        earlier = [
            e for e in self._events(past.checkout, past.run_id) if not isinstance(e, Accepted) or e.at < past.run_id
        ]
        reference = self._after(self._folded(earlier, keep=False) if report.run.counts else Reference(), past)
        if reference.runs.newest and reference.runs.newest.run_id == past.run_id:
            return reference
        return self._after(reference, Accepted(past.run_id, past))

    def past(self, run_id: str) -> Past | None:
        return next((past for past in self._runs if past.run_id == run_id), None)

    @cached_property
    def _runs(self) -> list[Past]:
        """Every run that counts, on any line, oldest first. One that holds copies of another's calls adds nothing."""
        files = self.store.files
        pruned = [
            msgspec.json.decode(files.read(path) or b"[]", type=list[Past])
            for path in files.below(f"{self._folder}/pruned", ".json")
        ]
        found = {past.run_id: past for pasts in pruned for past in pasts if past.variant == self.variant}
        found |= {
            run.run_id: Past.of(run, verdict) for run, verdict in self.store.catalog.counted(self.eval_id, self.variant)
        }
        return [found[run_id] for run_id in sorted(found) if found.keys().isdisjoint(found[run_id].sources)]

    def keep_before_pruning(self, run_ids: Collection[str]) -> None:
        """What the reference needs of these runs stays, so that no passing of time lowers it."""
        if going := [past for past in self._runs if past.run_id in run_ids]:
            for past in going:
                self.tallies.get(past.run_id)
            self.store.files.write(f"{self._folder}/pruned/{new_run_id()}.json", encode(going))

    def _accepted(self, line: Line, runs: Sequence[Past]) -> list[Accepted]:
        alike = {line.head.fingerprint, *(run.checkout.fingerprint for run in runs)}
        stored = self.acceptances.stored(self.variant)
        return [a for a in stored if line.reaches(a.run.checkout) or a.run.checkout.fingerprint in alike]

    def _events(self, head: Checkout, before: str, files: Sequence[str] = ()) -> Iterator[Event]:
        """In the order of their times. A file applies wherever it appears, as it does again when it is merged."""
        line = Line.of(self.project.root, head)
        runs = line.among([run for run in self._runs if run.run_id < before])
        had: Sequence[str] = ()
        timed: list[Past | Accepted] = [*runs, *self._accepted(line, runs)]
        for event in sorted(timed, key=_name):
            if isinstance(event, Past):
                yield from (name for name in event.acceptance_files if name not in had)
                had = event.acceptance_files
            yield event
        yield from (name for name in files if name not in had)

    def _folded(self, events: list[Event], *, keep: bool = True) -> Reference:
        """Goes on from the stored fold of the first events, where there is one."""
        path = f"{self._folder}/folds/{safe_name(f'{self.variant} {self.head.branch}')}.bin"
        names = [f"{_name(event)} {event.verdict if isinstance(event, Past) else ''}" for event in events]
        reference, done = Reference(), 0
        with suppress(EvalError, msgspec.DecodeError):
            count, mark, data = msgspec.msgpack.decode(self.store.files.read(path) or b"")
            if mark == digest(repr(names[:count])):
                reference, done = Reference.from_bytes(data), count
        settled = max((n for n, event in enumerate(events, 1) if isinstance(event, Past)), default=0)
        for number, event in enumerate(events[done:], done + 1):
            reference = self._after(reference, event)
            if number == settled and keep and self.rescored is not None:
                self.store.files.write(
                    path, msgspec.msgpack.encode([number, digest(repr(names[:number])), reference.to_bytes()])
                )
        return reference

    def _after(self, reference: Reference, event: Event) -> Reference:
        if isinstance(event, Past):
            tally, follow_ups = self.tallies.get(event.run_id)
            tally = self._in_todays_terms(tally)
            if event.verdict is None and new_gates(reference, tally.measures):
                # Or a plain run would start the gate's history, with whatever it had broken.
                reference = self._for_today(reference)
                tally = renamed(tally, changed_gates(reference, tally.measures))
            return reference.after(PastRun(tally, follow_ups, event.verdict))
        found: Acceptance | None = (
            self.acceptances.from_file(event, self.variant)
            if isinstance(event, str)
            else self.acceptances.calls_of(event)
        )
        if found is None:
            return reference
        reference = msgspec.structs.replace(reference, accepted=[id_ for id_ in reference.accepted if id_ != found.id])
        return reference.after(msgspec.structs.replace(found, tally=self._in_todays_terms(found.tally)))

    def _in_todays_terms(self, tally: Tally) -> Tally:
        """A report from before format 2 does not say which code its metrics had, so it is taken to be today's."""
        return renamed(
            tally,
            {
                measure.identity.rpartition("@")[0]: measure.identity
                for measure in self.measures
                if "@" in measure.identity
            },
        )

    def _for_today(self, reference: Reference) -> Reference:
        newest = reference.runs.newest
        if self.rescored is None or newest is None or not new_gates(reference, self.measures):
            return reference
        if newest.run_id not in self.rescored:
            raise NeedsScoring(newest.run_id)
        tally = self.rescored[newest.run_id]
        return reference.rescored(tally) if tally else reference


def _name(event: Event) -> str:
    return event if isinstance(event, str) else event.run_id if isinstance(event, Past) else event.at
