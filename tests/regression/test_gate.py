"""The gate on a real store: what is a regression, what stays one, and who can change that."""

import shutil
from dataclasses import replace

import pytest

from support.agent import World, answer, commit, git
from support.scoring import completion
from support.stub import event_stream
from vf_eval_pipeline import Score, Store, datasets, judges, metric, metrics, run_eval, targets
from vf_eval_pipeline.reports import changes

RED, GREEN = "regression", "no-regression"


@pytest.fixture
def world():
    """20 examples that all pass, with one run behind them."""
    found = World()
    found.first = found.run()
    return found


def accept(project, *flags):
    return project.cli("baseline", "shop", "--accept", *flags)


def test_an_agent_that_loses_four_examples_a_night_stays_red_until_accepted(project):
    world = World(50)
    world.chances["e49"] = 0.5
    for _ in range(6):
        world.gate()
    for night in range(5):
        world.break_(*(f"e{4 * night + n}" for n in range(4)))
        assert world.verdict() == RED
    assert "Accepted" in accept(project, "--note", "We dropped those features.")
    assert world.gate().passed and "We dropped those features." in project.cli("baseline", "shop")


def test_few_examples_with_many_repetitions_can_regress():
    world = World(4)
    world.chances["e0"] = 0.98
    world.run(repetitions=50)
    world.break_(*world.chances)
    assert world.verdict(repetitions=50) == RED


def test_a_judge_that_never_gives_a_verdict_is_invalid_each_time(server):
    server.says("No idea.")
    world = World(10)
    definition = world.definition(metrics=[metrics.judge.rubric("Good.", judge=judges.llm.rubric("openai/m"))])
    assert [world.verdict(definition) for _ in range(2)] == ["invalid"] * 2


def test_a_judges_passing_error_is_tried_again(world):
    asked = set()

    @metric(paid=True)
    def moody(record):
        first = record.id not in asked
        asked.add(record.id)
        return 1 / (not first)

    report = world.gate(world.definition(metrics=[metrics.answer.contains(), moody]))
    assert report.passed and report.summary.metrics[1].errors == 0
    assert Store().fetch("SELECT count(*) AS n FROM spend WHERE kind = 'judge' AND run_id = ?", [report.run_id]) == [
        {"n": 40}
    ]


def test_a_change_that_fixes_one_and_breaks_four_is_red_on_a_retry():
    world = World()
    world.break_("e0")
    world.run()
    world.mend("e0")
    world.break_("e1", "e2", "e3", "e4")
    assert [world.verdict() for _ in range(2)] == [RED, RED]


@pytest.mark.parametrize("ids", [True, False])
def test_a_new_tag_hides_no_regression(ids):
    world = World()
    world.run(world.definition(ids=ids))
    tagged = world.definition(metadata={"tag": "new"}, ids=ids)
    world.break_("e1", "e2")
    assert [world.verdict(tagged) for _ in range(2)] == [RED, RED]
    world.mend("e1", "e2")
    assert world.verdict(tagged) == GREEN


def test_an_edited_example_that_passed_and_now_fails_is_a_doubt(world):
    rows = [
        {"id": name, "input": name, "reference": ["right", "fine"] if name in ("e1", "e2") else "right"}
        for name in world.chances
    ]
    world.break_("e1")
    comparison = world.gate(replace(world.definition(), dataset=datasets.inline(rows))).comparison
    assert comparison.verdict == "inconclusive" and comparison.reasons[0].endswith("the cause: e1.")


def test_plain_runs_small_datasets_and_pruning_do_not_lower_the_bar(project, world):
    world.break_("e5", "e6")
    world.run(world.definition(only=["e0", "e1"]))
    assert world.verdict() == RED
    for _ in range(11):
        world.run()
    project.cli("prune", "--older-than", 0, "--keep", 1, "--yes")
    shutil.rmtree(next(project.store.glob("history/*/folds")))
    assert world.first.run_id not in set(project.table("runs").run_id)
    assert world.verdict() == RED


def test_an_accepted_drop_stays_accepted_when_an_older_run_is_scored_again(project, world):
    world.break_("e1")
    assert world.verdict() == RED
    accept(project)
    world.run(rescore=world.first.run_id)
    assert world.verdict() == GREEN


def test_one_example_can_be_accepted_and_is_caught_again_once_mended(project, world):
    world.break_("e1", "e2")
    assert world.gate().problems[0].endswith("now. And 1 more finding.")
    accept(project, "--example", "e1")
    assert [row.example_id for row in world.gate().comparison.broken] == ["e2"]
    world.mend("e1", "e2")
    assert world.verdict() == GREEN
    world.break_("e1")
    assert world.verdict() == RED


