"""A named experiment in the store."""

from dataclasses import dataclass

from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.experiments import name_run


@dataclass
class Local:
    """Without a name, the experiment is named after the eval and the time of the run."""

    experiment: str | None = None
    id: str = "local"
    store: Store | None = None  # The run's own, filled in for each export.

    def export(self, report: Report, context: ExportContext) -> Receipt:
        name = self.experiment or f"{report.eval_id.removeprefix('eval:')}-{report.started_at[:19].replace(':', '')}"
        name_run(self.store or Store(), name, report, chosen=self.experiment is not None)
        return Receipt(report.run_id, metadata={"experiment": name})
