"""What this process and a commit's worker tell each other, as one line of JSON each."""

from typing import Any

import msgspec

from vf_eval_pipeline.core.record import Example, Record


class Asked(msgspec.Struct, tag=True):
    number: int


class Load(Asked):
    eval_id: str
    file: str  # With the variable's name, it finds an eval that had another id then.
    variable: str | None
    model: str | None
    max_output_tokens: int | None


class Call(Asked):
    eval_id: str
    example: Example
    repetition: int


class Cancel(Asked):
    """Of the call with this number."""


class Answer(msgspec.Struct):
    number: int
    used: list[tuple[str, str, str]] = []  # What the agent has newly been seen to depend on: kind, name and digest.
    problem: str | None = None  # Why it cannot be loaded. A call may find that too, if it imports something.
    # For a Load. Without a label, the commit has no such eval.
    label: str | None = None
    model: str | None = None
    settings: dict[str, Any] = {}
    # For a Call.
    record: Record | None = None
    status: int | None = None  # Of the HTTP reply behind its error.
    unreachable: bool = False
    stops: bool = False  # Every further call would fail too.
