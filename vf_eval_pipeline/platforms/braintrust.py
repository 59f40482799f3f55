"""Braintrust: an experiment with a row for each record, and a project's logs as examples."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from vf_eval_pipeline.core.errors import EvalError, NotFoundError, suggest
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.record import Example, Record
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.net.endpoint import check_url
from vf_eval_pipeline.net.http import async_client, send, send_sync
from vf_eval_pipeline.platforms import sending
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.pulled import Pulled, PullError, example, options
from vf_eval_pipeline.platforms.redaction import REDACTED
from vf_eval_pipeline.platforms.sending import answer

logger = logging.getLogger(__name__)


class Braintrust:
    """The key comes from BRAINTRUST_API_KEY. By default the project is named after the eval project.

    Without `api_url` or BRAINTRUST_API_URL, the key logs in to learn where its organization keeps its data.

    Example:
        run_eval("support", platform=platforms.Braintrust("shop", "nightly"))
    """

    def __init__(
        self,
        project: str | None = None,
        experiment: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        api_url: str | None = None,
        api_key: str | None = None,
        id: str = "braintrust",
    ) -> None:
        self.id, self._project, self._experiment, self._metadata = id, project, experiment, metadata or {}
        self._url = sending.endpoint(api_url, "api_url", ["BRAINTRUST_API_URL"])
        self._app = (os.environ.get("BRAINTRUST_APP_URL") or "https://www.braintrust.dev").rstrip("/")
        if not self._url:
            check_url(self._app, "BRAINTRUST_APP_URL")
        self._key, self._org = api_key, os.environ.get("BRAINTRUST_ORG_NAME")
        sending.announce(logger, "Braintrust", self._url or self._app)

    def preflight(self) -> str:
        return sending.needed(self._key, "BRAINTRUST_API_KEY")

    def _connect(self, url: str, setting: str) -> httpx.AsyncClient:
        headers = {"authorization": f"Bearer {self.preflight()}"}
        return async_client(url, setting=setting, headers=headers, timeout_s=sending.SILENCE_S)

    @cached_property
    def _organization(self) -> Wire:
        """Its `api_url` and `name`. As in Braintrust's SDK, it is the key's first unless one is named."""
        if self._url:
            return {"api_url": self._url, "name": self._org}
        reply = send_sync(self._connect(self._app, "BRAINTRUST_APP_URL"), "POST", "/api/apikey/login", resend=True)
        known: dict[str, Wire] = {org["name"]: org for org in answer(reply, "org_info")}
        name = self._org or next(iter(known), "")
        if name not in known:
            raise NotFoundError(f'The Braintrust key belongs to no organization "{name}". {suggest(name, known)}')
        if not known[name].get("api_url"):
            raise EvalError(f'Braintrust gives no address for the organization "{name}". Set BRAINTRUST_API_URL.')
        return known[name]

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return self._connect(self._organization["api_url"], "The address of the Braintrust organization")

    @property
    def _in_organization(self) -> Wire:
        return {"org_name": name} if (name := self._organization["name"]) else {}

    async def _made(self, kind: str, **body: Any) -> Wire:
        """Braintrust answers a known name with the object that has it, so this can be sent twice."""
        reply = await send(self._client, "POST", f"/v1/{kind}", json=body, resend=True)
        made: Wire = answer(reply, "id") and answer(reply)
        return made

    async def export(self, report: Report, context: ExportContext) -> Receipt:
        title = self._project or context.project_reference or report.eval_id
        project = await self._made("project", name=title, **self._in_organization)
        name = self._experiment or sending.run_name(report)
        body = {"project_id": project["id"], "metadata": {**self._metadata, **sending.about(report, context)}}
        experiment = await self._made("experiment", name=name, **body)
        if (experiment.get("metadata") or {}).get("run_id") != report.run_id:  # The name is another run's.
            experiment = await self._made("experiment", name=f"{name}-{report.run_id}", **body)
        names, start = sending.ScoreNames(report.summary.metrics), sending.seconds(report.started_at)

        async def insert(rows: list[bytes]) -> None:
            content, headers = b'{"events":%b}' % sending.array(rows), {"content-type": "application/json"}
            path = f"/v1/experiment/{experiment['id']}/insert"
            reply = await send(self._client, "POST", path, content=content, headers=headers, resend=True)
            if len(answer(reply, "row_ids")) != len(rows):
                raise EvalError(f"Braintrust took {len(answer(reply, 'row_ids'))} of {len(rows)} rows.")

        rows = (_row(report.run_id, record, names, start) for record in report.records)
        await sending.each(sending.batched(rows, 100, 5 * MIB), insert)
        return Receipt(experiment["id"], await self._link(project, experiment), {"experiment": experiment["name"]})

    async def _link(self, project: Wire, experiment: Wire) -> str:
        with suppress(EvalError, KeyError):
            reply = await send(self._client, "GET", f"/v1/organization/{project['org_id']}", resend=False)
            org, name, title = (
                quote(text, safe="") for text in (answer(reply, "name"), project["name"], experiment["name"])
            )
            return f"{self._app}/app/{org}/p/{name}/experiments/{title}"
        return f"{self._app}/app/object?object_type=experiment&object_id={experiment['id']}"

    def pull_traces(self, config: Mapping[str, Any] | None = None, filter: str | None = None) -> Pulled:
        """A project's logs, newest first. `filter` is a BTQL condition, which Braintrust applies."""
        given = options(config, "project", "project_id")
        project_id = given.get("project_id") or self._project_id(given.get("project") or self._project)
        if not re.fullmatch(r"[\w-]+", project_id):
            raise PullError(f'"{project_id}" is no project id. For a name, use the key project.')
        return Pulled.of(self._logs(project_id, filter, min(given.get("limit", 1000), 1000)), given.get("limit"))

    def _project_id(self, name: str | None) -> str:
        if not name:
            raise PullError('Name the project, as {"project": NAME}.')
        query = {"project_name": name, **self._in_organization}
        reply = send_sync(self._client, "GET", "/v1/project", params=query, resend=True)
        if not answer(reply, "objects"):
            raise NotFoundError(f'Braintrust has no project "{name}".')
        return str(answer(reply, "objects", 0, "id"))

    def _logs(self, project_id: str, condition: str | None, size: int) -> Iterator[Example]:
        where = f"is_root AND ({condition})" if condition else "is_root"
        query = f"SELECT * FROM project_logs('{project_id}') WHERE {where} ORDER BY _pagination_key DESC LIMIT {size}"
        offset = ""
        while True:
            reply = send_sync(self._client, "POST", "/btql", json={"query": query + offset}, resend=True)
            rows = answer(reply, "data")
            for row in rows:
                yield example(row["id"], row.get("input"), row.get("output"), row.get("expected"), row.get("metadata"))
            cursor = (
                reply.headers.get("x-bt-cursor")
                or reply.headers.get("x-amz-meta-bt_cursor")
                or answer(reply).get("cursor")
            )
            following = " OFFSET '{}'".format(str(cursor).replace("'", "''"))
            if not (rows and cursor) or following == offset:
                return
            offset = following


