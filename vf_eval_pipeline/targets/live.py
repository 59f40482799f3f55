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
from vf_eval_pipeline.messages import input_messages
from vf_eval_pipeline.messages.writing import as_ag_ui
from vf_eval_pipeline.net.endpoint import check_url, shown
from vf_eval_pipeline.net.sse import EventReader
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context
from vf_eval_pipeline.targets.live_events import event_of, result_of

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
    metadata: Sequence[str] = (),
    **scope: str,
) -> Target:
    """A live service. What is not given comes from the AG_UI_EVAL_* variables.

    `token=False` is for a service that needs none. `metadata` names the keys of an example's metadata to send as the
    run's state. By default none is sent, since metadata holds labels and answer keys.

    ```python
    targets.ag_ui("https://agents.example.com/support", metadata=["tenant"])
    ```
    """
    for name in scope.keys() - _SCOPE:
        known = (*_SCOPE, "endpoint", "token", "agent_id", "model", "headers", "allowed_tools", "max_steps", "metadata")
        raise DefinitionError(f'targets.ag_ui has no option "{name}". {suggest(name, known)}')
    variables = {name: os.environ.get(f"AG_UI_EVAL_{name.upper()}") for name in _SCOPE}
    variables["project_slug"] = variables["project_slug"] or os.environ.get("VERYFRONT_PROJECT_SLUG")
    url = endpoint or os.environ.get("AG_UI_EVAL_ENDPOINT") or _DEFAULT_ENDPOINT
    check_url(url, "The AG-UI endpoint" if endpoint else "AG_UI_EVAL_ENDPOINT")
    overrides = _given(allowedTools=allowed_tools, maxSteps=max_steps)
    service = _Service(url, token, _given(**variables | scope), headers or {}, agent_id, overrides)
    service.metadata_sent = (metadata,) if isinstance(metadata, str) else tuple(metadata)
    service.default_model = model or os.environ.get("AG_UI_EVAL_MODEL") or None
    return service


def _given(**members: Any) -> Wire:
    return {name: value for name, value in members.items() if value not in (None, "", {})}


class _Service(Target):
    takes_model = True
    metadata_sent: tuple[str, ...] = ()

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
        self._given_token = token
        self._about = _given(agentId=agent_id, projectId=scope.get("project_id"), branchId=scope.get("branch_id"))
        remember(token or None)

    @property
    def _token(self) -> str | Literal[False]:
        """Read late, since a script defines its eval before the project's `.env` is loaded."""
        given = self._given_token
        return given if given is False else (given or os.environ.get("VERYFRONT_TOKEN") or "").strip()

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
        value, state = example.input, {}
        if isinstance(value, dict) and isinstance(value.get("metadata"), dict):
            state, value = {**value["metadata"]}, {key: item for key, item in value.items() if key != "metadata"}
        state |= {key: ctx.metadata[key] for key in self.metadata_sent if key in ctx.metadata}
        overrides = self._overrides | _given(maxOutputTokens=ctx.max_output_tokens)
        about = self._about | _given(model=ctx.model, runtimeOverrides=overrides)
        return {
            "threadId": str(uuid4()),
            "runId": f"eval-run-{uuid4()}",
            "state": {**state, "evalCase": example.id},
            "tools": [],
            "context": [],
            "forwardedProps": _given(veryfront=about),
            "messages": as_ag_ui(input_messages(value)),
        }

    async def invoke(self, example: Example, ctx: Context) -> Result:
        from vf_eval_pipeline.net.http import stream

        reader, events, size, status = EventReader(), list[Wire](), 0, None
        body = self._body(example, ctx)
        ctx.so_far = lambda: result_of(events, status, body["messages"])
        async with stream(self._client, "POST", self._url, json=body, resend=False) as reply:
            status = reply.status_code
            async for chunk in reply.aiter_bytes():
                if (size := size + len(chunk)) > MAX_OUTPUT_BYTES:
                    events.clear()
                    raise EvalError(f"The service's reply is over the limit of {MAX_OUTPUT_BYTES // MIB} MiB.")
                events += [event_of(*event) for event in reader.feed(chunk)]
        events += [event_of(*event) for event in reader.end()]
        return ctx.so_far()
