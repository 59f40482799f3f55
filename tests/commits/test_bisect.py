"""`vf-eval bisect`, on real repositories."""

import json

import dagster as dg
import pytest

from support.agent import git
from support.repo import Repo
from support.stub import Stub
from vf_eval_pipeline import build_definitions, run_eval


def history(repo, commits, culprit, good=None, bad=None, unloadable=()):
    """Commits 1 to `commits`, and their hashes by number."""
    bad = (good or {}) | {"e2": 0} if bad is None else bad
    return {
        n: repo.commit(f"v{n}", bad if n >= culprit else good, more="import missing_library" * (n in unloadable))
        for n in range(1, commits + 1)
    }


def regressed(project, commits=8, culprit=3, **more):
    repo = Repo(project)
    repo.commit("v0"), run_eval("quiz")
    shas = history(repo, commits, culprit, **more)
    assert run_eval("quiz", fail_on="regression").comparison.regressed
    repo.calls()
    return repo, shas


def test_it_takes_the_range_and_the_examples_from_the_verdict_and_skips_what_does_not_load(project):
    repo, shas = regressed(project, 8, 2, unloadable=[4])
    trend = project.cli("query", "SELECT * FROM trend"), project.cli("baseline", "quiz")
    found = project.json("bisect", "quiz")
    assert found["commit"] == shas[2] and found["confidence"] > 0.95 and found["examples"] == ["e2"]
    assert list(found["skipped"]) == [shas[4]] and found["calls"] == repo.calls().total() < 15
    assert found["costUsd"] == pytest.approx(found["calls"] / 100)
    assert trend == (project.cli("query", "SELECT * FROM trend"), project.cli("baseline", "quiz"))
    assert not list((project.store / "pending").iterdir()) and len(git("worktree", "list").splitlines()) == 1


def test_a_culprit_beside_a_commit_that_does_not_load_is_named_with_it(project):
    _, shas = regressed(project, 4, 3, unloadable=[2])
    out = project.cli("bisect", "quiz")
    assert f"first bad commit is {shas[3][:12]} (" in out and f"as well be {shas[2][:7]}" in out


def test_a_good_commit_that_fails_now_means_that_the_cause_is_outside(project, monkeypatch):
    monkeypatch.setenv("DOWN", "")
    repo = Repo(project)
    repo.commit("v0"), run_eval("quiz"), history(repo, 4, 99)
    monkeypatch.setenv("DOWN", "e2")
    run_eval("quiz", fail_on="regression")
    found = project.json("bisect", "quiz")
    assert (found["commit"], found["outcome"]) == (None, "outside")


def test_changes_that_were_not_committed_are_blamed_on_no_commit(project):
    repo = Repo(project)
    repo.commit("v0"), run_eval("quiz"), history(repo, 2, 99), repo.agent("dirty", {"e2": 0})
    run_eval("quiz", fail_on="regression")
    assert "changes that were not committed" in project.cli("bisect", "quiz")


def test_without_a_stored_verdict_it_finds_what_moved(project):
    repo = Repo(project)
    repo.commit("v0", {"e5": 0})
    shas = history(repo, 4, 3, good={"e5": 0})
    assert "--good REV" in project.cli("bisect", "quiz", code=1)
    assert "not an ancestor" in project.cli("bisect", "quiz", "--good", "HEAD", "--bad", "HEAD~1", code=2)
    assert project.json("bisect", "quiz", "--good", "HEAD~4")["commit"] == shas[3]
    same = project.json("bisect", "quiz", "--good", "HEAD~1")
    assert (same["outcome"], same["calls"]) == ("not-reproduced", 20)


def test_it_keeps_to_its_budget_and_goes_on_where_it_stopped(project):
    repo, shas = regressed(project, bad={"e2": 0, "e3": 0, "e4": 0})
    assert "same command goes on" in project.cli("bisect", "quiz", "--max-cost", 0.02, code=1)
    assert repo.calls().total() == 2
    found = project.json("bisect", "quiz")
    assert found["commit"] == shas[3] and found["calls"] == repo.calls().total() + 2


def test_an_example_that_another_commit_broke_is_told_apart(project):
    repo = Repo(project)
    repo.commit("v0"), run_eval("quiz")
    first = history(repo, 3, 2, bad={"e1": 0})[2]
    second = history(repo, 3, 2, {"e1": 0}, {"e1": 0, "e2": 0, "e3": 0})[2]
    run_eval("quiz", fail_on="regression")
    found = project.json("bisect", "quiz")
    assert (found["commit"], found["unexplained"]) in [(first, ["e2", "e3"]), (second, ["e1"])]
    assert project.json("bisect", "quiz", "--example", found["unexplained"][0])["commit"] in {first, second} - {
        found["commit"]
    }


def test_a_lower_score_is_followed_too(project):
    repo = Repo(project)
    score = "lambda r: 0.9 if r.text == 'right' else 0.6"
    repo.scored_by(f"__import__('vf_eval_pipeline').metric({score}, name='tone').gate(min=0.5)")
    repo.commit("v0"), run_eval("quiz")
    shas = history(repo, 4, 2, bad={f"e{n}": 0 for n in range(5)})
    assert run_eval("quiz", fail_on="regression").comparison.found == ["score"]
    assert project.json("bisect", "quiz")["commit"] == shas[2]


@pytest.mark.parametrize("culprit", [7, 45])
def test_a_flaky_agent_over_64_commits(project, monkeypatch, culprit):
    repo, good = Repo(project, 50), {f"e{n}": 0.3 + n / 40 for n in range(25)}
    repo.commit("v0", good)
    for night in range(3):
        monkeypatch.setenv("SEED", str(night))
        run_eval("quiz", fail_on="regression", repetitions=3)
    shas = history(repo, 64, culprit, good, good | {f"e{n}": 0.2 for n in range(22, 29)})
    assert run_eval("quiz", fail_on="regression").comparison.regressed
    found = project.json("bisect", "quiz", env={"SEED": "probes"})
    assert found["commit"] == shas[culprit] and found["calls"] <= 150


@pytest.mark.parametrize("on", [False, True])
def test_in_dagster_its_finding_follows_the_alert_if_it_is_turned_on(project, monkeypatch, on):
    project.write("pyproject.toml", f"[tool.vf-eval.dagster]\nbisect = {json.dumps(on)}\nbisect-max-cost = 1")
    _, shas = regressed(project, 2, 2)
    monkeypatch.setattr("vf_eval_pipeline.orchestration.alert_sensor._SETTLING_S", -1)
    with Stub(lambda request: (200, {}, {})) as hook, dg.DagsterInstance.ephemeral() as instance:
        monkeypatch.setenv("VF_EVAL_ALERT_WEBHOOK_URL", hook.url)
        definitions = build_definitions(project.root)

        def tick(cursor):
            context = dg.build_sensor_context(instance, cursor=cursor, definitions=definitions)
            return definitions.resolve_sensor_def("regression_alerts").evaluate_tick(context)

        first = tick(None)
        assert len(first.run_requests) == on
        for asked in first.run_requests:
            definitions.resolve_job_def("bisect").execute_in_process(asked.run_config, instance, tags=asked.tags)
        tick(tick(first.cursor).cursor)
    told = [(request.body["kind"], request.body["commit"]) for request in hook.seen]
    assert told == [("regression", shas[2]), *[("bisect", shas[2])] * on]
