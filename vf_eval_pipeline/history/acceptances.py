"""A person's word that a run, or some of its examples, is the new normal: in the store, or in a file to commit."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from vf_eval_pipeline.core.errors import EvalError, StoreError, UsageError
from vf_eval_pipeline.core.jsonio import Wire, encode
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import new_run_id
from vf_eval_pipeline.history.line import Past
from vf_eval_pipeline.history.tallies import Tallies
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.regression.reference import Acceptance, PastRun
from vf_eval_pipeline.reports.reading import read_json
from vf_eval_pipeline.reports.wire import write_json
from vf_eval_pipeline.store import Store


class Accepted(WireStruct):
    """One in the store. `at` sorts among the ids of runs."""

    at: str
    run: Past
    examples: list[str] | None = None
    note: str = ""


class _File(WireStruct):
    """It holds the accepted calls' results, since the run may be in no store where the file is read."""

    eval_id: str
    variant: str | None
    note: str
    examples: dict[str, str] | None
    acceptance: Wire


class Acceptances:
    def __init__(self, project: Project, store: Store, eval_id: str) -> None:
        self._project, self._store, self._eval_id = project, store, eval_id
        self._folder = f"history/{safe_name(eval_id)}"

    def accept(
        self, report: Report, examples: Sequence[str] = (), note: str = "", *, in_file: bool = False
    ) -> Path | None:
        """Returns the file, if it was asked for one. Accepting a whole run in the store ends a pin."""
        run = report.run
        assert run is not None
        accepted = Accepted(new_run_id(), Past.of(run), list(examples) or None, note)
        if not (examples or run.counts):
            raise UsageError(
                f"{run.run_id} is not a whole run of the eval. Accept a whole one, or name examples with --example."
            )
        acceptance = self.calls_of(accepted)
        if in_file:
            path = self._project.acceptance_folder(run.eval_id) / f"{accepted.at.removeprefix('evalrun_')}.json"
            write_json(
                path, _File(run.eval_id, run.variant, note, acceptance.records or None, acceptance.to_wire()).to_wire()
            )
            return path
        self._store.files.write(f"{self._folder}/accepted/{accepted.at}.json", encode(accepted))
        if not examples and (pin := self._store.baselines.get(run.eval_id, run.variant)):
            self._store.baselines.unpin(pin)
        return None

    def calls_of(self, accepted: Accepted) -> Acceptance:
        tallies = Tallies(self._store, self._eval_id).get(accepted.run.run_id)
        return msgspec.structs.replace(
            Acceptance.of(PastRun(*tallies), accepted.examples, accepted.note), id=accepted.at
        )

    def stored(self, variant: str | None) -> list[Accepted]:
        """Oldest first. A run that was once pinned stays accepted, from its own time on."""
        files, found = self._store.files, []
        for path in files.below(f"{self._folder}/accepted", ".json"):
            try:
                found.append(msgspec.json.decode(files.read(path) or b"", type=Accepted))
            except msgspec.DecodeError as error:
                raise StoreError(f"{files.location}/{path}: the file is damaged ({error}). Delete it.") from error
        pin = self._store.baselines.get(self._eval_id, variant)
        if pin and not pin.pinned and (run := self._store.catalog.run(self._eval_id, pin.run_id)):
            found.append(Accepted(f"{run.run_id}+", Past.of(run)))
        return sorted((accepted for accepted in found if accepted.run.variant == variant), key=lambda each: each.at)

    def from_file(self, name: str, variant: str | None) -> Acceptance | None:
        """The store keeps a copy, so that the file can be deleted once a run has seen it."""
        path, copy = (
            self._project.acceptance_folder(self._eval_id) / f"{name}.json",
            f"{self._folder}/files/{name}.json",
        )
        kept = None if path.exists() else self._store.files.read(copy)
        if kept is None and not path.exists():
            return None
        try:
            file = msgspec.json.decode(kept, type=_File) if kept else msgspec.convert(read_json(path), _File)
            acceptance = msgspec.structs.replace(Acceptance.from_wire(file.acceptance), id=name, note=file.note)
        except (msgspec.ValidationError, EvalError) as error:
            raise UsageError(f"{path}: {error} Write it again with `vf-eval baseline --accept --to-file`.") from error
        if kept is None and self._store.exists:
            with suppress(StoreError):
                self._store.files.write(copy, encode(file))
        return acceptance if file.variant == variant else None
