"""The filter on Langfuse traces: comparisons joined by AND. What it cannot read is refused, never ignored."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from vf_eval_pipeline.core.selection import value_name
from vf_eval_pipeline.platforms.pulled import PullError

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[=!<>]+|[^\s=!<>"'()]+|\S)""")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FIELDS = ("id", "session_id", "user_id", "input", "output")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_GRAMMAR = (
    f"Write FIELD OP VALUE, joined by AND. Fields: {', '.join(_FIELDS)}, metadata.KEY. "
    f"Operators: {' '.join(_OPERATORS)}."
)


class Clause(NamedTuple):
    field: str
    operator: str
    value: str
    quoted: bool

    def holds(self, trace: Mapping[str, Any]) -> bool:
        """Numbers compare as numbers, unless the value is quoted. A missing field is only ever unequal."""
        metadata, key = trace.get("metadata"), self.field.removeprefix("metadata.")
        found = trace.get(key) if key == self.field else metadata.get(key) if isinstance(metadata, dict) else None
        if found is None:
            return self.operator == "!="
        text, compare = value_name(found), _OPERATORS[self.operator]
        if self.quoted or not _NUMBER.fullmatch(self.value):
            return compare(text, self.value)
        if not _NUMBER.fullmatch(text):
            return self.operator == "!="
        whole = text.isdigit() and self.value.isdigit() and len(text + self.value) < 4000
        return compare(int(text), int(self.value)) if whole else compare(float(text), float(self.value))


def _refused(token: str) -> PullError:
    found = f'cannot interpret "{token}"' if token else "ends too early"
    return PullError(f"The filter {found}. {_GRAMMAR}")


def clauses(text: str) -> Iterator[Clause]:
    tokens = iter(_TOKEN.findall(text.strip()))
    while True:
        field, sign, value, joint = (next(tokens, "") for _ in range(4))
        if field.startswith("scores."):
            raise PullError(f'The filter cannot use "{field}": a Langfuse trace listing has score ids, not values.')
        if field not in _FIELDS and not re.fullmatch(r"metadata\..+", field):
            raise _refused(field)
        if sign not in _OPERATORS:
            raise _refused(sign)
        quoted = len(value) > 1 and value[0] in "\"'"
        if not quoted and (not value or value[0] in "=!<>\"'()" or value.upper() in ("AND", "OR")):
            raise _refused(value)
        yield Clause(field, sign, value[1:-1] if quoted else value, quoted)
        if not joint:
            return
        if joint.upper() != "AND":
            raise _refused(joint)
