"""`run_eval` and `run_eval_async`."""

import os
from typing import Any

from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import UsageError
from vf_eval_pipeline.core.report import Report
from vf_eval_pipeline.core.spelling import in_our_spelling
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.launch import launch
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store import Store

Folder = str | os.PathLike[str]


@in_our_spelling
def run_eval(
    definition: EvalDefinition | str,
    *,
    project: Folder | None = None,
    store: Store | Folder | None = None,
    **options: Any,
) -> Report:
    """Runs an eval, given as a definition or by its id, and stores it. Each flag of `vf-eval run` is a keyword.

    A failed gate raises nothing, and shows in the report. It also works where an event loop runs, as in a notebook.

        report = run_eval("support", repetitions=3, fail_on="regression")
        report.assert_passed()
    """
    command = _command(definition, project, store, options)
    try:
        return run_sync(launch(command, definition)).reports[0]
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(command.resume_hint())
        raise


@in_our_spelling
async def run_eval_async(
    definition: EvalDefinition | str,
    *,
    project: Folder | None = None,
    store: Store | Folder | None = None,
    **options: Any,
) -> Report:
    """`run_eval` for async code.

    report = await run_eval_async("support", limit=10)
    """
    return (await launch(_command(definition, project, store, options), definition)).reports[0]


def _command(definition: object, root: Folder | None, store: Store | Folder | None, options: dict[str, Any]) -> Command:
    if not isinstance(definition, EvalDefinition | str):
        raise UsageError(
            f"run_eval takes what eval_agent or eval_tool returns, or an eval's id; not {definition!r:.80}."
        )
    request, project = Request.of(options, "python"), Project(root)
    return Command(request, project, project.store(store), "python")
