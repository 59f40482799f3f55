"""Which calls and judgements a resumed, reused, re-scored or assembled run pays for, and what it stores of that."""

import asyncio
import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from support.agent import World, answer
from vf_eval_pipeline import EvalError, Result, Store, datasets, metric, metrics, run_eval
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.evaluation import Evaluation
from vf_eval_pipeline.engine.plan import Planner, newest_first
from vf_eval_pipeline.engine.request import Request
from vf_eval_pipeline.engine.runs import settings_of
from vf_eval_pipeline.project import Project


@pytest.fixture
def world():
    found = World(3)
    found.judged = Counter()
    return found


def version(number):
    async def target(name, ctx):
        said = await answer(name)
        return Result(text=f"{said.text} from {ctx.model} in version {number}", usage=said.usage)

    return target


@metric(paid=True)
async def judge(record):
    sys.vf_eval_world.judged[record.example_id] += 1
    return True


def shop(world, code=1, rows=None, **options):
    definition = world.definition(target=version(code), concurrency=1, **{"metrics": [judge], **options})
    return replace(definition, dataset=datasets.inline(rows)) if rows else definition


def row(name, **fields):
    return {"id": name, "input": name, "reference": "right", **fields}


def stopped(definition, calls=2, **options):
    """The id of a run that its budget stopped."""
    with pytest.raises(EvalError, match="Stopped after"):
        run_eval(definition, max_tokens=10 * calls, **options)
    return next(Store().catalog.resumable(None)).run_id


def once(*names):
    return dict.fromkeys(names, 1)


def test_resuming_keeps_the_id_and_pays_for_no_call_or_judgement_twice(world):
    run_id = stopped(shop(world))
    report = run_eval(shop(world), resume="latest")
    assert (report.run_id, report.run.assembled, len(report.run.launches)) == (run_id, False, 2)
    assert world.calls == world.judged == once("e0", "e1", "e2")
    again = run_eval(shop(world), resume=run_id)
    assert (again.run_id, again.run.launches, world.calls.total()) == (run_id, report.run.launches, 3)
    run_eval(shop(world), reuse=run_id)
    assert world.calls == world.judged == once("e0", "e1", "e2")


def test_resuming_cannot_change_the_repetitions(world):
    run_id = stopped(shop(world), repetitions=2)
    with pytest.raises(EvalError, match="began with repetitions 2"):
        run_eval(shop(world), resume=run_id, repetitions=3)
    assert run_eval(shop(world), resume=run_id, repetitions=2).summary.records == world.calls.total() == 6


def test_with_another_metric_an_unfinished_run_keeps_its_id_and_a_finished_one_gets_a_new_one(world):
    run_id = stopped(shop(world))
    assert run_eval(shop(world, metrics=[metrics.answer.contains()]), resume=run_id).run_id == run_id
    later = run_eval(shop(world), resume=run_id)
    assert (later.run_id != run_id, later.run.sources, world.calls.total()) == (True, [run_id], 3)


@pytest.mark.parametrize(("code", "calls"), [(1, 1), (2, 2)])
def test_resuming_over_an_edit_calls_again_for_an_error_only_if_the_code_changed(world, code, calls):
    world.errors["e0"] = 1
    old = stopped(shop(world), calls=1)
    edited = shop(world, code, [row("e0"), row("e1"), row("new")])
    report = run_eval(edited, resume=old, accept_code_change=True)
    assert world.calls == {"e0": calls, "e1": 1, "new": 1}
    assert (report.run.sources, report.run.assembled) == ([old], code == 2)
    assert [run.run_id for run in newest_first(Store(), "eval:shop")] == [report.run_id]
    assert run_eval(edited, resume=old).run_id == report.run_id


def test_outputs_of_changed_code_are_kept_only_on_request_and_the_run_stays_marked(world):
    first = run_eval(shop(world))
    for how in ("reuse", "resume"):
        with pytest.raises(EvalError, match="target has changed"):
            run_eval(shop(world, 2), **{how: first.run_id})
    mixed = run_eval(shop(world, 2), reuse=first.run_id, accept_code_change=True)
    assert mixed.run.assembled and run_eval(shop(world, 2), reuse=mixed.run_id).run.assembled
    assert world.calls.total() == 3


