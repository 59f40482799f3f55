"""Load: read and check the whole dataset, hash it, and store this version."""

from pathlib import Path

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import UsageError, some_of, suggest
from vf_eval_pipeline.core.run import DatasetInfo, Run
from vf_eval_pipeline.stages.live_cases import allowed
from vf_eval_pipeline.store import Store
from vf_eval_pipeline.store.examples import Examples, save_examples


def load(definition: EvalDefinition, store: Store, base: Path) -> DatasetInfo:
    dataset = definition.dataset
    store.create()
    return save_examples(store.files, definition.eval_id, dataset.kind, dataset.path, dataset.entries(base))


def select(examples: Examples, run: Run) -> bytearray:
    """A byte for each example: 1 where it is selected."""
    selection, total = run.selection, run.dataset.examples
    if selection.examples:
        known = {name for (name,) in examples.column("example_id")}
        if unknown := [name for name in selection.examples if name not in known]:
            hint = suggest(unknown[0], known) if len(known) <= 10_000 else ""
            raise UsageError(f"The dataset has no example {some_of(unknown)}. {hint}".strip())
    if selection.examples or selection.where:
        wanted = bytearray(map(selection.predicate(), examples))
    else:
        wanted = bytearray(b"\1" * total)
    if (permitted := allowed(run, examples)) is not None:
        wanted = bytearray(map(min, wanted, permitted))
    if 1 not in wanted:
        keys = some_of(sorted(next(iter(examples)).metadata)) or "none"
        raise UsageError(f"No example is selected by: {selection}. The first example's metadata keys: {keys}.")
    if selection.limit:
        *head, tail = wanted.split(b"\1", selection.limit)
        wanted = bytearray(b"\1".join([*head, bytes(len(tail))]))
    return wanted
