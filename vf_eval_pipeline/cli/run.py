"""`vf-eval run`."""

from typing import TYPE_CHECKING, Any

import click

from vf_eval_pipeline.cli import flags

if TYPE_CHECKING:
    from vf_eval_pipeline.engine.command import Command

_NOT_WITH_MODELS = ("model", "baseline", "write_baseline", "reuse", "fail_on")


@click.command("run")
@click.argument("name", metavar="[EVAL]", required=False)
@click.option("--list", "only_list", is_flag=True, help="List the evals instead of running them.")
@flags.of_request()
@flags.project
@flags.as_json
def command(name: str | None, only_list: bool, project: str | None, as_json: bool, **options: Any) -> int:
    """Run the eval EVAL, or every eval.

    Exits 0 when all gates and budgets pass, 1 when one fails or an eval cannot run, and 2 for wrong flags.
    """
    if only_list:
        from vf_eval_pipeline.cli.listing import list_evals

        return list_evals(project, as_json)
    resume = options["resume"]
    if name is None and resume and resume != "latest" and not resume.startswith("evalrun_"):
        name, options["resume"] = resume, "latest"  # `--resume EVAL`
    try:
        _check_models(name, options)
        asked = start(options, project, as_json)
    except Exception as error:
        from vf_eval_pipeline.reports.ci import publish_stop

        publish_stop(name, error, options["report_dir"], options["junit"])
        raise
    return carry_out(asked, name, as_json)


def _check_models(name: str | None, options: dict[str, Any]) -> None:
    if options["baseline_model"] or options["candidate_models"] or options["comparison_policy"]:
        if not (name and options["baseline_model"] and options["candidate_models"]):
            raise click.UsageError(
                "To compare models: vf-eval run EVAL --baseline-model MODEL --candidate-model MODEL."
            )
        for key, value in options.items():
            if value is not None and (key in _NOT_WITH_MODELS or key.endswith("_threshold")):
                raise click.UsageError(f"--{key.replace('_', '-')} does not go with --baseline-model.")


def start(options: dict[str, Any], root: str | None, as_json: bool) -> "Command":
    from vf_eval_pipeline.cli.output import reserve_stdout
    from vf_eval_pipeline.engine.command import Command
    from vf_eval_pipeline.engine.request import Request
    from vf_eval_pipeline.project import Project

    if as_json:
        reserve_stdout()
    request, project = Request.of(options, "cli"), Project(root)
    return Command(request, project, project.store(), "cli")


def carry_out(command: "Command", name: str | None, as_json: bool) -> int:
    from vf_eval_pipeline.cli import outcome
    from vf_eval_pipeline.cli.output import line, print_data
    from vf_eval_pipeline.cli.progress import showing
    from vf_eval_pipeline.core.threads import run_sync
    from vf_eval_pipeline.engine.launch import launch
    from vf_eval_pipeline.reports import ci

    if name is None and (note := command.project.not_run()):
        line((note, "yellow"))
    ended = None if as_json else lambda run, error: None if error else outcome.show_member(run.report, run.request)
    try:
        with showing(command):
            found = run_sync(launch(command, name, ended=ended))
    except (Exception, KeyboardInterrupt) as error:
        ci.publish_stop(name, error, command.request.report_dir, command.request.junit)
        raise
    ci.publish(found)
    if as_json:
        print_data(outcome.document(found))
    else:
        outcome.show(found, command.request)
    return int(bool(found.problems))
