"""`vf-eval bisect`."""

from typing import Any

import click

from vf_eval_pipeline.cli import flags
from vf_eval_pipeline.cli.run import start

_OPTIONS = ("model", "max_output_tokens", "limit", "where", "examples", "concurrency", "max_tokens", "max_cost")


@click.command("bisect")
@click.argument("name", metavar="EVAL")
@click.option("--good", metavar="REV", help="A commit from before the drop; by default that of the reference.")
@click.option("--bad", metavar="REV", help="A commit from after it; by default that of the latest regression.")
@flags.of_request(lambda field: field.name in _OPTIONS)
@flags.project
@flags.as_json
def command(name: str, good: str | None, bad: str | None, project: str | None, as_json: bool, **options: Any) -> int:
    """Find the commit behind a regression of EVAL. Run it again to go on after a stop.

    Exits 0 when it has found the commit or that no commit is the cause, and 1 when it cannot tell.
    """
    from vf_eval_pipeline.cli.output import line, print_data, table
    from vf_eval_pipeline.cli.progress import showing
    from vf_eval_pipeline.core.threads import run_sync
    from vf_eval_pipeline.engine.bisect import bisect

    asked = start(options, project, as_json)
    with showing(asked):
        culprit = run_sync(bisect(asked, asked.project.find(name), good, bad))
    if as_json:
        print_data(culprit.document())
    else:
        line((culprit.eval_id, "bold"))
        table(None, [((label, "dim"), text) for label, text in culprit.details])
        line()
        line((culprit.headline, "bold yellow" if culprit.outcome == "undecided" else "bold"))
    return int(culprit.outcome == "undecided")