def test_reuse_takes_the_named_run_or_the_latest_finished_one_of_its_model(world):
    world.break_("e0")
    first, second = run_eval(shop(world)), run_eval(shop(world, metrics=[metrics.answer.contains()]))
    run_eval(shop(world), model="test/other")
    stopped(shop(world))
    assert run_eval(shop(world), reuse="latest").run.sources == [second.run_id]
    copy = run_eval(shop(world), reuse=first.run_id).run
    assert (copy.sources, copy.launches, copy.origin) == ([first.run_id], first.run.launches, "reuse")


def test_reuse_passes_over_follow_up_calls(world):
    run_eval(definition := shop(world, metrics=[metrics.answer.contains()]))
    world.break_("e0")
    gated = world.gate(definition)
    assert gated.comparison.follow_ups and run_eval(definition, reuse="latest").run.sources == [gated.run_id]


def test_reuse_follows_an_example_to_its_new_place_and_judges_it_again_if_it_was_edited(world):
    first = run_eval(shop(world))
    rows = [row("e2"), row("twin", input="e0"), row("e1", reference="other")]
    report = run_eval(shop(world, rows=rows), reuse=first.run_id)
    assert [record.example_id for record in report.records] == ["e2", "twin", "e1"]
    assert world.calls == {"e0": 2, "e1": 1, "e2": 1} and world.judged == {"e0": 1, "e1": 2, "e2": 1, "twin": 1}


def test_reuse_copies_only_the_calls_and_judgements_that_the_run_asks_for(project, world):
    first = run_eval(shop(world), repetitions=2)
    report = run_eval(shop(world), reuse=first.run_id, limit=2)
    for table in ("executions", "judgements"):
        assert (project.table(table).run_id == report.run_id).sum() == 2
    assert run_eval(shop(world), reuse=first.run_id, repetitions=3).summary.records == world.calls.total() == 9


def test_an_output_that_is_made_again_is_judged_again(world):
    async def unfinished(name):
        calls = sys.vf_eval_world.calls
        calls[name] += 1
        return Result(text="right", completed=name != "e0" or calls[name] > 1)

    definition = world.definition(target=unfinished, metrics=[judge])
    assert run_eval(definition, reuse=run_eval(definition).run_id).passed
    assert world.calls == {"e0": 2, "e1": 1, "e2": 1}


def test_rescoring_keeps_errors_and_judgements_and_calls_nothing(project, world):
    world.errors["e0"] = 1
    first = run_eval(shop(world))
    again = run_eval(shop(world), rescore=first.run_id)
    assert (again.summary.errors, again.run.fingerprint) == (1, first.run.fingerprint)
    run_eval(shop(world), rescore=again.run_id)
    assert world.calls.total() == 3 and world.judged == once("e0", "e1", "e2")
    dropped = run_eval(shop(world, metrics=[]), rescore=first.run_id)
    assert dropped.run_id not in set(project.table("judgements").run_id)


def test_a_run_of_another_eval_is_not_reused(world):
    other = stopped(replace(shop(world), id="other"))
    with pytest.raises(EvalError, match="not of eval:shop"):
        run_eval(shop(world), reuse=other)


def test_a_run_on_the_targets_own_model_shares_its_history(server, world):
    definition = world.definition(target="model:openai/m", metrics=[])
    runs = [run_eval(definition, model=model, limit=1).run for model in (None, "openai/m", "openai/other")]
    assert [(run.variant, run.model) for run in runs] == [(None, "openai/m")] * 2 + [("openai/other",) * 2]


def test_resuming_keeps_the_model(world):
    run_id = stopped(shop(world), model="test/a")
    assert planner(shop(world), resume=run_id).plan().run.model == "test/a"


@pytest.mark.parametrize("option", [{"model": "test/a"}, {"max_output_tokens": 5}])
def test_a_target_that_cannot_take_a_model_is_not_called_with_one(world, option):
    with pytest.raises(EvalError, match="cannot take a model"):
        world.run(**option)
    assert not world.calls


def planner(definition, role="main", **options):
    """As Dagster's steps plan their work."""
    project, request = Project(None), Request(**options)
    return Planner(Command(request, project, project.store(None), "python"), definition, request, role=role)


