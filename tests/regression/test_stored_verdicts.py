"""What the gate compares a run with, what it pays for, and which verdict it leaves in the store."""

import json
import re
import sys

import pytest

from support.agent import World
from support.quiz import Quiz
from vf_eval_pipeline import EvalError, Score, Store, metric, metrics
from vf_eval_pipeline.engine.extra_calls import total
from vf_eval_pipeline.history.acceptances import Acceptances
from vf_eval_pipeline.history.comparing import compare_stored, history_of
from vf_eval_pipeline.project import Project

RED, GREEN = "regression", "no-regression"


@pytest.fixture
def world():
    found = World(3)
    found.first = found.run()
    return found


def accept(report, *examples, **options):
    return Acceptances(Project(None), Store(), report.eval_id).accept(report, examples, **options)


def broken(report):
    return [row.example_id for row in report.comparison.broken]


def test_only_a_verdict_against_the_evals_own_history_is_kept_as_such(project, world):
    reports = [world.gate(), world.gate(baseline=world.first.run_id), world.gate(regression_rule="strict")]
    Store().baselines.pin(world.first)
    reports.append(world.gate())
    assert [report.verdict.against_history for report in reports] == [GREEN, None, None, None]
    assert [report.comparison.compared_with and report.comparison.compared_with.source for report in reports] == [
        *[None] * 3,
        "the pinned run",
    ]
    assert [report.verdict.comparison.startswith("auto") for report in reports] == [True, False, False, True]
    assert all(Store().report(report.run_id).decided for report in (world.first, *reports))


@pytest.mark.parametrize("rule", ["adaptive", "strict"])
def test_a_named_run_comes_before_a_pin_and_a_pin_before_the_history(world, rule):
    second, third = world.run(), world.run()
    assert world.gate(regression_rule=rule).comparison.baseline_run_id == third.run_id
    Store().baselines.pin(world.first)
    assert world.gate(regression_rule=rule).comparison.baseline_run_id == world.first.run_id
    named = world.gate(regression_rule=rule, baseline=second.run_id)
    assert named.comparison.baseline_run_id == named.find_baseline(second.run_id).run_id == second.run_id
    assert named.find_baseline(third.run_id).run_id == third.run_id


def test_a_later_acceptance_applies_to_a_pin_and_a_file_but_not_to_a_named_run(world):
    world.run(write_baseline="base.json")
    Store().baselines.pin(world.first)
    world.break_("e1")
    accept(world.run(), "e1")
    verdicts = [world.verdict(baseline=name, follow_ups=0) for name in ("auto", "base.json", world.first.run_id)]
    assert verdicts == [GREEN, GREEN, RED]
    assert history_of(Project(None), Store(), world.first).current().runs.ids == [world.first.run_id]


def test_a_named_run_has_the_acceptances_that_came_before_it_and_is_taken_as_it_is(world):
    world.break_("e1")
    accept(world.run(), "e1")
    named = world.run()
    world.break_("e2")
    regressed = world.gate(follow_ups=0)
    accept(regressed, "e2")
    against = world.gate(baseline=named.run_id, follow_ups=0)
    assert (broken(against), against.comparison.compared_with.run_ids) == (["e2"], [world.first.run_id, named.run_id])
    assert world.verdict(baseline=regressed.run_id) == GREEN


def test_a_file_that_was_accepted_applies_at_once_and_only_once(world):
    world.break_("e1")
    accept(world.run(), "e1", in_file=True)
    assert world.verdict() == GREEN
    world.mend("e1")
    assert world.verdict() == GREEN
    world.break_("e1")
    assert world.verdict(follow_ups=0) == RED


def test_a_run_is_not_part_of_its_own_reference(world):
    assert compare_stored(Project(None), Store(), world.run(), None).compared_with.run_ids == [world.first.run_id]


def test_the_reference_outlasts_its_runs_and_its_stored_fold(project, world):
    second = world.gate()
    history = history_of(Project(None), Store(), second)
    history.keep_before_pruning([world.first.run_id])
    [kept] = project.store.glob("history/*/pruned/*")
    assert [past["runId"] for past in json.loads(kept.read_text())] == [world.first.run_id]
    assert [world.gate().comparison.compared_with.runs for _ in range(2)] == [2, 3]


def test_follow_ups_are_a_finished_run_of_their_own_with_their_cost(project, world):
    world.break_("e1")
    report = world.gate()
    assert (report.comparison.follow_ups.calls, report.comparison.follow_ups.cost_usd) == (5, pytest.approx(0.05))
    assert report.comparison.reasons == ["e1 broke: passed 1 of 1 before; failed 6 of 6 now."]
    assert project.table("runs").query("role == 'follow-up'").records.tolist() == [5]
    assert compare_stored(Project(None), Store(), report, None).reasons == report.comparison.reasons


