"""The Celery app of a worker, set up from `dagster.yaml`: `celery -A vf_eval_pipeline.orchestration.worker worker`."""

import dagster as dg

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.orchestration.unofficial import worker_app

with dg.DagsterInstance.get() as instance:
    app = worker_app(instance)
if app is None:
    raise DefinitionError(
        "The dagster.yaml in DAGSTER_HOME has no Celery run launcher. Start from deploy/dagster.yaml."
    )

app.conf.update(
    worker_max_tasks_per_child=1,  # Each run reads the project's code afresh.
    worker_disable_prefetch=True,  # A busy worker leaves a share to a free one.
    worker_prefetch_multiplier=1,
)
