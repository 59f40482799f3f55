"""Follows a live object to all the code and values that it can reach.

It reads the objects in memory, not their files, so it describes the code that runs. A comment changes nothing, and
neither does a function that the object never names.
"""

import dataclasses
import dis
import gc
import logging
import pickle
import re
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, GenericAlias, MappingProxyType, MethodType, ModuleType, UnionType
from typing import Any
from uuid import UUID

import msgspec

from vf_eval_pipeline.core.secrets import is_secret_name, mask
from vf_eval_pipeline.fingerprint.places import digest, file_of, is_users, shown, variables

_LITERAL = (str, bytes, int, float, complex, type(None), Decimal, PurePath, date, timedelta, UUID)
# Objects of these packages hold the state of the process, and no setting.
_MACHINERY = {"asyncio", "concurrent", "threading", "queue", "socket", "ssl", "weakref", "os", "random", "tempfile"}
_MACHINERY |= {"socketserver", "http", "anyio", "httpcore", "aiohttp", "opentelemetry", "_pytest", "unittest"}
_MACHINERY |= {"httpcore2"}
_CHANNELS = {"queue", "_queue", "asyncio", "threading", "multiprocessing"}  # What threads are fed through.
_THREAD_STATE = (vars(threading.Thread()).keys() | {"_native_id"}) - {"_target", "_args", "_kwargs"}
_CACHED_FUNCTION = type(cache(len))
_ARRAYS = {"numpy", "pandas", "pyarrow", "polars"}
_CLASS_FACTS = ("__doc__", "__annotations__", "__pydantic_fields__")  # A model may be shown these.
_DEEPEST = 16
_MOST_LIBRARY_OBJECTS = 5000  # For one variable.
_LARGE = 1000


