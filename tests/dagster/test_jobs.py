"""Dagster's jobs and sensors, in this process."""

import json
import os
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import pytest

from support.counting import calls, counting, rows
from support.stub import Stub
from vf_eval_pipeline import build_definitions, run_eval


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as found:
        yield found


@pytest.fixture
def launch(project, instance):
    def run(job="eval_count", only=None, keys=None, tags=(), **options):
        ranged = (
            {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[1]}
            if keys
            else {}
        )
        return (
            build_definitions(project.root)
            .resolve_job_def(job)
            .execute_in_process(
                run_config={"resources": {"options": {"config": options}}},
                instance=instance,
                asset_selection=only and [dg.AssetKey(["count", stage]) for stage in only.split()],
                tags={**ranged, **dict(tags)},
                raise_on_error=False,
            )
        )

    return run


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def latest(instance, stage, partition=None):
    wanted = dg.AssetRecordsFilter(dg.AssetKey(["count", stage]), asset_partitions=partition and [partition])
    [record] = instance.fetch_materializations(wanted, limit=1).records
    return {name: entry.value for name, entry in record.asset_materialization.metadata.items()}


def test_six_assets_a_partition_for_each_example_and_three_checks(project, launch, instance):
    counting(project, 10)
    result = launch()
    assert result.success and len({event.asset_key for event in result.get_asset_materialization_events()}) == 6
    assert instance.get_materialized_partitions(dg.AssetKey(["count", "scores"])) == {f"e{n}" for n in range(10)}
    assert {name: check.passed for name, check in checks(result).items()} == {
        "complete": True,
        "gates": False,
        "no_regression": True,
    }
    assert "other" in str(latest(instance, "scores", "e9")) and latest(instance, "summary")["pass_rate"] == 0.9


def test_partitions_run_again_update_the_summary(project, launch, instance):
    counting(project, 6, failing=0)
    project.write("broken.txt", "e2")
    launch()
    project.write("broken.txt", "")
    launch(only="executions scores", keys=("e1", "e3"))
    assert checks(launch(only="summary"))["gates"].passed
    assert (latest(instance, "summary")["pass_rate"], calls(project).total()) == (1, 9)


@pytest.mark.parametrize("change", ["model", "code", "example"])
def test_a_summary_never_blends_models_or_code_or_misses_an_example(project, launch, change):
    counting(project, 6, failing=0)
    launch()
    counting(project, 7 if change == "example" else 6, failing=0, delay=0.001 if change == "code" else 0)
    options = {"model": "test/bad"} if change == "model" else {}
    launch(only="executions scores", keys=("e1", "e3"), **options)
    complete = checks(launch(only="summary", **options))["complete"]
    missing = ["e6"] if change == "example" else ["e0", "e4", "e5"]
    assert (complete.passed, complete.metadata["missing_partitions"].value) == (False, missing)
    assert len(project.table("runs")) == 1


@pytest.mark.parametrize("change", ["model", "code", "example", "code, and only the failed"])
def test_partitions_whose_summary_would_be_refused_are_not_paid_for(project, launch, change):
    counting(project, 6, failing=3)
    launch()
    counting(project, 7 if change == "example" else 6, failing=3, delay=0.001 if "code" in change else 0)
    chosen = {"only_failed": True} if "failed" in change else {"keys": ("e2", "e2")}
    chosen |= {"model": "test/bad"} if change == "model" else {}
    result = launch(**chosen)
    assert calls(project).total() == 6 and "Nothing was called" in errors(result)
    missing = {"example": ["e6"], "code, and only the failed": ["e0", "e1", "e3", "e4"]}
    named = checks(result)["complete"].metadata["missing_partitions"].value
    assert named == missing.get(change, ["e0", "e1", "e3", "e4", "e5"])
    assert launch(**chosen, accept_code_change=True).success == ("code" in change)


def test_a_first_run_can_be_made_in_pieces(project, launch):
    counting(project, 4)
    assert not launch(keys=("e0", "e1")).success and launch(keys=("e2", "e3")).success
    assert calls(project).total() == 4


@pytest.mark.parametrize(("rule", "keys"), [("metadata.split", ["even", "odd"]), (2, ["bucket-0", "bucket-1"])])
def test_partitions_by_metadata_or_bucket(project, launch, instance, rule, keys):
    counting(project, 20, partitions=rule)
    assert launch().success
    assert sum(latest(instance, "scores", key)["records"] for key in keys) == 20


