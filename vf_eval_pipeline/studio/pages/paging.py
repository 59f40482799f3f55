"""One page of a long list."""

from typing import Annotated, Any, NamedTuple

from fastapi import Query

PAGE_SIZE = 50

Row = dict[str, Any]
PageNumber = Annotated[int, Query(ge=1, le=10**9)]


def offset(number: int) -> int:
    return (number - 1) * PAGE_SIZE


def limit(number: int) -> str:
    return f"LIMIT {PAGE_SIZE} OFFSET {offset(number)}"


class Page(NamedTuple):
    rows: list[Row]
    total: int
    number: int

    @property
    def first(self) -> int:
        return offset(self.number) + 1

    @property
    def pages(self) -> int:
        return max(1, -(-self.total // PAGE_SIZE))
