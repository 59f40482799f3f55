"""Jinja as the report files and Studio both use it. Every value is escaped, and its control characters spelled out."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket

from vf_eval_pipeline.core import text
from vf_eval_pipeline.core.version import VERSION
from vf_eval_pipeline.reports import changes, facts, html_parts

TEMPLATES = Path(__file__).with_name("templates")


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling takes longer than a small run does. A cache that cannot be used costs only that time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, ValueError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def _visible(value: Any) -> Any:
    return text.printable(value) if type(value) is str else "" if value is None else value


def environment(*folders: Path) -> Environment:
    """Finds templates in `folders`, and then among the report's."""
    cache = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")  # noqa: PTH111 - Path's raises.
    jinja = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        bytecode_cache=_CompiledTemplates(f"{cache}/vf-eval/templates", f"{VERSION}-%s"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.globals.update(facts=facts, changes=changes, parts=html_parts)
    jinja.filters.update(
        counted=text.count,
        duration=text.duration,
        percent=text.percent,
        preview=text.preview,
        number="{:,}".format,
        points=text.points,
        at=lambda place, items: items[place],
        when=html_parts.when,
    )
    return jinja
