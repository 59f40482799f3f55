"""What can be asked of a run. The flags, `run_eval`'s keywords, Dagster's config and the API's body derive from it.

To add an option, add a field to `Request`.
"""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from vf_eval_pipeline.core.errors import UsageError, suggest
from vf_eval_pipeline.core.jsonio import Wire, plain
from vf_eval_pipeline.core.limits import MAX_CONCURRENCY, MAX_REPETITIONS
from vf_eval_pipeline.core.selection import Selection
from vf_eval_pipeline.reports.reading import names_a_file

FrontEnd = Literal["cli", "python", "dagster", "studio"]
LATEST, AUTO = "latest", "auto"

_EVERYWHERE = get_args(FrontEnd)
_NOT_HTTP = ("cli", "python", "dagster")  # A caller of the API may not name the server's files.
_LOCAL = ("cli", "python")
_PYTHON = ("python",)


@dataclass(frozen=True)
class Option:
    about: str
    metavar: str | None = None  # FILE and DIR are paths, and N is a whole number.
    offered: tuple[str, ...] = _EVERYWHERE
    least: float = 1
    most: float | None = None
    flag: str | None = None  # Where it is not the field's name.
    in_dagster: str | None = None  # Likewise.
    bare: str | None = None  # What the flag means without a value.
    one_eval: bool = False  # A suite refuses it.
    calls: bool = False  # It is about calling the target, so re-scoring does not have it.


