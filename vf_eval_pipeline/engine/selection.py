"""Which examples a run covers: those that are selected, and that may run against its service."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from vf_eval_pipeline.core.errors import UsageError, some_of, suggest
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.selection import value_name
from vf_eval_pipeline.store.examples import Examples
from vf_eval_pipeline.store.sets import ExampleSet

_ADVICE = "A write case needs AG_UI_EVAL_WRITE=1, and an experimental one also AG_UI_EVAL_EXPERIMENTAL=1."
_NO = ("", "false", "no", "0", "null")  # Any other spelling counts as a mark, to be safe.


def select(examples: Examples, run: Run) -> ExampleSet:
    selection = run.selection
    if selection.examples:
        known = set(examples.ids())
        if unknown := [name for name in selection.examples if name not in known]:
            hint = suggest(unknown[0], known) if len(known) <= 10_000 else ""
            raise UsageError(f"The dataset has no example {some_of(unknown)}. {hint}".strip())
    filtered = selection.examples or selection.where
    wanted = ExampleSet(map(selection.predicate(), examples)) if filtered else ExampleSet.all(run.dataset.examples)
    if (permitted := _allowed(run, examples)) is not None:
        wanted &= permitted
    if not wanted:
        keys = some_of(sorted(next(iter(examples)).metadata)) or "none"
        raise UsageError(f"No example is selected by: {selection}. The first example's metadata keys: {keys}.")
    return wanted.first(selection.limit) if selection.limit else wanted


def may_write(run: Run, examples: Iterable[Example]) -> list[str]:
    """The examples that may change something in a live service, so that none is called more often than was asked."""
    shared = _marks(run.metadata, run.tags)
    return [e.id for e in examples if shared or _marks(e.metadata, e.metadata.get("tags"))] if run.live else []


def _marks(metadata: Mapping[str, Any], tags: Any) -> set[str]:
    listed = {str(tag).strip().lower() for tag in (tags if isinstance(tags, list) else str(tags).split(","))}
    flagged = {key.strip().lower() for key, value in metadata.items() if value_name(value).strip().lower() not in _NO}
    return (listed | flagged) & {"write", "experimental"}


def _allowed(run: Run, examples: Iterable[Example]) -> ExampleSet | None:
    """An example that changes something in a live service needs an opt-in. None where all may run."""
    settings, named = run.fingerprint.settings, run.selection.examples
    if run.live and (twice := [name for name, n in Counter(named).items() if n > 1]):
        raise UsageError(f"These cases are selected twice: {some_of(twice)}.")
    if "barred" not in settings:
        return None
    barring = {"write", "experimental"} if settings["barred"] == "write" else {"experimental"}
    shared, mask, refused = _marks(run.metadata, run.tags), bytearray(), []
    for example in examples:
        mask.append(not barring & (shared | _marks(example.metadata, example.metadata.get("tags"))))
        if not mask[-1] and example.id in named:
            refused.append(example.id)
    if refused or 1 not in mask:
        raise UsageError(f"{f'{some_of(refused)} may not run' if refused else 'No case may run'}. {_ADVICE}")
    return ExampleSet(bytes(mask))
