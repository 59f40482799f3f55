"""Dagster's Celery launcher, able to tell that a worker's machine is gone."""

from typing import Any

from dagster import DagsterRun
from dagster_celery.launcher import CeleryRunLauncher

from vf_eval_pipeline.orchestration.unofficial import launcher_internals

_ASKS, _PATIENCE_S = 3, 3
CheckRunHealthResult, WorkerStatus, TASK_TAG = launcher_internals()


def _verified(url: str | None) -> str | None:
    """Without `ssl_cert_reqs`, Celery's broker takes any certificate, and its backend refuses the URL."""
    if not url or not url.startswith("rediss://") or "ssl_cert_reqs=" in url:
        return url
    return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"


class WatchfulCeleryRunLauncher(CeleryRunLauncher):
    """Its base trusts a task's last reported state, which stays STARTED for ever when the whole worker dies."""

    def app_args(self) -> dict[str, Any]:
        given = super().app_args()
        return {**given, **{name: _verified(given[name]) for name in ("broker", "backend")}}

    def check_run_worker_health(self, run: DagsterRun) -> Any:
        health = super().check_run_worker_health(run)
        if health.status != WorkerStatus.RUNNING:
            return health
        task_id = run.tags[TASK_TAG]
        worker = self.celery.AsyncResult(task_id).info["hostname"]
        ask = self.celery.control.inspect([worker], timeout=_PATIENCE_S, limit=1)
        if any(task_id in (ask.query_task(task_id) or {}).get(worker, ()) for _ in range(_ASKS)):
            return health
        health = super().check_run_worker_health(run)  # The task may have ended meanwhile.
        if health.status != WorkerStatus.RUNNING:
            return health
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND, f"The worker {worker} is gone.")
