"""Finding records in one run. The queries open only that run's files, and bring only a page of it into Python."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from vf_eval_pipeline.core.errors import NotFoundError
from vf_eval_pipeline.core.jsonio import dumps
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.query import answer, as_dicts
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.studio.pages.paging import Page, PageNumber, Row, limit

Key = tuple[int, int]  # An example's position, and a repetition.

_SHOW = {
    "": "true",
    "failed": "NOT passed",
    "errors": "errored",
    "passed": "passed",
    "flaky": "position IN (SELECT position FROM verdicts GROUP BY ALL HAVING bool_or(passed) AND NOT bool_and(passed))",
}
_MISSED = "(position, repetition) IN (SELECT (position, repetition) FROM scores WHERE metric = $metric AND NOT passed)"
# `il` makes the pattern literal and blind to case. Columns that hold JSON are searched for the text as JSON spells it.
_TEXT = """(
    regexp_matches(example_id, $text, 'il') OR regexp_matches(reason, $text, 'il')
    OR position IN (SELECT position FROM examples WHERE regexp_matches(input, $json, 'il')
                    OR regexp_matches(reference, $json, 'il') OR regexp_matches(metadata, $json, 'il')
                    OR $json <> $text AND regexp_matches(concat_ws(' ', input, reference, metadata), $text, 'il'))
    OR (position, repetition) IN (SELECT (position, repetition) FROM executions
                                  WHERE regexp_matches(output_text, $text, 'il') OR regexp_matches(trace, $json, 'il'))
)"""


class Search(BaseModel):
    q: str = Field(default="", max_length=500)
    show: Literal["", "failed", "errors", "passed", "flaky"] = ""
    metric: str = ""
    page: PageNumber = 1


def ask(store: Store, runs: list[Run], query: str, **parameters: Any) -> list[Row]:
    return answer(store.files, query, parameters or None, as_dicts, runs)


def _matching(store: Store, run: Run, search: Search, window: str) -> tuple[int, list[Key]]:
    conditions = [_SHOW[search.show]]
    parameters: dict[str, str] = {}
    if text := search.q.strip():
        conditions.append(_TEXT)
        parameters |= {"text": text, "json": dumps(text)[1:-1]}
    if search.metric:
        conditions.append(_MISSED)
        parameters["metric"] = search.metric
    query = f"""
        WITH hits AS MATERIALIZED (SELECT position, repetition FROM verdicts WHERE {" AND ".join(conditions)})
        SELECT (SELECT count(*) FROM hits) AS total,
               (SELECT list([position, repetition]) FROM (FROM hits ORDER BY ALL {window})) AS found
    """
    (row,) = ask(store, [run], query, **parameters)
    return row["total"], sorted(map(tuple, row["found"] or []))


def find(store: Store, run: Run, search: Search) -> Page:
    total, keys = _matching(store, run, search, limit(search.page))
    return Page(previews(store, run, keys), total, search.page)


def previews(store: Store, run: Run, keys: list[Key]) -> list[Row]:
    """The start of each text of the records."""
    if not keys:
        return []
    query = f"""
        SELECT position, repetition, example_id, passed, errored, duration_ms, left(reason, 400) AS reason,
               left(output_text, 400) AS output, left(coalesce(input ->> '$', input), 400) AS input,
               left(coalesce(reference ->> '$', reference), 400) AS reference
        FROM records WHERE position IN ({", ".join(str(position) for position, _ in keys)})
        AND list_contains($keys, [position, repetition]) ORDER BY position, repetition
    """
    return ask(store, [run], query, keys=list(map(list, keys)))


def failures_around(store: Store, run: Run, position: int) -> Row:
    """The positions of the failed examples just before and after one."""
    query = """
        SELECT max(position) FILTER (position < $at) AS before, min(position) FILTER (position > $at) AS after
        FROM verdicts WHERE NOT passed
    """
    return ask(store, [run], query, at=min(position, run.dataset.examples))[0]


def repetitions(store: Store, run: Run, position: int) -> list[Record]:
    """All records of one example."""
    examples = run.dataset.examples
    wanted = ExampleSet.of([position] if 0 <= position < examples else [], examples)
    if found := [record for batch in store.rows(run).scored(wanted) for record in batch]:
        return found
    raise NotFoundError(f"The run {run.run_id} has no such record.")