@pytest.mark.parametrize("errors", [5, 25])
def test_an_outage_is_no_regression_and_hides_none(errors):
    world = World(100)
    world.run()
    hit = [f"e{n}" for n in range(errors)]
    world.errors.update(hit)
    report = world.gate()
    assert (report.passed, report.comparison.verdict, report.summary.errors) == (True, GREEN, errors)
    world.break_(*hit)
    assert world.verdict() == RED


def test_a_safety_gate_is_tested_on_records_that_already_fail():
    world = World(11)
    world.break_(*world.chances)
    gates = [metrics.answer.contains(), metrics.answer.not_contains("password")]
    world.run(world.definition(only=[f"e{n}" for n in range(10)], metrics=gates))
    world.says = {f"e{n}": "password" for n in range(5)}
    comparison = world.gate(world.definition(metrics=gates)).comparison
    assert comparison.regressed and "not_contains" in " ".join(comparison.reasons).replace(
        "notContains", "not_contains"
    )


@metric
def graded(record):
    grade = record.text.split()[1:]
    return float(grade[0]) if grade else Score.skip("Nothing to grade.")


@pytest.mark.parametrize(
    ("gate", "grade", "graded_examples", "verdict"),
    [
        (graded.gate(min=0.5), 0.545, 30, RED),
        (graded.gate(min=0.5, max_drop=0.5), 0.545, 30, GREEN),
        (graded.gate(max=1), 0.545, 30, GREEN),
        (graded.gate(min=0.5), 0.945, 1, "invalid"),
    ],
)
def test_a_gates_mean_score_and_its_coverage_count(gate, grade, graded_examples, verdict):
    world = World(30)
    world.says = dict.fromkeys(world.chances, 0.945)
    world.run(world.definition(metrics=[gate]))
    world.says = {f"e{n}": grade for n in range(graded_examples)}
    comparison = world.gate(world.definition(metrics=[gate])).comparison
    assert comparison.verdict == verdict
    assert verdict != RED or "0.945 to 0.545" in comparison.reasons[0]


@pytest.mark.parametrize("plain_run_first", [False, True])
@pytest.mark.parametrize("kept", [[], [metrics.answer.contains()]])
def test_a_gate_that_is_added_or_swapped_hides_nothing(world, kept, plain_run_first):
    definition = world.definition(metrics=[*kept, metrics.answer.not_contains("SECRET")])
    world.says = {"e1": "SECRET"}
    if plain_run_first:
        world.run(definition)
    assert [world.verdict(definition) for _ in range(2)] == [RED, RED]
    world.says = {}
    assert world.verdict(definition) == GREEN


def test_a_run_that_shares_no_gate_with_a_reference_that_cannot_be_scored_again_is_invalid(project, world):
    later = world.run(world.definition(metrics=[metrics.answer.not_contains("right")]))
    assert "Invalid" in project.cli("compare", world.first.run_id, later.run_id, code=1)


def test_a_gate_that_raises_on_what_the_agent_now_says_is_a_failure():
    @metric
    def known(record):
        return {"right": True}[record.text.strip()]

    world = World(50)
    world.run(definition := world.definition(metrics=[known]))
    world.break_("e1", "e2")
    assert [world.verdict(definition) for _ in range(2)] == [RED, RED]


def test_a_suspect_stays_one_while_it_fails():
    world = World(20, seed=1)
    world.chances["e0"] = 0.5
    assert world.run(repetitions=2).summary.flakes.flaky
    world.break_("e5")
    for _ in range(5):
        comparison = world.gate(repetitions=2).comparison
        assert "e5" in [row.example_id for row in (*comparison.suspects, *comparison.broken)]


def test_a_new_gate_is_named_and_is_no_regression(world):
    comparison = world.gate(world.definition(metrics=[metrics.answer.contains(), metrics.answer.regex("x")])).comparison
    assert comparison.verdict == GREEN and "answer.regex" in " ".join(comparison.notes)


