"""`--against`: what is called, and what the verdict is."""

import importlib
import os
import random

import numpy as np
import pytest

from support import REPOSITORY
from support.agent import commit, git
from support.repo import Repo
from vf_eval_pipeline import EvalError, run_eval

GATE = ["run", "quiz", "--against", "main"]


def test_the_old_agent_is_called_only_where_the_new_one_fails(project):
    repo = Repo(project, 40)
    base = repo.commit("old", {"e1": 0})
    repo.branch("new", {"e1": 0, "e2": 0})
    out = project.cli(*GATE, "--report-dir", "../out", code=1)
    assert "e2 broke: passed 6 of 6 before; failed 6 of 6 now" in out and "e1 broke" not in out
    assert f"the merge base of main, commit {base[:7]}" in out and "--accept --to-file" in out
    assert "12 calls (7 of the old agent) on 2 examples, $0.12" in out
    assert repo.calls() == {"new": 45, "old": 7} and "p95 latency" not in out
    assert git("status", "--porcelain") == "" and len(git("worktree", "list").splitlines()) == 1
    runs = project.table("runs").sort_values("run_id")
    assert runs.counts.tolist() == [True, False, False] and runs[runs.origin == "probe"].git_sha.tolist() == [base]
    assert "probe" in project.cli("runs")


def test_known_failures_pass_and_an_agent_that_passes_needs_no_old_call(project):
    repo = Repo(project)
    repo.commit("old", {"e1": 0})
    repo.branch("same", {"e1": 0})
    assert run_eval("quiz", against="main").passed and repo.calls() == {"same": 10, "old": 2}
    assert not run_eval("quiz", against="main", fail_on="failure").passed
    repo.calls(), repo.commit("mended")
    assert run_eval("quiz", against="main").comparison.verdict == "no-regression"
    assert repo.calls() == {"mended": 10}


def test_it_is_the_merge_base_and_not_the_tip(project):
    repo = Repo(project)
    repo.commit("base", {"e1": 0})
    repo.branch("new", {"e1": 0})
    git("checkout", "-q", "main"), repo.commit("tip"), git("checkout", "-q", "change")
    assert run_eval("quiz", against="main").passed and repo.calls() == {"new": 10, "base": 2}


def test_stored_runs_of_the_merge_base_spare_its_calls_but_for_new_examples(project):
    repo = Repo(project)
    repo.commit("old")
    stored = run_eval("quiz")
    repo.branch("new", {"e2": 0})
    found = run_eval("quiz", against="main").comparison
    assert found.regressed and found.baseline_run_id == stored.run_id and repo.calls() == {"old": 10, "new": 15}
    repo.examples(12), repo.commit("newer", {"e11": 0})
    assert [row.example_id for row in run_eval("quiz", against="main").comparison.broken] == ["e11"]
    assert repo.calls() == {"newer": 17, "old": 6}


def test_the_old_agent_is_judged_on_todays_examples_and_metrics(project):
    repo = Repo(project, 5)
    repo.commit("old")
    stricter = "__import__('vf_eval_pipeline').metric(lambda r: r.text == 'right' and r.input != 'q1', name='own')"
    repo.examples(8), repo.scored_by(stricter), repo.branch("new")
    assert run_eval("quiz", against="main").passed
    repo.commit("newer", {"e7": 0})
    assert run_eval("quiz", against="main").new_failures == ["e7"]


def test_a_lower_graded_score_is_found_though_every_example_passes(project):
    repo = Repo(project)
    graded = (
        "__import__('vf_eval_pipeline').metric(lambda r: 0.6 if 'new' in r.text else 0.9, name='tone').gate(min=0.5)"
    )
    repo.scored_by(graded)
    never = {f"e{n}": 0 for n in range(10)}
    repo.commit("old", never), repo.branch("new", never)
    assert run_eval("quiz", against="main").comparison.found == ["score"]


def test_uncommitted_changes_are_the_new_side_and_stay_as_they_are(project):
    repo = Repo(project)
    repo.commit("old")
    repo.agent("dirty", {"e3": 0})
    before = git("diff")
    assert run_eval("quiz", against="main").new_failures == ["e3"] and git("diff") == before


def test_an_acceptance_in_the_pull_request_lets_it_through_and_an_older_one_does_not(project):
    repo = Repo(project)
    repo.commit("old"), repo.branch("new", {"e2": 0})
    project.cli(*GATE, code=1)
    project.cli("baseline", "quiz", "--accept", "--example", "e2", "--to-file")
    commit()
    fresh = {"VF_EVAL_STORE": project.root.parent / "fresh"}
    project.cli(*GATE, env=fresh)
    repo.commit("mended"), git("branch", "-f", "main"), repo.commit("again", {"e2": 0})
    project.cli(*GATE, env=fresh, code=1)


def test_a_suite_shares_one_checkout_and_a_new_eval_is_judged_by_its_gates(project):
    repo = Repo(project)
    repo.scored_by("metrics.answer.exact_match()", "other")
    repo.commit("old", {"e1": 0})
    repo.scored_by("metrics.answer.exact_match()", "young"), repo.branch("new", {"e1": 0})
    problems = project.json("run", "--against", "main", code=1)["problems"]
    assert problems == ["eval:young: 1 of 10 records failed."] and repo.calls() == {"new": 30, "old": 4}
    out = project.cli("run", "young", "--against", "main", "--report-dir", "../out", code=1)
    assert all("has no such eval" in text for text in (out, (project.root / "../out/summary.md").read_text()))


