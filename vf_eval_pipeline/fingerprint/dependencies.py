"""The list of what a target or a judge used, and what has changed since such a list was stored."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args
from weakref import WeakKeyDictionary

from vf_eval_pipeline.core.run import Dependencies
from vf_eval_pipeline.fingerprint import format_1, places
from vf_eval_pipeline.fingerprint.fleeting import Fleeting
from vf_eval_pipeline.fingerprint.reach import Reach, attributes
from vf_eval_pipeline.fingerprint.watching import Kind, Read, Watch, unwatched

Entry = tuple[str, str]  # A kind and a name.

_WRITTEN = "written"
_READS = get_args(Kind)
AT_LOAD = "loaded "
_SEALED = ("loading", "sealed")
_STEADY = "steady value"  # The digest of a value without the times and random ids that loading made.

# By a value's name and its digest after some calls: the digest that it had before them, and the steady one.
_before_calls: dict[tuple[str, str], tuple[str, str]] = {}
# For each loading of a project, the first digest of each value. A later one is the doing of the user's program.
_as_loaded: WeakKeyDictionary[Watch, dict[str, str]] = WeakKeyDictionary()


@dataclass
class Origin:
    """What is known of how a project's code came into this process."""

    root: Path
    loading: Watch  # What was read while its files loaded.
    eval_files: set[str]  # What these read as they load may be for a dataset or a metric.
    untouched: bool  # No program has had the chance to change a value since.
    listed: list[Path] = field(default_factory=list)  # The files of the setting `code`.


class Tracker:
    """Follows one target or judge through a launch. Its `watch` must be current during each call."""

    def __init__(self, origin: Origin, subjects: dict[str, Any]) -> None:
        self._origin, self._subjects = origin, subjects
        self.edition = os.urandom(4).hex()  # Stays with the stored list for as long as nothing in it changes.
        self.entries: Dependencies = {("code", "the version of Python"): "{}.{}".format(*sys.version_info)}
        self._unsaved: list[Entry] = list(self.entries)
        self._reached: list[tuple[dict[str, Any], dict[str, tuple[str, str]]]] = []
        reach = self._reach(subjects)
        self.watch = Watch(set(reach.functions))
        self._note_loading(reach)

    @classmethod
    def of_target(cls, origin: Origin, target: object) -> "Tracker":
        held = attributes(target) if target else ()
        return cls(origin, {f"the target's {name.strip('_')}": value for name, value in held})

    def _reach(self, subjects: dict[str, Any]) -> Reach:
        origin = self._origin
        with unwatched():
            reach = Reach(origin.root, subjects, Fleeting(origin.loading.created).removed_from)
        before = {name: _before_calls.get((name, d), (d, reach.steady[name])) for name, d in reach.values.items()}
        self._reached.append((subjects, before))
        first, values, steady = _as_loaded.setdefault(origin.loading, {}), {}, {}
        for name, (digest, steady_digest) in before.items():
            values[name] = digest
            if (first.setdefault(name, digest) == digest or origin.untouched) and steady_digest != digest:
                steady[name] = steady_digest
        for kind, found in (("code", reach.code), ("value", values), (_STEADY, steady)):
            for name, digest in found.items():
                if (kind, name) not in self.entries:
                    self.add(kind, name, digest)
        return reach

    def _note_loading(self, reach: Reach) -> None:
        origin, loading = self._origin, self._origin.loading
        modules = reach.files - origin.eval_files
        for read, state in list(loading.reads.items()):
            counts = read.kind != "module" and not modules.isdisjoint(loading.readers.get(read, ()))
            self.add(read.kind if counts else AT_LOAD + read.kind, self._name(read), state)
            if counts and read in loading.updatable:
                self.watch.note(read, state)
                self.watch.updatable.add(read)
        for file in origin.listed:
            self.add("file", places.shown(origin.root, str(file)), places.file_state(str(file)))
        loaded = all(Read("module", file) in loading.reads or Path(file).is_dir() for file in reach.files)
        if loaded and not loading.went_outside:
            self.add(*_SEALED, "")

    def add(self, kind: str, name: str, digest: str = "") -> None:
        if self.entries.get((kind, name)) != digest:
            self.entries[kind, name] = digest
            self._unsaved.append((kind, name))

    def follow(self, kind: str, name: str, subject: Any) -> None:
        """Adds something that a call found by its name, such as a tool."""
        self.add(kind, name)
        reach = self._reach({f"the {kind} {name}": subject})
        self.watch.functions |= reach.functions
        self._note_loading(reach)

    def copy(self, stored: Dependencies) -> None:
        """Takes a stored list for its own, for a run that only holds those calls."""
        self.entries, self._unsaved = dict(stored), list(stored)

    def names(self, kind: str, entries: Dependencies | None = None) -> list[str]:
        return [name for of_kind, name in (self.entries if entries is None else entries) if of_kind == kind]

    @property
    def has_news(self) -> bool:
        if self.watch.updatable:
            self.watch.notice_updates()
        return bool(self._unsaved or self.watch.news or self.watch.edited)

    def news(self) -> Iterator[tuple[str, str, str]]:
        """(kind, name, digest) of each entry that has not been handed out yet."""
        watch = self.watch
        while watch.news:
            read = watch.news.pop()
            if read not in watch.written:
                self.add(read.kind, self._name(read), watch.reads.get(read, places.ABSENT))
            elif (read.kind, self._name(read)) in self.entries or read.kind not in ("file", "path"):
                self.add(read.kind, self._name(read), _WRITTEN)
        while self._unsaved:
            entry = self._unsaved.pop()
            yield *entry, self.entries[entry]

    def edited(self) -> list[str]:
        """What someone changed while the calls were reading it."""
        return [_phrase(read.kind, self._name(read)) for read in self.watch.edited[:1]]

    def settle(self) -> None:
        """After the calls. What they changed themselves, such as a counter or a cache, is no new version."""
        for subjects, before in self._reached:
            with unwatched():
                after = Reach(self._origin.root, subjects).values
            _before_calls.update({(n, d): before[n] for n, d in after.items() if n in before and d != before[n][0]})

    def changes(self, stored: Dependencies) -> list[str]:
        """What differs from a stored list, by name. Empty if calls made now would be of the same version."""
        found = format_1.changed_files(self._origin.root, stored)
        found += [_phrase(*entry) for entry in self._changed(stored, _READS)]
        code, values = (
            [
                name
                for (of, name), digest in stored.items()
                if of == kind and self.entries.get((of, name), digest) != digest
            ]
            for kind in ("code", "value")
        )
        if values:
            causes = list(self._changed(stored, [AT_LOAD + kind for kind in _READS]))
            # The same files, loaded alike, give the same program. Only then can an id be taken for a random one.
            if not (causes or found or code) and _SEALED in stored and _SEALED in self.entries:
                values = [n for n in values if stored.get((_STEADY, n), "") != self.entries.get((_STEADY, n))]
            if values:
                found += [_phrase(kind, name) for kind, name in causes if not kind.endswith("module")] + values
        return list(dict.fromkeys([*code, *found]))

    def _changed(self, stored: Dependencies, kinds: Iterable[str]) -> Iterator[Entry]:
        wanted = set(kinds)
        for (kind, name), digest in stored.items():
            if kind in wanted and digest != _WRITTEN and self._read(kind, name).state() != digest:
                yield kind, name

    def inherit(self, stored: Dependencies) -> None:
        """Takes on what earlier calls read, since their outputs now are this run's."""
        for (kind, name), digest in stored.items():
            if kind in _READS:
                read = self._read(kind, name)
                if digest == _WRITTEN:
                    self.watch.wrote(read)
                self.add(kind, name, digest if digest == _WRITTEN else read.state())
            elif kind == "given":
                self.add(kind, name)

    def _name(self, read: Read) -> str:
        return read.name if read.kind == "variable" else places.shown(self._origin.root, read.name)

    def _read(self, kind: str, name: str) -> Read:
        plain = cast(Kind, kind.removeprefix(AT_LOAD))
        return Read(plain, name if plain == "variable" else str(self._origin.root / name))


