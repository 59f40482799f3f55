"""Where things stand in a file's text, and what lies between the items of a list, a dict or a call.

Positions are in bytes of UTF-8, as `ast` counts them.
"""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from vf_eval_pipeline.studio.editing.shapes import STEP

Node = ast.expr | ast.stmt | ast.keyword | ast.alias
Span = tuple[int, int]
Splice = tuple[int, int, bytes]

# Between two nodes there are no strings, so a `#` there begins a comment.
_PUNCTUATION = re.compile(rb"#[^\r\n]*|[(),]")
_LINE_END = re.compile(rb"[^\r\n]*(?=[\r\n])")
_HEADING = re.compile(rb".*#[^\r\n]*+(?:\r\n|\r(?!\n)|\n)[ \t]*(?=[\r\n])", re.DOTALL)  # Comments above a blank line.


class Text:
    def __init__(self, source: str) -> None:
        self.data, self.tree = source.encode(), ast.parse(source)
        self._lines = self.data.splitlines(keepends=True)
        self._starts = [0, *accumulate(map(len, self._lines))]
        ending = re.search(rb"\r\n?|\n", self.data)
        self.newline = ending[0] if ending else b"\n"

    def span(self, node: Node) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return self._starts[node.lineno - 1] + node.col_offset, self._starts[node.end_lineno - 1] + node.end_col_offset

    def lines(self, node: Node) -> Span:
        """From the start of its first line to the start of the line after its last."""
        return self._starts[node.lineno - 1], self._starts[node.end_lineno or node.lineno]

    def indent(self, node: Node) -> str:
        """That of the line on which it begins."""
        line = self._lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip(b" \t"))].decode()

    def encoded(self, source: str) -> bytes:
        return source.encode().replace(b"\n", self.newline)

    def spliced(self, splices: Iterable[Splice], span: Span | None = None) -> bytes:
        """The text of a span, or of the file, with parts of it replaced."""
        position, end = span or (0, len(self.data))
        pieces = []
        for start, stop, text in sorted(splices):
            pieces += [self.data[position:start], text]
            position = stop
        return b"".join([*pieces, self.data[position:end]])

    def marks(self, mark: bytes, start: int, end: int) -> list[int]:
        """The positions of a bracket or a comma between two nodes."""
        return [found.start() for found in _PUNCTUATION.finditer(self.data, start, end) if found[0] == mark]


@dataclass(frozen=True)
class Item:
    code: bytes
    before: bytes  # A space; or a line break, the comments above the item, and its indent.
    beside: bytes = b""  # The rest of the line, if the item is the last on it.


class Brackets:
    """The inside of a list, a tuple, a dict or a call. `parts` are the spans of its items."""

    def __init__(self, text: Text, node: ast.expr, parts: Sequence[Span]) -> None:
        start, end = text.span(node)
        if isinstance(node, ast.Call):
            start = text.marks(b"(", text.span(node.func)[1], parts[0][0] if parts else end)[0]
        self._text, self._indent, self._tuple = text, text.indent(node), isinstance(node, ast.Tuple)
        self.inside = (start + 1, end - 1)
        edges = [start + 1, *(edge for part in parts for edge in part), end - 1]
        gaps = []
        for place in range(0, len(edges), 2):
            # An item's own parentheses belong to it.
            low, high = edges[place : place + 2]
            low = edges[place] = max(text.marks(b")", low, high), default=low - 1) + 1
            high = edges[place + 1] = min(text.marks(b"(", low, high), default=high)
            commas = text.marks(b",", low, high)
            gap = text.spliced([(comma, comma + 1, b"") for comma in commas], (low, high))
            line = _LINE_END.match(gap)
            gaps.append((line[0], gap[line.end() :]) if line else (b"", gap))
        self.spans = list(zip(edges[1:-1:2], edges[2:-1:2], strict=True))
        self.items = [
            Item(text.data[low:high], above[1], below[0])
            for (low, high), (above, below) in zip(self.spans, pairwise(gaps), strict=True)
        ]
        self._opening, self._closing = gaps[0][0], gaps[-1][1]
        self._last_comma = bool(commas) and not (self._tuple and len(parts) == 1 and not _breaks(self._closing))
        begun = [item.before for item in self.items if _breaks(item.before)]
        self.inner = re.split(b"[\r\n]", begun[-1])[-1].decode() if begun else self._indent + STEP
        self._new_line = text.encoded(f"\n{self.inner}")
        self.one_to_a_line = bool(begun) and all(_breaks(item.before) for item in self.items[1:])

    def spread(self) -> None:
        """Gives each item that is added a line of its own."""
        self.one_to_a_line = self._last_comma = True
        self._closing = self._closing if _breaks(self._closing) else self._text.encoded(f"\n{self._indent}")

    def refilled(self, items: Sequence[tuple[int | None, bytes]]) -> Splice:
        """Each item is its former place, if it had one, and its code. Comments come and go with their item."""
        headings, closing = self._headings({origin for origin, _ in items})
        first = self.items[0].before if self.items else b""
        pieces, beside = [self._opening], self._opening
        for place, (origin, code) in enumerate(items):
            item = Item(code, b"") if origin is None else replace(self.items[origin], code=code)
            before = headings.get(origin, item.before)
            if b"#" not in before and (origin is None or (place == 0) != (origin == 0)):
                if place == 0 and self.items:
                    before = self._new_line if _breaks(first) else first
                else:
                    before = self._new_line if self.one_to_a_line else b" " * bool(place)
            if b"#" in beside and not _breaks(before):
                before = self._new_line
            comma = place < len(items) - 1 or self._last_comma or (self._tuple and len(items) == 1)
            pieces += [before, code, b"," * comma, beside := item.beside]
        if b"#" in beside and not _breaks(closing):
            closing = self._text.encoded(f"\n{self._indent}")
        inside = b"".join([*pieces, closing])
        return *self.inside, inside if inside.strip() else b""

    def _headings(self, kept: set[int | None]) -> tuple[dict[int | None, bytes], bytes]:
        """A comment that a blank line sets apart from a removed item passes to the next item, or to the end."""
        passed: dict[int | None, bytes] = {}
        waiting = b""
        for place, item in enumerate(self.items):
            if place not in kept:
                waiting += heading[0] if (heading := _HEADING.match(item.before)) else b""
            elif waiting:
                passed[place], waiting = waiting + (item.before if _breaks(item.before) else self._new_line), b""
        if waiting and not _breaks(self._closing):
            waiting += self._text.encoded(f"\n{self._indent}")
        return passed, waiting + self._closing


def _breaks(text: bytes) -> bool:
    return text.startswith((b"\r", b"\n"))
