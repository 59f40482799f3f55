"""A live agent service that speaks AG-UI."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal
from uuid import uuid4

from vf_eval_pipeline.core.definition import MockTools
from vf_eval_pipeline.core.errors import DefinitionError, EvalError, UsageError, suggest
from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.limits import MAX_OUTPUT_BYTES, MIB
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import Result
from vf_eval_pipeline.core.secrets import remember
from vf_eval_pipeline.net.endpoint import check_url, shown
from vf_eval_pipeline.net.sse import EventReader
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.live_events import event_of, result_of
from vf_eval_pipeline.targets.messages import conversation_of, text_in

_DEFAULT_ENDPOINT = "http://127.0.0.1:3001/api/ag-ui"
# Each is a keyword, the variable AG_UI_EVAL_<NAME>, and the header x-<name>.
_SCOPE = (
    *("project_id", "project_slug", "release_id", "content_source_id", "branch_id", "branch_name"),
    *("environment", "environment_id", "forwarded_host", "forwarded_proto"),
)


def ag_ui(
    endpoint: str | None = None,
    *,
    token: str | Literal[False] | None = None,
    agent_id: str | None = None,
    model: str | None = None,
    headers: Mapping[str, str] | None = None,
    allowed_tools: Sequence[str] | None = None,
    max_steps: int | None = None,
    **scope: str,
) -> Target:
    """What is not given comes from the AG_UI_EVAL_* variables. `token=False` is for a service that needs none."""
    for name in scope.keys() - _SCOPE:
        known = (*_SCOPE, "endpoint", "token", "agent_id", "model", "headers", "allowed_tools", "max_steps")
        raise DefinitionError(f'targets.ag_ui has no option "{name}". {suggest(name, known)}')
    variables = {name: os.environ.get(f"AG_UI_EVAL_{name.upper()}") for name in _SCOPE}
    variables["project_slug"] = variables["project_slug"] or os.environ.get("VERYFRONT_PROJECT_SLUG")
    url = endpoint or os.environ.get("AG_UI_EVAL_ENDPOINT") or _DEFAULT_ENDPOINT
    check_url(url, "The AG-UI endpoint" if endpoint else "AG_UI_EVAL_ENDPOINT")
    overrides = _given(allowedTools=allowed_tools, maxSteps=max_steps)
    service = _Service(url, token, _given(**variables | scope), headers or {}, agent_id, overrides)
    service.default_model = model or os.environ.get("AG_UI_EVAL_MODEL") or None
    return service


def _given(**members: Any) -> Wire:
    return {name: value for name, value in members.items() if value not in (None, "", {})}


class _Service(Target):
    takes_model = True

    def __init__(
        self,
        url: str,
        token: str | Literal[False] | None,
        scope: Wire,
        headers: Mapping[str, str],
        agent_id: str | None,
        overrides: Wire,
    ) -> None:
        self.label = f"agent:{agent_id or 'ag-ui'}"
        self._url, self._scope, self._headers, self._overrides = url, scope, headers, overrides
        self._token = token if token is False else (token or os.environ.get("VERYFRONT_TOKEN") or "").strip()
        self._about = _given(agentId=agent_id, projectId=scope.get("project_id"), branchId=scope.get("branch_id"))
        remember(self._token or None)

    def with_mocks(self, mock_tools: MockTools) -> Target:
        raise DefinitionError("A live service runs its own tools, so mock_tools would replace nothing. Remove it.")

    def preflight(self, model: str | None) -> None:
        if self._token == "":
            raise UsageError("VERYFRONT_TOKEN is not set. Set it, or pass token=False if the service needs none.")
        _ = self._client

    def settings(self) -> dict[str, Any]:
        write, experimental = (os.environ.get(f"AG_UI_EVAL_{name}") == "1" for name in ("WRITE", "EXPERIMENTAL"))
        barred = "write" if not write else None if experimental else "experimental"
        return _given(endpoint=shown(self._url), scope=self._scope, barred=barred)

    @cached_property
    def _client(self) -> Any:
        from vf_eval_pipeline.net.http import async_client

        headers = {f"x-{name.replace('_', '-')}": value for name, value in self._scope.items()}
        if self._token:
            headers |= {"authorization": f"Bearer {self._token}", "x-token": self._token}
        # The eval's timeout bounds a stalled stream.
        return async_client(headers={"accept": "text/event-stream", **headers, **self._headers}, timeout_s=None)

    def _body(self, example: Example, ctx: Context) -> Wire:
        own = example.input.get("metadata") if isinstance(example.input, dict) else None
        overrides = self._overrides | _given(maxOutputTokens=ctx.max_output_tokens)
        about = self._about | _given(model=ctx.model, runtimeOverrides=overrides)
        messages = [
            {**message, "id": str(uuid4()), "content": text, "parts": [{"type": "text", "text": text}]}
            for message in conversation_of(example.input)
            for text in [text_in(message.get("content"))]
        ]
        return {
            "threadId": str(uuid4()),
            "runId": f"eval-run-{uuid4()}",
            "state": {**(own if isinstance(own, dict) else {}), **ctx.metadata, "evalCase": example.id},
            "tools": [],
            "context": [],
            "forwardedProps": _given(veryfront=about),
            "messages": messages,
        }

    async def invoke(self, example: Example, ctx: Context) -> Result:
        from vf_eval_pipeline.net.http import stream

        reader, events, size, status = EventReader(), list[Wire](), 0, None
        ctx.so_far = lambda: result_of(events, status)
        async with stream(self._client, "POST", self._url, json=self._body(example, ctx), resend=False) as reply:
            status = reply.status_code
            async for chunk in reply.aiter_bytes():
                if (size := size + len(chunk)) > MAX_OUTPUT_BYTES:
                    events.clear()
                    raise EvalError(f"The service's reply is over the limit of {MAX_OUTPUT_BYTES // MIB} MiB.")
                events += [event_of(*event) for event in reader.feed(chunk)]
        events += [event_of(*event) for event in reader.end()]
        return ctx.so_far()
