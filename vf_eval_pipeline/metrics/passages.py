"""Reads what a record retrieved and cited, in the shapes that retrieval tools use."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical, text_of
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.metrics.values import answer_of, from_cell, parsed_if_json

KNOWLEDGE_TOOL = "search_knowledge"

_SOURCES = ("path", "source", "id", "title", "name", "document_code", "documentCode", "url", "href")
_CONTENTS = (
    *("content", "text", "text_excerpt", "textExcerpt", "snippet", "excerpt", "chunk", "body"),
    *("verification_quote", "verificationQuote", "page_content"),
)
_QUOTES = ("text", "quote", "marker", "label", "content", "snippet", "excerpt")
_RESULT_LISTS = ("data", "matches", "results", "items", "chunks", "documents")
_CITATION_LISTS = ("citations", "sources", "references")
NUMBERS = (int, float)
_LONGEST_LABEL = 300


class Passage(msgspec.Struct, gc=False):
    """A retrieved item or a citation."""

    label: str
    sources: list[str]  # As they are written.
    item: Any
    content_keys: tuple[str, ...]

    @property
    def contents(self) -> list[str]:
        return texts(self.item, self.content_keys) if isinstance(self.item, dict) else [text_of(self.item)]

    @property
    def text(self) -> str:
        """What a judge reads. An item without any content is its own text."""
        return "\n".join(dict.fromkeys(self.contents)) or canonical(self.item)


def normalised(text: str) -> str:
    return text.strip().lower().replace("\\", "/").removeprefix("./")


def label_of(text: str) -> str:
    """A whole passage may stand in for a source, and evidence should not repeat it."""
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"


def texts(item: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    found = []
    for key in keys:
        if key in item and type(text := item[key]) is str and text.strip():
            found.append(text)  # noqa: PERF401 (a comprehension is slower on so few)
    return found


def names(item: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    """As `texts`, with an `id` that is a number. Beside a path it may be a mere position, so only a number meets it."""
    found = texts(item, keys)
    if "id" in item and type(item["id"]) in NUMBERS:
        spellings = number_names(item["id"])
        return found + spellings[1:] if texts(item, ("path", "source")) else spellings + found
    return found


def number_names(number: float) -> list[str]:
    """An id as text, and in a form that no text has."""
    return [name := canonical(number), f"\0{name}"]


def lists_ids(items: list[Any]) -> bool:
    """Whether a bare number in the list is a document's id. Among texts it is more likely a score or a count."""
    return str not in map(type, items)


def retrieved(record: Record, tool: str, k: int | None = None) -> list[Passage]:
    """The first `k` items of `retrieved_context`, or else of what the tool returned."""
    items = record.retrieved_context
    if items is None:
        items = [*chain.from_iterable(_items(output) or () for output in _outputs(record, tool))]
    return list(islice(_passages(items, _CONTENTS), k))


def readable(record: Record, tool: str) -> list[Passage]:
    """As `retrieved`, but a tool's output of any other shape, such as plain text, counts as one passage."""
    if record.retrieved_context is not None:
        return retrieved(record, tool)
    lists = ([text_of(out)] if (items := _items(out)) is None else items for out in _outputs(record, tool))
    return list(_passages([*chain.from_iterable(lists)], _CONTENTS))


def cited(record: Record, chosen: Any = UNSET) -> list[Passage]:
    """The citations in `chosen`, or else the record's, or else those that its output lists."""
    if chosen is UNSET or chosen is None:
        chosen = record.citations
    if chosen is None and isinstance(answer := answer_of(record), dict):
        chosen = answer
    return list(_passages(_list_in(from_cell(chosen), _CITATION_LISTS) or [], _QUOTES))


def _outputs(record: Record, tool: str) -> Iterator[Any]:
    for call in record.trace.tool_calls:
        if call.name == tool and not call.failed and call.output is not UNSET and call.output is not None:
            # Chat messages and AG-UI carry a tool's result as JSON text.
            yield parsed_if_json(call.output) if isinstance(call.output, str) else call.output


def _items(output: Any) -> list[Any] | None:
    items = _list_in(output, _RESULT_LISTS)
    return [output] if items is None and isinstance(output, dict) and names(output, _SOURCES) else items


def _list_in(value: Any, keys: tuple[str, ...]) -> list[Any] | None:
    if isinstance(value, dict):
        return next((value[key] for key in keys if isinstance(value.get(key), list)), None)
    return value if isinstance(value, list) else None


def _passages(items: list[Any], content_keys: tuple[str, ...]) -> Iterator[Passage]:
    numbered = lists_ids(items)
    for item in items:
        if type(item) is dict:
            found = names(item, _SOURCES)
            if content_keys is _CONTENTS and ("frontmatter" in item or "page_content" in item):
                found += _described_sources(item)
            found = found or texts(item, content_keys)[:1] or [canonical(item)]
        elif type(item) is str and item.strip():
            found = [item]
        elif numbered and type(item) in NUMBERS:
            found = number_names(item)
        else:
            continue
        yield Passage(label_of(found[0]), found, item, content_keys)


def _described_sources(item: dict[str, Any]) -> list[str]:
    """Sources in a page's frontmatter, or in the metadata of a LangChain document."""
    fields = item.get("frontmatter", item.get("metadata"))
    if isinstance(fields, list):
        fields = {str(pair.get("key")): pair.get("value") for pair in fields if isinstance(pair, dict)}
    return names(fields, _SOURCES) if isinstance(fields, dict) else []