def carry_out(planner, plan=None):
    evaluation = Evaluation(planner, plan)
    evaluation.begin()
    report = asyncio.run(evaluation.carry_out())
    evaluation.close()
    return report


def assembled(definition, like):
    found = planner(definition)
    return carry_out(found, found.assemble(like.run))


def test_assembling_takes_each_examples_newest_call_of_todays_code_and_errors_too(world):
    whole = run_eval(shop(world))
    world.errors["e1"] = 1
    newer = run_eval(shop(world), examples=["e1"])
    run_eval(shop(world, 2), examples=["e2"])
    report = assembled(shop(world), newer)
    assert (report.run.sources, report.run.assembled) == ([newer.run_id, whole.run_id], True)
    assert (report.summary.records, report.summary.errors, world.calls.total()) == (3, 1, 5)
    with pytest.raises(EvalError, match="target has changed"):
        assembled(shop(world, 3), newer)


def test_assembling_prefers_a_run_that_made_calls_to_a_later_copy_and_uses_a_copy_if_need_be(world):
    whole = run_eval(shop(world))
    copy = assembled(shop(world), whole)
    assert assembled(shop(world), whole).run.sources == [whole.run_id]
    assert assembled(shop(world), copy).run.sources == [copy.run_id]


def test_assembling_needs_no_key_but_calling_does(server, world, monkeypatch):
    definition = world.definition(target="model:openai/m", metrics=[])
    whole = run_eval(definition)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert planner(definition, accept_code_change=True).assemble(whole.run).target is None
    for attempt in (planner(definition).plan, planner(definition).target):
        with pytest.raises(EvalError, match="OPENAI_API_KEY"):
            attempt()


def test_a_summarized_run_is_followed_up_only_by_the_code_that_made_it(world):
    whole = run_eval(shop(world))
    rescored, copy = run_eval(shop(world), rescore=whole.run_id), assembled(shop(world), whole)
    targets = [planner(shop(world, code)).revisit(report.run).target for code, report in ((1, whole), (2, whole))]
    assert [target is not None for target in targets] == [True, False]
    assert not any(planner(shop(world)).revisit(report.run).target for report in (rescored, copy))
    assert planner(shop(world, 2), accept_code_change=True).revisit(whole.run).target is None


def test_a_partial_run_is_marked_and_narrowing_never_widens_it(world):
    part, whole = planner(shop(world), "partial", limit=1).plan(), planner(shop(world)).plan()
    assert (part.run.origin, whole.run.origin, part.narrowed(whole.wanted).records) == ("partitions", "fresh", 1)


def test_reuse_copies_no_judgement_that_erred_or_whose_output_is_made_again(project, world):
    async def unfinished(name):
        calls = sys.vf_eval_world.calls
        calls[name] += 1
        return Result(text="right", completed=name != "e0" or calls[name] > 1)

    @metric(paid=True)
    async def unsteady(record):
        judged = sys.vf_eval_world.judged
        judged[record.example_id] += 1
        return 1 / (record.example_id != "e1" or judged["e1"] > 1)

    definition = world.definition(target=unfinished, metrics=[unsteady])
    again = run_eval(definition, reuse=run_eval(definition).run_id)
    assert again.passed and world.judged["e1"] == 2
    assert sorted(rows_of(project, "judgements", again.run_id).example_id) == ["e0", "e1", "e2"]
    other = run_eval(world.definition(target=unfinished, metrics=[judge]), reuse=again.run_id)
    assert len(rows_of(project, "judgements", other.run_id)) == 3
    assert "kept" not in set(rows_of(project, "dependencies", other.run_id).kind)


def rows_of(project, table, run_id):
    return project.table(table).query("run_id == @run_id")


def test_a_resumed_runs_judgements_are_stored_under_one_name_and_a_new_runs_under_its_own(project, world):
    run_id = stopped(shop(world))
    tracking = planner(shop(world)).attach(Store().catalog.pending(run_id)).tracking
    run_eval(shop(world), resume=run_id)
    assert set(rows_of(project, "judgements", run_id).metric) == {tracking.judgement_name(judge)}
    more = run_eval(shop(world), reuse=run_id, repetitions=2)
    assert rows_of(project, "judgements", more.run_id).metric.nunique() == 2


