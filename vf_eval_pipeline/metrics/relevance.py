"""Which passages meet which expectations. Sources are looked up; only content is searched."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.metric import is_number
from vf_eval_pipeline.metrics.passages import (
    NUMBERS,
    Passage,
    label_of,
    lists_ids,
    names,
    normalised,
    number_names,
    texts,
)
from vf_eval_pipeline.metrics.values import from_cell
from vf_eval_pipeline.metrics.wording import UNSPACED, folded

SOURCE_FIELDS = ("path", "source", "id", "title", "documentCode", "document_code", "url")
CONTENT_FIELDS = ("contentMatch", "content_match", "verificationQuote", "verification_quote", "content", "text")

# Where a script has no spaces, two characters stand for a word. Indic vowel signs are not letters to `\w`.
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0971-\u0dff]){{4,}}")
_BRACKETED = re.compile(r"\s*\[[^\[\]]*\]\s*")
_COMMON = re.compile(
    "that|with|this|from|shall|must|will|have|been|being|their|which|into|also|each|they|such|should|would|could"
)
_WORDS_READ = 12


class Expected(msgspec.Struct, gc=False):
    """A passage meets it with one of `sources` and one of `contents`, of those two that are given."""

    label: str
    sources: Sequence[str]
    contents: Sequence[str] = ()
    gain: float = 1.0


def expectations(value: Any) -> list[Expected]:
    """Whatever is not a text, an id or an object with something in it is left out, as is a relevance of 0.

    Raises ValueError for a text that looks like a list and is not one.
    """
    found = []
    if type(value := from_cell(value)) is str and _BRACKETED.fullmatch(value):
        raise ValueError(f'is {value!r:.80}, which is not a list. Quote each item, as in ["a.md", "b.md"].')
    items = value if isinstance(value, list) else [value]
    numbered = lists_ids(items)
    for item in items:
        if type(item) is str and item.strip():
            found.append(Expected(label_of(item), (normalised(item),)))
        elif numbered and type(item) in NUMBERS:
            found.append(Expected(canonical(item), number_names(item)))
        elif type(item) is dict and item:
            sources, contents = names(item, SOURCE_FIELDS), texts(item, CONTENT_FIELDS)
            label = label_of((sources or contents or [canonical(item)])[0])
            gain = item["relevance"] if is_number(item.get("relevance")) else 1.0
            if gain > 0:
                found.append(Expected(label, [*map(normalised, sources)], [*map(_comparable, contents)], gain))
    return found


class Matches:
    """`met` has, for each expectation, whether some passage meets it. `relevant` has those passages' positions."""

    def __init__(self, expected: Sequence[Expected], passages: Sequence[Passage], *, strict: bool) -> None:
        self.expected, self.passages, self._strict = expected, passages, strict
        self._by_source: dict[str, list[int]] = {}
        self._contents: dict[int, list[str]] = {}
        self._searched: dict[int, list[int]] = {}
        self.approximate: dict[str, None] = {}  # Labels, in order, of expectations met by the word rule.
        by_source = self._by_source
        for position, passage in enumerate(passages):
            for source in passage.sources:
                by_source.setdefault(normalised(source), []).append(position)
        self.met: list[bool] = []
        self.relevant: set[int] = set()
        named: set[str] = set()
        for number, one in enumerate(expected):
            if one.contents:
                self._searched[number] = positions = self._search(one)
                self.relevant.update(positions)
                self.met.append(bool(positions))
            else:
                named.update(one.sources)
                self.met.append(not by_source.keys().isdisjoint(one.sources))
        self.relevant.update(self._named(named))

    def positions(self, number: int) -> list[int]:
        """Where the passages that meet one expectation rank, best first."""
        return self._searched[number] if number in self._searched else self._named(self.expected[number].sources)

    def expected_labels(self, *, met: bool) -> list[str]:
        return [one.label for one, was_met in zip(self.expected, self.met, strict=True) if was_met is met]

    def passage_labels(self, *, relevant: bool) -> list[str]:
        return [passage.label for n, passage in enumerate(self.passages) if (n in self.relevant) is relevant]

    def _named(self, sources: Iterable[str]) -> list[int]:
        return sorted({position for source in sources for position in self._by_source.get(source, ())})

    def _search(self, one: Expected) -> list[int]:
        found = []
        wordings = [] if self._strict else [words for wanted in one.contents if (words := _key_words(wanted))]
        for position in self._named(one.sources) if one.sources else range(len(self.passages)):
            if (contents := self._contents.get(position)) is None:
                contents = self._contents[position] = [*map(_comparable, self.passages[position].contents)]
            if any(wanted in content for content in contents for wanted in one.contents):
                found.append(position)
            elif any(_has_most(words, content) for content in contents for words in wordings):
                found.append(position)
                self.approximate[one.label] = None
        return found


def _comparable(content: str) -> str:
    return normalised(content if content.isascii() else folded(content))


@lru_cache(maxsize=256)
def _key_words(text: str) -> list[str]:
    """Empty if there are only numbers, since a year in common does not make two passages the same."""
    words = [word for word in _WORD.findall(text) if not _COMMON.fullmatch(word)][:_WORDS_READ]
    return [] if all(map(str.isdecimal, words)) else words


def _has_most(words: list[str], content: str) -> bool:
    """At least 60% of the words occur."""
    return sum(word in content for word in words) * 5 >= len(words) * 3
