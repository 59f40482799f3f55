"""The `experiments` table: names that were given to runs."""

from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import epoch_ms
from vf_eval_pipeline.store.reading import scan
from vf_eval_pipeline.store.store import Store
from vf_eval_pipeline.store.tables import EXPERIMENTS
from vf_eval_pipeline.store.writing import write_rows


def name_run(store: Store, name: str, report: Report, *, chosen: bool) -> None:
    row = {
        "run_id": report.run_id,
        "eval_id": report.eval_id,
        "experiment": name,
        "chosen": chosen,
        "started_at": epoch_ms(report.started_at),
    }
    write_rows(store.files, f"{EXPERIMENTS.name}/{report.run_id}/{safe_name(name)}.parquet", EXPERIMENTS, [row])


def named_runs(store: Store) -> set[str]:
    """Those whose name someone chose."""
    rows = scan(store.files, store.files.below(EXPERIMENTS.name), ["run_id", "chosen"])
    return {run_id for run_id, chosen in rows if chosen}
