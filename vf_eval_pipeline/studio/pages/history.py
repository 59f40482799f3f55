"""What the pages ask about many runs. A run's state is the stored one, and only runs that count make a history."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import msgspec

from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.history.line import Checkout, Line
from vf_eval_pipeline.project.provenance import provenance
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.index import all_runs
from vf_eval_pipeline.store.reading import values_of
from vf_eval_pipeline.studio.pages.paging import Page, Row, limit
from vf_eval_pipeline.studio.pages.records import among, ask

Status = Literal["", "passed", "failed", "unfinished"]

_TREND_RUNS, _SPARK_RUNS, _STRIP_RUNS = 60, 30, 12
_STRIP_RECORDS = 1_000_000  # Strips read no further run once they have read this many records.
_NEWEST = "ORDER BY started_at DESC, run_id DESC"
# A follow-up has none: the verdict is its parent's.
_STATE = "CASE WHEN role = 'follow-up' THEN NULL WHEN NOT decided THEN 'undecided' ELSE status END"
_METRICS = dumps(
    [
        {
            **dict.fromkeys(("key", "name", "label"), "TEXT"),
            **dict.fromkeys(("meanScore", "passRate", "errors"), "DOUBLE"),
        }
    ]
)
_RUNS = """(SELECT *, run_id IN (SELECT unnest(from_json($elsewhere, '["TEXT"]'))) AS elsewhere FROM runs)"""
_COUNTS = "(counts AND NOT elsewhere) IS TRUE"
# Summarized runs, and those that have begun. The second kind has few of the columns.
_ALL_RUNS = f"""(
    SELECT * EXCLUDE (provenance, summary), {_STATE} AS state FROM {_RUNS}
    UNION ALL BY NAME
    SELECT run, run ->> 'runId' AS run_id, run ->> 'evalId' AS eval_id, run ->> 'name' AS name,
           (run ->> 'startedAt')::TIMESTAMPTZ AS started_at, 'unfinished' AS state
    FROM unnest($pending::TEXT[]) AS pending(run) WHERE (run ->> 'runId') NOT IN (SELECT run_id FROM runs)
)"""


def _elsewhere(store: Store, root: Path, run: Run | None = None) -> str:
    """The ids, as JSON, of the runs on other branches: those that do not lead to `run`, or to what is checked out."""
    rows = values_of(all_runs(store.files).select(["run_id", "git_sha", "git_branch"]))
    commits = {run_id: Checkout(sha, branch) for run_id, sha, branch in rows if sha}
    if not commits:
        return "[]"
    line = Line.of(root, Checkout.of(run.provenance if run else provenance(root, os.environ)))
    return dumps([name for name, at in commits.items() if at.branch != line.head.branch and not line.reaches(at)])


def _fetch(store: Store, query: str, **parameters: object) -> list[Row]:
    """With each row's `run` decoded."""
    if "$pending" in query:
        parameters["pending"] = list(map(dumps, store.catalog.resumable()))
    return [row | {"run": msgspec.json.decode(row["run"], type=Run)} for row in store.fetch(query, parameters)]


def _with_verdicts(store: Store, rows: list[Row]) -> list[Row]:
    """Adds `compared`: what the comparison behind the run's verdict came to, if there was one."""
    for row in rows:
        row["compared"] = row["comparison"] and store.comparisons.brief(row["run_id"], row["comparison"])
    return rows


def overview(store: Store, root: Path) -> dict[str, Row]:
    """For each eval, the run that speaks for it if there is one, and else its newest.

    `speaks` tells which it is, and `unfinished` is the id of a later run that has no verdict. If the run was not
    compared, `regressed` is the id of the last one that was, if that was a regression.
    """
    rows = _fetch(
        store,
        f"""
        SELECT eval_id, name, run, run_id, state, started_at, pass_rate, comparison, git_branch, elsewhere,
               {_COUNTS} AND variant IS NULL AND state <> 'undecided' AS speaks, count(*) OVER evals AS runs,
               (list({{pass_rate: pass_rate}} {_NEWEST}) FILTER (speaks) OVER evals)[:{_SPARK_RUNS}] AS recent,
               nullif(greatest(run_id, max(run_id) FILTER (state IN ('unfinished', 'undecided')) OVER evals), run_id)
                   AS unfinished,
               max({{run_id: run_id, name: comparison}}) FILTER (speaks AND comparison IS NOT NULL) OVER evals AS judged
        FROM {_ALL_RUNS} WINDOW evals AS (PARTITION BY eval_id)
        QUALIFY row_number() OVER (PARTITION BY eval_id ORDER BY speaks DESC, started_at DESC, run_id DESC) = 1
        """,
        elsewhere=_elsewhere(store, root),
    )
    for row in rows:
        last = {} if row["comparison"] else row["judged"]
        regressed = last and store.comparisons.brief(**last).get("verdict") == "regression"
        row["regressed"] = regressed and last["run_id"]
    return {row["eval_id"]: row for row in _with_verdicts(store, rows)}


