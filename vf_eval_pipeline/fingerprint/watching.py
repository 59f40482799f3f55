"""Sees which files and variables the user's code reads, through Python's audit events, `os.environ` and `os.stat`."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from pathlib import Path
from stat import S_ISREG
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from vf_eval_pipeline.core.secrets import is_secret_name, remember
from vf_eval_pipeline.fingerprint import places
from vf_eval_pipeline.fingerprint.reach import code_digest

Kind = Literal["file", "folder", "module", "variable", "path"]  # Of a path it only asked whether it exists.

# Variables that describe the machine. They count only where the user's own code reads them.
_AMBIENT = re.compile(
    r"(?i)proxy|cert|ssl|path$|_dir$|home$|^(user|logname|lang|lc_|tz|term|color|no_color|force_color|columns|lines|tmp"
    r"|temp$|pwd|shell|ci$|xdg_|otel_|python|pytest|dagster|netrc|jupyter|debug)|_log|tracing|telemetry"
)
_LOADERS = ("importlib._", "_frozen_importlib", "linecache", "vf_eval_pipeline.project", "vf_eval_pipeline.store")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_GO_BETWEENS = ("os", "collections.abc", "genericpath", "pathlib", "pathlib._local", "pathlib._abc")
_LOOKING_FOR = {"exists", "isfile", "isdir", "is_file", "is_dir"}
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")


class Read(NamedTuple):
    kind: Kind
    name: str  # A whole path, or a variable's name.

    def state(self) -> str:
        """Its digest as it is now."""
        with unwatched():
            if self.kind == "module":
                return _module_state(self.name, places.file_state(self.name))
            states = {"variable": places.variable_state, "folder": places.folder_state, "path": places.path_state}
            return states.get(self.kind, places.file_state)(self.name)


@lru_cache(maxsize=4096)
def _module_state(path: str, file_state: str) -> str:
    with suppress(OSError, SyntaxError, ValueError):
        return code_digest(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True))
    return file_state


class Watch:
    """Collects what is read while it is `current`, and by its `functions` on threads that they start."""

    def __init__(self, functions: set[CodeType] | None = None) -> None:
        _install()
        self.functions = functions or set()
        self.reads: dict[Read, str] = {}
        self.readers: dict[Read, set[str]] = {}  # The files whose code made each read.
        self.written: set[Read] = set()
        self.updatable: set[Read] = set()  # Opened to read and write. It counts as read until it changes.
        self.news: list[Read] = []  # Read or written for the first time, for the owner to store.
        self.edited: list[Read] = []  # Read again, after someone else changed it.
        self.went_outside = False  # It started a program or opened a connection, whose doings are not seen.
        self.created = self._began = time.time()
        self._spawned = False
        self._thread = threading.get_ident()
        _watches.add(self)
        for function in self.functions:  # It may have kept what it read for an earlier run.
            for read, state in _reads_of(function).items():
                self.note(read, state)

    def note(self, read: Read, state: str) -> None:
        if read not in self.written and self.reads.get(read) != state:
            self.reads[read] = state
            self.news.append(read)

    def saw(self, read: Read, reader: CodeType | None) -> None:
        if read in self.written:
            return
        state, files = read.state(), self.readers.get(read)
        if files is None:
            if read.kind in ("file", "path") and self._is_recent(read.name):
                self.wrote(read)  # By a library's native code, or by a program that it started.
                return
            files = self.readers[read] = set()
        elif self.reads.get(read, state) != state:
            if self._spawned or read.kind in ("folder", "path") or read in self.updatable:
                self.wrote(read)
            else:
                self.edited.append(read)
            return
        self.note(read, state)
        if reader is not None:
            files.add(reader.co_filename)
            _reads_of(reader)[read] = state

    def wrote(self, read: Read) -> None:
        if read not in self.written:
            self.written.add(read)
            self.reads.pop(read, None)
            self.news.append(read)
            if read.kind == "file":
                self.wrote(Read("path", read.name))

    def notice_updates(self) -> None:
        for read in self.updatable - self.written:
            if self.reads.get(read) != read.state():
                self.wrote(read)

    def begin(self) -> None:
        """Files that appear from now on are taken for the watched code's own."""
        self._began = time.time()

    def _is_recent(self, path: str) -> bool:
        with suppress(OSError):
            facts = Path(path).stat()
            return S_ISREG(facts.st_mode) and self._began < facts.st_mtime <= time.time()
        return False


