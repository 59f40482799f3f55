"""A gateway of your own, which gets `{report, context}` as JSON."""

import logging
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Literal

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.jsonio import parse
from vf_eval_pipeline.core.report import Receipt, Report
from vf_eval_pipeline.net.endpoint import check_url
from vf_eval_pipeline.net.http import async_client, send
from vf_eval_pipeline.platforms.context import ExportContext
from vf_eval_pipeline.platforms.sending import UPLOAD_SILENCE_S, Spooled, announce, needed
from vf_eval_pipeline.reports.wire import json_chunks, report_document

logger = logging.getLogger(__name__)

_PREFIX = "VERYFRONT_EVAL_HTTP_EXPORTER_"


def _headers(text: str) -> dict[str, str]:
    """A JSON object, or NAME=VALUE pairs with commas."""
    try:
        pairs = (
            parse(text).items() if text.lstrip()[:1] == "{" else (p.split("=", 1) for p in text.split(",") if p.strip())
        )
        return {str(name).strip(): str(value).strip() for name, value in pairs}
    except ValueError:
        raise UsageError(f'{_PREFIX}HEADERS cannot be read. Write it as {{"x-team": "support"}}.') from None


class Http:
    """`token_variable` names the variable that holds the token, for settings that are checked in."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        token_variable: str | None = None,
        headers: Mapping[str, str] | None = None,
        method: Literal["POST", "PUT"] = "POST",
        id: str | None = None,
    ) -> None:
        # The variables describe one gateway, whose token must not go to another.
        own = {} if url else {name: os.environ.get(_PREFIX + name, "") for name in ("TOKEN", "HEADERS", "ID")}
        self.id, self._method = id or own.get("ID") or "http", method
        self._url = needed(url, f"{_PREFIX}URL")
        check_url(self._url, "url" if url else f"{_PREFIX}URL")
        token = needed(token, token_variable) if token_variable else token or own.get("TOKEN")
        given = {**_headers(own.get("HEADERS", "")), **(headers or {})}
        bearer = {"authorization": f"Bearer {token.strip()}"} if token else {}
        self._client = async_client(headers=given | bearer, timeout_s=UPLOAD_SILENCE_S)
        announce(logger, "HTTP gateway", self._url)

    async def export(self, report: Report, context: ExportContext) -> Receipt | None:
        with closing(Spooled(json_chunks({"report": report_document(report), "context": context.to_wire()}))) as body:
            headers = {**body.headers, "idempotency-key": report.run_id}
            reply = await send(self._client, self._method, self._url, content=body, headers=headers, resend=False)
        with suppress(ValueError, AttributeError):
            get = reply.json().get
            run_id, url, metadata = (
                get("externalRunId") or get("runId") or get("id"),
                get("url") or get("runUrl"),
                get("metadata"),
            )
            return Receipt(run_id and str(run_id), url and str(url), metadata if isinstance(metadata, dict) else None)
        return None
