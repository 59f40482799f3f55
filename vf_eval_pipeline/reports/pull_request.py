"""The summary for a pull request: the verdict, what newly fails, score changes and cost, in as many bytes as fit."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.text import count
from vf_eval_pipeline.regression.models import ModelComparison
from vf_eval_pipeline.reports import changes, cost, facts, failures, markdown
from vf_eval_pipeline.reports.blame import Blame
from vf_eval_pipeline.reports.failures import Pair
from vf_eval_pipeline.reports.markdown import MARKS, text
from vf_eval_pipeline.reports.suite import SuiteEntry

_KEPT_FREE = 64 * 1024  # Only verdicts may use the last bytes, so that a later command has room for its own.
_NOTE = 200  # Bytes for a line that says what was cut.
_OTHER_FAILURES = 10


@dataclass
class Section:
    """Blocks of Markdown around some examples, which are read only as far as there is room."""

    above: Sequence[str]
    below: Sequence[str] = ()
    examples: Callable[[], Iterator[str]] = lambda: iter(())
    total: int = 0


@dataclass
class Summary:
    headline: str
    verdicts: Sequence[str]
    sections: Sequence[Section] = field(default_factory=list)

    def within(self, room: int) -> str:
        """At most `room` bytes. Examples go first, then figures. Empty if not even the headline fits."""
        top = [self.headline, *self.verdicts]
        if _size(*top) + _NOTE > room:
            return markdown.document(self.headline) if _size(self.headline) <= room else ""
        spare, kept = room - _KEPT_FREE - _size(*top) - _NOTE, []
        for section in self.sections:
            if (size := _size(*section.above, *section.below) + _NOTE) <= spare:
                spare -= size
                kept.append(section)
        for section, shown in zip(kept, _in_turns(kept, spare), strict=True):
            more = section.total - len(shown)
            cut = f"{count(more, 'more example')} in `results.jsonl`, among the report files." if more > 0 else ""
            top += [*section.above, *shown, cut, *section.below]
        if len(kept) < len(self.sections):
            top.append("There is no room for more here. The report files have the rest.")
        return markdown.document(*top)


def _size(*blocks: str) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _in_turns(sections: Sequence[Section], spare: int) -> list[list[str]]:
    """Each section's examples. They take turns, so that one eval cannot crowd out another."""
    shown: list[list[str]] = [[] for _ in sections]
    waiting = deque(zip((section.examples() for section in sections), shown, strict=True))
    while waiting:
        examples, taken = turn = waiting.popleft()
        if (example := next(examples, None)) and _size(example) <= spare:
            spare -= _size(example)
            taken.append(example)
            waiting.append(turn)
    return shown


def of_run(report: Report) -> Summary:
    return Summary(f"# {_title(report)}", _verdict(report), [_details(report, "##")])


def of_suite(entries: Sequence[SuiteEntry]) -> Summary:
    worst_first = sorted(entries, key=lambda entry: entry.status == "passed")
    passed = sum(entry.status == "passed" for entry in entries)
    reports = [entry.report for entry in worst_first if entry.report]
    rows = [
        (entry.eval_id, f"{MARKS[entry.status]} {entry.status}", _compared(entry.report), entry.outcome)
        for entry in worst_first
    ]
    stops = [
        Section([f"## {MARKS['error']} {text(entry.eval_id)} has no verdict", _error(entry.outcome)])
        for entry in worst_first
        if not entry.report
    ]
    return Summary(
        f"# {MARKS['passed' if passed == len(entries) else 'failed']} {passed} of {count(len(entries), 'eval')} passed",
        [
            markdown.table(("Eval", "Status", "Comparison", "Result"), rows),
            markdown.labelled([("Cost", cost.total(reports, whole=not stops))] if reports else []),
        ],
        [*stops, *(_details(report, "###", f"## {_title(report)}", *_verdict(report)) for report in reports)],
    )