@pytest.mark.parametrize("baseline", [None, "base.json"])
def test_a_changed_gate_scores_the_reference_again_once_and_hides_nothing(baseline):
    world = World(5)

    def judged(lenient):
        judge = metrics.judge.rubric(
            "Good.",
            judge=lambda case: {
                "score": lenient or (case.input != "e0" and "right" in case.text),
                "usage": {"cost_usd": 1},
            },
        )
        return world.definition(metrics=[judge])

    world.run(judged(True), write_baseline="base.json", store="elsewhere" if baseline else None)
    world.break_("e1")
    world.run(judged(False))
    first, second = (world.gate(judged(False), baseline=baseline).comparison for _ in range(2))
    assert [[row.example_id for row in comparison.broken] for comparison in (first, second)] == [["e1"]] * 2
    assert "scored again, for $5" in " ".join(first.notes)
    assert Store().fetch("SELECT records FROM runs WHERE role = 'rescore'") == [{"records": 5}]


def test_an_expectation_that_only_some_answers_meet_with_is_no_new_gate():
    def check(ctx):
        if "wrong" in ctx.record.text:
            ctx.expect.output_contains("sorry")

    world = World()
    world.run(world.definition(metrics=[], check=check))
    world.break_("e1")
    assert world.verdict(world.definition(metrics=[], check=check)) == RED


def test_a_renamed_target_is_compared_with_the_evals_history(world):
    async def renamed(name):
        return await answer(name)

    world.break_("e1")
    comparison = world.gate(world.definition(target=renamed)).comparison
    assert comparison.regressed and "the target, from agent:answer to agent:renamed" in comparison.changes


def test_another_model_in_the_eval_file_is_compared_but_a_trial_of_one_is_not(server):
    server.reply = lambda body: completion("right" if body["model"] == "large" else "wrong")
    world = World(5)
    world.run(world.definition(target="model:openai/large"))
    assert world.gate(world.definition(target="model:openai/large"), model="openai/small").comparison is None
    comparison = world.gate(world.definition(target="model:openai/small")).comparison
    assert comparison.regressed and "the model, from openai/large to openai/small" in comparison.changes


PROMPTED = """
from vf_eval_pipeline import datasets, eval_agent, metrics

def answer(name):
    return "wrong" if name in open("prompt.txt").read().split() else "right"

rows = datasets.inline({"id": f"e{n}", "input": f"e{n}", "reference": "right"} for n in range(8))
evaluation = eval_agent(target=answer, dataset=rows, metrics=[metrics.answer.contains()])
"""


@pytest.fixture
def repository(project):
    """A function that commits the examples that the agent gets wrong, and gives the gate's comparison."""
    project.write("evals/shop.eval.py", PROMPTED)
    git("init", "-b", "main")

    def gate(wrong=None, *, committed=True, **options):
        if wrong is not None:
            project.write("prompt.txt", wrong)
        if committed:
            commit()
        return run_eval("shop", fail_on="regression", **options).comparison

    gate("e0")
    return gate


def test_a_better_run_on_another_branch_sets_no_bar_until_it_is_merged(repository):
    git("switch", "-c", "better")
    assert repository("").verdict == GREEN
    git("switch", "main")
    assert repository().verdict == GREEN
    git("merge", "--squash", "better")
    commit()
    repository()
    comparison = repository("e0")
    assert comparison.regressed and comparison.changes == ["prompt.txt"]
    assert (comparison.compared_with.runs, comparison.compared_with.branch) == (4, "main")
    assert comparison.compared_with.commits[-1] == git("rev-parse", "HEAD~1")


def test_a_squashed_branch_sets_the_bar_though_main_is_never_run(repository):
    git("switch", "-c", "better")
    repository("")
    git("switch", "main")
    git("merge", "--squash", "better")
    commit("Squashed")
    assert repository("e0 other").verdict == RED


def test_an_experiment_that_was_never_committed_sets_no_bar(repository):
    assert repository("", committed=False).verdict == GREEN
    git("checkout", ".")
    assert repository(committed=False).verdict == GREEN


def test_amending_the_only_commit_loses_no_history(project, repository):
    project.write("prompt.txt", "e0 e1")
    git("commit", "-a", "--amend", "-m", "Amended")
    assert repository(committed=False).verdict == RED


def test_a_shallow_clone_goes_by_branch(project, repository, monkeypatch):
    git("switch", "-c", "other")
    repository("")
    git("switch", "main")
    commit()
    git("clone", "--depth", "1", f"file://{project.root}", "../shallow")
    monkeypatch.chdir("../shallow")
    assert repository(committed=False, store=project.store).verdict == GREEN
    (project.root.parent / "shallow/prompt.txt").write_text("e0 e1")
    assert repository(store=project.store).verdict == RED


