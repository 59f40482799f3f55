"""The `comparisons` table. Each row is a file, which a later comparison of the same kind and runs replaces."""

from typing import Any, Literal

import msgspec

from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import epoch_ms, iso_now
from vf_eval_pipeline.regression.comparison import Comparison
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.reading import values_of
from vf_eval_pipeline.store.tables import COMPARISONS
from vf_eval_pipeline.store.writing import write_rows

# `auto` is the adaptive rule against the store's own baseline. It decides whether the run can become one.
Kind = Literal["auto", "baseline", "model"]


class Comparisons:
    def __init__(self, files: Files) -> None:
        self._files = files

    def add(
        self, kind: Kind, current: Report, baseline_run_id: str, wire: Wire, baseline_model: str | None = None
    ) -> str:
        """`wire` is a baseline comparison, or a candidate of a model comparison. Returns its name."""
        paired = wire["paired"]
        row = {
            "run_id": current.run_id,
            "eval_id": current.eval_id,
            "baseline_run_id": baseline_run_id or None,
            "kind": kind,
            "model": current.model,
            "baseline_model": baseline_model if kind == "model" else current.model,
            "compared_at": epoch_ms(iso_now()),
            "pass_rate_delta": wire["passRateDelta"],
            "failed_delta": wire["failedDelta"],
            "new_failures": len(wire["newFailedExamples"]),
            "fixed": len(wire["fixedExamples"]),
            "paired_examples": paired["examples"],
            "difference": paired["difference"],
            "interval_low": paired["interval"][0],
            "interval_high": paired["interval"][1],
            "p_value": paired["pValue"],
            "rule": wire.get("rule"),
            "verdict": wire.get("verdict") or wire["decision"],
            "regressed": wire.get("regressed", paired["verdict"] == "regression"),
            "reason": " ".join(wire["reasons"]),
            "comparison": dumps(wire),
        }
        name = kind if kind == "auto" else f"{kind}-{safe_name(baseline_run_id)}"
        write_rows(self._files, f"{COMPARISONS.name}/{current.run_id}/{name}.parquet", COMPARISONS, [row])
        return name

    def brief(self, run_id: str, name: str) -> dict[str, Any]:
        """A comparison's `verdict` and its number of `new_failures`, without reading its lists. Empty if it is gone."""
        path = f"{COMPARISONS.name}/{run_id}/{name}.parquet"
        return self._files.table(path, ["verdict", "new_failures"]).to_pylist()[0] if self._files.exists(path) else {}

    def get(self, run_id: str, name: str = "auto") -> Comparison | None:
        path = f"{COMPARISONS.name}/{run_id}/{name}.parquet"
        if not self._files.exists(path):
            return None
        ((text,),) = values_of(self._files.table(path, ["comparison"]))
        return msgspec.json.decode(text, type=Comparison)
