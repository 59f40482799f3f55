"""Langfuse: a trace for each record, sent as OpenTelemetry JSON, and its scores."""

import logging
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import httpx

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire, dumps, encode
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.core.text import epoch_ms, preview
from vf_eval_pipeline.net.faults import status_of
from vf_eval_pipeline.net.http import HttpError, async_client, send
from vf_eval_pipeline.platforms import langfuse_pull, sending
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.pulled import Pulled
from vf_eval_pipeline.platforms.sending import answer, array, batched, digest

logger = logging.getLogger(__name__)

_JSON = {"content-type": "application/json"}
_SCORE_BATCH = (1000, 900_000)  # Scores, and bytes.
_LISTED = 100  # The most scores that one listing gives.
_SPANS = b'{"resourceSpans":[{"resource":{"attributes":[]},"scopeSpans":[{"scope":{"name":"vf-eval"},"spans":%b}]}]}'


class Langfuse:
    """Keys come from LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY."""

    def __init__(
        self,
        experiment: str | None = None,
        *,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        host: str | None = None,
        public_key: str | None = None,
        secret_key: str | None = None,
        id: str = "langfuse",
    ) -> None:
        self.id, self._experiment, self._description, self._metadata = id, experiment, description, metadata or {}
        self._host = sending.endpoint(
            host, "host", ("LANGFUSE_BASE_URL", "LANGFUSE_HOST"), "https://cloud.langfuse.com"
        )
        self._keys = (public_key, secret_key)
        self._takes_arrays = True
        sending.announce(logger, "Langfuse", self._host)

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        auth = (
            sending.needed(self._keys[0], "LANGFUSE_PUBLIC_KEY"),
            sending.needed(self._keys[1], "LANGFUSE_SECRET_KEY"),
        )
        headers = {"x-langfuse-ingestion-version": "4"}
        return async_client(f"{self._host}/api/public", auth=auth, headers=headers, timeout_s=sending.SILENCE_S)

    def preflight(self) -> object:
        return self._client

    def pull_traces(self, config: Mapping[str, Any] | None = None, filter: str | None = None) -> Pulled:
        """A Langfuse dataset, or with `{"source": "traces"}` its traces, newest first."""
        return langfuse_pull.pull(lambda: self._client, config, filter)

    async def export(self, report: Report, context: ExportContext) -> Receipt:
        """Every id follows from the run, so a trace that is sent twice is only replaced."""
        project = answer(await send(self._client, "GET", "/projects", resend=True), "data", 0, "id")
        name = self._experiment or sending.run_name(report)
        metadata = {**self._metadata, **sending.about(report, context)}
        experiment = _Experiment(report, name, self._description, metadata)
        await sending.each(batched(map(experiment.span, report.records), 1000, 3 * MIB), self._send_spans)
        await self._send_missing_scores(experiment)
        return Receipt(experiment.id, f"{self._host}/project/{project}/experiments/results?baseline={experiment.id}")

    async def _send_spans(self, spans: list[bytes]) -> None:
        body = _SPANS % array(spans)
        reply = await send(self._client, "POST", "/otel/v1/traces", content=body, headers=_JSON, resend=True)
        partly = reply.content.startswith(b"{") and answer(reply).get("partialSuccess")
        if partly and int(partly.get("rejectedSpans", 0)):
            raise EvalError(f"Langfuse rejected some traces: {preview(reply.text, 400)}")

    async def _send_missing_scores(self, experiment: "_Experiment") -> None:
        """Langfuse dates a score by its arrival, and keeps two of one id if their days differ.

        One score goes before all others and one after, so a single question tells how far an earlier export got.
        """
        scores, last = experiment.record_scores(), experiment.run_score()
        first = next(scores, last)
        held = await self._held([first, last])
        if last["id"] in held:
            return

        async def send_missing(batch: list[Wire]) -> None:
            known = await self._held(batch)
            for missing in batched((score for score in batch if score["id"] not in known), *_SCORE_BATCH):
                await self._send_scores(missing)

        if first["id"] in held:
            await sending.each(iter(lambda: list(islice(scores, _LISTED)), []), send_missing)
        else:
            await self._send_scores([encode(first)])
            await sending.each(batched(scores, *_SCORE_BATCH), self._send_scores)
        await self._send_scores([encode(last)])

    async def _held(self, scores: list[Wire]) -> set[str]:
        """The ids of those that Langfuse has. If it cannot say, a second copy is better than none."""
        query = {"id": ",".join(score["id"] for score in scores), "limit": _LISTED}
        try:
            reply = await send(self._client, "GET", "/v3/scores", params=query, resend=True)
            return {score["id"] for score in answer(reply, "data")}
        except EvalError as error:
            if status_of(error) != 404:  # Older servers have no such listing.
                logger.warning("Langfuse did not say which scores it has, so they are all sent. %s", error)
            return set()

    async def _send_scores(self, scores: list[bytes]) -> None:
        if self._takes_arrays:
            try:
                return await self._post_scores(array(scores))
            except HttpError as error:
                if error.status != 400:
                    raise
                self._takes_arrays = False  # Older servers take one score a request.
        for score in scores:
            await self._post_scores(score)
        return None

    async def _post_scores(self, body: bytes) -> None:
        reply = await send(self._client, "POST", "/scores", content=body, headers=_JSON, resend=True)
        if reply.status_code == 207:
            raise EvalError(f"Langfuse rejected some scores: {preview(reply.text, 400)}")


