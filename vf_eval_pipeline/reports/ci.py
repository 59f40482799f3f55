"""Leaves a command's ending where CI looks for it. Nothing here raises, so nothing here can change a verdict."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from vf_eval_pipeline.core.errors import describe
from vf_eval_pipeline.core.limits import MIB
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.regression.models import ModelComparison
from vf_eval_pipeline.reports import pull_request
from vf_eval_pipeline.reports.junit import Case, Suite, write_junit
from vf_eval_pipeline.reports.output import write_text
from vf_eval_pipeline.reports.suite import SuiteEntry

logger = logging.getLogger(__name__)

STEP_LIMIT = MIB  # GitHub shows nothing of a step's summary that is larger.
_VARIABLE = "GITHUB_STEP_SUMMARY"


class Ending(Protocol):
    """What this layer needs of the engine's `Outcome`."""

    reports: list[Report]
    entries: list[SuiteEntry]
    models: ModelComparison | None
    artifacts: dict[str, str]


def publish(ending: Ending) -> None:
    """Writes `summary.md` among the reports, adds it to the artifacts, and appends it to the step's summary."""
    with _only_warning("the summary was not written"):
        if ending.entries:
            summary = pull_request.of_suite(ending.entries)
        elif ending.models:
            summary = pull_request.of_models(ending.models, ending.reports)
        else:
            summary = pull_request.of_run(ending.reports[0])
        ending.artifacts |= _write(summary, ending.artifacts.get("directory"))


def publish_stop(name: str | None, error: BaseException, folder: str | None, junit: str | None = None) -> None:
    """For a command that has no verdict. It replaces the files of an earlier command, which may say "passed"."""
    notes: Sequence[str] = getattr(error, "__notes__", ())
    message = " ".join(["Stopped.", *notes]).strip() if isinstance(error, KeyboardInterrupt) else describe(error)
    title = f"eval:{name.removeprefix('eval:')}" if name else "vf-eval run"
    _write(pull_request.of_stop(title, message), folder)
    if junit:
        with _only_warning("JUnit was not written"):
            case = Case("verdict", [("There is no verdict", message)], errored=True)
            write_junit(Path(junit), Suite(title, title, tests=1, failures=0, cases=[case], errors=1))


def _write(summary: pull_request.Summary, folder: str | None) -> dict[str, str]:
    written = {}
    if folder:
        with _only_warning("the summary was not written"):
            write_text(path := Path(folder, "summary.md"), summary.within(STEP_LIMIT))
            written["summaryMarkdown"] = str(path)
    if step := os.environ.get(_VARIABLE):
        with _only_warning(f"the summary was not added to {_VARIABLE}"), Path(step).open("ab") as file:
            held = os.fstat(file.fileno()).st_size
            gap = "\n\n" if held else ""  # What is there may end in the middle of a line.
            if text := summary.within(STEP_LIMIT - held - len(gap)):
                file.write((gap + text).encode())
            else:
                logger.warning("Warning: %s is full, so the summary was not added to it.", _VARIABLE)
    return written


@contextmanager
def _only_warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("Warning: %s. %s", what, describe(error))
