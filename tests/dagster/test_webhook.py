"""Which alerts are sent again."""

import json

import dagster as dg
import pytest

from support.counting import counting
from support.stub import Stub
from vf_eval_pipeline import build_definitions


@pytest.mark.parametrize(("status", "again"), [(400, False), (403, False), (410, False), (408, True), (501, True)])
def test_only_what_may_pass_is_tried_at_the_next_tick(project, monkeypatch, status, again):
    counting(project, 1)
    with Stub(lambda request: (status, {}, {})) as hook, dg.DagsterInstance.ephemeral() as instance:
        monkeypatch.setenv("VF_EVAL_ALERT_WEBHOOK_URL", hook.url)
        sensor = build_definitions(project.root).resolve_sensor_def("regression_alerts")

        def tick(cursor):
            return sensor(dg.build_sensor_context(instance=instance, cursor=cursor))

        first = tick(json.dumps({**json.loads(tick(None).cursor), "outbox": [{"id": "crash/1", "text": "It failed."}]}))
        assert "sent: 0" in first.skip_reason.skip_message
        tick(first.cursor)
    assert len(hook.seen) == 1 + again
