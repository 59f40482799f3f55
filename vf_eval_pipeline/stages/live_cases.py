"""Which examples may run against a live service. One that changes something there needs an opt-in."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from vf_eval_pipeline.core.errors import UsageError, some_of
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.run import Run
from vf_eval_pipeline.core.selection import value_name

_ADVICE = "A write case needs AG_UI_EVAL_WRITE=1, and an experimental one also AG_UI_EVAL_EXPERIMENTAL=1."
_NO = ("", "false", "no", "0", "null")  # Any other spelling counts as a mark, to be safe.


def _marks(metadata: Mapping[str, Any], tags: Any) -> set[str]:
    listed = {str(tag).strip().lower() for tag in (tags if isinstance(tags, list) else str(tags).split(","))}
    flagged = {key.strip().lower() for key, value in metadata.items() if value_name(value).strip().lower() not in _NO}
    return (listed | flagged) & {"write", "experimental"}


def allowed(run: Run, examples: Iterable[Example]) -> bytearray | None:
    """A byte for each example: 1 where it may run. None where all may."""
    settings, named = run.fingerprint.settings, run.selection.examples
    if "endpoint" in settings and (twice := [name for name, n in Counter(named).items() if n > 1]):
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
    return mask
