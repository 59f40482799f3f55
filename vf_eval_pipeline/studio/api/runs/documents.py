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
    problems: list[str] = Field(description="Why it failed.")
    decided: bool = Field(description="False while it awaits its comparison, so that the status is that of its gates.")
    counts: bool = Field(description="Whether it speaks for its eval and variant: a whole run with the role main.")
    role: str
    variant: str | None = None
    suite_id: str | None = None
    parent_run_id: str | None = None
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
        description="passed and failed are the run's verdict. error: the run could not start or finish. "
        "unfinished: it has begun in a process that this server does not know."
    )
    progress: RunProgress | None = None
    error: str | None = None
    report: ReportSummary | None = None
    dagster_run_id: str | None = None
    dagster_url: str | None = None


class RunList(BaseModel):
    data: list[EvalRun]
