"""Which item of an edited list continues which item of the old one, so that each keeps its comments."""

from collections import Counter, defaultdict, deque

from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.studio.editing.shapes import Group, Origins, Shape, meaning

_ID = '"id": '


def origins_of(old: Group, new: Group) -> Origins:
    """The form knows them. For other clients they are told from the items: equal ones, then similar ones."""
    before, after = [item for _, item in old.items], [item for _, item in new.items]
    if new.origins is not None:
        named = [origin for origin in new.origins if origin is not None]
        if len(new.origins) != len(after) or len(set(named) & set(range(len(before)))) != len(named):
            raise UsageError("origins: give each item null or its former place, from 0, and use no place twice.")
        return new.origins
    # An item that is the same in the same place stays, though another may equal it too.
    still = {place for place, pair in enumerate(zip(before, after, strict=False)) if len(set(map(meaning, pair))) == 1}
    origins = [place if place in still else None for place in range(len(after))]

    def unmatched() -> tuple[dict[int, Shape], dict[int, Shape]]:
        taken = set(origins)
        return (
            {place: item for place, item in enumerate(before) if place not in taken},
            {place: item for place, item in enumerate(after) if origins[place] is None},
        )

    gone, added = unmatched()
    equal = defaultdict[str, deque[int]](deque)
    for origin, item in gone.items():
        equal[meaning(item)].append(origin)
    for place, item in added.items():
        origins[place] = queue.popleft() if (queue := equal[meaning(item)]) else None
    for prefix in (_ID, ""):
        for place, origin in _similar(*unmatched(), prefix).items():
            origins[place] = origin
    gone, added = unmatched()
    if len(gone) == len(added):
        for origin, place in zip(gone, added, strict=True):
            if not (_has_identity(gone[origin]) and _has_identity(added[place])):
                origins[place] = origin
    return origins


def _similar(gone: dict[int, Shape], added: dict[int, Shape], prefix: str) -> dict[int, int]:
    """Pairs the items that have the most in common, counting only traits that one old item alone has."""
    owners = defaultdict[str, list[int]](list)
    for origin, item in gone.items():
        for trait in _traits(item):
            owners[trait].append(origin)
    shared = Counter(
        (place, owners[trait][0])
        for place, item in added.items()
        for trait in _traits(item)
        if trait.startswith(prefix) and len(owners[trait]) == 1
    )
    pairs: dict[int, int] = {}
    taken = set()
    for (place, origin), _ in shared.most_common():
        if place not in pairs and origin not in taken:
            pairs[place] = origin
            taken.add(origin)
    return pairs


def _traits(item: Shape) -> list[str]:
    """An example's fields, or a metric's name and options."""
    if isinstance(item, str):
        return []
    if metric := item.receiver:
        return [metric.opener, *(metric.opener + trait for trait in _traits(metric))]
    return [label + meaning(value) for label, value in item.items]


def _has_identity(item: Shape) -> bool:
    """A metric with another name, or an example with another id and nothing in common, is another item."""
    return isinstance(item, Group) and (item.receiver is not None or _ID in dict(item.items))