def test_a_run_that_needs_no_follow_up_stores_none(project, world):
    assert world.gate().passed and set(project.table("runs").role) == {"main"}


def test_outputs_that_were_only_scored_again_are_not_followed_up(world):
    world.break_("e1")
    plain = world.run()
    world.calls.clear()
    report = world.gate(rescore=plain.run_id)
    assert (broken(report), report.comparison.follow_ups, world.calls) == (["e1"], None, {})


def test_outputs_of_two_versions_of_the_code_are_not_followed_up(world):
    def version(number):
        return world.definition(target=lambda name: sys.vf_eval_world.calls.update([name]) or f"wrong {number}")

    old = world.run(version(1))
    report = world.gate(version(2), reuse=old.run_id, accept_code_change=True)
    assert report.comparison.regressed and report.comparison.follow_ups is None


def test_follow_ups_that_a_budget_stopped_are_not_paid_for_twice(world):
    world.break_("e1")
    report = world.gate(max_tokens=50, concurrency=1)
    assert report.comparison.follow_ups.calls == 2 and "budget ended" in report.comparison.notes[-1]
    again = world.run(resume=report.run_id, max_tokens=999)
    assert (again.comparison.follow_ups.calls, world.calls["e1"]) == (5, 7)


def paid(cost):
    @metric(paid=True, name="judge")
    def judge(record):
        sys.vf_eval_world.calls["judge"] += 1
        return Score(value=1, passed=True, usage={"cost_usd": cost} if cost else {"total_tokens": 1})

    return judge


@pytest.mark.parametrize(("cost", "note"), [(1, "scored again, for $3."), (None, "scored again.")])
def test_a_new_judge_is_paid_once_for_the_reference(world, cost, note):
    definition = world.definition(metrics=[metrics.answer.contains(), paid(cost)])
    world.break_("e1")
    first, _ = (world.gate(definition, follow_ups=0) for _ in range(2))
    assert first.comparison.notes[-1].endswith(note) and world.calls["judge"] == 9


def test_a_new_soft_metric_scores_nothing_again(world):
    world.gate(world.definition(metrics=[metrics.answer.contains(), paid(1).soft()]))
    assert world.calls["judge"] == 3


def test_a_baseline_file_is_scored_again_with_its_repetitions(project, world):
    world.run(write_baseline="base.json", repetitions=2, store="elsewhere")
    report = world.gate(world.definition(metrics=[metrics.answer.not_contains("x")]), baseline="base.json")
    assert (report.comparison.verdict, report.comparison.compared_with.source) == (GREEN, "base.json")
    assert project.table("runs").query("role == 'rescore'").records.tolist() == [6]


def test_a_changed_gate_that_is_not_scored_again_goes_by_its_name(world):
    kept, old, new = (metrics.answer.not_contains(text) for text in ("x", "wrong", "wron"))
    world.gate(world.definition(metrics=[metrics.answer.regex("."), kept, old]))
    world.break_("e1")
    changed = world.run(world.definition(metrics=[kept, new]))
    assert [row.example_id for row in compare_stored(Project(None), Store(), changed, None).broken] == ["e1"]


def test_a_baseline_file_is_written_unless_the_run_is_worse(project, world):
    assert world.gate(write_baseline="same.json").passed
    world.break_("e1")
    world.gate(write_baseline="worse.json", follow_ups=0)
    assert [path.name for path in project.root.glob("*.json")] == ["same.json"]


def test_failures_that_the_reference_shares_are_excused_only_on_request():
    world = World(3)
    world.break_("e1")
    assert [world.gate().passed, world.gate().passed, world.run(baseline="auto").passed] == [False, True, False]


class Exporter:
    id = "mine"

    def __init__(self, works):
        self.works, self.stored = works, None

    def export(self, report, context):
        self.stored = Store().report(report.run_id).passed
        if not self.works:
            raise EvalError("Down.")


@pytest.mark.parametrize("gated", [{}, {"fail_on": "regression"}])
@pytest.mark.parametrize("works", [True, False])
def test_a_run_with_a_required_export_passes_only_once_that_is_sent(world, works, gated):
    exporter = Exporter(works)
    report = world.run(platform=exporter, require_export=True, **gated)
    assert (exporter.stored, report.passed, Store().report(report.run_id).passed) == (False, works, works)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [("adaptive", "Of the first 13 examples"), ("paired", "Of the first 8 examples"), ("strict", "An example that")],
)
def test_each_rule_stops_early_by_its_own_error_rate_and_only_on_examples_with_a_record(rule, reason):
    world = World(40)
    world.run(world.definition(only=[f"e{n}" for n in range(24)]))
    world.break_(*world.chances)
    report = world.gate(regression_rule=rule, stop_early=True, concurrency=1)
    assert report.comparison.reasons[0].startswith(reason)