def _phrase(kind: str, name: str) -> str:
    return f"the variable {name}" if kind.endswith("variable") else f"{name}/" if kind.endswith("folder") else name


def version_of(entries: Dependencies) -> dict[Entry, str]:
    """The entries that decide outputs."""
    return {entry: d for entry, d in entries.items() if entry[0] in ("code", "value", *_READS) and d != _WRITTEN}


def files_of(entries: Dependencies, root: Path) -> list[Path]:
    """The files and modules that were read, and not written."""
    read = (entry for entry, digest in entries.items() if digest not in (_WRITTEN, places.ABSENT))
    return [root / name for kind, name in read if kind.removeprefix(AT_LOAD) in ("file", "module", "path")]


def missing_of(entries: Dependencies, root: Path) -> list[Path]:
    """The files and folders that were looked for, and neither found nor written."""
    missing = (entry for entry, digest in entries.items() if digest == places.ABSENT)
    return [root / name for kind, name in missing if kind in ("file", "path", "folder")]


def digest_of(entries: Dependencies, *, own_code_only: bool = False) -> str:
    kept = [
        item for item in version_of(entries).items() if not (own_code_only and item[0][1].startswith("the version of "))
    ]
    return places.digest(repr(sorted(kept)))


def differences(old: Dependencies, new: Dependencies) -> list[str]:
    """What two stored lists both have, and disagree on."""
    then, now = version_of(old), version_of(new)
    changed = [entry for entry, digest in now.items() if then.get(entry, digest) != digest]
    named = [entry for entry in changed if not entry[1].startswith("the target's")] or changed
    return [_phrase(*entry) for entry in sorted(named)]
