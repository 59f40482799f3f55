"""The tables' schemas, and the rows that are written to them. Free-form values are JSON text."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import pyarrow as pa

FORMAT_VERSION = 2

TEXT, INT, FLOAT, BOOL = pa.string(), pa.int64(), pa.float64(), pa.bool_()
TIME = pa.timestamp("ms", tz="UTC")  # Rows give it in milliseconds since 1970.
TEXTS = pa.list_(pa.string())

Columns = dict[str, pa.DataType]


@dataclass(frozen=True)
class Table:
    name: str
    shared: Columns  # The same in every row of a file, so rows leave them out.
    own: Columns

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({**self.shared, **self.own}, {"vf_eval_format": str(FORMAT_VERSION)})


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    """`position` is the example's index in its dataset version; rows are read back in that order."""

    position: int


class RecordRow(Row):
    repetition: int


class ExampleRow(Row):
    example_id: str
    content_hash: str
    input_hash: str
    case_hash: str
    input: str
    reference: str | None
    metadata: str


EXAMPLES = Table(
    "examples",
    {"eval_id": TEXT, "dataset_hash": TEXT},
    {
        "example_id": TEXT,
        "position": INT,
        "content_hash": TEXT,
        "input": TEXT,
        "reference": TEXT,
        "metadata": TEXT,
        "input_hash": TEXT,
        "case_hash": TEXT,
    },
)


class StoredCall(RecordRow):
    """The columns of an execution that make a record."""

    started_at: int
    duration_ms: float
    output: str
    completed: bool
    error: str | None = None
    usage: str | None = None
    trace: str | None = None
    execution_input: str | None = None
    retrieved_context: str | None = None
    citations: str | None = None


class ExecutionRow(StoredCall, kw_only=True):
    example_id: str
    content_hash: str
    output_text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None


_RUN: Columns = {"run_id": TEXT, "eval_id": TEXT}
_RECORD: Columns = {"example_id": TEXT, "repetition": INT, "position": INT}
_USAGE: Columns = {"input_tokens": INT, "output_tokens": INT, "total_tokens": INT, "cost_usd": FLOAT}

EXECUTIONS = Table(
    "executions",
    {**_RUN, "model": TEXT, "source_run_id": TEXT},
    {
        **_RECORD,
        "content_hash": TEXT,
        "output": TEXT,
        "output_text": TEXT,
        "completed": BOOL,
        "error": TEXT,
        "started_at": TIME,
        "duration_ms": FLOAT,
        **_USAGE,
        "usage": TEXT,
        "trace": TEXT,
        "execution_input": TEXT,
        "retrieved_context": TEXT,
        "citations": TEXT,
    },
)


class ScoreRow(RecordRow):
    example_id: str
    metric: str
    name: str
    severity: str
    status: str
    score: float | None
    passed: bool | None
    explanation: str | None = None
    evidence: str | None = None
    usage: str | None = None


SCORES = Table(
    "scores",
    _RUN,
    {
        **_RECORD,
        "metric": TEXT,
        "name": TEXT,
        "severity": TEXT,
        "status": TEXT,
        "score": FLOAT,
        "passed": BOOL,
        "explanation": TEXT,
        "evidence": TEXT,
        "usage": TEXT,
    },
)


class VerdictRow(RecordRow):
    example_id: str
    content_hash: str
    passed: bool
    errored: bool
    results: str  # The metrics' and the checks' results, as on the wire.
    reason: str | None = None
    error: str | None = None


VERDICTS = Table(
    "verdicts",
    _RUN,
    {**_RECORD, "content_hash": TEXT, "passed": BOOL, "errored": BOOL, "reason": TEXT, "error": TEXT, "results": TEXT},
)


class JudgementRow(RecordRow):
    """What a paid metric measured, before any threshold, kept so that it is never paid for twice."""

    example_id: str
    content_hash: str
    metric: str  # Its `measure_key` and its edition.
    result: str
    raised: bool
    started_at: int | None
    duration_ms: float | None
    call_started_at: int | None  # Tells which output it is of, where a call was made twice.


JUDGEMENTS = Table(
    "judgements",
    {**_RUN, "source_run_id": TEXT},
    {
        **_RECORD,
        "content_hash": TEXT,
        "metric": TEXT,
        "result": TEXT,
        "raised": BOOL,
        "started_at": TIME,
        "duration_ms": FLOAT,
        "call_started_at": TIME,
    },
)


class DependencyRow(Row):
    """One thing that the target or a paid metric used. `position` is the time in nanoseconds, and the latest counts."""

    subject: str
    edition: str
    kind: str
    name: str
    digest: str


DEPENDENCIES = Table(
    "dependencies", _RUN, {"position": INT, **dict.fromkeys(("subject", "edition", "kind", "name", "digest"), TEXT)}
)

RUNS = Table(
    "runs",
    {},
    {
        **_RUN,
        "name": TEXT,
        "target": TEXT,
        "model": TEXT,
        "status": TEXT,
        "dataset_hash": TEXT,
        "started_at": TIME,
        "ended_at": TIME,
        "examples": INT,
        "repetitions": INT,
        "records": INT,
        "passed": INT,
        "failed": INT,
        "errors": INT,
        "flaky_examples": INT,
        "pass_rate": FLOAT,
        "pass_rate_low": FLOAT,
        "pass_rate_high": FLOAT,
        "mean_ms": FLOAT,
        "p50_ms": FLOAT,
        "p95_ms": FLOAT,
        **_USAGE,
        "estimated_cost_usd": FLOAT,
        "judge_tokens": INT,
        "judge_cost_usd": FLOAT,
        "git_sha": TEXT,
        "git_branch": TEXT,
        "git_dirty": BOOL,
        "environment": TEXT,
        "code_hash": TEXT,
        "launched_by": TEXT,
        "launch_id": TEXT,
        "origin": TEXT,
        "filtered": BOOL,
        "assembled": BOOL,
        "tags": TEXTS,
        "provenance": TEXT,
        "summary": TEXT,
        "run": TEXT,
        "suite_id": TEXT,
        "parent_run_id": TEXT,
        "role": TEXT,
        "variant": TEXT,
        "counts": BOOL,
        "judge_estimated_cost_usd": FLOAT,
        "problems": TEXTS,
        "comparison": TEXT,
        "decided": BOOL,
        "against_history": TEXT,
    },
)

COMPARISONS = Table(
    "comparisons",
    {},
    {
        **_RUN,
        "baseline_run_id": TEXT,
        "kind": TEXT,
        "model": TEXT,
        "baseline_model": TEXT,
        "compared_at": TIME,
        "pass_rate_delta": FLOAT,
        "failed_delta": INT,
        "new_failures": INT,
        "fixed": INT,
        "paired_examples": INT,
        "difference": FLOAT,
        "interval_low": FLOAT,
        "interval_high": FLOAT,
        "p_value": FLOAT,
        "rule": TEXT,
        "verdict": TEXT,
        "regressed": BOOL,
        "reason": TEXT,
        "comparison": TEXT,
    },
)

EXPERIMENTS = Table("experiments", {}, {"experiment": TEXT, **_RUN, "started_at": TIME, "chosen": BOOL})

TABLES = (RUNS, EXAMPLES, EXECUTIONS, SCORES, VERDICTS, JUDGEMENTS, DEPENDENCIES, COMPARISONS, EXPERIMENTS)
