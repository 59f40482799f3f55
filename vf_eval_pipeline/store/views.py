"""The views that queries can use beside the tables. They hold summarized runs only."""

from typing import NamedTuple


class View(NamedTuple):
    needs: tuple[str, ...]
    sql: str


# Names that start with `_` are made by `query.py`: each table's files of summarized runs, and the surplus calls.
VIEWS = {
    "records": View(
        ("runs", "examples", "_executions", "_verdicts", "_surplus"),
        """
        SELECT v.run_id, r.eval_id, r.model, r.started_at AS run_started_at, r.git_sha,
               v.example_id, v.repetition, v.passed, v.errored, v.reason, v.error,
               e.input, e.reference, e.metadata, x.output, x.output_text,
               x.completed, x.started_at, x.duration_ms, x.input_tokens, x.output_tokens, x.total_tokens, x.cost_usd,
               x.usage, x.trace, x.execution_input, x.retrieved_context, x.citations, v.results,
               x.source_run_id, r.dataset_hash, v.content_hash, v.position
        FROM _verdicts v
        JOIN runs r ON r.run_id = v.run_id
        LEFT JOIN (FROM _executions ANTI JOIN _surplus USING (run_id, position, repetition, started_at)) x
               ON x.run_id = v.run_id AND x.position = v.position AND x.repetition = v.repetition
        LEFT JOIN examples e
               ON e.eval_id = r.eval_id AND e.dataset_hash = r.dataset_hash AND e.position = v.position
        """,
    ),
    "latest_runs": View(
        ("runs",),
        """
        FROM runs WHERE origin NOT IN ('confirmation', 'rescore')
        QUALIFY row_number() OVER (PARTITION BY eval_id ORDER BY started_at DESC, run_id DESC) = 1
        ORDER BY eval_id
        """,
    ),
    "trend": View(
        ("runs",),
        """
        SELECT eval_id, model, run_id, started_at, status, records, passed, failed, errors,
               pass_rate, pass_rate_low, pass_rate_high, pass_rate - lag(pass_rate) OVER history AS pass_rate_change,
               lag(run_id) OVER history AS previous_run_id,
               dataset_hash <> lag(dataset_hash) OVER history AS dataset_changed,
               p50_ms, p95_ms, total_tokens, cost_usd, git_sha, git_branch, assembled
        FROM runs WHERE NOT filtered AND origin <> 'rescore'
        WINDOW history AS (PARTITION BY eval_id, model ORDER BY started_at, run_id)
        ORDER BY eval_id, model, started_at, run_id
        """,
    ),
    # Only fresh runs count, since the others hold copies of earlier calls.
    "flaky_examples": View(
        ("runs", "_verdicts"),
        """
        SELECT eval_id, model, example_id, count(DISTINCT run_id) AS runs, count(*) AS records,
               count(*) FILTER (passed) AS passed, count(*) FILTER (NOT passed) AS failed,
               count(*) FILTER (errored) AS errors, avg(passed::INT) AS pass_rate,
               max(started_at) AS last_started_at, max(run_id) AS last_run_id, code_hash, content_hash
        FROM (SELECT v.*, r.model, r.code_hash, r.started_at, r.run -> 'fingerprint' AS fingerprint
              FROM _verdicts v JOIN runs r USING (run_id) WHERE r.origin IN ('fresh', 'confirmation'))
        GROUP BY eval_id, model, example_id, code_hash, content_hash, fingerprint
        HAVING bool_or(passed) AND NOT bool_and(passed)
        ORDER BY last_started_at DESC, eval_id, pass_rate, example_id
        """,
    ),
}
