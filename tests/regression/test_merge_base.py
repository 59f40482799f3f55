"""What a run is held against with `against`, and what is stored of the old agent's calls."""

import json

import pytest

from support.repo import Repo
from vf_eval_pipeline import EvalError, Store, run_eval
from vf_eval_pipeline.history.acceptances import Acceptances
from vf_eval_pipeline.project import Project

JUDGED = """
from bot import answer
from vf_eval_pipeline import datasets, eval_agent, metric

@metric(paid=True)
def judge(record):
    return record.text == "right"

evaluation = eval_agent(target=answer, dataset=datasets.jsonl("cases.jsonl"), metrics=[judge], concurrency=1)
"""
REFUSED = """
class BadRequest(Exception):
    status_code = 400

def answer(question):
    raise BadRequest
"""


def broken(examples):
    return {f"e{n}": 0 for n in range(examples)}


def test_neither_a_pin_nor_the_branchs_own_runs_stand_for_the_merge_base(project):
    repo = Repo(project, 3)
    base, _ = repo.commit("old"), repo.branch("new", broken(1))
    Store().baselines.pin(run_eval("quiz"))
    report = run_eval("quiz", against="main")
    assert report.comparison.regressed and repo.calls() == {"new": 3 + 3 + 5, "old": 6}
    probes = Store().report(report.comparison.baseline_run_id).run
    assert (probes.run_id, probes.provenance["git"]) == (f"{report.run_id}_{base[:12]}", {"sha": base, "dirty": False})


def test_the_strict_rule_gets_a_whole_run_of_the_old_agent_and_stops_early_on_no_other(project, monkeypatch):
    repo = Repo(project, 6)
    repo.commit("old", broken(6)), repo.branch("new")
    run_eval("quiz")
    monkeypatch.setenv("DOWN", " ".join(broken(6)))
    report = run_eval("quiz", against="main", regression_rule="strict", stop_early=True, concurrency=1)
    assert report.passed and repo.calls() == {"new": 12, "old": 6}


def test_a_baseline_file_has_the_branchs_history_and_not_the_merge_bases(project):
    repo = Repo(project, 2)
    repo.commit("old"), repo.branch("new")
    runs = run_eval("quiz"), run_eval("quiz", against="main", write_baseline="../base.json")
    history = json.loads((project.root.parent / "base.json").read_text())["history"]
    assert history["joined"]["ids"] == [run.run_id for run in runs]


def test_an_acceptance_applies_to_the_stored_runs_of_a_merge_base_that_no_longer_loads(project, monkeypatch):
    repo = Repo(project, 20)
    repo.commit("old", more="assert not os.environb.get(b'GONE')")
    project.cli("run", "quiz")
    repo.branch("new", broken(20))
    monkeypatch.setenv("GONE", "1")
    Acceptances(Project(None), Store(), "eval:quiz").accept(run_eval("quiz"))
    report = run_eval("quiz", against="main", stop_early=True, concurrency=1)
    assert report.passed and report.summary.records == 20


def test_the_old_agents_judgements_are_stored_under_one_name_across_a_restart(project):
    repo = Repo(project, 2)
    project.write("evals/quiz.eval.py", JUDGED)
    repo.commit("old"), repo.branch("new", broken(1))
    with pytest.raises(EvalError, match="Stopped after"):
        run_eval("quiz", against="main", max_cost=0.05)
    probes = run_eval("quiz", resume="latest").comparison.baseline_run_id
    judgements = project.table("judgements")
    assert judgements[judgements.run_id == probes].metric.nunique() == 1


def test_an_old_agent_whose_calls_are_all_refused_stops_the_run(project):
    repo = Repo(project, 20)
    repo.commit("old", more=REFUSED), repo.branch("new", broken(20))
    with pytest.raises(EvalError, match="refusals in a row"):
        run_eval("quiz", against="main")
