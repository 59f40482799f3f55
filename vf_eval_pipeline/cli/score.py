"""`vf-eval score`."""

from dataclasses import replace
from typing import Any

import click

from vf_eval_pipeline.cli import flags
from vf_eval_pipeline.cli.run import run_one, start


@click.command("score")
@click.argument("run_id", metavar="RUN")
@flags.spending
@flags.analysis
@flags.files
@flags.exports
@flags.project
@flags.as_json
def command(run_id: str, as_json: bool, **options: Any) -> int:
    """Make a new run from RUN's stored examples and outputs, and today's metrics. The target is not called.

    RUN is a run's id, a part of it that no other has, or "latest".
    """
    from vf_eval_pipeline.stages.prepare import stored_run

    request = start(options, as_json)
    source = stored_run(request.store, run_id)
    return run_one(source.eval_id, replace(request, run=replace(request.run, rescore=source.run_id)), as_json)
