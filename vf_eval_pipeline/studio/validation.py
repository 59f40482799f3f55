"""What is wrong with a request, in words for the person who wrote it or filled in the form."""

from collections.abc import Mapping, Sequence
from typing import Any

from vf_eval_pipeline.core.text import preview

_MOST = 5
_ITEMS = {"examples": "example", "metrics": "metric", "tags": "tag"}
_KINDS = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "list_type": "a list",
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), 'an object, such as {"key": "value"}'),
}
_RULES = {
    "missing": "is missing",
    "extra_forbidden": "is not a known field. Check its spelling against /openapi.json",
    "string_too_short": "is empty. Fill it in",
    "string_pattern_mismatch": "is blank. Fill it in",
    "string_too_long": "is longer than {max_length:,} characters",
    "greater_than": "must be above {gt:,}",
    "greater_than_equal": "must be {ge:,} or more",
    "less_than_equal": "must be {le:,} or less",
    "literal_error": "must be {expected}",
}
_ALTERNATIVES = ("int", "float", "constrained-str", "[key]")  # Pydantic adds these to a field's location.


def explained(faults: Sequence[Mapping[str, Any]]) -> str:
    """One sentence for each of the first few fields, from Pydantic's errors."""
    if faults[0]["type"] == "json_invalid":
        return f"The body is not JSON: {faults[0]['ctx']['error']}, at character {faults[0]['loc'][-1]}."
    if isinstance(faults[0].get("input"), bytes):
        return "Send the body as JSON, with the header Content-Type: application/json."
    by_field: dict[str, list[Mapping[str, Any]]] = {}
    for fault in faults:
        by_field.setdefault(_field(fault["loc"]), []).append(fault)
    return " ".join(f"{field} {_wrong(found)}." for field, found in list(by_field.items())[:_MOST])


def _field(location: Sequence[str | int]) -> str:
    """Such as `Example 2: id`, for `dataset.examples.1.id`."""
    item, names = "", list[str]()
    for part in location[1:] or location:
        if isinstance(part, int):
            collection = names[-1] if names else ""
            item, names = f"{_ITEMS.get(collection, f'{collection}, item')} {part + 1}".capitalize(), []
        elif part not in _ALTERNATIVES:
            names.append(preview(part, 60))
    field = f'"{".".join(names)}"'
    return f"{item}: {field}" if item and names else item or f"The field {field}".replace('field "body"', "body")


def _wrong(faults: list[Mapping[str, Any]]) -> str:
    """A field that may be of several types has a fault for each. That of the type it has says most."""
    for fault in faults:
        if rule := _RULES.get(fault["type"]):
            return rule.format(**fault.get("ctx", {}))
    if kinds := [_KINDS[fault["type"]] for fault in faults if fault["type"] in _KINDS]:
        kinds = [kind for kind in kinds if kind != "a whole number" or "a number" not in kinds]
        return f"must be {' or '.join(kinds)}"
    return f"is not valid: {faults[0]['msg'].removeprefix('Value error, ').rstrip('.')}"