def trends(store: Store, root: Path, eval_id: str) -> dict[str | None, list[Row]]:
    """The last runs of each variant, oldest first. The eval's own come first, and then the variant that ran last."""
    rows = store.fetch(
        f"""
        SELECT * EXCLUDE (summary), coalesce(from_json(summary -> 'metrics', '{_METRICS}'), []) AS metrics FROM (
            SELECT variant, run_id, started_at, {_STATE} AS state, summary, COLUMNS('pass_rate|cost_usd'),
                   dataset_hash <> lead(dataset_hash) OVER history AS dataset_changed
            FROM {_RUNS} WHERE eval_id = $eval AND {_COUNTS} WINDOW history AS (PARTITION BY variant {_NEWEST})
            QUALIFY row_number() OVER history <= {_TREND_RUNS})
        ORDER BY variant IS NOT NULL, started_at DESC, run_id DESC
        """,
        {"eval": eval_id, "elsewhere": _elsewhere(store, root)},
    )
    by_variant: dict[str | None, list[Row]] = {}
    for row in rows:
        by_variant.setdefault(row["variant"], []).insert(0, row)
    return by_variant


def runs(store: Store, root: Path, number: int, eval_id: str = "", status: Status = "") -> Page:
    """Newest first, with those that are unfinished."""
    rows = _fetch(
        store,
        f"""
        SELECT r.*, t.pass_rate_change, t.previous_run_id, count(*) OVER () AS total
        FROM {_ALL_RUNS} r LEFT JOIN (
            SELECT run_id, pass_rate - lead(pass_rate) OVER history AS pass_rate_change,
                   lead(run_id) OVER history AS previous_run_id
            FROM {_RUNS} WHERE {_COUNTS} WINDOW history AS (PARTITION BY eval_id, variant {_NEWEST})
        ) t USING (run_id)
        WHERE $eval IN ('', r.eval_id) AND $status IN ('', replace(state, 'undecided', 'unfinished'))
        ORDER BY r.started_at DESC, r.run_id DESC {limit(number)}
        """,
        eval=eval_id,
        status=status,
        elsewhere=_elsewhere(store, root),
    )
    return Page(_with_verdicts(store, rows), rows[0]["total"] if rows else 0, number)


def relatives(store: Store, root: Path, run: Run) -> tuple[list[Row], list[Row]]:
    """The last runs before this one that count for its variant, newest first; and the runs that belong to it."""
    rows = _fetch(
        store,
        f"""
        SELECT run, run_id, started_at, passed, failed, parent_run_id IS NOT DISTINCT FROM $id AS belongs
        FROM {_RUNS}
        WHERE eval_id = $eval AND (belongs OR {_COUNTS} AND variant IS NOT DISTINCT FROM $variant
                                   AND (started_at, run_id) < ($started::TIMESTAMPTZ, $id))
        QUALIFY row_number() OVER (PARTITION BY belongs {_NEWEST}) < {_STRIP_RUNS} {_NEWEST}
        """,
        id=run.run_id,
        eval=run.eval_id,
        variant=run.variant,
        started=run.started_at,
        elsewhere=_elsewhere(store, root, run),
    )
    return [row for row in rows if not row["belongs"]], [row for row in rows if row["belongs"]]


def strips(store: Store, run: Run, earlier: list[Row], example_ids: Collection[str]) -> dict[str, list[Row]]:
    """How each example did in the `earlier` runs and in this one, oldest first.

    A run in which it had another input or reference is `edited`. One that did not have it has no `calls`.
    """
    read, shown = 0, [run]
    for row in earlier:
        if read < _STRIP_RECORDS:
            read += row["passed"] + row["failed"]
            shown.insert(0, row["run"])
    if not (example_ids and earlier):
        return {}
    query = f"""
        SELECT e.example_id, run_id, position, count(*) AS calls, sum(v.passed::INT) AS passed, case_hash
        FROM (FROM examples WHERE {among("ids")}) e JOIN runs USING (dataset_hash)
        JOIN verdicts v USING (run_id, position) GROUP BY ALL
    """
    found = {(row["example_id"], row["run_id"]): row for row in ask(store, shown, query, ids=dumps(list(example_ids)))}

    def cell(name: str, then: Run) -> Row:
        row = found.get((name, then.run_id), {"calls": 0})
        return row | {"run": then, "edited": row.get("case_hash") != found[name, run.run_id]["case_hash"]}

    return {name: [cell(name, then) for then in shown] for name in example_ids}