def test_a_regression_fails_its_check_and_candidates_are_compared(project, launch, instance):
    counting(project, 30, failing=0)
    launch(set_baseline="pin"), launch(model="test/good", set_baseline="pin")
    project.write("broken.txt", "e2")
    assert not checks(launch(candidate_models=["test/bad"]))["no_regression"].passed
    assert "test/bad" in latest(instance, "comparison")["models"]
    launch(model="test/good")
    assert latest(instance, "comparison")["verdict"] == "regression"


def test_awkward_names_neither_collide_nor_leave_the_store(project, launch, instance):
    counting(project, 1)
    ids, models = ["../x", "a...b", "a_b"], ["a/m-4.1", "a/m-4.5", "a_m-4.1"]
    project.write_jsonl("datasets/count.jsonl", [{"id": name, "input": "q", "reference": "q"} for name in ids])
    assert launch(model=models[0], candidate_models=models[1:]).success
    assert len(instance.get_materialized_partitions(dg.AssetKey(["count", "scores"]))) == 3
    assert sorted(project.table("runs").model) == models
    assert len(list(project.root.glob(".veryfront/evals/**/summary.json"))) == 3
    assert {path.name for path in project.root.iterdir()} == {".veryfront", "calls.log", "datasets", "evals"}


def test_a_broken_eval_file_leaves_the_others_usable(project, launch):
    counting(project, 2)
    project.write("evals/bad.eval.py", "def (")
    assert launch().success and not launch("eval_bad").success


def test_a_dataset_can_depend_on_an_asset_of_the_team(project, instance):
    counting(project, 1)
    (project.root / "datasets/count.jsonl").unlink()

    @dg.asset
    def golden():
        project.write_jsonl("datasets/count.jsonl", rows(3))

    merged = dg.Definitions.merge(dg.Definitions([golden]), build_definitions(dataset_deps={"count": [golden]}))
    assert merged.resolve_asset_graph().get(dg.AssetKey(["count", "dataset"])).parent_keys == {golden.key}
    assert dg.materialize([golden]).success and merged.resolve_job_def("eval_count").execute_in_process().success
    assert project.table("runs").passed.tolist() == [3]


def tick(name, instance, cursor=None):
    definitions = build_definitions()
    context = dg.build_sensor_context(instance, cursor=cursor, definitions=definitions)
    return definitions.resolve_sensor_def(name).evaluate_tick(context)


def test_a_dataset_edited_there_and_back_fires_each_time(project, instance):
    counting(project, 2)
    cursor, keys = tick("dataset_changes", instance).cursor, []
    for examples in (3, 2, 3, 3):
        project.write_jsonl("datasets/count.jsonl", rows(examples))
        result = tick("dataset_changes", instance, cursor)
        cursor, keys = result.cursor, keys + [request.run_key for request in result.run_requests]
    assert len(keys) == len(set(keys)) == 3


def test_a_run_from_the_command_line_shows_once(project, instance):
    counting(project, 2)
    project.cli("run", "count")
    first = tick("outside_runs", instance)
    assert dg.AssetKey(["count", "summary"]) in {event.asset_key for event in first.asset_events}
    assert not tick("outside_runs", instance, first.cursor).asset_events


def test_an_outside_run_that_is_shown_late_does_not_replace_a_newer_verdict(project, launch, instance):
    counting(project, 4, failing=0)
    older = run_eval("count")
    project.write("broken.txt", "e1")
    launch()
    events = [event for event in tick("outside_runs", instance).asset_events if hasattr(event, "check_name")]
    assert events[0].metadata["run_id"].value == older.run_id
    assert {e.check_name: e.passed for e in events} == {"complete": True, "gates": False, "no_regression": False}


def test_what_spends_money_starts_switched_off(project):
    counting(project, 1, schedule={"cron": "0 5 * * *", "timezone": "Asia/Tokyo"})
    definitions = build_definitions()
    night = definitions.resolve_schedule_def("nightly_count")
    assert (night.cron_schedule, night.execution_timezone) == ("0 5 * * *", "Asia/Tokyo")
    assert (
        night.default_status.value
        == definitions.resolve_sensor_def("dataset_changes").default_status.value
        == "STOPPED"
    )


