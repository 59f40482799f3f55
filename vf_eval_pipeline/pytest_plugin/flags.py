"""The flags of `vf-eval run` as pytest's: `--fail-on` is `--evals-fail-on`."""

from typing import Any

import pytest

from vf_eval_pipeline.engine.request import Field, Request, options

# pytest has node ids and --junitxml. A resumed run has examples of its own, which need not be the chosen tests.
_LEFT_OUT = ("examples", "junit", "resume")


def fields() -> list[Field]:
    return [field for field in options("python") if "cli" in field.option.offered and field.name not in _LEFT_OUT]


def flag_of(field: Field) -> str:
    return f"--evals-{field.flag.removeprefix('--')}"


def add_flags(group: pytest.OptionGroup) -> None:
    group.addoption("--evals-project", metavar="DIR", help="The project's folder; by default the working directory.")
    for field in fields():
        shape: dict[str, Any] = {"action": "store_true"}
        if field.kind is not bool:
            shape = {
                "action": "append" if field.many else "store",
                "metavar": field.option.metavar or "|".join(field.choices),
                "type": field.kind if field.kind in (int, float) else str,
            }
        about = field.option.about.replace("%", "%%") + " Repeatable." * field.many
        group.addoption(flag_of(field), dest=f"evals_{field.name}", help=about, **shape)


def request_of(config: pytest.Config) -> Request:
    given = {field.name: config.getoption(f"evals_{field.name}", None) for field in fields()}
    return Request.of(given, "python", config.invocation_params.dir)
