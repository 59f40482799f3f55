"""What the pages ask of the `runs` table."""

from typing import Any

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.studio.pages.paging import Page, Row, limit

TREND_RUNS = 60
_SPARK_RUNS = 30
_NEWEST = "ORDER BY started_at DESC, run_id DESC"


def overview(store: Store) -> dict[str, Row]:
    """Each eval's latest run, with the trend of that run's model and the number of its runs."""
    rows = store.fetch(
        f"""
        SELECT l.eval_id, l.name, l.target, l.model, l.run_id, l.status, l.started_at, l.pass_rate, l.filtered,
               (SELECT count(*) FROM runs r WHERE r.eval_id = l.eval_id) AS runs,
               (SELECT list({{pass_rate: pass_rate, pass_rate_low: NULL, pass_rate_high: NULL}} {_NEWEST})
                FROM trend t WHERE t.eval_id = l.eval_id AND t.model IS NOT DISTINCT FROM l.model
               )[:{_SPARK_RUNS}] AS recent
        FROM latest_runs l
        """
    )
    return {row["eval_id"]: row for row in rows}


def trends(store: Store, eval_id: str) -> dict[str | None, list[Row]]:
    """The last runs on each model, oldest first. The model that ran last comes first."""
    rows = store.fetch(
        f"""
        SELECT model, run_id, started_at, status, pass_rate, pass_rate_low, pass_rate_high, dataset_changed
        FROM trend WHERE eval_id = ? QUALIFY row_number() OVER (PARTITION BY model {_NEWEST}) <= {TREND_RUNS} {_NEWEST}
        """,
        [eval_id],
    )
    by_model: dict[str | None, list[Row]] = {}
    for row in rows:
        by_model.setdefault(row["model"], []).insert(0, row)
    return by_model


def runs(store: Store, number: int, eval_id: str = "", status: str = "") -> Page:
    """Newest first."""
    rows = store.fetch(
        f"""
        SELECT r.* EXCLUDE (provenance, summary, run), t.pass_rate_change, t.previous_run_id, count(*) OVER () AS total
        FROM runs r LEFT JOIN trend t USING (run_id)
        WHERE $eval IN ('', r.eval_id) AND $status IN ('', r.status)
        ORDER BY r.started_at DESC, r.run_id DESC {limit(number)}
        """,
        {"eval": eval_id, "status": status},
    )
    return Page(rows, rows[0]["total"] if rows else 0, number)


def previous(store: Store, report: Report) -> Any:
    """The id of the run that this one is best compared with: the last unfiltered one before it, on its model."""
    rows = store.fetch(
        f"""
        SELECT run_id FROM trend WHERE eval_id = ? AND model IS NOT DISTINCT FROM ?
        AND (started_at, run_id) < (?::TIMESTAMPTZ, ?) {_NEWEST} LIMIT 1
        """,
        [report.eval_id, report.model, report.started_at, report.run_id],
    )
    return rows[0]["run_id"] if rows else None
