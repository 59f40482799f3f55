"""`eval_agent` and `eval_tool`: what an eval file declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

from vf_eval_pipeline.core.dataset import Dataset
from vf_eval_pipeline.core.errors import DefinitionError, suggest
from vf_eval_pipeline.core.limits import MAX_CONCURRENCY, MAX_REPETITIONS
from vf_eval_pipeline.core.metric import Metric, is_number
from vf_eval_pipeline.core.record import Example, TargetKind
from vf_eval_pipeline.core.spelling import in_our_spelling

MockTools = Mapping[str, Any] | Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class EvalDefinition:
    target_kind: TargetKind
    target: Any
    dataset: Dataset
    id: str | None = None
    name: str | None = None
    description: str | None = None
    metrics: Sequence[Metric] = ()
    check: Callable[..., Any] | None = None
    repetitions: int = 1
    tags: Sequence[str] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    mock_tools: MockTools | None = None
    input: Callable[[Example], Any] | None = None
    concurrency: int = 16
    timeout_s: float = 300
    requests_per_minute: float | None = None
    min_pass_rate: float | None = None
    partitions: str | int | None = None
    schedule: str | Mapping[str, str] | bool | None = None
    # Discovery fills these in.
    source_path: str | None = None
    export_name: str | None = None

    def __post_init__(self) -> None:
        for name, (fits, wanted) in _RULES.items():
            value = getattr(self, name)
            if (value is not None or name in _REQUIRED) and not fits(value):
                raise DefinitionError(f"{name} is {value!r:.80}; it must be {wanted}.")
        for position, metric in enumerate(self.metrics):
            if not isinstance(metric, Metric):
                hint = "Call it, as in exact_match(), or decorate it with @metric." if callable(metric) else ""
                raise DefinitionError(f"metrics[{position}] is {metric!r:.80}, not a metric. {hint}".strip())
        if isinstance(self.target, str) and self.target.startswith(f"{_OTHER[self.target_kind]}:"):
            raise DefinitionError(f'"{self.target}" needs eval_{_OTHER[self.target_kind]}(...).')

    @property
    def eval_id(self) -> str:
        """An eval that discovery did not name is named after its `name` or its target."""
        target = self.target.rpartition(":")[2] if isinstance(self.target, str) else None
        name = self.id or self.name or target or getattr(self.target, "__name__", None) or "unnamed"
        return f"eval:{name.strip().removeprefix('eval:')}"

    @property
    def title(self) -> str:
        return self.name or self.eval_id.removeprefix("eval:")


def _whole(value: object, high: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 1 <= value <= high


def _text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


_OTHER = {"agent": "tool", "tool": "agent"}
_REQUIRED = {"target", "dataset", "metrics", "repetitions", "tags", "metadata", "concurrency", "timeout_s"}
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "target": (lambda v: v not in (None, ""), 'a name such as "agent:support", a function or an agent'),
    "dataset": (lambda v: hasattr(v, "entries"), "a dataset, such as datasets.inline([...]) or datasets.jsonl(path)"),
    "id": (_text, "text"),
    "name": (_text, "text"),
    "description": (lambda v: isinstance(v, str), "text"),
    "metrics": (lambda v: isinstance(v, list | tuple), "a list of metrics"),
    "check": (callable, "a function of ctx"),
    "repetitions": (lambda v: _whole(v, MAX_REPETITIONS), f"a whole number from 1 to {MAX_REPETITIONS:,}"),
    "tags": (lambda v: isinstance(v, list | tuple) and all(map(_text, v)), "a list of texts"),
    "metadata": (lambda v: isinstance(v, Mapping), "a dict"),
    "mock_tools": (lambda v: isinstance(v, Mapping) or callable(v), "a dict of tools, or a function that makes one"),
    "input": (callable, "a function of the example"),
    "concurrency": (lambda v: _whole(v, MAX_CONCURRENCY), f"a whole number from 1 to {MAX_CONCURRENCY:,}"),
    "timeout_s": (lambda v: is_number(v) and v > 0, "a number of seconds above 0"),
    "requests_per_minute": (lambda v: is_number(v) and v > 0, "a number above 0"),
    "min_pass_rate": (lambda v: is_number(v) and 0 <= v <= 1, "a share from 0 to 1"),
    "partitions": (
        lambda v: v == "example" or _whole(v, 10_000) or (isinstance(v, str) and v.startswith("metadata.")),
        '"example", a number of buckets, or a path such as "metadata.split"',
    ),
    "schedule": (
        lambda v: _text(v) or isinstance(v, bool) or (isinstance(v, Mapping) and set(v) <= {"cron", "timezone"}),
        'a cron text, {"cron": ..., "timezone": ...}, or False',
    ),
}


class EvalOptions(TypedDict, total=False):
    id: str
    name: str
    description: str
    metrics: Sequence[Metric]
    check: Callable[..., Any]
    repetitions: int
    tags: Sequence[str]
    metadata: Mapping[str, Any]
    concurrency: int
    timeout_s: float
    requests_per_minute: float
    min_pass_rate: float
    partitions: str | int
    schedule: str | Mapping[str, str] | bool


@in_our_spelling
def eval_agent(
    *, target: Any, dataset: Dataset, mock_tools: MockTools | None = None, **options: Unpack[EvalOptions]
) -> EvalDefinition:
    """Declares an eval of an agent. docs/reference.md lists the options.

    Example:
        evaluation = eval_agent(
            target="agent:support",
            dataset=datasets.jsonl("datasets/support.jsonl"),
            metrics=[metrics.answer.contains(), metrics.agent.no_failed_tools()],
        )
    """
    _refuse_unknown("eval_agent", options, "mock_tools")
    return EvalDefinition(target_kind="agent", target=target, dataset=dataset, mock_tools=mock_tools, **options)


@in_our_spelling
def eval_tool(
    *, target: Any, dataset: Dataset, input: Callable[[Example], Any] | None = None, **options: Unpack[EvalOptions]
) -> EvalDefinition:
    """Declares an eval of one tool. `input` maps an example to the tool's input.

    Example:
        evaluation = eval_tool(
            target="tool:convert",
            dataset=datasets.inline([{"input": {"amount": 1, "source": "feet", "target": "inches"}, "reference": 12}]),
            metrics=[metrics.answer.json_match()],
        )
    """
    _refuse_unknown("eval_tool", options, "input")
    return EvalDefinition(target_kind="tool", target=target, dataset=dataset, input=input, **options)


def _refuse_unknown(factory: str, options: EvalOptions, own: str) -> None:
    for name in options.keys() - EvalOptions.__annotations__.keys():
        raise DefinitionError(f'{factory} has no option "{name}". {suggest(name, [*EvalOptions.__annotations__, own])}')