current: ContextVar[Watch | None] = ContextVar("vf_eval_watch", default=None)
_watches: WeakSet[Watch] = WeakSet()
_read_by: WeakKeyDictionary[CodeType, dict[str, dict[Read, str]]] = WeakKeyDictionary()
_own = threading.local()


def _reads_of(function: CodeType) -> dict[Read, str]:
    """What it has read in this process. The same code in two files compares equal, so the file tells them apart."""
    return _read_by.setdefault(function, {}).setdefault(function.co_filename, {})


@contextmanager
def watched(watch: Watch) -> Iterator[None]:
    outer = current.set(watch)
    try:
        yield
    finally:
        current.reset(outer)


@contextmanager
def unwatched() -> Iterator[None]:
    before, _own.busy = getattr(_own, "busy", False), True
    try:
        yield
    finally:
        _own.busy = before


def _report(read: Read, *, written: bool = False, updatable: bool = False) -> None:
    """Tells the current watch, and those that share the function, since it may keep what it read for them."""
    watch, stack = current.get(), list(_users_code(sys._getframe(1)))
    if watch is None:
        here = threading.get_ident()
        watches = [w for w in list(_watches) if w._thread != here and not w.functions.isdisjoint(stack)]
    else:
        watches = [watch, *(w for w in list(_watches) if w is not watch and stack and stack[0] in w.functions)]
    for each in watches:
        if not written:
            if updatable:
                each.updatable.add(read)
            each.saw(read, stack[0] if stack else None)
            continue
        each.wrote(read)
        if read.kind == "file":
            each.wrote(Read("folder", os.path.dirname(read.name)))  # noqa: PTH120
    if written:
        for function in stack:
            _reads_of(function).pop(read, None)
            _reads_of(function).pop(Read("path", read.name), None)


def _users_code(frame: FrameType | None) -> Iterator[CodeType]:
    while frame is not None:
        if places.is_users(frame.f_code.co_filename):
            yield frame.f_code
        frame = frame.f_back


def _is_importing(frame: FrameType | None) -> bool:
    """Whether the nearest cause is the loading of code or a traceback, and not the user's own code."""
    while frame is not None and not places.is_users(frame.f_code.co_filename):
        if str(frame.f_globals.get("__name__")).startswith(_LOADERS):
            return True
        frame = frame.f_back
    return False


def _asker(frame: FrameType) -> FrameType:
    """The code that asked, from behind the standard library's wrappers."""
    while frame.f_back is not None and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return frame


def _path(kind: Kind, given: Any, **how: bool) -> None:
    if isinstance(given, str | bytes | os.PathLike):
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100 - a link is followed when its target is read.
        if places.is_users(path) and not _is_importing(sys._getframe(2)):
            _report(Read(kind, path), **how)


def _started(_program: Any, arguments: Any, folder: Any = None, *_: Any) -> None:
    """What a program reads cannot be seen, but a script among its arguments is known to count."""
    if (watch := current.get()) and not _is_importing(sys._getframe(1)):
        words = [arguments] if isinstance(arguments, str | bytes | os.PathLike) else list(arguments)
        for word in " ".join(map(os.fsdecode, words)).split()[:100]:
            path = os.path.join(folder or "", word)  # noqa: PTH118
            if os.path.isfile(path) and not os.path.basename(path).startswith("python"):  # noqa: PTH113, PTH119
                _path("file", path)
        watch.went_outside = watch._spawned = True


def _executed(code: Any) -> None:
    """A module that a call imports by a computed name."""
    file = code.co_filename if isinstance(code, CodeType) and code.co_name == "<module>" else ""
    if Path(file).is_absolute() and places.is_users(file):
        _report(Read("module", file))


def _connected(*_: Any) -> None:
    if (watch := current.get()) and not _is_importing(sys._getframe(1)):
        watch.went_outside = True


def _opened_database(path: Any) -> None:
    _connected()
    _path("path", path, written=True)  # SQLite makes the file if there is none.


