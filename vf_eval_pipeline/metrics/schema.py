"""Checking an answer against a JSON Schema."""

from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any

from vf_eval_pipeline.core.errors import DefinitionError
from vf_eval_pipeline.core.factory import factory, require
from vf_eval_pipeline.core.jsonio import encode, plain
from vf_eval_pipeline.core.metric import Measurement, Metric, Score
from vf_eval_pipeline.core.record import Record
from vf_eval_pipeline.core.text import preview
from vf_eval_pipeline.metrics.matching import parts
from vf_eval_pipeline.metrics.values import not_json, structured_output

_NAME = "answer.jsonSchema"
_ERRORS_KEPT = 5
# jsonschema checks others only if optional packages are installed, and a verdict must not depend on that.
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")


@factory("metrics.answer.json_schema")
def json_schema(schema: Any) -> Metric:
    """The output is JSON that is valid under `schema`: a dict, or a pydantic model. No `$ref` is ever fetched.

    A model's own types and validators must accept the output too:

        metrics.answer.json_schema(Booking)
    """
    model = schema if hasattr(schema, "model_json_schema") else None
    document = model.model_json_schema() if model else plain(schema)
    require(isinstance(document, dict), _NAME, f"schema is {schema!r:.80}; it must be a dict or a pydantic model")
    validator = cache(lambda: _validator(document, formats=not model))

    def measure(record: Record) -> Measurement:
        try:
            value = structured_output(record)
        except ValueError as error:
            return not_json(record, error)
        found = islice(validator().iter_errors(value), _ERRORS_KEPT)
        errors = [{"path": error.json_path, "message": _short(error.message)} for error in found]
        if model and not errors:
            errors = _model_errors(model, value)
        return not errors or Score(0.0, False, "At {path}: {message}.".format(**errors[0]), {"errors": errors})

    title = document.get("title")
    label = preview(title, 40) if isinstance(title, str) else None
    has_format = any(type(part) is dict and part.get("format") in (*_FORMATS, "date-time") for part in parts(document))
    version = "2" if model or has_format else None
    return Metric(_NAME, measure, {"schema": document}, label, version=version, preflight=validator)


def _model_errors(model: Any, value: Any) -> list[dict[str, str]]:
    from pydantic import ValidationError

    try:
        model.model_validate_json(encode(value))
    except ValidationError as invalid:
        return [
            {"path": ".".join(["$", *map(str, error["loc"])]), "message": _short(error["msg"])}
            for error in invalid.errors()[:_ERRORS_KEPT]
        ]
    return []


def _short(message: str) -> str:
    """A message starts with the whole value, and ends with what is wrong with it."""
    return message if len(message) <= 200 else f"{message[:80]}…{message[-119:]}"


def _validator(document: dict[str, Any], *, formats: bool) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    dialect = validators.validator_for(document, default=Draft202012Validator)
    try:
        dialect.check_schema(document)
    except SchemaError as error:
        raise DefinitionError(f"{_NAME}: the schema is not valid at {error.json_path}: {error.message}.") from error
    registry: Registry[Any] = Registry()  # jsonschema's default one downloads what it does not know.
    root = Resource.from_contents(document, default_specification=DRAFT202012)
    pending = [(root, registry.resolver_with_root(root))]
    for resource, resolver in pending:
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
        if isinstance(resource.contents, dict) and (target := resource.contents.get("$ref")):
            try:
                resolver.lookup(target)
            except Unresolvable as error:
                raise DefinitionError(
                    f"{_NAME}: $ref {target!r} is not in the schema, and nothing is fetched. Put it under $defs."
                ) from error
    checker = FormatChecker(_FORMATS)
    checker.checks("date-time", ValueError)(_is_date_time)
    # Under these two keywords, what a part means can depend on the way to it.
    if not any(type(part) is dict and ("$id" in part or "$schema" in part) for part in parts(document)):
        dialect = _keeping_parts(validators.extend(dialect))  # type: ignore[no-untyped-call]
    return dialect(document, registry=registry, format_checker=checker if formats else None)


def _keeping_parts(dialect: Any) -> Any:
    """Builds the validator for each part of the schema once, where jsonschema builds it again for every value."""
    build = dialect.evolve
    built: dict[int, Any] = {}

    def evolve(validator: Any, *, schema: Any, **changes: Any) -> Any:
        if id(schema) not in built:
            built[id(schema)] = build(validator, schema=schema, **changes)
        return built[id(schema)]

    dialect.evolve = evolve
    return dialect


def _is_date_time(value: object) -> bool:
    return not isinstance(value, str) or (":" in value and bool(datetime.fromisoformat(value.upper())))
