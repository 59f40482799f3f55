"""`vf-eval score`."""

from typing import Any

import click

from vf_eval_pipeline.cli import flags
from vf_eval_pipeline.cli.run import carry_out, start


@click.command("score")
@click.argument("run_id", metavar="RUN")
@flags.of_request(lambda field: not field.option.calls)
@flags.project
@flags.as_json
def command(run_id: str, project: str | None, as_json: bool, **options: Any) -> int:
    """Make a new run from RUN's stored examples and outputs, and today's metrics. The target is not called.

    RUN is a run's id, a part of it that no other has, or "latest".
    """
    from vf_eval_pipeline.engine.runs import stored_run

    asked = start(options, project, as_json)
    source = stored_run(asked.store, run_id)
    asked.ask(asked.request.but(rescore=source.run_id))
    return carry_out(asked, source.eval_id, as_json)