def test_a_committed_acceptance_goes_through_review_and_merge(project, repository):
    git("switch", "-c", "drop")
    assert repository("e0 e1").verdict == RED
    assert "Commit accepted/" in accept(project, "--example", "e1", "--to-file", "--note", "No longer offered.")
    assert repository().verdict == GREEN
    git("switch", "main")
    assert repository().verdict == GREEN
    git("merge", "--squash", "drop")
    assert repository().verdict == GREEN
    shutil.rmtree(project.root / "accepted")
    assert [repository(wrong).verdict for wrong in ("e0 e1", "e0", "e0 e1")] == [GREEN, GREEN, RED]


def test_a_baseline_file_is_kept_on_a_regression_unless_that_is_accepted(project):
    world, both = World(), {"baseline": "base.json", "write_baseline": "base.json"}
    world.run(write_baseline="base.json")
    before = (project.root / "base.json").read_bytes()
    world.break_("e1")
    assert [world.verdict(**both) for _ in range(2)] == [RED, RED]
    assert (project.root / "base.json").read_bytes() == before
    accept(project)
    assert world.verdict(**both) == world.verdict(store="fresh", **both) == GREEN


@pytest.mark.parametrize("baseline", ["base.json", "auto"])
def test_an_unchanged_flaky_agent_is_quiet_under_any_baseline(project, baseline):
    world = World(30)
    world.chances = {name: world.random.betavariate(0.64, 0.88) for name in world.chances}
    world.run(write_baseline="base.json")
    assert [world.gate(baseline=baseline).passed for _ in range(11)] == [True] * 11


def test_a_baseline_file_carries_each_examples_record(project, world):
    world.run(), world.run(), world.run(write_baseline="base.json")
    world.break_("e1")
    assert "passed 4 of 4 before" in world.gate(baseline="base.json", store="fresh").comparison.reasons[0]


def test_the_floor_holds_under_the_gate():
    world = World()
    world.break_(*list(world.chances)[:10])
    reports = [world.gate(world.definition(min_pass_rate=0.9)) for _ in range(2)]
    assert [report.passed for report in reports] == [False, False] and reports[1].comparison.verdict == GREEN


def test_a_gain_reads_as_a_gain():
    world = World(100)
    world.break_(*list(world.chances)[:17])
    world.run()
    world.mend(*world.chances)
    assert changes.headline(world.gate().comparison) == "Improved: the pass rate rose by 17.0 points"


def test_follow_ups_are_shown_with_their_cost_and_can_be_capped(world):
    assert world.gate().comparison.follow_ups is None
    world.break_("e1")
    report = world.gate()
    made = report.comparison.follow_ups
    assert made.cost_usd == pytest.approx(made.calls * 0.01) and world.calls["e1"] == 3 + made.calls
    assert report.summary.records == 20 and Store().report("latest").run_id == report.run_id
    assert world.gate(follow_ups=2).comparison.follow_ups.calls == 2
    off = world.gate(follow_ups=0).comparison
    assert off.regressed and off.follow_ups is None


def test_follow_ups_keep_to_the_budget(world):
    world.break_("e1")
    world.calls.clear()
    comparison = world.gate(max_cost=0.22, concurrency=1).comparison
    assert comparison.regressed and world.calls.total() == 22 and "budget" in " ".join(comparison.notes)


def test_a_live_example_that_may_write_is_never_called_again(server, monkeypatch):
    monkeypatch.setenv("AG_UI_EVAL_WRITE", "1")
    world, says = World(3), ["right"]
    chunk = {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m"}
    server.answer = lambda request: event_stream(chunk | {"delta": says[0]}, {"type": "RUN_FINISHED"})
    definition = world.definition(target=targets.ag_ui(server.url, token=False), metadata={"write": True})
    assert world.run(definition).passed
    says[0] = "wrong"
    assert world.gate(definition).comparison.regressed and len(server.seen) == 6


def test_compare_and_the_view_agree_with_the_gate(project, world):
    world.break_("e1")
    broke, _ = world.gate(), world.run()
    said = project.cli("compare", world.first.run_id, broke.run_id, code=1)
    assert broke.comparison.reasons[0] in said
    [row] = Store().fetch("FROM example_history WHERE failing_since_run_id IS NOT NULL")
    assert (row["example_id"], row["passed"], row["calls"], row["failing_since_run_id"]) == ("e1", 1, 3, broke.run_id)


def test_a_filtered_gate_calls_nothing_removed_and_cannot_be_accepted_whole(project, world):
    report = world.gate(limit=2)
    assert not report.comparison.dataset_change or report.comparison.dataset_change.removed == []
    assert "not a whole run" in project.cli("baseline", "shop", "--accept", report.run_id, code=2)