def _attributes(values: Wire) -> list[Wire]:
    return [
        {"key": f"langfuse.{key}", "value": {"stringValue": value if isinstance(value, str) else dumps(value)}}
        for key, value in values.items()
        if value is not None
    ]


class _Experiment:
    def __init__(self, report: Report, name: str, description: str | None, metadata: Wire) -> None:
        self.id, self._report = digest(8, report.run_id, name), report
        self._start = epoch_ms(report.started_at) * 10**6
        self._shared = _attributes(
            {
                "environment": "sdk-experiment",
                "observation.type": "span",
                "experiment.id": self.id,
                "experiment.name": name,
                "experiment.description": description,
                "experiment.metadata": metadata,
                "experiment.dataset.id": digest(8, report.eval_id),
            }
        )

    def _ids(self, record: Record) -> tuple[str, str]:
        both = digest(24, self.id, record.id)
        return both[:32], both[32:]

    def span(self, record: Record) -> Wire:
        trace_id, span_id = self._ids(record)
        own = {
            # Langfuse shows one row an item, so each repetition is an item.
            "experiment.item.id": digest(8, record.eval_id, record.id),
            "experiment.item.root_observation_id": span_id,
            "experiment.item.expected_output": record.reference if record.has_reference else None,
            "experiment.item.metadata": sending.row_metadata(record),
            "observation.input": record.input,
            "observation.output": record.output,
            "observation.metadata.usage": record.usage if record.usage.tokens is not None else None,
            "observation.metadata.tool_calls": record.tool_calls or None,
            "observation.level": "ERROR" if record.errored else None,
            "observation.status_message": record.error,
        }
        return {
            "traceId": trace_id,
            "spanId": span_id,
            "name": record.id,
            "startTimeUnixNano": str(self._start),
            "endTimeUnixNano": str(self._start + int(record.duration_ms * 1e6)),
            "attributes": self._shared + _attributes(own),
        }

    def record_scores(self) -> Iterator[Wire]:
        report, names = self._report, sending.ScoreNames(self._report.summary.metrics)
        shared = {"timestamp": report.ended_at}
        for record in report.records:
            trace_id, span_id = self._ids(record)
            where = {**shared, "traceId": trace_id, "observationId": span_id}
            yield {"id": f"{trace_id}-0", "name": "passed", "value": int(record.passed), "dataType": "BOOLEAN", **where}
            for number, result in enumerate(record.results, 1):
                if result.score is not None:
                    comment = {"comment": result.explanation[:10_000]} if result.explanation else {}
                    yield {
                        "id": f"{trace_id}-{number}",
                        "name": names(result),
                        "value": result.score,
                        **comment,
                        **where,
                    }

    def run_score(self) -> Wire:
        rate, ended = self._report.summary.pass_rate, self._report.ended_at
        return {"id": self.id, "datasetRunId": self.id, "name": "pass_rate", "value": rate, "timestamp": ended}
