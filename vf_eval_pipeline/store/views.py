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
        FROM runs WHERE role = 'main'
        QUALIFY row_number() OVER (
            PARTITION BY eval_id ORDER BY counts DESC, variant IS NULL DESC, started_at DESC, run_id DESC) = 1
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
               p50_ms, p95_ms, total_tokens, cost_usd, git_sha, git_branch, assembled, variant
        FROM runs WHERE counts
        WINDOW history AS (PARTITION BY eval_id, variant ORDER BY started_at, run_id)
        ORDER BY eval_id, variant NULLS FIRST, started_at, run_id
        """,
    ),
    "example_history": View(
        ("runs", "examples", "_verdicts"),
        """
        WITH nights AS (
            SELECT r.eval_id, r.variant, v.example_id, e.case_hash, r.run_id, r.started_at, r.git_sha,
                   count(*) AS calls, count(*) FILTER (v.passed) AS passed, count(*) FILTER (v.errored) AS errors
            FROM _verdicts v JOIN runs r USING (run_id)
            JOIN examples e ON e.eval_id = r.eval_id AND e.dataset_hash = r.dataset_hash AND e.position = v.position
            WHERE r.counts GROUP BY ALL),
        marked AS (
            SELECT *, run_id > coalesce(max(run_id) FILTER (passed > 0) OVER example, '') AS failing
            FROM nights WINDOW example AS (PARTITION BY eval_id, variant, example_id, case_hash))
        SELECT eval_id, variant, example_id, count(*) AS runs, sum(calls)::BIGINT AS calls,
               sum(passed)::BIGINT AS passed, sum(errors)::BIGINT AS errors, max(run_id) AS last_run_id,
               max(run_id) FILTER (passed > 0) AS last_passed_run_id,
               min(run_id) FILTER (failing) AS failing_since_run_id, min(started_at) FILTER (failing) AS failing_since,
               first(git_sha ORDER BY run_id) FILTER (failing) AS failing_since_git_sha, case_hash
        FROM marked GROUP BY ALL ORDER BY eval_id, variant NULLS FIRST, example_id, last_run_id
        """,
    ),
    # A row that was copied from another run was paid for there.
    "spend": View(
        ("executions", "judgements"),
        """
        SELECT run_id, eval_id, kind, example_id, repetition, started_at,
               coalesce((usage ->> 'totalTokens')::DOUBLE,
                        list_sum(json_extract(usage, ['inputTokens', 'outputTokens'])::DOUBLE[]))::BIGINT AS tokens,
               coalesce(reported, (usage ->> 'estimatedCostUsd')::DOUBLE) AS cost_usd,
               reported IS NULL AND (usage ->> 'estimatedCostUsd') IS NOT NULL AS estimated
        FROM (SELECT *, coalesce(usage ->> 'veryfrontBilledUsd', usage ->> 'veryfrontChargeUsd', usage ->> 'costUsd',
                                 usage ->> 'providerCostUsd')::DOUBLE AS reported
              FROM (SELECT run_id, eval_id, 'target' AS kind, example_id, repetition, started_at, usage::JSON AS usage
                    FROM executions WHERE source_run_id = run_id
                    UNION ALL
                    SELECT run_id, eval_id, 'judge', example_id, repetition, started_at, result::JSON -> 'usage'
                    FROM judgements WHERE source_run_id = run_id))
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
