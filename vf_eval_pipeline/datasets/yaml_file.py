"""YAML files, read as the JSON values that they spell. It loads PyYAML, so it is imported when a file is read."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

from vf_eval_pipeline.core.errors import DatasetError
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES, MAX_NESTING, MIB

_TAG = "tag:yaml.org,2002:"
# YAML 1.1, which PyYAML follows, would read `no` as false, `4:30` as 270 and `007` as 7.
_UNQUOTED = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_BYTES_PER_VALUE = 32


class _Loader(Composer, CParser, BaseResolver):
    """libyaml's parser under Python's composer, which deep nesting cannot crash."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        BaseResolver.__init__(self)


for _kind, _spelling in _UNQUOTED.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_spelling})\Z"), None)


class Document:
    def __init__(self, name: str, text: str) -> None:
        self._name = name
        self._room = MAX_EXAMPLE_BYTES
        try:
            self.root = _Loader(text).get_single_node()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            why = ", ".join(filter(None, (error.context, error.problem)))
            hint = " Quote a text that has a colon." if "mapping values" in why else ""
            raise DatasetError(f"{name}:{line}: not valid YAML: {why}.{hint}") from error
        except yaml.YAMLError as error:
            raise DatasetError(f"{name}: not valid YAML: {' '.join(str(error).split())}.") from error
        except RecursionError:
            raise DatasetError(f"{name}: the YAML is nested too deeply.") from None

    def outline(self, node: Any, depth: int) -> Any:
        """The top levels of mappings, with each sequence as a list of its nodes."""
        if isinstance(node, yaml.MappingNode) and depth:
            return {key: self.outline(part, depth - 1) for key, part in self._members(node).items()}
        return node.value if isinstance(node, yaml.SequenceNode) else None

    def rows(self, nodes: list[Any]) -> Iterator[tuple[int, Any]]:
        for node in nodes:
            self._room = MAX_EXAMPLE_BYTES
            yield node.start_mark.line + 1, self._value(node, 0)

    def _value(self, node: Any, depth: int) -> Any:
        # Aliases let a small file spell a huge or endless value.
        self._room -= _BYTES_PER_VALUE + len(node.value)
        if self._room < 0 or depth > MAX_NESTING:
            limits = f"{MAX_EXAMPLE_BYTES // MIB} MiB, or nested more than {MAX_NESTING} levels deep"
            raise self._error(node, f"the example is larger than the limit of {limits}")
        kind = node.tag.removeprefix(_TAG)
        if kind == "str":
            return node.value
        if kind == "seq":
            return [self._value(item, depth + 1) for item in node.value]
        if kind == "map":
            fields = {key: self._value(part, depth + 1) for key, part in self._members(node).items()}
            merged = fields.pop("<<", [])
            for inherited in merged if isinstance(merged, list) else [merged]:
                if not isinstance(inherited, dict):
                    raise self._error(node, "<< takes a mapping, or a list of them")
                fields = inherited | fields
            return fields
        spelling = _UNQUOTED.get("float" if kind == "int" else kind)
        if kind == "merge" or not (spelling and isinstance(node.value, str) and re.fullmatch(spelling, node.value)):
            raise self._error(node, f"a value with the tag {kind} has no form in JSON. Put it in quotes")
        return None if kind == "null" else json.loads(node.value.lower())

    def _members(self, node: Any) -> dict[str, Any]:
        members = {}
        for key, part in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be text. Quote a value that starts with { or [")
            if key.value in members:
                raise self._error(key, f'the key "{key.value}" is given twice. Start each example with "- "')
            members[key.value] = part
        return members

    def _error(self, node: Any, message: str) -> DatasetError:
        return DatasetError(f"{self._name}:{node.start_mark.line + 1}: {message}.")
