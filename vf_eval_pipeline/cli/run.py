"""`vf-eval run`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import click

from vf_eval_pipeline.cli import flags

if TYPE_CHECKING:
    from vf_eval_pipeline.runner.evaluate import Evaluated, Request

_ONE_EVAL_ONLY = {"report": "--report", "model": "--model", "max_output_tokens": "--max-output-tokens"}
_ONE_EVAL_ONLY |= {"examples": "--example", "reuse": "--reuse", "write_baseline": "--write-baseline"}


@click.command("run")
@click.argument("name", metavar="[EVAL]", required=False)
@click.option("--list", "only_list", is_flag=True, help="List the evals instead of running them.")
@click.option("--model", metavar="PROVIDER/NAME", help="The model that the target should use.")
@click.option("--max-output-tokens", type=int, metavar="N", help="A cap on each model reply.")
@click.option("--repetitions", type=int, metavar="N", help="Calls on each example.")
@click.option("--limit", type=int, metavar="N", help="Only the first N selected examples.")
@click.option("--where", metavar="KEY=VALUE", multiple=True, help="Only examples with this metadata; repeatable.")
@click.option("--example", "examples", metavar="ID", multiple=True, help="Only this example; repeatable.")
@click.option(
    "--resume", is_flag=False, flag_value="latest", metavar="[RUN]", help="Continue the latest unfinished run, or RUN."
)
@click.option("--reuse", metavar="RUN", help="Call the target only for RUN's errors and for new or changed examples.")
@click.option("--accept-code-change", is_flag=True, help="Resume or reuse although the project's code has changed.")
@flags.spending
@flags.analysis
@click.option("--baseline-model", metavar="PROVIDER/NAME", help="Compare models: the one in use.")
@click.option("--candidate-model", metavar="PROVIDER/NAME", multiple=True, help="A model to try; repeatable.")
@click.option("--comparison-policy", metavar="FILE", help="Constraints and objectives for the candidates.")
@flags.files
@flags.exports
@click.option("--dataset-base", metavar="DIR", help="Where relative dataset paths start; by default the project.")
@flags.project
@flags.as_json
def command(name: str | None, only_list: bool, as_json: bool, **options: Any) -> int:
    """Run the eval EVAL, or every eval.

    Exits 0 when all gates and budgets pass, 1 when one fails or an eval cannot run, and 2 for wrong flags.
    """
    if only_list:
        from vf_eval_pipeline.cli.listing import list_evals

        return list_evals(options["project"], as_json)
    resume = options["resume"]
    if name is None and resume and resume != "latest" and not resume.startswith("evalrun_"):
        name, options["resume"] = resume, "latest"  # `--resume EVAL`
    baseline, candidates, policy = map(options.pop, ("baseline_model", "candidate_model", "comparison_policy"))
    if baseline or candidates or policy:
        from vf_eval_pipeline.cli.models import run_models

        return run_models(name, baseline, candidates, policy, options=options, as_json=as_json)
    request = start(options, as_json)
    if name is None and request.run.resume:
        name, request = _resumed(request)
    if name is not None:
        return run_one(name, request, as_json)
    given = [flag for key, flag in _ONE_EVAL_ONLY.items() if options[key]]
    if given := given + ["--baseline"] * (not request.compare.automatic):
        raise click.UsageError(f"{given[0]} applies to one eval. Name it: vf-eval run EVAL {given[0]} ...")
    return _run_all(request, as_json)


def start(options: dict[str, Any], as_json: bool) -> "Request":
    from vf_eval_pipeline.cli.output import reserve_stdout
    from vf_eval_pipeline.runner.api import Options, request_from

    if as_json:
        reserve_stdout()
    return request_from(cast(Options, options), "cli")


def _resumed(request: "Request") -> tuple[str | None, "Request"]:
    """Without an eval's name, `--resume` continues whatever was under way: one eval, or a whole suite."""
    from vf_eval_pipeline.runner.suite import suite_of
    from vf_eval_pipeline.stages.prepare import unfinished

    run = unfinished(request.store, request.run.resume or "")
    if suite_id := suite_of(run.run_id):
        options = replace(request.run, resume=None, run_id=suite_id, selection=request.run.selection or run.selection)
        return None, replace(request, run=options)
    return run.eval_id, replace(request, run=replace(request.run, resume=run.run_id))


def run_one(name: str, request: "Request", as_json: bool) -> int:
    from vf_eval_pipeline.cli.output import print_data
    from vf_eval_pipeline.cli.progress import showing
    from vf_eval_pipeline.core.threads import run_sync
    from vf_eval_pipeline.reports.wire import report_document, short_summary
    from vf_eval_pipeline.runner.evaluate import evaluate
    from vf_eval_pipeline.stages.launch import Progress

    definition, progress = request.project.find(name), Progress()
    with showing(progress):
        evaluated = run_sync(evaluate(definition, request, progress))
    report = evaluated.report
    if as_json:
        verdict: dict[str, Any] = {"problems": evaluated.problems, "artifacts": evaluated.artifacts}
        if comparison := evaluated.findings.comparison:
            verdict["baseline"] = comparison.to_wire()
        print_data({"report": report_document(report), "summary": short_summary(report), **verdict})
    else:
        _show(evaluated, request, evaluated.artifacts)
    return int(bool(evaluated.problems))


def _show(evaluated: "Evaluated", request: "Request", artifacts: dict[str, str]) -> None:
    from vf_eval_pipeline.cli.output import line
    from vf_eval_pipeline.cli.results import show_comparison, show_report, show_verdict

    show_report(evaluated.report)
    if comparison := evaluated.findings.comparison:
        line()
        show_comparison(comparison)
    elif request.compare.wanted:
        line(("  There is no baseline yet, so the gates alone decide.", "yellow"))
    show_verdict(evaluated.report, evaluated.problems, artifacts)


def _run_all(request: "Request", as_json: bool) -> int:
    from vf_eval_pipeline.cli.output import line, print_data, shown_path, table
    from vf_eval_pipeline.cli.progress import showing
    from vf_eval_pipeline.cli.results import STYLES
    from vf_eval_pipeline.core.text import count
    from vf_eval_pipeline.core.threads import run_sync
    from vf_eval_pipeline.reports.suite import SuiteEntry
    from vf_eval_pipeline.runner.suite import run_suite
    from vf_eval_pipeline.stages.launch import Progress

    def on_done(entry: SuiteEntry, evaluated: "Evaluated | None") -> None:
        if evaluated and not as_json:
            _show(evaluated, request, {})
            line("\n")

    progress = Progress()
    with showing(progress, hint="Finished calls are saved. Continue with: vf-eval run --resume"):
        suite = run_sync(run_suite(request, progress, on_done))
    failed = suite.document["failed"]
    if as_json:
        print_data({"suite": suite.document, "artifacts": suite.artifacts})
    else:
        table(None, [((e.status.upper(), STYLES[e.status]), e.eval_id, e.outcome) for e in suite.entries], indent=0)
        line()
        line((f"{suite.document['passed']} of {count(len(suite.entries), 'eval')} passed", "bold"))
        line(("Reports: ", "dim"), shown_path(suite.artifacts["directory"]))
    return int(bool(failed))
