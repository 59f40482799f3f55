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
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.run import DatasetInfo
from vf_eval_pipeline.store.files import Files, safe_name
from vf_eval_pipeline.store.reading import OrderedRows, Values, scan
from vf_eval_pipeline.store.tables import EXAMPLES, ExampleRow
from vf_eval_pipeline.store.writing import GROUP_BYTES, row_stream

_COLUMNS = ["example_id", "content_hash", "input", "reference", "metadata"]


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
    return ExampleRow(position, example.id, entry.content_hash, value, reference, metadata)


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


def example_of(values: Values) -> Example:
    """A fresh copy, so that a target that changes its input harms no other call."""
    _, name, _, value, reference, metadata = values
    return Example(name, decode(value), UNSET if reference is None else decode(reference), decode(metadata))


class Examples:
    """One stored version. A row is (position, id, content hash, input, reference, metadata)."""

    def __init__(self, files: Files, eval_id: str, info: DatasetInfo) -> None:
        self._files = files
        self.path = f"examples/{safe_name(eval_id)}/{str(info.hash).removeprefix('sha256:')}.parquet"

    def note(self) -> str | None:
        try:
            return str(self._files.parquet(self.path).metadata.metadata[b"vf_eval_note"].decode())
        except StoreError:  # Absent or damaged, so it is written anew.
            return None

    def ordered(self) -> OrderedRows:
        return OrderedRows(self._files, [self.path], _COLUMNS)

    def column(self, *names: str) -> Iterator[Values]:
        return scan(self._files, [self.path], list(names))

    def __iter__(self) -> Iterator[Example]:
        return map(example_of, self.column("position", *_COLUMNS))