@pytest.mark.parametrize("rule", ["strict", "paired"])
def test_the_other_rules_get_a_whole_run_of_the_old_agent(project, rule):
    repo = Repo(project)
    repo.commit("old"), repo.branch("new", {f"e{n}": 0 for n in range(6)})
    assert run_eval("quiz", against="main", regression_rule=rule).comparison.regressed
    assert repo.calls() == {"new": 10, "old": 10}


def test_a_budget_that_runs_out_is_no_pass_and_resuming_pays_for_nothing_twice(project):
    repo = Repo(project)
    repo.commit("old"), repo.branch("new", {"e2": 0})
    assert "--resume" in project.cli(*GATE, "--max-cost", 0.13, code=1)
    assert "e2 broke" in project.cli("run", "quiz", "--resume", code=1)
    assert repo.calls() == {"new": 15, "old": 6}


def test_follow_ups_are_capped_over_both_agents(project):
    repo = Repo(project)
    repo.commit("old"), repo.branch("new", {"e2": 0})
    assert run_eval("quiz", against="main", follow_ups=4).comparison.regressed
    assert repo.calls() == {"new": 12, "old": 3}


@pytest.mark.parametrize(
    "fault", ["import missing_library", "def answer(question):\n    import missing_library", "import os\nos._exit(3)"]
)
def test_a_base_that_cannot_load_is_never_a_pass(project, fault):
    repo = Repo(project)
    base = repo.commit("old", more=fault)
    repo.branch("new", {"e2": 0})
    with pytest.raises(EvalError, match=f"{base[:7]} cannot be loaded"):
        run_eval("quiz", against="main")
    assert bool(repo.calls()) == fault.startswith("def")


def test_a_base_whose_calls_all_fail_excuses_nothing(project):
    repo = Repo(project)
    repo.commit("old", more="def answer(question):\n    raise OSError('No index.')"), repo.branch("new", {"e2": 0})
    report = run_eval("quiz", against="main")
    assert not report.passed and report.comparison.verdict == "invalid"
    assert "The old agent ended in errors on 10 of 10" in report.problems[0] and not report.comparison.fixed_examples


def test_a_base_that_passes_nothing_excuses_nothing(project):
    repo = Repo(project)
    repo.commit("old", more="def answer(question):\n    return 'Sorry.'"), repo.branch("new", {"e2": 0})
    assert "The old agent passed 0 of 10 examples" in run_eval("quiz", against="main").problems[0]


def test_a_stored_run_under_another_variable_does_not_stand_for_the_merge_base(project):
    repo, more = Repo(project), "CHANCES |= dict.fromkeys(os.environ.get('WRONG', '').split(), 0)"
    repo.commit("old", more=more), project.cli("run", env={"WRONG": "e2"}, code=1)
    repo.branch("new", {"e2": 0}, more=more)
    assert "e2 broke" in project.cli(*GATE, code=1)


def test_a_shallow_clone_and_a_wrong_name_are_told_before_any_call(project, tmp_path):
    repo = Repo(project)
    repo.commit("old"), repo.branch("new"), git("checkout", "-q", "main"), repo.commit("tip")
    git("clone", "-q", "--depth", "1", "--no-single-branch", "-b", "change", project.root.as_uri(), str(tmp_path / "c"))
    assert "fetch-depth: 0" in project.cli("run", "--project", tmp_path / "c", "--against", "origin/main", code=1)
    assert 'no commit "--help"' in project.cli("run", "quiz", "--against=--help", code=2)
    assert not repo.calls()


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("broken", [[], ["e30", "e31", "e32"]])
def test_flaky_pull_requests_with_an_empty_store(project, monkeypatch, tmp_path, broken):
    repo, luck, right = Repo(project, 40), random.Random(0), 0
    chances = {f"e{n}": luck.betavariate(0.64, 0.88) if n < 30 else 0.97 for n in range(40)}
    repo.commit("old", chances), repo.branch("new", chances | dict.fromkeys(broken, 0))
    for seed in range(trials := int(os.environ.get("VF_EVAL_TEST_PULL_REQUESTS", 2))):
        monkeypatch.setenv("SEED", str(seed))
        right += run_eval("quiz", against="main", store=tmp_path / f"store{seed}").passed == (not broken)
    print(f"{right} of {trials} were right, with {repo.calls().total() / trials:.0f} calls each")
    assert right >= 0.95 * trials


def test_half_of_a_noisy_suite_that_breaks_is_caught_and_its_size_is_not_played_down(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    simulated, luck = importlib.import_module("commits"), np.random.default_rng(0)
    found = [simulated.pull_request(luck, np.full(20, 0.75), np.repeat([0.75, 0], 10))[0] for _ in range(60)]
    assert np.mean([each.regressed for each in found]) >= 0.95
    assert np.mean([each.paired.difference for each in found]) == pytest.approx(-0.375, abs=0.05)
