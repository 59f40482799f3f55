"""The hooks of a session with `--evals`. The engine runs before the first test, for just the tests that were chosen."""

import logging
import os
from collections.abc import Generator, Sequence
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NoReturn

import pytest

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, NotFoundError, describe
from vf_eval_pipeline.core.secrets import mask
from vf_eval_pipeline.core.text import count, printable
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.project.discovery import LoadFailure
from vf_eval_pipeline.pytest_plugin import running
from vf_eval_pipeline.pytest_plugin.flags import request_of
from vf_eval_pipeline.pytest_plugin.nodes import MARK, EvalFile, EvalTest, Listed
from vf_eval_pipeline.pytest_plugin.results import results
from vf_eval_pipeline.reports import changes, ci, facts
from vf_eval_pipeline.reports.suite import SuiteEntry

Collectors = Sequence[pytest.Collector]


class EvalSession:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._calls = not any(config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan"))
        if self._calls and config.getoption("dist", "no") != "no" and config.getoption("tx", None):
            raise pytest.UsageError(
                "--evals does not go with xdist, since each worker would pay for the calls again. "
                "Add -n 0: the calls run side by side as it is."
            )
        config.addinivalue_line("markers", f"{MARK}: an example of an eval")
        self._files: dict[Path, list[EvalDefinition | LoadFailure]] = {}
        self._entries: list[SuiteEntry] = []
        self._notes: list[str] = []
        self._folder: str | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Loads the evals before any test module can import their agents, so that the fingerprint sees them load."""
        config = self._config
        try:
            self._request = request_of(config)
            self._folder = self._request.report_dir
            root = Path(config.getoption("evals_project", None) or ".").expanduser()
            self._project = project = running.ChosenEvals(config.invocation_params.dir / root)
            found = project.discover()
            if not (found.evals or found.failures):
                raise NotFoundError(project.no_evals())
        except EvalError as error:
            self._stop(error)
        self._notes += filter(None, [project.not_run()])
        for definition in found.evals:
            self._files.setdefault((project.root / str(definition.source_path)).resolve(), []).append(definition)
        for failure in found.failures:
            self._files.setdefault((project.root / failure.path).resolve(), []).append(failure)

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, Collectors, Collectors]:
        """An eval file is no module of tests, also where the command line names it."""
        others = yield
        if file_path.suffix != ".py" or file_path.resolve() not in self._files:
            return others
        return [self._file(parent, file_path)] if self._has_paths else []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Without paths on the command line every eval is collected, whatever `testpaths` says."""
        report = yield
        if isinstance(collector, pytest.Session) and not self._has_paths:
            report.result += [self._file(collector, path) for path in sorted(self._files)]
        return report

    @property
    def _has_paths(self) -> bool:
        return self._config.args_source == pytest.Config.ArgsSource.ARGS

    def _file(self, parent: pytest.Collector, path: Path) -> EvalFile:
        subjects = self._files[path.resolve()]
        return EvalFile.from_parent(
            parent, path=path, subjects=subjects, request=self._request, root=self._project.root
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """-k does not hide an eval that cannot load, since its examples might have matched."""
        by_keyword = self._config.getoption("keyword") and not self._config.getoption("markexpr")
        unloaded = [item for item in items if by_keyword and isinstance(item, EvalTest) and item.example_id is None]
        items[:] = [item for item in items if item not in unloaded]
        yield
        items.extend(unloaded)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Outside any test, so that no fixture or timeout of one applies to the calls."""
        if not self._calls or (session.testsfailed and not self._config.getoption("continue_on_collection_errors")):
            return
        by_eval: dict[int, list[EvalTest]] = {}
        for item in session.items:
            if isinstance(item, EvalTest) and not item.get_closest_marker("skip"):
                by_eval.setdefault(id(item.listed.subject), []).append(item)
        if not by_eval:
            self._notes.append("No eval is among the chosen tests.")
            return
        self._entries = self._run([_choice(tests[0].listed, tests) for tests in by_eval.values()])
        for tests, entry in zip(by_eval.values(), self._entries, strict=True):
            if tests[0].example_id is not None:
                _hand_out(session, tests, entry)

    def _run(self, choices: list[running.Choice]) -> list[SuiteEntry]:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(f"Running {count(len(choices), 'eval')}...")
        logger, warnings = logging.getLogger("vf_eval_pipeline"), BufferingHandler(10_000)
        warnings.setLevel(logging.WARNING)
        logger.addHandler(warnings)  # pytest would drop what is logged outside a test.
        self._project.choose(choices)
        try:
            command = Command(self._request, self._project, self._project.store(), "python")
            outcome, entries = run_sync(running.carry_out(command, choices))
            if self._folder:
                outcome.artifacts.setdefault("directory", self._folder)
            ci.publish(outcome)
            self._folder = outcome.artifacts.get("directory")
        except EvalError as error:
            self._stop(error)
        except KeyboardInterrupt as interrupt:
            for hint in running.hints(command):
                interrupt.add_note(hint)
            ci.publish_stop(None, interrupt, self._folder)
            raise
        finally:
            logger.removeHandler(warnings)
            self._notes += [record.getMessage() for record in warnings.buffer]
        return entries

    def _stop(self, error: EvalError) -> NoReturn:
        if self._calls:
            ci.publish_stop(None, error, self._folder)
        self._notes.append(f"Error: {describe(error)}")
        pytest.exit("the evals cannot run", error.exit_code)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not (self._entries or self._notes):
            return
        terminalreporter.section("evals")
        for entry in self._entries:
            first, *others = (printable(mask(line)) for line in _verdict(entry))
            terminalreporter.line(first, **{"green" if entry.status == "passed" else "red": True})
            for line in others:
                terminalreporter.line(f"  {line}")
        for note in self._notes:
            terminalreporter.line(printable(mask(note)), yellow=True)
        if self._entries and self._folder:
            terminalreporter.line(f"Reports: {os.path.relpath(self._folder)}")


def _choice(listed: Listed, tests: list[EvalTest]) -> running.Choice:
    chosen = tuple(dict.fromkeys(test.example_id for test in tests if test.example_id is not None))
    return running.Choice(listed.subject, chosen if len(chosen) < len(listed.examples) else ())


def _hand_out(session: pytest.Session, tests: list[EvalTest], entry: SuiteEntry) -> None:
    """Gives each test its result, and adds one for a verdict that they do not explain."""
    shown, verdict = results(entry, [str(test.example_id) for test in tests])
    for test in tests:
        test.shown = shown[str(test.example_id)]
    if verdict:
        last, name = tests[-1], "verdict"
        assert last.parent is not None
        while name in last.listed.examples:
            name += "_"
        added = EvalTest.from_parent(last.parent, name=name, listed=last.listed)
        added.shown = verdict
        session.items.insert(session.items.index(last) + 1, added)
        session.testscollected += 1


def _verdict(entry: SuiteEntry) -> list[str]:
    first, *more = entry.outcome.splitlines() or [""]
    lines = [f"{entry.status.upper()} {entry.eval_id}  {first}", *more]
    if report := entry.report:
        comparison = report.comparison
        if comparison:
            lines += [changes.headline(comparison), *comparison.reasons[:10], changes.next_step(comparison) or ""]
        told = changes.problem(comparison) if comparison and comparison.fails else None
        lines += [*(problem for problem in entry.problems if problem != told), facts.caveat(report)]
    return list(filter(None, lines))