def test_a_refused_key_is_in_no_event(project, launch, instance, server):
    server.reply = lambda body: (401, {"error": {"message": "Wrong key sk-test-0123456789"}}, {})
    source = """
    from vf_eval_pipeline import datasets, eval_agent
    evaluation = eval_agent(target="model:openai/m", dataset=datasets.inline([{"input": "q"}]))
    """
    project.write("evals/count.eval.py", source)
    events = str(instance.all_logs(launch().run_id))
    assert "Wrong key" in events and "sk-test-0123456789" not in events
    assert "RunStopped" not in events, "no cause goes along, since its text is not masked"


def test_an_edited_dataset_gets_a_new_version_and_the_calls_do_not(project):
    def versions(examples):
        counting(project, examples)
        graph = build_definitions().resolve_asset_graph()
        return [graph.get(dg.AssetKey(["count", stage])).code_version for stage in ("dataset", "executions")]

    before, after = versions(2), versions(3)
    assert before[0] != after[0] and before[1] == after[1]


def errors(result):
    return " ".join(event.step_failure_data.error.message for event in result.get_step_failure_events())


def test_the_calls_go_stale_with_a_prompt_or_a_constant_and_not_with_the_time(project):
    source = """
    import time
    from pathlib import Path
    from vf_eval_pipeline import datasets, eval_agent

    PROMPT, STARTED = Path("prompt.txt").read_text(), time.time()
    HEAT = {}  # {}
    evaluation = eval_agent(target=lambda q: (PROMPT, STARTED, HEAT), dataset=datasets.inline([{{"input": "q"}}]))
    """

    def version(prompt, heat, comment):
        project.write("prompt.txt", prompt)
        project.write("evals/count.eval.py", source.format(heat, comment))
        return build_definitions().resolve_asset_graph().get(dg.AssetKey(["count", "executions"])).code_version

    first = version("Be brief.", 0, "")
    assert first == version("Be brief.", 0, "A comment.")
    assert len({first, version("Be kind.", 0, ""), version("Be brief.", 1, "")}) == 3


def test_a_filtered_run_leaves_the_checks_red_and_plots_nothing(project, launch, instance):
    counting(project, 6, failing=0)
    launch()
    project.write("broken.txt", "e4")
    launch()
    cursor = tick("outside_runs", instance).cursor
    run_eval("count", limit=2)
    assert not tick("outside_runs", instance, cursor).asset_events
    shown = {name: check.passed for name, check in checks(launch(limit=2)).items()}
    assert shown == {"complete": True, "gates": False, "no_regression": False}
    summary = latest(instance, "summary")
    assert summary["result"].startswith("Only a part") and "pass_rate" not in summary
    assert "removed" not in str(latest(instance, "comparison")).lower()


def test_a_trial_of_another_model_sets_no_check(project, launch):
    counting(project, 6, failing=0)
    launch()
    assert all(check.passed for check in checks(launch(model="test/bad")).values())


def test_a_first_run_that_is_filtered_sets_no_check(project, launch, instance):
    counting(project, 6)
    result = launch(limit=2)
    assert result.success and not checks(result) and latest(instance, "exports")


def test_the_summary_and_the_checks_show_the_stored_verdict(project, launch, instance):
    counting(project, 10, min_pass_rate=0.5)
    launch()
    project.write("broken.txt", "e4")
    assert checks(launch())["gates"].passed and latest(instance, "summary")["result"].startswith("failed")
    counting(project, 10)
    project.write("broken.txt", "")
    assert all(check.passed for check in checks(launch(fail_on="regression")).values())
    assert latest(instance, "summary")["result"].startswith("passed: 9 of 10")


def test_the_verdict_comes_first_and_a_link_runs_the_failed_examples_again(project, launch, instance):
    counting(project, 6, failing=0)
    project.write("broken.txt", "e1 e4")
    launch(keys=("e0", "e5"), repetitions=2)
    summary = latest(instance, "summary")
    assert next(iter(latest(instance, "scores", "e1").items())) == ("verdict", "failed")
    assert latest(instance, "scores", "e0")["failed_partitions"] == "e1, e4"
    assert (next(iter(summary)), summary["pass_rate"]) == ("result", 0.6667)
    assert [row.data["record"][:2] for row in summary["failures"].records] == ["e1", "e1", "e4", "e4"]

    project.write("broken.txt", "")
    before, [config] = calls(project), parse_qs(urlsplit(summary["run_the_failed_again"]).query)["config"]
    assert checks(launch(**json.loads(config)["resources"]["options"]["config"]))["gates"].passed
    assert calls(project) - before == {"e1": 2, "e4": 2} and latest(instance, "summary")["records"] == 12
    assert "the option `only_failed` finds nothing" in errors(launch(only_failed=True)).lower()