def _option(*about: Any, default: Any = None, **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(*about, **more)})


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is left unset follows the eval's definition."""

    # What is called.
    model: str | None = _option("The model that the target should use.", "PROVIDER/NAME", one_eval=True, calls=True)
    max_output_tokens: int | None = _option("A cap on each model reply.", "N", one_eval=True, calls=True)
    repetitions: int | None = _option("Calls on each example.", "N", most=MAX_REPETITIONS, calls=True)
    limit: int | None = _option("Only the first so many selected examples.", "N", calls=True)
    where: tuple[str, ...] = _option("Only examples with this metadata.", "KEY=VALUE", calls=True, default=())
    examples: tuple[str, ...] = _option(
        "Only the examples with these ids.", "ID", flag="example", one_eval=True, calls=True, default=()
    )
    dataset_base: str | None = _option(
        "Where relative dataset paths start; by default the project.", "DIR", _LOCAL, calls=True
    )
    # What is kept.
    resume: str | None = _option(
        'Continue an unfinished run, or the "latest", as it was asked for.', "[RUN]", bare=LATEST, calls=True
    )
    reuse: str | None = _option(
        "Call only for this run's errors, and new or changed examples.", "RUN", one_eval=True, calls=True
    )
    only_failed: bool = _option("Call again what failed in the last whole run.", offered=("dagster",), default=False)
    rescore: str | None = _option("Score this run's outputs with today's metrics.", "RUN", _PYTHON)
    accept_code_change: bool = _option(
        "Keep outputs although what the target uses has changed.", calls=True, default=False
    )
    # What may be spent.
    concurrency: int | None = _option("Calls in flight at once, in all.", "N", most=MAX_CONCURRENCY)
    max_tokens: int | None = _option("Stop, resumably, after this many tokens.", "N")
    max_cost: float | None = _option("Stop, resumably, after this cost in US dollars.", "USD", least=1e-09)
    stop_early: bool = _option("End once the outcome is decided.", offered=_LOCAL, calls=True, default=False)
    # How the result is judged.
    by: tuple[str, ...] = _option("Break the result down by these metadata keys.", "KEY", default=())
    agreement: str | None = _option("Measure the judges against the labels under this metadata key.", "KEY")
    against: str | None = _option("Compare with the merge base of this branch or commit.", "REV", _LOCAL, calls=True)
    baseline: str | None = _option(
        'Compare with a saved report, a folder of them, a run, or the history: "auto".', "FILE|RUN|auto", _NOT_HTTP
    )
    write_baseline: str | None = _option("Save the report as a baseline; for a suite, in a folder.", "FILE", _LOCAL)
    set_baseline: Literal["no", "pin", "accept"] | None = _option(
        "Pin this run as the baseline, or accept it as the new normal.", offered=("dagster",)
    )
    fail_on: Literal["failure", "regression"] | None = _option(
        'With "regression", failures that the baseline shares fail nothing.'
    )
    regression_rule: Literal["strict", "paired", "adaptive"] | None = _option("What counts as a regression.")
    follow_ups: int | None = _option("The most calls to add for a sure verdict; 0 for none.", "N", least=0, calls=True)
    baseline_pass_rate_drop_threshold: float | None = _option(
        "The drop in the pass rate to allow, as 0.02.", "SHARE", least=0, most=1
    )
    baseline_metric_pass_rate_drop_threshold: float | None = _option(
        "The same for each metric.", "SHARE", least=0, most=1
    )
    baseline_failed_delta_threshold: int | None = _option("How many more failed records to allow.", "N", least=0)
    baseline_usage_increase_threshold: float | None = _option("Fail if tokens or cost rise by more.", "SHARE", least=0)
    baseline_latency_increase_threshold: float | None = _option("Fail if p95 latency rises by more.", "SHARE", least=0)
    # Comparing models.
    baseline_model: str | None = _option("Compare models: the one in use.", "PROVIDER/NAME", ("cli",), calls=True)
    candidate_models: tuple[str, ...] = _option(
        "Models to try, and compare with it.",
        "PROVIDER/NAME",
        ("cli", "dagster"),
        flag="candidate-model",
        calls=True,
        default=(),
    )
    comparison_policy: str | None = _option(
        "Constraints and objectives for the candidates.", "FILE", ("cli", "dagster"), calls=True
    )
    # Where the result goes.
    report_dir: str | None = _option("Where the report files go; by default .veryfront/evals/<run id>.", "DIR", _LOCAL)
    report: str | None = _option("Also write the whole report as one JSON file.", "FILE", _LOCAL)
    junit: str | None = _option("Also write JUnit XML.", "FILE", _LOCAL)
    export: tuple[str, ...] = _option(
        "Exporters to send the report to, such as mlflow.", "IDS", in_dagster="exporters", default=()
    )
    require_export: bool = _option("Fail if an export fails.", default=False)
    export_context: Wire | None = _option("What exporters are told, and what they may see.", offered=_PYTHON)
    # Objects of the caller's, which are not stored.
    target: Any = _option("Called in place of the eval's target.", offered=_PYTHON)
    platform: Any = _option("An exporter, or a list of them.", offered=_PYTHON)
    baseline_report: Any = _option("What `baseline` was, if that was a report.", offered=())

    def __post_init__(self) -> None:
        if self.resume and self.reuse:
            raise UsageError("--resume continues a run and --reuse starts a new one. Choose one.")
        if self.against and (self.baseline or self.baseline_report or self.baseline_model):
            raise UsageError("--against names what to compare with, so it goes with no --baseline or --baseline-model.")
        if self.stop_early and any("increase" not in name for name in self.thresholds):
            raise UsageError("--stop-early tests for any drop, so it does not go with a threshold for drops.")
        if self.stop_early and self.write_baseline:
            raise UsageError("A run that stops early cannot be a baseline. Choose --stop-early or --write-baseline.")
        _ = self.selection

    @classmethod
    def of(cls, given: Mapping[str, Any], front_end: FrontEnd, base: Path | None = None) -> "Request":
        """Checks a front end's options. Paths start at `base`, by default the working directory."""
        known = {field.name: field for field in options(front_end)}
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name not in known:
                raise UsageError(f'There is no option "{name}". {suggest(name, known)}')
            if name == "baseline" and hasattr(value, "summary"):
                values["baseline_report"] = value
            elif value is not None and value is not False:
                values[name] = known[name].checked(value, base or Path.cwd())
        return cls(**values)

    @classmethod
    def from_stored(cls, wire: Wire) -> "Request":
        return msgspec.convert(wire, cls)

    def stored(self) -> Wire:
        wire: Wire = plain(self.but(target=None, platform=None, baseline_report=None, resume=None).given)
        return wire

    @property
    def given(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: v for name, v in vars(self).items() if not (v is None or v is False or v == ())}

    def but(self, **changes: Any) -> "Request":
        return dataclasses.replace(self, **changes)

    def over(self, other: "Request") -> "Request":
        """`other`, with what this one sets."""
        return other.but(**self.given)

    @property
    def selection(self) -> Selection:
        return Selection(self.limit, self.where, self.examples)

    @property
    def thresholds(self) -> dict[str, Any]:
        """The `baseline_..._threshold` options that are set, without that prefix."""
        return {name.removeprefix("baseline_"): v for name, v in self.given.items() if name.endswith("_threshold")}

    @property
    def compares(self) -> bool:
        """Whether the run is held against a baseline."""
        asked = (self.baseline, self.baseline_report, self.regression_rule, self.thresholds)
        return any(asked) or bool(self.against) or self.fail_on == "regression"

    @property
    def excuses_known_failures(self) -> bool:
        return (self.fail_on or (self.against and "regression")) == "regression"


