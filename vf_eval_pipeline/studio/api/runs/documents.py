"""What the API answers about runs and their reports."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class RunProgress(BaseModel):
    stage: str
    done: int
    total: int
    passed: int
    failed: int


class ReportSummary(BaseModel):
    run_id: str
    eval_id: str
    status: Literal["passed", "failed"]
    target: str
    model: str | None = None
    started_at: str
    ended_at: str
    summary: dict[str, Any] = Field(description="As in summary.json, without the lists of failures.")


class ReportList(BaseModel):
    data: list[ReportSummary]
    next_cursor: str | None = None


class EvalRun(BaseModel):
    kind: Literal["eval"]
    run_id: str
    eval_id: str
    status: Literal["queued", "running", "passed", "failed", "error", "unfinished"] = Field(
        description="passed and failed are the gates' verdict. error: the run could not start or finish. "
        "unfinished: it has begun in a process that this server does not know."
    )
    progress: RunProgress | None = None
    error: str | None = None
    report: ReportSummary | None = None
    dagster_run_id: str | None = None
    dagster_url: str | None = None


class RunList(BaseModel):
    data: list[EvalRun]
