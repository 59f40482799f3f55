"""The Celery app of a worker, set up from `dagster.yaml`: `celery -A vf_eval_pipeline.orchestration.worker worker`."""

import dagster as dg
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tasks import create_execute_job_task

from vf_eval_pipeline.core.errors import DefinitionError

with dg.DagsterInstance.get() as instance:
    launcher = instance.run_launcher
if not isinstance(launcher, CeleryRunLauncher):
    raise DefinitionError(
        "The dagster.yaml in DAGSTER_HOME has no Celery run launcher. Start from deploy/dagster.yaml."
    )

app = launcher.celery
create_execute_job_task(app)
app.conf.update(
    worker_max_tasks_per_child=1,  # Each run reads the project's code afresh.
    worker_disable_prefetch=True,  # A busy worker leaves a share to a free one.
    worker_prefetch_multiplier=1,
)
