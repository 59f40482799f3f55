"""Finding records in one run. The queries open only that run's files, and bring only a page of it into Python."""

from collections.abc import Sequence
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


def among(parameter: str) -> str:
    """Whether the example's id is in a list. It is given as JSON, which DuckDB takes in far faster than a list."""
    return f"""example_id IN (SELECT unnest(from_json(${parameter}, '["TEXT"]')))"""


_SHOW = {
    "": "true",
    "new": "is_new",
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
    OR (position, repetition) IN (SELECT (position, repetition) FROM scores
                                  WHERE regexp_matches(explanation, $text, 'il'))
)"""


class Search(BaseModel):
    q: str = Field(default="", max_length=500)
    show: Literal["", "new", "failed", "errors", "passed", "flaky"] = ""
    metric: str = ""
    page: PageNumber = 1

    @property
    def given(self) -> dict[str, Any]:
        """For links that lead back to the same list."""
        return self.model_dump(include=set(Search.model_fields), exclude_defaults=True)


class Opened(Search):
    """A record, and the list in which it was found."""

    repetition: int | None = Field(default=None, ge=1)


def ask(store: Store, runs: list[Run], query: str, **parameters: Any) -> list[Row]:
    return answer(store.files, query, parameters or None, as_dicts, runs)


def _hits(search: Search, new: Sequence[str]) -> tuple[str, dict[str, str]]:
    """A query for the records that fit, and its parameters. `new` has the ids of the newly failing examples."""
    conditions, parameters = [_SHOW[search.show]], {"new": dumps(new)} if new else {}
    if text := search.q.strip():
        conditions.append(_TEXT)
        parameters |= {"text": text, "json": dumps(text)[1:-1]}
    if search.metric:
        conditions.append(_MISSED)
        parameters["metric"] = search.metric
    columns = f"position, repetition, passed, NOT passed AND {among('new') if new else 'false'} AS is_new"
    return f"SELECT {columns} FROM verdicts WHERE {' AND '.join(conditions)}", parameters


def find(store: Store, run: Run, search: Search, new: Sequence[str]) -> Page:
    """New failures come first."""
    hits, parameters = _hits(search, new)
    order = "ORDER BY is_new DESC, position, repetition"
    query = f"""
        WITH hits AS MATERIALIZED ({hits})
        SELECT (SELECT count(*) FROM hits) AS total,
               (SELECT list(hit {order}) FROM (FROM hits {order} {limit(search.page)}) hit) AS found
    """
    (answer,) = ask(store, [run], query, **parameters)
    found = {(hit["position"], hit["repetition"]): hit for hit in answer["found"] or []}
    shown = {(row["position"], row["repetition"]): row for row in previews(store, run, list(found), search.q.strip())}
    return Page([shown[key] | hit for key, hit in found.items()], answer["total"], search.page)


def previews(store: Store, run: Run, keys: list[Key], sought: str = "") -> list[Row]:
    """The start of each text of the records.

    The reason is a metric's that has the text `sought`, or else why the record failed, or else a soft metric's miss.
    """
    if not keys:
        return []
    chosen = f"position IN ({', '.join(str(position) for position, _ in keys)})"
    query = f"""
        SELECT position, repetition, example_id, passed, errored, duration_ms,
               left(coalesce(found, reason, missed), 400) AS reason,
               left(output_text, 400) AS output, left(coalesce(input ->> '$', input), 400) AS input,
               left(coalesce(reference ->> '$', reference), 400) AS reference
        FROM records LEFT JOIN (
            SELECT position, repetition, min(concat_ws(': ', name, explanation)) FILTER (NOT passed) AS missed,
                   min(name || ': ' || explanation)
                       FILTER ($text <> '' AND regexp_matches(explanation, $text, 'il')) AS found
            FROM scores WHERE {chosen} GROUP BY ALL) USING (position, repetition)
        WHERE {chosen} AND list_contains($keys, [position, repetition]) ORDER BY position, repetition
    """
    return ask(store, [run], query, keys=list(map(list, keys)), text=sought)


def failures_around(store: Store, run: Run, position: int, search: Search, new: Sequence[str]) -> Row:
    """The positions of the failed examples just before and after one, among those that fit the search."""
    hits, parameters = _hits(search, new)
    query = f"""
        SELECT max(position) FILTER (position < $at) AS before, min(position) FILTER (position > $at) AS after
        FROM ({hits}) WHERE NOT passed
    """
    return ask(store, [run], query, at=min(position, run.dataset.examples), **parameters)[0]


def repetitions(store: Store, run: Run, position: int) -> list[Record]:
    """All records of one example."""
    examples = run.dataset.examples
    wanted = ExampleSet.of([position] if 0 <= position < examples else [], examples)
    if found := [record for batch in store.rows(run).scored(wanted) for record in batch]:
        return found
    raise NotFoundError(f"The run {run.run_id} has no such record.")
