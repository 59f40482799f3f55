"""The `options` resource: what a launch from Dagster may set."""

from pathlib import Path
from typing import Literal

import dagster as dg
from pydantic import Field

from vf_eval_pipeline.analysis.baseline import Rule
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.stages.compare import AUTO, CompareOptions
from vf_eval_pipeline.stages.export import ExportOptions
from vf_eval_pipeline.stages.options import RunOptions, tolerances_from

RESOURCE = "options"


class Options(dg.ConfigurableResource):  # type: ignore[type-arg]
    """What is left unset follows the eval's definition. Keys and tokens come from the environment, never from here."""

    model: str | None = Field(default=None, description="The model that the target should use, as provider/name.")
    candidate_models: list[str] = Field(default=[], description="Models to run too, and compare with `model`.")
    comparison_policy: str | None = Field(default=None, description="A policy file for the model comparison.")
    max_output_tokens: int | None = Field(default=None, description="A cap on each model reply.")
    repetitions: int | None = Field(default=None, description="Calls on each example.")
    examples: list[str] = Field(default=[], description="Only the examples with these ids.")
    where: list[str] = Field(default=[], description="Only examples with this metadata, each as KEY=VALUE.")
    limit: int | None = Field(default=None, description="Only the first so many selected examples.")
    concurrency: int | None = Field(default=None, description="Calls in flight at once, over all workers.")
    max_tokens: int | None = Field(default=None, description="Stop after this many tokens. Re-executing continues.")
    max_cost: float | None = Field(
        default=None, description="Stop after this cost in US dollars. Re-executing continues."
    )
    resume: str | None = Field(default=None, description='An unfinished run to continue: its id, or "latest".')
    reuse: str | None = Field(
        default=None, description="A run whose outputs are kept, but for errors and changed examples."
    )
    accept_code_change: bool = Field(default=False, description="Keep outputs although the project's code has changed.")
    by: list[str] = Field(default=[], description="Metadata keys to break the result down by.")
    baseline: str = Field(default=AUTO, description="A run's id or a report file, in place of the store's baseline.")
    regression_rule: Rule = Field(default="adaptive", description="What counts as a regression.")
    baseline_pass_rate_drop_threshold: float | None = Field(default=None, description="The drop to allow, as 0.02.")
    baseline_metric_pass_rate_drop_threshold: float | None = Field(default=None, description="The same for a metric.")
    baseline_failed_delta_threshold: int | None = Field(default=None, description="More failed records to allow.")
    baseline_usage_increase_threshold: float | None = Field(default=None, description="The rise in usage to allow.")
    baseline_latency_increase_threshold: float | None = Field(default=None, description="The rise in p95 to allow.")
    set_baseline: Literal["no", "pin", "accept"] = Field(
        default="no", description="Pin this run as the baseline, or accept it as the new normal."
    )
    exporters: list[str] = Field(default=[], description="Exporters to send the report to, such as mlflow.")
    require_export: bool = Field(default=False, description="Fail the run if an export fails.")

    def for_run(self, run_id: str, launch_id: str) -> RunOptions:
        return RunOptions(
            model=self.model,
            max_output_tokens=self.max_output_tokens,
            repetitions=self.repetitions,
            concurrency=self.concurrency,
            selection=Selection(self.limit, tuple(self.where), tuple(self.examples)),
            max_tokens=self.max_tokens,
            max_cost=self.max_cost,
            resume=self.resume,
            reuse=self.reuse,
            accept_code_change=self.accept_code_change,
            by=tuple(self.by),
            run_id=run_id,
            launched_by="dagster",
            launch_id=launch_id,
        )

    def for_comparison(self, root: Path) -> CompareOptions:
        baseline = root / self.baseline if (root / self.baseline).is_file() else self.baseline
        return CompareOptions(baseline=baseline, rule=self.regression_rule, tolerances=tolerances_from(dict(self)))

    def for_export(self) -> ExportOptions:
        return ExportOptions(ids=self.exporters, required=self.require_export)