def test_a_first_run_under_the_strict_rule_is_whole_and_compared_with_nothing():
    report = World(3).gate(regression_rule="strict", stop_early=True)
    assert report.run.counts and report.comparison is None


def test_a_run_that_stops_under_its_floor_is_no_regression_for_that():
    world = World(9)
    world.break_(*world.chances)
    world.run(definition := world.definition(min_pass_rate=1, concurrency=1))
    report = world.gate(definition, stop_early=True)
    assert report.run.selection.stopped_early and report.comparison.verdict == GREEN


@pytest.mark.parametrize(("stop_early", "verdict"), [(False, RED), (True, "inconclusive")])
def test_the_early_test_takes_half_of_the_paired_rules_error_rate(stop_early, verdict):
    world = World(5)
    world.run()
    world.break_(*world.chances)
    assert world.verdict(regression_rule="paired", stop_early=stop_early) == verdict


@pytest.mark.parametrize(("record", "stop_early", "calls"), [(11, False, 2), (11, True, 3), (9, False, 3)])
def test_the_early_test_takes_a_fifth_of_the_adaptive_rules_error_rate(project, monkeypatch, record, stop_early, calls):
    quiz = Quiz(project, monkeypatch)
    quiz.run(["1#2"], repetitions=record)
    assert quiz.run([0], fail_on="regression", stop_early=stop_early).comparison.follow_ups.calls == calls


def test_a_pinned_run_is_not_compared_with_itself(world):
    Store().baselines.pin(second := world.run())
    assert world.gate(resume=second.run_id).comparison.baseline_run_id == world.first.run_id


def joined(project, name):
    return json.loads((project.root / name).read_text())["history"]["joined"]["ids"]


def test_a_baseline_file_goes_on_from_the_file_that_the_run_was_held_against(project, world):
    old = world.gate(write_baseline="old.json", store="elsewhere")
    world.break_("e1")
    new = world.gate(baseline="old.json", write_baseline="new.json", baseline_pass_rate_drop_threshold=0.5)
    assert joined(project, "new.json") == [old.run_id, new.run_id]
    assert new.find_baseline(old.run_id).run_id == old.run_id


def test_writing_a_baseline_compares_nothing(world):
    assert world.run(write_baseline="base.json").comparison is None


def test_a_files_outputs_are_not_scored_in_the_place_of_an_accepted_run_that_is_elsewhere(project, world):
    world.run(write_baseline="base.json")
    theirs = world.run(store="elsewhere")
    Acceptances(Project(None), Store("elsewhere"), theirs.eval_id).accept(theirs, in_file=True)
    world.gate(world.definition(metrics=[metrics.answer.contains(), paid(1)]), baseline="base.json")
    assert world.calls["judge"] == 3


def test_outputs_that_the_gate_scored_again_are_stored_under_their_runs_id(project, world):
    world.gate(world.definition(metrics=[paid(1)]))
    [run_id] = project.table("runs").query("role == 'rescore'").run_id
    assert re.fullmatch(f"{world.first.run_id}_as-[0-9a-f]{{8}}", run_id)


def test_follow_ups_of_an_earlier_launch_count_though_no_more_may_be_made(world):
    world.break_("e1")
    report = world.gate()
    assert world.gate(resume=report.run_id, follow_ups=0).comparison.follow_ups.calls == 5


def test_follow_ups_without_a_price_have_no_cost(world):
    report = world.gate(world.definition(target=lambda name: "wrong" if name == "e1" else "right"))
    assert report.comparison.follow_ups.cost_usd is None
    assert (total(None, None), total(1, None, 2)) == (None, 3)


class BadRequestError(Exception):
    status_code = 400


def test_refused_follow_ups_stop_the_run_and_can_be_resumed():
    async def target(name):
        calls = sys.vf_eval_world.calls
        calls[name] += 1
        if calls[name] > 2:
            raise BadRequestError
        return "right" if (int(name[1:]) + calls[name]) % 2 else "wrong"

    world = World(20)
    world.run(definition := world.definition(target=target))
    with pytest.raises(EvalError, match="refusals in a row"):
        world.gate(definition)
    assert {run.role for run in Store().catalog.all_pending()} == {"main", "follow-up"}


def test_resuming_after_refusals_records_them_as_errors():
    async def target(name):
        raise BadRequestError

    world = World(20)
    with pytest.raises(EvalError, match="refusals in a row"):
        world.run(definition := world.definition(target=target))
    assert world.run(definition, resume="latest").summary.errors == 20