def test_a_judge_that_is_added_on_resuming_keeps_no_earlier_judgement(project, world):
    run_eval(shop(world), resume=stopped(shop(world, metrics=[])))
    assert world.judged == once("e0", "e1", "e2") and "kept" not in set(project.table("dependencies").kind)


def test_a_run_can_be_resumed_from_its_beginning_and_working_on_its_calls_stores_nothing_of_the_target(project, world):
    plan = planner(shop(world)).plan()
    plan.begin()
    noted = len(project.table("dependencies"))
    planner(shop(world)).attach(Store().catalog.pending(plan.run.run_id)).begin()
    assert len(project.table("dependencies")) == noted


def test_one_part_of_a_run_is_no_launch_of_its_own(world):
    run_id = stopped(shop(world))
    assert len(replace(planner(shop(world), resume=run_id), part="0").plan().run.launches) == 1


def test_a_finished_run_that_goes_on_under_a_new_id_leaves_nothing_pending(world):
    run_eval(shop(world, metrics=[]), resume=run_eval(shop(world)).run_id)
    assert not list(Store().catalog.all_pending())


def test_finished_and_unfinished_runs_are_taken_newest_first(world):
    ids = [run_eval(shop(world)).run_id, stopped(shop(world)), run_eval(shop(world)).run_id]
    assert [run.run_id for run in newest_first(Store(), "eval:shop")] == ids[::-1]


def test_assembling_uses_another_runs_copies_once_the_calls_themselves_are_gone(project, world):
    whole = run_eval(shop(world))
    copy, part = assembled(shop(world), whole), run_eval(shop(world), limit=1)
    next(project.store.glob(f"runs/*/{whole.run_id}.parquet")).unlink()
    assert assembled(shop(world), part).run.sources == [part.run_id, copy.run_id]


def test_a_run_that_does_not_say_what_its_target_used_counts_as_changed(project, world):
    first = run_eval(shop(world))
    shutil.rmtree(project.store / "dependencies" / first.run_id)
    with pytest.raises(EvalError, match="all of it"):
        run_eval(shop(world), reuse=first.run_id)


def test_a_file_that_the_calls_read_is_part_of_the_run_and_of_its_copies(project, world):
    definition = world.definition(target=lambda name: Path("prompt.txt").read_text())
    project.write("prompt.txt", "right")
    first = run_eval(definition)
    copy = run_eval(definition, reuse=first.run_id)
    project.write("prompt.txt", "right again")
    assert run_eval(definition).run.fingerprint.code != first.run.fingerprint.code
    for source in (copy, run_eval(definition, rescore=first.run_id)):
        with pytest.raises(EvalError, match=r"prompt\.txt"):
            run_eval(definition, reuse=source.run_id)


def test_a_run_stores_its_floor_and_its_output_limit(world):
    run = planner(shop(world, min_pass_rate=0.5), max_output_tokens=5).plan().run
    assert (run.min_pass_rate, run.fingerprint.settings["max_output_tokens"]) == (0.5, 5)


@pytest.mark.parametrize(("settings", "model"), [({}, None), ({"endpoint": "there"}, "m")])
def test_the_default_model_is_asked_for_again_only_of_a_deployed_service(world, settings, model):
    run = planner(shop(world)).plan().run
    run.fingerprint = structs.replace(run.fingerprint, model="m", settings=settings)
    assert settings_of(run).model == model


def test_a_verdict_without_the_runs_own_code_makes_and_reads_no_follow_ups(world):
    options = {"metrics": [metrics.answer.contains()]}
    run_eval(shop(world, **options))
    world.break_("e0")
    gated, later = world.gate(shop(world, **options)), planner(shop(world, 2, **options), fail_on="regression")
    comparison = carry_out(later, later.revisit(gated.run)).comparison
    assert (comparison.regressed, comparison.follow_ups, world.calls["e0"]) == (True, None, 7)


def test_a_baseline_file_is_listed_beside_the_runs_other_files(project, world):
    evaluation = Evaluation(planner(shop(world), report_dir="out", write_baseline=str(project.root / "base.json")))
    evaluation.begin()
    asyncio.run(evaluation.carry_out())
    assert evaluation.artifacts.keys() > {"baseline"}
