"""LangSmith, which takes a finished experiment in one request."""

import logging
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx

from vf_eval_pipeline.core.jsonio import Wire, encode, parse
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.net.http import HttpError, async_client, send
from vf_eval_pipeline.platforms import sending
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.sending import answer

logger = logging.getLogger(__name__)

_PART_BYTES = 16 * MIB
_LONGEST_KEY = 150


def _setting(name: str, in_profile: str) -> tuple[str, str]:
    """A value and where it is from, looked for where LangSmith's SDK looks: two variables, then the CLI's profile."""
    for variable in (f"LANGSMITH_{name}", f"LANGCHAIN_{name}"):
        if value := os.environ.get(variable, "").strip().strip("\"'"):
            return value, variable
    path = Path(os.environ.get("LANGSMITH_CONFIG_FILE") or "~/.langsmith/config.json")
    try:
        config = parse(path.expanduser().read_text("utf-8"))
        profile = config["profiles"][os.environ.get("LANGSMITH_PROFILE") or config.get("current_profile") or "default"]
        return profile[in_profile] or "", f"{in_profile} in {path}"
    except (OSError, RuntimeError, ValueError, LookupError, TypeError):  # The SDK too goes on without a profile.
        return "", ""


class LangSmith:
    """The key comes from LANGSMITH_API_KEY. The dataset is one that these uploads made, by default the eval's id.

    Example:
        run_eval("support", platform=platforms.LangSmith("nightly"))
    """

    def __init__(
        self,
        experiment: str | None = None,
        *,
        dataset: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        endpoint: str | None = None,
        api_key: str | None = None,
        id: str = "langsmith",
    ) -> None:
        self.id, self._experiment, self._dataset, self._metadata = id, experiment, dataset, metadata or {}
        url, source = (endpoint, "endpoint") if endpoint else _setting("ENDPOINT", "api_url")
        self._url = re.sub("/api(/v1)?$", "", sending.endpoint(url, source, (), "https://api.smith.langchain.com"))
        self._key = api_key
        sending.announce(logger, "LangSmith", self._url)

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        headers = {"x-api-key": sending.needed(self._key or _setting("API_KEY", "api_key")[0], "LANGSMITH_API_KEY")}
        if workspace := _setting("WORKSPACE_ID", "workspace_id")[0]:
            headers["x-tenant-id"] = workspace
        return async_client(f"{self._url}/api/v1", headers=headers, timeout_s=sending.UPLOAD_SILENCE_S)

    def preflight(self) -> object:
        return self._client

    async def export(self, report: Report, context: ExportContext) -> Receipt:
        """A run that is too large for one request becomes several experiments."""
        name = f"{self._experiment or report.eval_id}-{report.run_id}"
        head = {
            "dataset_name": self._dataset or report.eval_id,
            "experiment_start_time": report.started_at,
            "experiment_end_time": report.ended_at,
            "experiment_metadata": {**self._metadata, **sending.about(report, context)},
            "summary_experiment_scores": [{"key": "pass_rate", "score": round(report.summary.pass_rate, 4)}],
        }
        names = sending.ScoreNames(report.summary.metrics, lambda text: text[:_LONGEST_KEY])
        span = sending.seconds(report.started_at), sending.seconds(report.ended_at)
        rows = (_row(record, names, report.started_at, *span) for record in report.records)
        parts = [
            await self._upload(name if number == 1 else f"{name} part {number}", head, batch)
            for number, batch in enumerate(sending.batched(rows, 10**6, _PART_BYTES), 1)
        ]
        first = parts[0]
        app = self._url.replace("://api.smith.", "://smith.").replace(".api.smith.", ".smith.")
        dataset = f"{app}/o/{first.get('tenant_id')}/datasets/{first.get('reference_dataset_id')}"
        url = f"{dataset}/compare?selectedSessions={first['id']}"
        return Receipt(first["id"], url, {"experiment": name, "parts": len(parts)})

    async def _find(self, name: str) -> Wire | None:
        reply = await send(
            self._client, "GET", "/sessions", params={"name": name}, resend=True, timeout=sending.SILENCE_S
        )
        return next((found for found in answer(reply) if isinstance(found, dict) and found.get("name") == name), None)

    async def _upload(self, name: str, head: Wire, rows: list[bytes]) -> Wire:
        """An upload has no key that would make it safe to send twice, so its name is looked up instead."""
        if found := await self._find(name):
            return found
        body = encode({"experiment_name": name, **head})[:-1] + b',"results":%b}' % sending.array(rows)
        try:
            headers = {"content-type": "application/json"}
            reply = await send(
                self._client, "POST", "/datasets/upload-experiment", content=body, headers=headers, resend=False
            )
        except HttpError as error:
            if error.sent and (error.status or 500) >= 500 and (found := await self._find(name)):
                return found
            raise
        return {"reference_dataset_id": answer(reply, "dataset", "id"), **answer(reply, "experiment")}


def _object(value: Any, key: str) -> Wire:
    return value if isinstance(value, dict) else {key: value}


def _row(record: Record, names: sending.ScoreNames, started_at: str, start: float, end: float) -> Wire:
    scores = [
        {"key": names(result), "score": round(result.score, 4), "comment": result.explanation}
        for result in record.results
        if result.score is not None
    ]
    return {
        "row_id": str(UUID(sending.digest(16, record.eval_id, record.id), version=4)),
        "inputs": _object(record.input, "input"),
        **({"expected_outputs": _object(record.reference, "output")} if record.has_reference else {}),
        "actual_outputs": _object(record.output, "output"),
        "start_time": started_at,
        "end_time": datetime.fromtimestamp(min(start + record.duration_ms / 1000, end), UTC),
        "evaluation_scores": [{"key": "passed", "score": int(record.passed)}, *scores],
        **({"error": record.error} if record.error else {}),
        "run_metadata": sending.row_metadata(record),
    }
