"""The run that someone chose as the baseline, for each eval and variant."""

import msgspec

from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.record import WireStruct
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import iso_now
from vf_eval_pipeline.store.files import Files


class Pin(WireStruct):
    """A pinned run stays the baseline. One that is only accepted is where the automatic baseline starts afresh."""

    eval_id: str
    model: str | None  # The variant.
    run_id: str
    pinned: bool
    chosen_at: str


class Baselines:
    def __init__(self, files: Files) -> None:
        self._files = files

    def pin(self, report: Report) -> Pin:
        """Replaces the earlier choice for the run's eval and model."""
        return self._write(
            Pin(report.eval_id, report.run.variant if report.run else None, report.run_id, True, iso_now())
        )

    def unpin(self, pin: Pin) -> Pin:
        """The run stays accepted, so that runs from before it do not return as baselines."""
        return self._write(msgspec.structs.replace(pin, pinned=False))

    def move(self, pin: Pin, variant: str | None) -> None:
        """Makes it the choice for another variant, unless that has a later one."""
        other = self.get(pin.eval_id, variant)
        if other is None or other.chosen_at < pin.chosen_at:
            self._write(msgspec.structs.replace(pin, model=variant))
            self._files.remove(_path(pin.eval_id, pin.model))

    def get(self, eval_id: str, model: str | None) -> Pin | None:
        return self._read(_path(eval_id, model))

    def all(self, eval_id: str | None = None) -> list[Pin]:
        folder = f"baselines/{safe_name(eval_id)}" if eval_id else "baselines"
        return list(filter(None, map(self._read, self._files.below(folder, ".json"))))

    def _write(self, pin: Pin) -> Pin:
        self._files.write(_path(pin.eval_id, pin.model), encode(pin))
        return pin

    def _read(self, path: str) -> Pin | None:
        data = self._files.read(path)
        try:
            return None if data is None else msgspec.json.decode(data, type=Pin)
        except msgspec.DecodeError as error:
            where = f"{self._files.location}/{path}"
            raise StoreError(f"{where}: the file is damaged ({error}). Delete it, and pin the run again.") from error


def _path(eval_id: str, model: str | None) -> str:
    return f"baselines/{safe_name(eval_id)}/{safe_name(model or '')}.json"