def of_models(comparison: ModelComparison, reports: Sequence[Report]) -> Summary:
    """The first report is the baseline model's."""
    state = "passed" if all(report.passed for report in reports) else "failed"
    names, sections = [model["model"] for model in comparison.models], []
    for candidate, report in zip(comparison.candidates, reports[1:], strict=True):
        if ids := candidate.new_failed_examples:
            pairs = partial(failures.pairs, report, ids, partial(failures.passed_in, reports[0]))
            title = f"## Newly failing on {text(candidate.model)}"
            sections.append(Section([title], (), partial(_examples, pairs, ("Baseline", "Candidate")), len(ids)))
    spent = [(name, "; ".join(map(": ".join, cost.lines(r)))) for name, r in zip(names, reports, strict=True)]
    figures = ["## Scores", markdown.table(*_scores_by_model(names, reports)), "## Cost"]
    return Summary(
        f"# {MARKS[state]} {text(reports[0].eval_id)} {state}, with {count(len(reports), 'model')} compared",
        [
            f"**{text(changes.advice(comparison))}.** {text(' '.join(comparison.recommendation.reasons), 600)}",
            markdown.labelled([(name, " ".join(r.problems)) for name, r in zip(names, reports, strict=True)]),
            *(markdown.table(*table) for table in changes.model_tables(comparison, reports)),
        ],
        [*sections, Section([*figures, markdown.labelled([*spent, ("In all", cost.total(reports))])])],
    )


def of_stop(name: str, message: str) -> Summary:
    """For a command that ended without a verdict."""
    return Summary(f"# {MARKS['error']} {text(name)} has no verdict", [_error(message)])


def _error(message: str) -> str:
    return markdown.fenced(failures.aligned([("Error", message)]))


def _compared(report: Report | None) -> str:
    return changes.headline(report.comparison) if report and report.comparison else ""


def _title(report: Report) -> str:
    state = facts.state(report)
    return ". ".join(filter(None, [f"{MARKS[state]} {text(report.eval_id)} {state}", _compared(report)]))


def _verdict(report: Report) -> list[str]:
    comparison = report.comparison
    spelled_out = changes.problem(comparison) if comparison and comparison.fails else None
    reasons = [*(comparison.reasons[:10] if comparison else ()), *(p for p in report.problems if p != spelled_out)]
    is_first = report.verdict and not comparison and report.run and report.run.request.get("fail_on") == "regression"
    return [
        f"**{facts.headline(report.summary)}**",
        "\n".join(f"- {text(reason, 400)}" for reason in reasons),
        f"{changes.NO_REFERENCE} Its gates alone decide." if is_first else "",
        text(facts.caveat(report), 400),
        text(" ".join(report.run.notes if report.run else ()), 400),
    ]


def _details(report: Report, level: str, *above: str) -> Section:
    comparison = report.comparison
    lines = [line for line in changes.details(comparison) if line[0] != "Follow-ups"] if comparison else []
    below = [
        f"{level} {'Changes' if comparison else 'Scores'}",
        *(markdown.table(*table) for table in (changes.tables(comparison) if comparison else ())),
        markdown.labelled(lines) if comparison else markdown.metrics(report.summary),
        f"{level} Cost",
        markdown.labelled([*cost.lines(report), ("In all", cost.total([report]))]),
        f"Run {text(report.run_id)}",
    ]
    if ids := report.new_failures:
        # In a flaky eval, some examples fail for the first time on any night.
        title, total = "First failures" if comparison.flaky and not comparison.fails else "Newly failing", len(ids)
    elif Blame(report).every_failure:
        failed = (outcome.example_id for outcome in report.outcomes() if outcome.passed < outcome.records)
        ids = list(islice(failed, _OTHER_FAILURES))
        title, total = "Failures", len(report.summary.failed_examples)
    else:
        return Section(above, below)
    pairs = partial(failures.pairs, report, ids)
    labels = ("Before", "Now") if report.new_failures else None
    return Section([*above, f"{level} {title}"], below, partial(_examples, pairs, labels), total)


def _examples(pairs: Callable[[], Iterator[Pair]], labels: tuple[str, str] | None) -> Iterator[str]:
    for record, before in pairs():
        yield f"**{text(record.example_id)}**\n\n{markdown.fenced(failures.evidence(record, before, labels))}"


def _scores_by_model(names: Sequence[str], reports: Sequence[Report]) -> facts.Table:
    cells: dict[tuple[str | None, str], dict[str, str]] = {}
    for name, report in zip(names, reports, strict=True):
        for row in report.summary.metrics:
            figures = filter(None, [facts.metric_count(row), facts.metric_rate(row), facts.metric_note(row)])
            cells.setdefault((row.key, row.title), {})[name] = ", ".join(figures)
    rows = [[title, *(by_model.get(name, "not measured") for name in names)] for (_, title), by_model in cells.items()]
    return facts.Table(["Metric", *names], rows)
