"""From a row's own fields to an example's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from msgspec import UNSET

from vf_eval_pipeline.core.errors import DatasetError, DefinitionError, describe, some_of, suggest
from vf_eval_pipeline.datasets.json_text import RepeatedKeyError, parse_unique

Row = dict[str, Any]
Field = str | Callable[[Row], Any]
Getter = Callable[[Row], Any]


class Fields(TypedDict, total=False):
    id: Field
    input: Field
    reference: Field
    metadata: Field | Sequence[str]


def folded(name: object) -> str:
    """A column's name without the case and spacing that people vary."""
    return "_".join(str(name).replace("-", " ").replace("_", " ").casefold().split())


class Cells(Row):
    """A table's row, in which a column answers to any case or spacing of its name."""

    def __missing__(self, name: str) -> Any:
        if (column := find_column(name, self)) is None:
            raise KeyError(name)
        return self[column]


class SheetCells(Cells):
    """A row of a CSV file or a worksheet, whose columns' names were taken from the file."""


def _no_header(row: Row) -> str:
    return " If the file has no header, name its columns with columns=[...]." if isinstance(row, SheetCells) else ""


def find_column(name: str, columns: Iterable[str]) -> str | None:
    names = list(columns)
    return name if name in names else next((c for c in names if folded(c) == folded(name)), None)


def check_fields(kind: str, fields: Fields) -> None:
    for role, field in fields.items():
        if role not in Fields.__annotations__:
            raise DefinitionError(f'datasets.{kind} has no option "{role}". {suggest(role, Fields.__annotations__)}')
        names = field if role == "metadata" and isinstance(field, list | tuple) else [field]
        if not callable(field) and not all(isinstance(name, str) for name in names):
            raise DefinitionError(f"datasets.{kind}: {role}= takes a field's name or a function of the row.")


class Mapper:
    """Four getters, fitted to the first row. Each gives UNSET for what a row lacks."""

    def __init__(self, fields: Fields, first: Row) -> None:
        self._first = first
        self._tabular = isinstance(first, Cells)
        self.input = self._getter("input", fields.get("input", "input"), required=True)
        self.id = self._getter("id", fields.get("id", "id"), required="id" in fields)
        self.reference = self._getter("reference", fields.get("reference", "reference"), "reference" in fields)
        self.metadata = self._metadata(fields.get("metadata"))
        if self._tabular:
            self.id, self.input, self.reference = map(_unless_blank, (self.id, self.input, self.reference))

    def _getter(self, role: str, field: Field, required: bool) -> Getter:
        if not isinstance(field, str):
            return _guarded(role, field)
        name = find_column(field, self._first)
        if name is None and "." in field and isinstance(self._first.get(field.split(".")[0]), dict):
            return lambda row: nested(row, field)
        if name is None and required and (self._tabular or role != "reference"):
            raise DatasetError(
                f'there is no field "{field}"; the fields are {some_of(list(map(str, self._first)), 20)}. '
                f'Name the right one with {role}="...".{_no_header(self._first)}'
            )
        key = name or field
        return lambda row: row.get(key, UNSET)

    def _metadata(self, field: Field | Sequence[str] | None) -> Getter:
        if callable(field):
            return _guarded("metadata", field)
        if field is None or field == "metadata":
            whole = self._getter("metadata", "metadata", required=False)
            if not self._tabular:
                return whole
            dotted = {c.partition(".")[2]: c for c in self._first if c.casefold().startswith("metadata.")}
            return lambda row: _from_cells(whole(row), {k: row[c] for k, c in dotted.items() if not _blank(row[c])})
        names = [field] if isinstance(field, str) else field
        getters = {name: self._getter("metadata", name, required=self._tabular) for name in names}

        def collect(row: Row) -> Any:
            found = {name: value for name, get in getters.items() if (value := get(row)) is not UNSET}
            return found[field] if isinstance(field, str) and isinstance(found.get(field), dict) else found

        return collect


def _blank(value: Any) -> bool:
    return value is None or value is UNSET or (type(value) is str and (not value or value.isspace()))


def _unless_blank(get: Getter) -> Getter:
    """A table cannot leave a cell out, so an empty one stands for "absent"."""
    return lambda row: UNSET if _blank(value := get(row)) else value


def _from_cells(cell: Any, dotted: Row) -> Any:
    if _blank(cell):
        return dotted or UNSET
    if isinstance(cell, str):
        try:
            cell = parse_unique(cell)
        except RepeatedKeyError as error:
            raise DatasetError(f'in the "metadata" cell, {error}') from None
        except ValueError:
            raise DatasetError(
                'the "metadata" cell is not JSON. To keep it as text, pass metadata=["metadata"].'
            ) from None
    return {**cell, **dotted} if isinstance(cell, dict) else cell


def nested(row: Any, path: str) -> Any:
    for key in path.split("."):
        row = row.get(key, UNSET) if isinstance(row, dict) else UNSET
    return row


def _guarded(role: str, function: Getter) -> Getter:
    def get(row: Row) -> Any:
        try:
            return function(row)
        except Exception as error:
            raise DatasetError(
                f"the {role}= function raised {describe(error)}. The row's fields are {some_of(list(row), 20)}."
                f"{_no_header(row)}"
            ) from error

    return get