def _looked_for(path: Any, frame: FrameType) -> None:
    """A library's check counts if it finds nothing. What it does find, it opens."""
    if isinstance(path, str | bytes | os.PathLike):
        file = _asker(frame).f_code.co_filename
        by_library = "site-packages" in file or not file.startswith(places.STANDARD_LIBRARY)
        if places.is_users(file) or (
            by_library and not file.startswith(places.OURS) and places.path_state(os.fsdecode(path)) == places.ABSENT
        ):
            _path("path", path)


def _scanned_by(frame: FrameType) -> None:
    """Of all the variables that the user's function goes through, those count whose name or prefix it mentions."""
    if places.is_users(frame.f_code.co_filename):
        code = frame.f_code
        for word in (*code.co_consts, *map(frame.f_globals.get, code.co_names), *frame.f_locals.values()):
            for name in word if word is not None and type(word) in (tuple, frozenset) else (word,):
                if type(name) is str and _VARIABLE_NAME.fullmatch(name) and not is_secret_name(name):
                    _report(Read("variable", name + "*" * name.endswith("_")))


_EVENTS: dict[str, Any] = {
    "open": lambda path, _, flags: _path(
        "file", path, written=bool(flags & _WRITING), updatable=bool(flags & os.O_RDWR)
    ),
    "os.mkdir": lambda path, *_: _path("path", path, written=True),
    "os.listdir": lambda path: _path("folder", path),
    "os.scandir": lambda path: _path("folder", path),
    "os.rename": lambda _, path, *__: _path("file", path, written=True),
    "os.remove": lambda path, _: _path("file", path, written=True),
    "os.putenv": lambda name, _: _report(Read("variable", os.fsdecode(name)), written=True),
    "os.system": lambda command: _started(None, command),
    "subprocess.Popen": _started,
    "socket.connect": _connected,
    "sqlite3.connect": _opened_database,
    "exec": _executed,
    "vf_eval.looked_for": _looked_for,  # Python has no event for these two.
    "vf_eval.scanned": _scanned_by,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and event in _EVENTS and not getattr(_own, "busy", False):
        with unwatched(), suppress(Exception):  # Looking on must never fail the user's code.
            _EVENTS[event](*arguments)


class _Environ(os._Environ):  # type: ignore[type-arg]
    """`os.environ`, telling of each variable that is asked for by name, and of each scan."""

    _scanned: dict[int, str] = {}  # noqa: RUF012 - each scan makes new strings, which are known by their identity.

    def __iter__(self) -> Iterator[str]:
        _audit("vf_eval.scanned", (_asker(sys._getframe(1)),))
        names = list(super().__iter__())
        _Environ._scanned = {id(name): name for name in names}
        return iter(names)

    def __getitem__(self, name: str) -> str:
        if _watches and id(name) not in self._scanned and not getattr(_own, "busy", False) and isinstance(name, str):
            frame = _asker(sys._getframe(1))
            file = frame.f_code.co_filename
            by_library = not (file.startswith(places.STANDARD_LIBRARY) or _AMBIENT.search(name) or _is_importing(frame))
            if (places.is_users(file) or by_library) and not is_secret_name(name):
                with unwatched():
                    _report(Read("variable", name))
        value: str = super().__getitem__(name)
        return value

    def __setitem__(self, name: str, value: str) -> None:
        super().__setitem__(name, value)
        if is_secret_name(name):  # A target may fetch its key while it runs, and repeat it in the same call.
            remember(value)


def _watch_stat() -> None:
    """Every check for existence, in `os.path` or `pathlib`, ends in `os.stat`."""
    plain = os.stat

    @wraps(plain, assigned=("__name__", "__qualname__", "__doc__"))
    def stat(path: Any, **options: Any) -> os.stat_result:
        frame = sys._getframe().f_back
        while frame is not None and frame.f_globals.get("__name__") in _GO_BETWEENS:
            if frame.f_code.co_name in _LOOKING_FOR:
                _audit("vf_eval.looked_for", (path, frame))
                break
            frame = frame.f_back
        return plain(path, **options)

    stat.__module__ = "os"
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if plain in abilities:
            abilities.add(stat)
    os.stat = stat


@cache
def _install() -> None:
    sys.addaudithook(_audit)
    _watch_stat()
    if type(os.environ) is os._Environ:
        os.environ.__class__ = _Environ