def _row(run_id: str, record: Record, names: sending.ScoreNames, start: float) -> Wire:
    usage, row_id = record.usage, sending.digest(16, run_id, record.id)
    scores: Wire = {"passed": int(record.passed)}
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "tokens": usage.tokens}
    metrics: Wire = {name: round(value) for name, value in counts.items() if value is not None}
    metrics |= {"start": start, "end": start + record.duration_ms / 1000}
    for result in record.results:
        if result.score is None or 0 <= result.score <= 1:
            scores[names(result)] = result.score
        else:  # Braintrust refuses a score off its scale.
            scores[names(result)], metrics[f"{names(result)}.value"] = int(result.passed is not False), result.score
    notes = {
        "explanations": {names(result): result.explanation for result in record.results if result.explanation},
        "tool_calls": record.tool_calls,
    }
    return {
        "id": row_id,
        "span_id": row_id,
        "root_span_id": row_id,
        "span_attributes": {"name": record.id, "type": "eval"},
        # Experiments are compared by input, so a hidden one must still tell examples apart.
        "input": {"example_id": record.example_id} if record.input == REDACTED else record.input,
        "output": record.output,
        **({"expected": record.reference} if record.has_reference else {}),
        **({"error": record.error} if record.error else {}),
        "scores": scores,
        "metrics": metrics,
        "metadata": {
            **sending.row_metadata(record),
            **{name: value for name, value in notes.items() if value},
        },
    }
