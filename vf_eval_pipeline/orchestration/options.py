"""The `options` resource: what a launch from Dagster may set."""

import dagster as dg
from pydantic import Field

from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.stages.export import ExportOptions
from vf_eval_pipeline.stages.options import RunOptions

RESOURCE = "options"


class Options(dg.ConfigurableResource):  # type: ignore[type-arg]
    """What is left unset follows the eval's definition. Keys and tokens come from the environment, never from here."""

    model: str | None = Field(None, description="The model that the target should use, as provider/name.")
    candidate_models: list[str] = Field([], description="Models to run too, and compare with `model`.")
    comparison_policy: str | None = Field(None, description="A policy file for the model comparison.")
    max_output_tokens: int | None = Field(None, description="A cap on each model reply.")
    repetitions: int | None = Field(None, description="Calls on each example.")
    examples: list[str] = Field([], description="Only the examples with these ids.")
    where: list[str] = Field([], description="Only examples with this metadata, each as KEY=VALUE.")
    limit: int | None = Field(None, description="Only the first so many selected examples.")
    concurrency: int | None = Field(None, description="Calls in flight at once, over all workers.")
    max_tokens: int | None = Field(None, description="Stop after this many tokens. Re-executing continues.")
    max_cost: float | None = Field(None, description="Stop after this cost in US dollars. Re-executing continues.")
    resume: str | None = Field(None, description='An unfinished run to continue: its id, or "latest".')
    reuse: str | None = Field(None, description="A run whose outputs are kept, but for errors and changed examples.")
    accept_code_change: bool = Field(False, description="Keep outputs although the project's code has changed.")
    exporters: list[str] = Field([], description="Exporters to send the report to, such as mlflow.")
    require_export: bool = Field(False, description="Fail the run if an export fails.")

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
            run_id=run_id,
            launched_by="dagster",
            launch_id=launch_id,
        )

    def for_export(self) -> ExportOptions:
        return ExportOptions(ids=self.exporters, required=self.require_export)
