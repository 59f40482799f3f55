"""The sensor that watches for regressions and failed nights, and tells a webhook."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg
import msgspec

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, dumps
from vf_eval_pipeline.core.names import slug
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.orchestration import alerts, metadata
from vf_eval_pipeline.orchestration.bisect_job import after_alert
from vf_eval_pipeline.orchestration.location import Location
from vf_eval_pipeline.orchestration.new_runs import NewRuns
from vf_eval_pipeline.orchestration.tags import AFTER_ALERT_TAG, NIGHTLY_TAG
from vf_eval_pipeline.orchestration.unofficial import is_over
from vf_eval_pipeline.regression.baseline import compare_reports
from vf_eval_pipeline.regression.comparison import Comparison, Rule
from vf_eval_pipeline.regression.deltas import Tolerances

_LOOK_BACK_S = 24 * 3600
_SETTLING_S = 3  # Dagster notes that it will retry a run just after the run fails.
_SENDING_S = 25  # A tick has a minute.
_MOST_WAITING = 200


class _State(msgspec.Struct):
    feed: NewRuns
    standing: dict[str, tuple[str, str]] = {}  # By eval and model: the baseline, and the run that was alerted on.
    crashed: list[str] = []
    bisected: list[str] = []
    outbox: list[Wire] = []


def regression_alerts(location: Location, bisect: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        name="regression_alerts",
        job_name=bisect.name,
        minimum_interval_seconds=location.settings.sensor_interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Tells the webhook of each regression, and of a nightly run that failed or was invalid.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        fresh = _State(NewRuns(since=time.time() - _LOOK_BACK_S))
        watch = _Watch(location, context, msgspec.json.decode(context.cursor, type=_State) if context.cursor else fresh)
        found = [*watch.runs(), *watch.crashes(), *watch.culprits()]
        for alert in found:
            context.log.warning(alert["text"])
        note = watch.deliver(found)
        return dg.SensorResult(watch.searches, None if watch.searches else note, dumps(watch.state))

    return sensor


class _Watch:
    def __init__(self, location: Location, context: dg.SensorEvaluationContext, state: _State) -> None:
        self._settings, self._store, self._context, self.state = location.settings, location.store, context, state
        self._location, self.searches = location, list[dg.RunRequest]()

    def runs(self) -> Iterator[Wire]:
        for report, run in self.state.feed.new(self._store):
            try:
                yield from self._about(report, run)
            except EvalError as error:  # One eval's broken baseline must not silence the others.
                self._context.log.error(f"{run.run_id} cannot be compared. {error}")

    def _about(self, report: Report, run: Run) -> Iterator[Wire]:
        comparison = self._location.comparison(report, run)
        subject = dumps([run.eval_id, run.variant])
        if comparison and comparison.verdict == "invalid":
            launch = self._context.instance.get_run_by_id(run.launch_id) if run.launch_id else None
            if launch and NIGHTLY_TAG in launch.tags:
                yield alerts.invalid(self._link(report, comparison), report)
        elif not (comparison and comparison.regressed):
            self.state.standing.pop(subject, None)
        elif self._is_news(report, comparison, self.state.standing.get(subject)):
            self.state.standing[subject] = (comparison.baseline_run_id, run.run_id)
            self.searches += [after_alert(self._location, run)] if self._settings.bisect else []
            yield alerts.regression(self._link(report, comparison), report, comparison)

    def _is_news(self, report: Report, comparison: Comparison, known: tuple[str, str] | None) -> bool:
        """A regression that lasts is told once, and again only if it gets worse."""
        same = known and known[0] == comparison.baseline_run_id
        alerted = self._store.catalog.summarized(report.eval_id, known[1]) if known and same else None
        rule: Rule = "paired" if comparison.flaky else "adaptive"  # Without calls, only noise must be ruled out.
        return (
            not alerted
            or alerted.target != report.target
            or compare_reports(report, alerted, Tolerances(), rule).regressed
        )

    def _link(self, report: Report, comparison: Comparison | None) -> str:
        """Notes this very comparison among the asset's events, where later runs do not replace it."""
        instance, key = self._context.instance, dg.AssetKey([slug(report.eval_id), "comparison"])
        entries = metadata.of_comparison(self._store, report, comparison)
        instance.report_runless_asset_event(dg.AssetObservation(key, "An alert was raised.", entries))
        [noted] = instance.fetch_observations(key, limit=1).records
        return f"{self._settings.ui}/assets/{key.to_user_string()}?view=events&time={int(noted.timestamp * 1000)}"

    def _ended(self, tag: str, *statuses: dg.DagsterRunStatus) -> list[dg.DagsterRun]:
        since = datetime.fromtimestamp(time.time() - _LOOK_BACK_S, UTC)
        wanted = dg.RunsFilter(tags={tag: "true"}, statuses=statuses, updated_after=since)
        settled = (
            r for r in self._context.instance.get_run_records(wanted) if time.time() - (r.end_time or 0) > _SETTLING_S
        )
        return [record.dagster_run for record in settled if is_over(record.dagster_run)]

    def crashes(self) -> Iterator[Wire]:
        over = self._ended(NIGHTLY_TAG, dg.DagsterRunStatus.FAILURE)
        known, self.state.crashed = self.state.crashed, [run.run_id for run in over]
        return (alerts.crash(self._settings.ui, run) for run in over if run.run_id not in known)

    def culprits(self) -> Iterator[Wire]:
        over = self._ended(AFTER_ALERT_TAG, dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE)
        known, self.state.bisected = self.state.bisected, [run.run_id for run in over]
        return (alerts.culprit(self._settings.ui, run) for run in over if run.run_id not in known)

    def deliver(self, found: list[Wire]) -> str:
        """What cannot be delivered waits for the next tick, unless the webhook refused it. Returns the tick's note."""
        if not (url := self._settings.webhook):
            return f"Alerts: {len(found)}. No webhook is set, so they are only logged."
        from vf_eval_pipeline.net.http import HttpError, async_client, send_sync
        from vf_eval_pipeline.net.retry import TRANSIENT

        remember(url, url.partition("?")[0])  # The address of a webhook is its password.
        client, ends = async_client(), time.monotonic() + _SENDING_S
        due, waiting, refused = [*self.state.outbox, *found][-_MOST_WAITING:], [], 0
        for alert in due:
            try:
                if time.monotonic() > ends - 10:
                    raise HttpError("The tick ran out of time")
                headers = {"idempotency-key": alert["id"]}
                send_sync(client, "POST", url, json=alert, headers=headers, resend=False, deadline_s=10)
            except HttpError as error:
                if error.status and 400 <= error.status < 500 and error.status not in TRANSIENT:
                    self._context.log.error(f"An alert was refused. Check VF_EVAL_ALERT_WEBHOOK_URL. {error}")
                    refused += 1
                else:
                    self._context.log.error(f"An alert was not delivered, and will be tried again: {error}")
                    waiting.append(alert)
        self.state.outbox, sent = waiting, len(due) - len(waiting) - refused
        return f"Alerts sent: {sent}. Refused by the webhook: {refused}. Waiting to be sent again: {len(waiting)}."