class Reach:
    """`code` and `values` map a name, such as "answer in agent.py", to a digest.

    `steady` has the digest of each value once `steadied` has rewritten its text.
    """

    def __init__(self, root: Path, subjects: dict[str, Any], steadied: Callable[[str], str] = str) -> None:
        self.code: dict[str, str] = {}
        self.values: dict[str, str] = {}
        self.steady: dict[str, str] = {}
        self.functions: set[CodeType] = set()
        self.files: set[str] = set()
        self._root = root
        self._names: Counter[str] = Counter()
        self._visited: dict[object, object] = {}  # It holds each object, so that no id is used again.
        self._within: dict[int, object] = {}
        self._library_objects = 0
        self._classes: dict[int, type] = {}
        self._channels: set[int] = set()
        self._lists_subclasses = False
        self._steadied = steadied
        self._waiting = deque((name, name, value) for name, value in subjects.items())
        self._walk()
        while self._find_subclasses() or self._find_workers():
            self._walk()

    def _walk(self) -> None:
        while self._waiting:
            name, variable, value = self._waiting.popleft()
            self._within, self._library_objects = {}, 0
            text = mask(self._member(variable, value, 0).replace(str(self._root), "."))
            name = self._unique(name)
            self.values[name], self.steady[name] = digest(text), digest(self._steadied(text))

    def _find_subclasses(self) -> bool:
        """Code that asks for `__subclasses__` uses classes that it never names."""
        for kind in list(self._classes.values()) if self._lists_subclasses else ():
            if kind.__module__ != "builtins" and self._is_new(kind, "__subclasses__"):
                found: list[type] = type.__subclasses__(kind)
                theirs = [each for each in found if file_of(each.__module__)]
                if theirs or file_of(kind.__module__):
                    self._waiting.append((f"the subclasses of {kind.__name__}", "", theirs))
        return bool(self._waiting)

    def _find_workers(self) -> bool:
        """A running thread that shares a queue with the code may do its work."""
        for thread in threading.enumerate() if self._channels else ():
            work = getattr(thread, "_target", None) or type(thread).run
            code = getattr(work.func if type(work) is partial else work, "__code__", None)
            if code and is_users(code.co_filename) and code not in self.functions and self._is_new(thread):
                subject = (f"the thread that runs {code.co_name}", "", [type(thread), dict(attributes(thread))])
                alone = Reach(self._root, {})
                alone._waiting.append(subject)
                alone._walk()
                if thread is not threading.current_thread() and alone._channels & self._channels:
                    self._waiting.append(subject)
        return bool(self._waiting)

    def _cached(self, held: list[Any], depth: int) -> str:
        """What a cache holds. Its code is not followed, so that the same is reached before a call fills it."""
        aside = Reach(self._root, {})
        aside._within = dict(self._within)
        return ",".join(sorted(aside._text(item, depth + 1) for item in held))

    def _unique(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name} ({self._names[name]})"

    def _is_new(self, owner: object, name: str = "") -> bool:
        new = (id(owner), name) not in self._visited
        self._visited[id(owner), name] = owner
        return new

    def _follow(self, owner: object, name: str, file: str, value: Any) -> None:
        if self._is_new(owner, name):
            self.files.add(file)
            self._waiting.append((f"{name} in {shown(self._root, file)}", name.rpartition(".")[2], value))

    def _member(self, name: object, value: Any, depth: int) -> str:
        can_be_one = value is None or type(value) is str or "Secret" in type(value).__name__
        if can_be_one and isinstance(name, str) and name.lower() != "key" and is_secret_name(name):
            return "a credential"
        return self._text(value, depth + 1)

    def _text(self, value: Any, depth: int) -> str:
        """A value as text that is the same in every process. `isinstance` would wake a lazy proxy, so it is avoided."""
        kind = type(value)
        if issubclass(kind, Enum):
            return f"{value.name} {self._text(value.value, depth)}"
        if issubclass(kind, _LITERAL):
            return repr(value)
        if kind in (GenericAlias, UnionType):
            return self._text([getattr(value, "__origin__", None), *value.__args__], depth + 1)
        if kind is re.Pattern:
            return f"{value.pattern!r} {value.flags}"
        if issubclass(kind, ModuleType):
            return self._module(value, None)
        if issubclass(kind, type):
            return self._class(value)
        if kind is FunctionType and is_users(value.__code__.co_filename):
            return self._function(value)
        if depth > _DEEPEST or id(value) in self._within:
            return "..."
        self._within[id(value)] = value
        try:
            return self._contents(value, depth)
        except Exception:  # An object may refuse to be looked at, or change meanwhile.
            return kind.__name__

    def _contents(self, value: Any, depth: int) -> str:
        kind = type(value)
        if kind is ContextVar:
            with suppress(LookupError):
                return self._member(value.name, value.get(), depth)
        if kind in (dict, list, tuple) and len(value) > _LARGE:
            with suppress(TypeError, ValueError, RecursionError):
                return f"large{digest(msgspec.json.encode(value))}"  # Bare, it would look like a random id.
        items: list[str] = []
        if issubclass(kind, dict | MappingProxyType):
            items = sorted(f"{self._text(k, depth + 1)}:{self._member(k, v, depth)}" for k, v in list(value.items()))
        elif issubclass(kind, set | frozenset):
            items = sorted(self._text(item, depth + 1) for item in list(value))
        elif issubclass(kind, list | tuple | deque):
            items = [self._text(item, depth + 1) for item in list(value)]
        package = kind.__module__.partition(".")[0]
        if package in _ARRAYS and file_of(package) is None:
            return f"array{digest(pickle.dumps(value))}"
        if package in _CHANNELS:
            self._channels.add(id(value))
        if of_library := package != "builtins" and file_of(kind.__module__) is None:
            self._library_objects += 1
            machinery = package in _MACHINERY or issubclass(kind, logging.Filterer | logging.LoggerAdapter)
            if machinery or self._library_objects > _MOST_LIBRARY_OBJECTS:
                return kind.__name__
        if kind is FunctionType:
            self._package(value.__module__)
        held = [(name, item) for name, item in attributes(value) if not (of_library and _is_fleeting(name, item))]
        items += [f"{name}={self._member(name, item, depth)}" for name, item in held]
        if cached := _cached_by(value):
            items.append(self._cached(cached, depth))
        return f"{self._class(kind)}({','.join(items)})"

    def _function(self, function: FunctionType) -> str:
        code, names = function.__code__, function.__globals__
        file = str(names.get("__file__") or names.get("__name__"))
        name = f"{code.co_qualname.replace('<locals>.', '')} in {shown(self._root, file)}"
        if not self._is_new(function):
            return name
        self.files.add(file)
        self.code[self._unique(name)] = code_digest(code)
        codes = list(_with_nested(code))
        self.functions.update(codes)
        mentioned = {word for part in codes for word in part.co_names}
        self._lists_subclasses |= "__subclasses__" in mentioned
        anything = not mentioned.isdisjoint(("getattr", "vars", "globals", "eval"))
        steps = [step for part in codes for step in dis.get_instructions(part)]
        used = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        variables: list[tuple[object, str, Any]] = [
            (names, word, names[word]) for word in (list(names) if "globals" in used else used) if word in names
        ]
        variables += [
            (cell, word, _held(cell)) for word, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        ]
        for owner, word, value in variables:
            if issubclass(type(value), ModuleType):
                self._module(value, None if anything else mentioned)
            elif not word.startswith("__"):
                self._follow(owner, word, file, value)
        for module in _imported(steps, names.get("__package__")):
            self._module(module, None if anything else mentioned)
        signature = [function.__defaults__, function.__kwdefaults__, function.__annotations__, vars(function)]
        if any(signature):
            self._follow(function, f"the signature of {code.co_name}", file, signature)
        return name

    def _module(self, module: ModuleType, mentioned: set[str] | None) -> str:
        """Of the user's module, follows the names that the code mentions, or else all."""
        if (file := file_of(module.__name__)) is None:
            self._package(module.__name__)
            return module.__name__
        names = vars(module)
        if self._is_new(module, " ".join(sorted(mentioned or ()))):
            for name in sorted(names.keys() if mentioned is None else names.keys() & mentioned):
                if issubclass(type(names[name]), ModuleType):
                    self._module(names[name], mentioned)
                elif not name.startswith("__"):
                    self._follow(names, name, file, names[name])
        return shown(self._root, file)

    def _class(self, kind: type) -> str:
        if id(kind) not in self._classes:
            self._classes[id(kind)] = kind
            self._waiting.extend((f"the variable {name}", "", variables(name)) for name in _settings_read_by(kind))
        for base in kind.__mro__:
            if (file := file_of(base.__module__)) is None:
                self._package(base.__module__)
            elif self._is_new(base):
                for name, member in list(vars(base).items()):
                    if type(member) is FunctionType or name in _CLASS_FACTS or not name.startswith("__"):
                        self._follow(base, f"{base.__name__}.{name}", file, member)
        return kind.__name__

    def _package(self, module_name: str | None) -> None:
        name = (module_name or "").partition(".")[0]
        if name not in sys.stdlib_module_names and name != "vf_eval_pipeline" and (version := _version(name)):
            self.code[f"the version of {name}"] = version


def attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """What an object holds, without what it has cached or is not compared by."""
    kind = type(value)
    if kind is FunctionType:  # A library's, which may be wrapped around the user's.
        yield "name", value.__qualname__
        yield from zip(value.__code__.co_freevars, map(_held, value.__closure__ or ()), strict=True)
    elif kind is MethodType:
        yield from (("function", value.__func__), ("self", value.__self__))
        return
    elif issubclass(kind, partial):
        yield from (("function", value.func), ("args", value.args), ("keywords", value.keywords))
    elif kind in (property, staticmethod, classmethod):
        yield "function", value.fget if kind is property else value.__func__
    ignored = {f.name for f in dataclasses.fields(kind) if not f.compare} if dataclasses.is_dataclass(kind) else ()
    ignored = _THREAD_STATE if issubclass(kind, threading.Thread) else ignored
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ()) if not name.startswith("__")]
    held = {name: getattr(value, name, None) for name in slots}
    with suppress(AttributeError):
        held.update(object.__getattribute__(value, "__dict__"))
    for name in sorted(held, key=str):
        if name not in ignored and name != "__module__" and type(getattr(kind, name, None)) is not cached_property:
            yield name, held[name]


def _is_fleeting(name: str, item: Any) -> bool:
    """In a library's object: a random id, or whether an HTTP client has been used."""
    return name == "id" or type(item).__name__ == "ClientState"


def _cached_by(value: Any) -> list[Any]:
    """What the user's cached function has kept, or the user's cached properties. A library caches its own state."""
    kind = type(value)
    if kind is _CACHED_FUNCTION:
        if not (file_of(value.__module__) and value.cache_info().currsize) or is_secret_name(value.__name__):
            return []
        return [item for item in gc.get_referents(value) if item is not vars(value) and item is not value.__wrapped__]
    return [
        {name: vars(value)[name]}
        for base in kind.__mro__
        if file_of(base.__module__)
        for name, member in vars(base).items()
        if type(member) is cached_property and name in vars(value)
    ]


def _settings_read_by(kind: Any) -> list[str]:
    """The variables that a class of pydantic-settings looks for. It copies the whole environment to do so."""
    if not any(base.__name__ == "BaseSettings" for base in kind.__mro__) or not hasattr(kind, "model_fields"):
        return []
    prefix, nesting = kind.model_config.get("env_prefix", ""), kind.model_config.get("env_nested_delimiter")
    names = set()
    for name, field in kind.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias or name])
        for word in (name, *(getattr(alias, "path", [alias])[0] for alias in aliases)):
            names |= {prefix + word, word} if field.validation_alias else {prefix + word}
    return sorted(name.upper() for name in (*names, *(f"{name}{nesting}*" for name in names if nesting)))


def code_digest(code: CodeType) -> str:
    """Of the compiled code, without its file and line numbers."""

    def constant(value: Any) -> str:
        if isinstance(value, CodeType):
            return code_digest(value)
        return repr(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)

    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount)
    return digest(repr((code.co_code, code.co_exceptiontable, names, [constant(value) for value in code.co_consts])))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _held(cell: Any) -> Any:
    with suppress(ValueError):  # The variable has no value yet.
        return cell.cell_contents
    return None


def _imported(steps: list[dis.Instruction], package: str | None) -> Iterable[ModuleType]:
    """The user's modules that a function imports in its body. They are imported now, as its first call would."""
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for number, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception, SystemExit):  # The call then fails in the same way, and is recorded.
                level, members = steps[number - 2].argval, steps[number - 1].argval
                name = resolve_name("." * level + step.argval, package)
                top = name.partition(".")[0]
                spec = None if top in sys.modules else find_spec(top)
                place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
                if file_of(top) or (place and place not in ("built-in", "frozen") and is_users(place)):
                    yield __import__(name, fromlist=members or ()) if members else import_module(name)
                    yield sys.modules[top]


@cache
def _version(package: str) -> str | None:
    names = getattr(sys.modules.get(package), "__dict__", {})
    if isinstance(version := names.get("__version__"), str):
        return version
    if not (file := names.get("__file__")):
        return None
    folder = Path(file).parents[1 if "__path__" in names else 0]
    return next((found.name for found in folder.glob(f"{package}-*.dist-info")), None)
