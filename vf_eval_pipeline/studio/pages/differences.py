"""What changed between two runs, worked out in SQL so that only a page of examples reaches Python."""

from typing import NamedTuple

from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.studio.pages.paging import Page, Row, limit
from vf_eval_pipeline.studio.pages.records import ask, previews

_KINDS = ("Worse", "Better", "Edited", "Added", "Removed")


class Differences(NamedTuple):
    counts: dict[str, int]
    page: Page  # Each row has its `kind`, and the previews `before` and `after`.


def _side(run: Run, name: str, same_dataset: bool) -> str:
    """One row an example, with the first repetition that failed. Positions join faster than ids do."""
    identity = "position AS id, 0 AS content" if same_dataset else "example_id AS id, content_hash AS content"
    if run.repetitions == 1:
        return f"SELECT {identity}, position, passed::INT AS passed, 1 AS shown FROM verdicts WHERE run_id = ${name}"
    return f"""SELECT {identity}, position, sum(passed::INT) AS passed, coalesce(min(repetition) FILTER (NOT passed), 1)
               AS shown FROM verdicts WHERE run_id = ${name} GROUP BY ALL"""


def between(store: Store, old: Run, new: Run, number: int) -> Differences:
    same = old.dataset.hash == new.dataset.hash
    added, removed = ("NULL" if old.filtered else 3), ("NULL" if new.filtered else 4)  # A filter only leaves out.
    query = f"""
        WITH pairs AS MATERIALIZED (
            SELECT a.passed AS was, b.passed AS now, a.position AS old, a.shown AS old_shown,
                   b.position AS new, b.shown AS new_shown,
                   CASE WHEN a.id IS NULL THEN {added} WHEN b.id IS NULL THEN {removed}
                        WHEN a.content <> b.content THEN 2
                        WHEN now * {old.repetitions} < was * {new.repetitions} THEN 0
                        WHEN now * {old.repetitions} > was * {new.repetitions} THEN 1 END AS kind
            FROM ({_side(old, "old", same)}) a FULL JOIN ({_side(new, "new", same)}) b ON a.id = b.id)
        SELECT (SELECT list(g) FROM (SELECT kind, count(*) AS n FROM pairs WHERE kind IS NOT NULL GROUP BY ALL) g
               ) AS groups,
               (SELECT list(p ORDER BY kind, new, old)
                FROM (FROM pairs WHERE kind IS NOT NULL ORDER BY kind, new, old {limit(number)}) p) AS found
    """
    (answer,) = ask(store, [old, new], query, old=old.run_id, new=new.run_id)
    counts = dict.fromkeys(_KINDS, 0)
    counts |= {_KINDS[group["kind"]]: group["n"] for group in answer["groups"] or []}
    found: list[Row] = answer["found"] or []
    for run, side, name in ((old, "old", "before"), (new, "new", "after")):
        keys = [(row[side], row[f"{side}_shown"]) for row in found if row[side] is not None]
        shown = {row["position"]: row for row in previews(store, run, keys)}
        for row in found:
            row[name] = shown.get(row[side])
    rows = [row | {"kind": _KINDS[row["kind"]]} for row in found]
    return Differences(counts, Page(rows, sum(counts.values()), number))
