"""Results broken down by the value that each example has under a metadata key."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import UNSET

from vf_eval_pipeline.analysis.statistics import Shapes, rate_interval
from vf_eval_pipeline.core.errors import UsageError, suggest
from vf_eval_pipeline.core.limits import MAX_SLICES
from vf_eval_pipeline.core.outcomes import RecordSource
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.selection import field_of, value_name
from vf_eval_pipeline.core.summary import Slice

NONE = ("(none)",)


def groups_of(examples: Iterable[Example], key: str) -> dict[str, tuple[str, ...]]:
    """The slices of each example that has the key, by its id. A list puts it in several."""
    groups: dict[str, tuple[str, ...]] = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    values: set[str] = set()
    other_keys: set[str] = set()
    for example in examples:
        value = field_of(example, key)
        if value is UNSET:
            if len(other_keys) < 1000:
                other_keys.update(example.metadata)
            continue
        names = tuple(dict.fromkeys(map(value_name, value if isinstance(value, list) else [value]))) or NONE
        groups[example.id] = shared.setdefault(names, names)
        values.update(names)
        if len(values) > MAX_SLICES:
            raise UsageError(f'--by "{key}" has more than {MAX_SLICES:,} different values. Choose a coarser key.')
    if not groups:
        advice = suggest(key, other_keys) if other_keys else f'To keep a column, give the dataset metadata=["{key}"].'
        raise UsageError(f'--by "{key}": no example has that metadata key. {advice}')
    return groups


def slices_of(source: RecordSource, key: str) -> list[Slice]:
    """Lowest pass rate first."""
    groups = groups_of(source.examples, key)
    found: defaultdict[str, Shapes] = defaultdict(Counter)
    for outcome in source.outcomes():
        for value in groups.get(outcome.example_id, NONE):
            found[value][outcome.records, outcome.passed] += 1
    slices = []
    for value, shapes in found.items():
        records = sum(n * size for (size, _), n in shapes.items())
        passed = sum(n * passes for (_, passes), n in shapes.items())
        slices.append(Slice(value, shapes.total(), records, passed, passed / records, rate_interval(shapes)[0]))
    return sorted(slices, key=lambda row: (row.pass_rate, row.value))
