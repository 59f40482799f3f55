"""`[tool.vf-eval.dagster]`."""

import os
from typing import Annotated

from msgspec import Meta

from vf_eval_pipeline.settings import Section


class DagsterSettings(Section):
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    # Whatever spends money by itself starts switched off, unless it is turned on here.
    nightly: bool = False
    on_dataset_change: bool = False
    bisect: bool = False  # After each alert of a regression.
    bisect_max_cost: Annotated[float, Meta(gt=0)] | None = None
    workers: Annotated[int, Meta(ge=1, le=256)] = 1  # Above 1, a launch is spread over this many Dagster runs.
    url: str | None = None
    webhook_url: str | None = None
    sensor_interval_s: Annotated[int, Meta(ge=1)] = 30

    @property
    def own_ui(self) -> str | None:
        """Under `vf-eval ui`, where its webserver listens."""
        return os.environ.get("VF_EVAL_UI_ADDRESS")

    @property
    def ui(self) -> str:
        return (os.environ.get("VF_EVAL_DAGSTER_URL") or self.url or self.own_ui or "http://127.0.0.1:3000").rstrip("/")

    @property
    def webhook(self) -> str | None:
        return os.environ.get("VF_EVAL_ALERT_WEBHOOK_URL") or self.webhook_url