class Field(NamedTuple):
    name: str
    kind: Any  # Of the value, or of each value if there are `many`.
    many: bool
    option: Option

    @property
    def flag(self) -> str:
        return f"--{self.option.flag or self.name.replace('_', '-')}"

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def checked(self, value: Any, base: Path) -> Any:
        if not self.many:
            return self._one(self.option.bare if value is True and self.option.bare else value, base)
        items = value if isinstance(value, list | tuple | set) else [value]
        texts = [self._one(str(item) if isinstance(item, Integral) else item, base) for item in items]
        if self.option.metavar == "IDS":
            texts = [name.strip() for text in texts for name in text.split(",") if name.strip()]
        return tuple(texts)

    def _one(self, value: Any, base: Path) -> Any:
        option, name = self.option, self.name.replace("_", "-")
        if self.kind in (int, float):
            whole, most = self.kind is int, option.most or 2**53
            if isinstance(value, Integral if whole else Real) and value is not True and option.least <= value <= most:  # type: ignore[operator]
                return self.kind(value)
            span = (
                f"from {option.least:g} to {option.most:,}" if option.most else "above 0" if option.least else "from 0"
            )
            raise UsageError(f"{name} is {value!r:.80}; it must be a {'whole ' * whole}number {span}.")
        if self.choices and value not in self.choices:
            raise UsageError(f'There is no {name} "{value}". {suggest(str(value), self.choices)}')
        if self.kind is bool:
            return bool(value)
        if self.kind == Wire and not isinstance(value, Mapping):
            raise UsageError(f"{name} is {value!r:.80}; it must be a dict.")
        if self.kind is not str:
            return value
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not (isinstance(text, str) and text.strip()):
            raise UsageError(f"{name} is {value!r:.80}; it must be some text, as {option.metavar}.")
        path = base / Path(text).expanduser() if self.name == "baseline" or option.metavar in ("FILE", "DIR") else None
        if path and (self.name != "baseline" or (text != AUTO and names_a_file(text, base))):
            return str(path) + os.sep * ("baseline" in self.name and text.endswith(os.sep))  # That marks a folder.
        return text.strip()


@cache
def options(front_end: FrontEnd) -> list[Field]:
    """The options that a front end offers."""
    fields = []
    for field in dataclasses.fields(Request):
        name, kind, option = field.name, field.type, field.metadata["option"]
        many = get_origin(kind) is tuple
        if front_end in option.offered:
            fields.append(Field(name, next(iter(get_args(kind)), kind), many, option))
    return fields
