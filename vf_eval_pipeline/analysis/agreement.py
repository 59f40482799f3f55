"""How well a judge agrees with labels in the examples' metadata."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import UNSET

from vf_eval_pipeline.core.errors import NotFoundError, UsageError, suggest
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.selection import field_of, value_name
from vf_eval_pipeline.core.summary import Agreement, MetricSummary
from vf_eval_pipeline.core.text import quoted

_LABELS = dict.fromkeys(("true", "yes", "y", "pass", "passed", "correct", "1", "1.0"), True)
_LABELS |= dict.fromkeys(("false", "no", "n", "fail", "failed", "incorrect", "0", "0.0"), False)


def labels_of(examples: Iterable[Example], key: str) -> dict[str, bool]:
    """Whether each labelled example should pass, by its id."""
    labels = {}
    for example in examples:
        value = field_of(example, key)
        if value is UNSET or value is None or not (text := value_name(value).strip().lower()):
            continue
        if text not in _LABELS:
            raise UsageError(
                f"The example {quoted(example.id)} has the label {quoted(text)} under {key}. "
                "Write true or false, yes or no, pass or fail, 1 or 0; or leave it empty."
            )
        labels[example.id] = _LABELS[text]
    if not labels:
        raise UsageError(f'No example has a label under the metadata key "{key}". Check its spelling.')
    return labels


def require_unseen(metrics: Iterable[Metric], key: str) -> None:
    """A judge that can read the labels would agree with them for no good reason."""
    names = {key, key.removeprefix("metadata.").partition(".")[0]}
    for metric in metrics:
        judge = metric.options.get("judge")
        if isinstance(judge, dict) and names.intersection(judge.get("metadata") or ()):
            raise UsageError(f'The judge is shown the labels under "{key}". Take that key out of its metadata=[...].')


def judge_agreement(report: Report, *, labels: str, metric: str | None = None) -> list[Agreement]:
    """Accuracy and Cohen's kappa of each judge's verdicts against the metadata key `labels`.

    `metric` is a name or key to measure instead. An eval without a judge has all its metrics measured.
    """
    rows = report.summary.metrics
    if metric is None:
        chosen = [row for row in rows if row.family == "judge" or row.name == "answer.groundedness"] or rows
    elif not (chosen := [row for row in rows if metric in (row.name, row.key)]):
        raise NotFoundError(f'The run has no metric "{metric}". {suggest(metric, {row.name for row in rows})}')
    truth = labels_of(report.source.examples, labels)
    cells: defaultdict[object, Counter[tuple[bool, bool | None]]] = defaultdict(Counter)
    for example_id, _, results in report.source.results():
        if example_id in truth:
            for result in results:
                said = result.passed is not False if result.status == "scored" else None
                cells[result.name, result.severity, result.key][truth[example_id], said] += 1
    return [_agreement(row, labels, cells[row.name, row.severity, row.key]) for row in chosen]


def _agreement(row: MetricSummary, labels: str, cells: Counter[tuple[bool, bool | None]]) -> Agreement:
    both, neither, lenient, harsh = cells[True, True], cells[False, False], cells[False, True], cells[True, False]
    compared = both + neither + lenient + harsh
    by_chance = (both + lenient) * (lenient + neither) + (both + harsh) * (harsh + neither)
    return Agreement(
        name=row.name,
        key=row.key,
        labels=labels,
        compared=compared,
        unscored=cells.total() - compared,
        false_passes=lenient,
        false_failures=harsh,
        accuracy=(both + neither) / compared if compared else None,
        kappa=2 * (both * neither - lenient * harsh) / by_chance if by_chance else None,
    )
