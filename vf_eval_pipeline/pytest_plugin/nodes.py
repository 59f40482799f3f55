"""What pytest collects: eval files, their evals and their examples. A test only shows a result, and calls nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pytest

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, UsageError, describe
from vf_eval_pipeline.core.text import printable
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.project.discovery import LoadFailure
from vf_eval_pipeline.pytest_plugin.results import Shown

MARK = "evals"


@dataclass(eq=False)
class Listed:
    """An eval and the ids of the examples that the request selects, or why they cannot be listed."""

    subject: EvalDefinition | LoadFailure
    examples: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, subject: EvalDefinition | LoadFailure, request: Request, root: Path) -> "Listed":
        if isinstance(subject, LoadFailure):
            return cls(subject)
        selection = request.selection
        try:
            examples = (entry.example for entry in subject.dataset.entries(Path(request.dataset_base or root)))
            ids = [example.id for example in islice(filter(selection.predicate(), examples), selection.limit)]
            if not ids:
                raise UsageError(f"No example is selected by: {selection}.")
        except EvalError as error:
            return cls(LoadFailure(subject.eval_id, subject.source_path or "", describe(error)))
        return cls(subject, ids)


class EvalTest(pytest.Item):
    """An example. Without one it stands for its eval, which did not load or has a problem of its own."""

    def __init__(self, *, listed: Listed, example_id: str | None = None, **node: Any) -> None:
        super().__init__(**node)
        self.listed, self.example_id = listed, example_id
        self.shown = Shown("error", "Its eval was not run.")
        if isinstance(listed.subject, LoadFailure):
            self.shown = Shown("error", listed.subject.message)
        self.add_marker(MARK)

    def setup(self) -> None:
        if self.shown.status == "error":  # To pytest, an error is what fails before the test begins.
            pytest.fail(printable(self.shown.reason), pytrace=False)

    def runtest(self) -> None:
        status, reason = self.shown
        if status == "failed":
            pytest.fail(printable(reason), pytrace=False)
        if status == "tolerated":
            pytest.xfail(reason)
        if status == "skipped":
            raise pytest.skip.Exception(reason, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.listed.subject.eval_id} {self.name}"


class EvalFile(pytest.File):
    def __init__(self, *, subjects: Sequence[EvalDefinition | LoadFailure], request: Request, root: Path, **node: Any):
        super().__init__(**node)
        self._subjects, self._request, self._root = subjects, request, root

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        for subject in self._subjects:
            listed = Listed.of(subject, self._request, self._root)
            if len(self._subjects) == 1:
                yield from _tests(self, listed)
            else:
                yield Eval.from_parent(self, name=_name(subject.eval_id.removeprefix("eval:")), listed=listed)


class Eval(pytest.Collector):
    """One of several evals in a file."""

    def __init__(self, *, listed: Listed, **node: Any) -> None:
        super().__init__(**node)
        self._listed = listed

    def collect(self) -> Iterator[pytest.Item]:
        return _tests(self, self._listed)


def _tests(parent: pytest.Collector, listed: Listed) -> Iterator[EvalTest]:
    for example_id in listed.examples:
        yield EvalTest.from_parent(parent, name=_name(example_id), listed=listed, example_id=example_id)
    if not listed.examples:
        # Whoever names one of its examples should see why it does not load, and not that there is no such test.
        asked = [arg.rpartition("::")[2] for arg in parent.config.args if f"{parent.path.name}::" in arg]
        for name in dict.fromkeys(asked or ["load"]):
            yield EvalTest.from_parent(parent, name=name, listed=listed)


def _name(text: str) -> str:
    """As a part of a node id: on one line, and without pytest's separator."""
    return printable(text).replace("\n", "\\n").replace("::", "%3A%3A")
