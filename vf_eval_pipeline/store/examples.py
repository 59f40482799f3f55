"""Dataset versions. Each is stored once, and a run reads its examples from there, not from the file."""

import zlib
from collections.abc import Iterable, Iterator
from hashlib import sha256
from tempfile import SpooledTemporaryFile

from msgspec import UNSET

from vf_eval_pipeline.core.canonical import canonical, utf8
from vf_eval_pipeline.core.dataset import Entry
from vf_eval_pipeline.core.errors import StoreError
from vf_eval_pipeline.core.jsonio import decode, encode, encode_lines
from vf_eval_pipeline.core.names import safe_name
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.run import DatasetInfo
from vf_eval_pipeline.store.files import Files
from vf_eval_pipeline.store.reading import Values, in_order, note_of, scan
from vf_eval_pipeline.store.sets import ExampleSet
from vf_eval_pipeline.store.tables import EXAMPLES, ExampleRow
from vf_eval_pipeline.store.writing import GROUP_BYTES, row_stream


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch, size = [], 0
    for entry in entries:
        batch.append(entry)
        size += len(entry.canonical)
        if size >= GROUP_BYTES // 16:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _row(position: int, entry: Entry) -> ExampleRow:
    example = entry.example
    reference = None if example.reference is UNSET else encode(example.reference).decode()
    value, metadata = encode(example.input).decode(), encode(example.metadata).decode()
    return ExampleRow(
        position, example.id, entry.content_hash, entry.input_hash, entry.case_hash, value, reference, metadata
    )


def save_examples(files: Files, eval_id: str, kind: str, path: str | None, entries: Iterable[Entry]) -> DatasetInfo:
    """Hashes the dataset, and stores this version unless it is there."""
    digest, total, spelling = sha256(b'{"examples":['), 0, 0
    sizes = []
    with (
        files.translating("store the dataset"),
        SpooledTemporaryFile(GROUP_BYTES, dir=str(files.draft().parent)) as spool,
    ):
        for batch in _batches(entries):
            digest.update(utf8(("," if total else "") + ",".join([entry.canonical for entry in batch])))
            lines = encode_lines(list(map(_row, range(total, total + len(batch)), batch)))
            sizes.append(spool.write(lines))
            spelling = zlib.crc32(lines, spelling)
            total += len(batch)
        digest.update(utf8(f'],"kind":{canonical(kind)}}}'))
        info = DatasetInfo(kind, total, f"sha256:{digest.hexdigest()}", path)
        version = Examples(files, eval_id, info)
        # The hash ignores the order of keys, but a target may not: it gets them as the file has them now.
        if version.note() != str(spelling):
            spool.seek(0)
            shared = {"eval_id": eval_id, "dataset_hash": info.hash}
            with row_stream(files, version.path, EXAMPLES, shared, str(spelling)) as stream:
                for size in sizes:
                    stream.add_lines(spool.read(size))
    return info


def example_of(row: ExampleRow) -> Example:
    """A fresh copy, so that a target that changes its input harms no other call."""
    reference = UNSET if row.reference is None else decode(row.reference)
    return Example(row.example_id, decode(row.input), reference, decode(row.metadata))


class Examples:
    """One stored version."""

    def __init__(self, files: Files, eval_id: str, info: DatasetInfo) -> None:
        self._files = files
        self.path = f"examples/{safe_name(eval_id)}/{str(info.hash).removeprefix('sha256:')}.parquet"

    def note(self) -> str | None:
        try:
            return note_of(self._files.parquet(self.path))
        except StoreError:  # Absent or damaged, so it is written anew.
            return None

    def rows(self, wanted: ExampleSet | None = None) -> Iterator[ExampleRow]:
        return in_order(self._files, [self.path], ExampleRow, wanted)

    def ids(self, among: ExampleSet | None = None) -> list[str]:
        names = (name for (name,) in self.column("example_id"))
        return list(names if among is None else among.pick(names))

    def column(self, *names: str) -> Iterator[Values]:
        return scan(self._files, [self.path], list(names))

    def __iter__(self) -> Iterator[Example]:
        return map(example_of, self.rows())
