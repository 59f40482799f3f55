"""Langfuse's datasets and traces, as examples."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

import httpx

from vf_eval_pipeline.core.jsonio import Wire
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.result import loosely_parsed
from vf_eval_pipeline.net.http import send_sync
from vf_eval_pipeline.platforms.filters import Clause, clauses
from vf_eval_pipeline.platforms.pulled import Pulled, PullError, example, options
from vf_eval_pipeline.platforms.sending import answer

_CUT_AT = 200  # Characters of a metadata value that `expandMetadata` does not name.


def pull(client: Callable[[], httpx.AsyncClient], config: Mapping[str, Any] | None, text: str | None) -> Pulled:
    source = (config or {}).get("source", "dataset")
    if source == "traces":
        if "dataset" in (config or {}):
            raise PullError('The config has both source "traces" and a dataset. Choose one.')
        given = options(config, "source", "session_id", "user_id", "expected_metadata_key")
        conditions = list(clauses(text)) if text else []
        return Pulled.of(_traces(client(), given, conditions), given.get("limit"))
    if source != "dataset":
        raise PullError(f'The source is {source!r}; it must be "dataset" or "traces".')
    if text:
        raise PullError('A filter does not apply to a Langfuse dataset. It needs {"source": "traces"}.')
    # The source is never inferred, so a session_id beside a dataset still gives the dataset.
    given = options(config, "source", "dataset", "session_id")
    if not given.get("dataset"):
        raise PullError('Name a dataset, as {"dataset": NAME}, or ask for {"source": "traces"}.')
    return Pulled.of(_items(client(), given["dataset"]), given.get("limit"))


def _items(client: httpx.AsyncClient, dataset: str) -> Iterator[Example]:
    for page in count(1):
        query = {"datasetName": dataset, "page": page, "limit": 100}
        reply = send_sync(client, "GET", "/dataset-items", params=query, resend=True)
        for item in answer(reply, "data"):
            yield example(item["id"], item.get("input"), None, item.get("expectedOutput"), item.get("metadata"))
        if page >= answer(reply, "meta", "totalPages"):
            return


def _traces(client: httpx.AsyncClient, given: Wire, conditions: list[Clause]) -> Iterator[Example]:
    key = given.get("expected_metadata_key")
    filtered = (c.field.removeprefix("metadata.") for c in conditions if c.field.startswith("metadata."))
    whole = set(filter(None, [key, *filtered]))
    query = {
        "isRootObservation": "true",
        "fields": "core,basic,io,metadata",
        "limit": 1000 if conditions else min(given.get("limit", 1000), 1000),
        "sessionId": given.get("session_id"),
        "userId": given.get("user_id"),
    }
    while True:
        query["expandMetadata"] = ",".join(sorted(whole))
        reply = send_sync(client, "GET", "/v2/observations", params={k: v for k, v in query.items() if v}, resend=True)
        rows = answer(reply, "data")
        if key and (cut := {name for row in rows for name in _maybe_cut(row.get("metadata"), key)} - whole):
            whole |= cut
            continue
        for row in rows:
            metadata = row.get("metadata")
            trace = {"id": row["traceId"], "session_id": row.get("sessionId"), "user_id": row.get("userId")}
            trace |= {"metadata": metadata, **{name: _value(row.get(name)) for name in ("input", "output")}}
            if all(condition.holds(trace) for condition in conditions):
                expected = _take(metadata, key) if key and isinstance(metadata, dict) else None
                yield example(trace["id"], trace["input"], trace["output"], expected, metadata)
        cursor = (answer(reply).get("meta") or {}).get("cursor")
        if not cursor or cursor == query.get("cursor"):
            return
        query["cursor"] = cursor


def _maybe_cut(metadata: Any, key: str) -> list[str]:
    """The members of an answer key that must be asked for by name to come whole."""
    pairs = metadata.items() if isinstance(metadata, dict) else ()
    return [name for name, value in pairs if name.startswith(f"{key}.") and len(str(value)) >= _CUT_AT]


def _take(metadata: Wire, key: str) -> Any:
    """Removes the answer key, since the target sees the metadata, and returns it.

    Langfuse stores `{"gold": {"city": "Paris"}}` as `{"gold.city": "Paris"}`. It may also keep a copy among the
    span's raw attributes.
    """
    raw_copy = re.compile(rf"attributes\.langfuse\.\w+\.metadata(\.{re.escape(key)}(\..*)?)?", re.S)
    rebuilt: Wire = {}
    for name in sorted(metadata):
        if raw_copy.fullmatch(name):
            del metadata[name]
        elif name.startswith(f"{key}."):
            holder, path = rebuilt, name.removeprefix(f"{key}.").split(".")
            while len(path) > 1 and isinstance(holder.setdefault(path[0], {}), dict):
                holder = holder[path.pop(0)]
            holder[".".join(path)] = metadata.pop(name)
    return metadata.pop(key, rebuilt or None)


def _value(raw: Any) -> Any:
    """Structured values come as JSON text. An answer such as 42 or true stays the text that it was."""
    return loosely_parsed(raw) if isinstance(raw, str) and raw.lstrip()[:1] in ("{", "[", '"') else raw