def test_a_page_that_has_not_seen_a_new_example_still_launches_all(project, launch, instance):
    counting(project, 3)
    launch()
    counting(project, 4)
    assert launch(keys=("e0", "e2")).success
    assert latest(instance, "summary")["records"] == 4 and latest(instance, "scores", "e3")["verdict"] == "passed"


def test_a_mistyped_candidate_leaves_the_verdict_and_the_reports(project, launch, instance, server):
    answer = server.reply
    server.reply = lambda body: (
        (404, {"error": {"message": "No such model"}}, {}) if "smal" in body["model"] else answer(body)
    )
    source = """
    from vf_eval_pipeline import datasets, eval_agent
    evaluation = eval_agent(target="model:openai/m", dataset=datasets.inline([{"input": f"q{n}"} for n in range(30)]))
    """
    project.write("evals/count.eval.py", source)
    result = launch(candidate_models=["openai/smal"])
    assert not result.success and "The candidates were not compared. openai/smal" in errors(result)
    assert len(checks(result)) == 3 and latest(instance, "comparison") and latest(instance, "exports")


def test_evals_named_in_other_scripts_get_jobs_of_their_own(project, launch):
    for name in ("客服", "退款", "café"):
        counting(project, 1, name=name)
    assert all(launch(job).success for job in ("eval_KeFu", "eval_TuiKuan", "eval_cafe"))


@pytest.mark.parametrize("tag", ["vf-eval/launch", "dagster/backfill"])
def test_a_later_run_of_a_launch_has_only_what_is_left_of_the_budget(project, launch, tag):
    source = """
    from vf_eval_pipeline import Result, datasets, eval_agent

    def answer(question, ctx):
        print(ctx.model, file=open("calls.log", "a"))
        return Result(text=question, usage={"total_tokens": 10})

    rows = [{"input": f"q{n}"} for n in range(6)]
    evaluation = eval_agent(target=answer, dataset=datasets.inline(rows), concurrency=1)
    """
    project.write("evals/count.eval.py", source)
    given = {"tags": {tag: "one"}, "max_tokens": 80, "model": "a/main", "candidate_models": ["a/other"]}
    assert launch(only="executions scores", **given).success
    said = errors(launch(only="summary comparison", **given))
    assert calls(project) == {"a/main": 6, "a/other": 2}
    assert "Stopped after 80 tokens; the option `max_tokens` is 80." in said and "--" not in said


def regression_alert(project, instance, monkeypatch, webhook):
    monkeypatch.setenv("VF_EVAL_ALERT_WEBHOOK_URL", webhook)
    counting(project, 12, failing=0)
    for broken in ("", "", "e3"):
        project.write("broken.txt", broken)
        report = run_eval("count")
    return report, tick("regression_alerts", instance)


def test_an_alert_about_an_outside_run_links_to_that_regression_at_the_set_address(project, instance, monkeypatch):
    project.write("pyproject.toml", '[tool.vf-eval.dagster]\nurl = "https://dagster.example.com"')
    monkeypatch.setenv("VF_EVAL_UI_ADDRESS", "http://127.0.0.1:3000")
    with Stub() as hook:
        report, _ = regression_alert(project, instance, monkeypatch, hook.url)
    [noted] = instance.fetch_observations(dg.AssetKey(["count", "comparison"]), limit=5).records
    page = f"https://dagster.example.com/assets/count/comparison?view=events&time={int(noted.timestamp * 1000)}"
    assert [request.body["url"] for request in hook.seen] == [page]
    shown = noted.asset_observation.metadata
    assert (shown["verdict"].value, shown["run_id"].value) == ("regression", report.run_id)
    events = tick("outside_runs", instance).asset_events
    check = [event for event in events if getattr(event, "check_name", "") == "no_regression"][-1]
    assert (check.passed, check.metadata["run_id"].value) == (False, report.run_id)


def test_a_real_slack_webhook_takes_an_alert(project, instance, monkeypatch):
    webhook = os.environ.get("VF_EVAL_TEST_SLACK_WEBHOOK_URL") or pytest.skip("VF_EVAL_TEST_SLACK_WEBHOOK_URL is unset")
    _, result = regression_alert(project, instance, monkeypatch, webhook)
    assert result.skip_message.startswith("Alerts sent: 1.")
