"""Turns a reader's rows into checked examples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical
from vf_eval_pipeline.core.dataset import Entry
from vf_eval_pipeline.core.errors import DatasetError
from vf_eval_pipeline.core.jsonio import plain, well_formed
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES, MIB
from vf_eval_pipeline.core.record import Example, case_hash_of, content_hash
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.datasets.mapping import Fields, Mapper, check_fields
from vf_eval_pipeline.datasets.readers import Reader

_LONGEST_ID = 1000


@dataclass(frozen=True)
class Source:
    kind: str
    reader: Reader
    fields: Fields

    def __post_init__(self) -> None:
        check_fields(self.kind, self.fields)

    @property
    def path(self) -> str | None:
        return self.reader.path

    def examples(self, base: str | Path = ".") -> Iterator[Example]:
        return (entry.example for entry in self.entries(Path(base)))

    def entries(self, base: Path) -> Iterator[Entry]:
        reader, mapper = self.reader, None
        seen: dict[str, int] = {}
        copies: dict[str, int] = {}
        has_ids = referenced = False
        for number, row in reader.rows(base, self.fields):
            try:
                if not isinstance(row, dict):
                    row = _as_row(row)
                if mapper is None:
                    mapper = Mapper(self.fields, row)
                    has_ids = mapper.id(row) is not UNSET
                entry = _entry(mapper, row, has_ids, copies, reader.path is not None)
                first = seen.setdefault(entry.example.id, number)
                if first != number:
                    raise DatasetError(
                        f'id "{preview(entry.example.id)}" is already used {reader.place(base, first)}. '
                        "Rename one of them."
                    )
            except (DatasetError, ValueError) as error:
                raise DatasetError(f"{reader.locate(base, number)}: {str(error).rstrip('.')}.") from error
            referenced = referenced or entry.example.reference is not UNSET
            yield entry
        if mapper is None:
            raise DatasetError(f"{reader.name}: the dataset has no examples. Add at least one.")
        if not referenced and isinstance(name := self.fields.get("reference"), str):
            raise DatasetError(f'{reader.name}: no example has a value for reference="{name}". Check the name.')


def _as_row(row: Any) -> dict[str, Any]:
    if isinstance(row, Mapping):
        return dict(row)
    if isinstance(row, Example):
        return {"id": row.id, "input": row.input, "reference": row.reference, "metadata": row.metadata or UNSET}
    raise DatasetError(f'an example must be an object such as {{"id": "q1", "input": "Hi"}}, not {row!r:.60}')


def _entry(mapper: Mapper, row: dict[str, Any], has_ids: bool, copies: dict[str, int], from_file: bool) -> Entry:
    """A null input in a file is a gap in an export. Written inline, it is meant."""
    given, value, reference, metadata = (mapper.id(row), mapper.input(row), mapper.reference(row), mapper.metadata(row))
    if value is UNSET or (value is None and from_file):
        raise DatasetError("the example has no input. Give it one, or remove it")
    input_json = canonical(value)
    reference_json = "" if reference is UNSET else canonical(reference)
    if metadata is UNSET or metadata is None:
        metadata, metadata_json, tail = {}, "{}", ""
    elif isinstance(metadata, dict):
        metadata_json = canonical(metadata)
        tail = f',"metadata":{metadata_json}'
    else:
        raise DatasetError(f"metadata must be an object, not {metadata!r:.60}")
    if reference_json:
        tail = f'{tail},"reference":{reference_json}'
    if len(input_json) + len(tail) > MAX_EXAMPLE_BYTES:
        raise DatasetError(f"the example is larger than the limit of {MAX_EXAMPLE_BYTES // MIB} MiB")
    content = content_hash(input_json, reference_json, metadata_json)
    if has_ids != (given is not UNSET):
        which = "has no id, but the first has one" if has_ids else "has an id, but the first has none"
        raise DatasetError(f"the example {which}. Give an id to every example or to none")
    if has_ids:
        name = _id(given)
    else:
        # Identical rows are interchangeable, so numbering them survives reordering too.
        name = content[:12]
        copies[name] = copy = copies.get(name, 0) + 1
        name = name if copy == 1 else f"{name}-{copy}"
    text = f'{{"id":{canonical(name)},"input":{input_json}{tail}}}'
    case = content_hash(input_json, reference_json) if metadata else content
    if not text.isascii() and well_formed(text) != text:  # Runs are paired by what is stored, and UTF-8 has no halves.
        case = case_hash_of(Example(name, plain(value), reference if reference is UNSET else plain(reference)))
    return Entry(Example(name, value, reference, metadata), content, content_hash(input_json), case, text)


def _id(given: Any) -> str:
    if type(given) is not str:
        if given is None or isinstance(given, bool | dict | list):
            raise DatasetError(f"the id must be text or a number, not {given!r:.60}")
        given = canonical(given) if isinstance(given, float) else str(given)
    name: str = given.strip()
    if not 0 < len(name) <= _LONGEST_ID:
        raise DatasetError(f"the id must have 1 to {_LONGEST_ID:,} characters")
    return name if name.isascii() else well_formed(name)
