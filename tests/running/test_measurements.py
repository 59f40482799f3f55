"""What was paid for is stored once, whatever its shape, and each error is its own maker's."""

import shlex
import time
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from support import read_jsonl
from support.counting import calls, counting, rows
from support.scoring import completion, declared
from vf_eval_pipeline import EvalError, Result, Score, Store, judges, metric, metrics, run_eval


@pytest.mark.parametrize("name", ["cost_usd", "estimated_cost_usd"])
@pytest.mark.parametrize("amount", [Decimal("0.01"), Fraction(1, 100), np.float64(0.01)])
def test_any_kind_of_number_is_a_cost(name, amount):
    usage = {name: amount, "total_tokens": np.int32(3)}
    judge = metric(lambda record: Score(1.0, usage=usage), name="judge", paid=True)
    report = run_eval(declared(judge, answer=Result(text="a", usage=usage)), max_cost=1)
    assert getattr(report.summary.usage, name) == getattr(report.summary.judge_usage, name) == 0.01
    assert Store().fetch("SELECT tokens, cost_usd FROM spend") == [{"tokens": 3, "cost_usd": 0.01}] * 2


def test_a_journal_line_that_cannot_be_read_is_kept_aside(project):
    counting(project, 3, concurrency=1)
    with pytest.raises(EvalError, match="reports no tokens"):
        run_eval("count", max_tokens=1)
    [folder] = project.store.glob("journal/*/all")
    (folder / "executions-0.jsonl").write_text('{"position":"who knows"}\n{"position":1,"out')
    assert run_eval("count", resume=True).passed
    [aside] = project.store.glob("damaged/*/*")
    assert "who knows" in aside.read_text() and '"out' in aside.read_text()


@pytest.mark.parametrize("paid", [False, True])
def test_odd_evidence_is_stored_or_fails_its_own_result(paid):
    cycle = {}
    cycle["self"] = cycle
    evidence = {"question 0": {("a", 1): 2}, "question 1": cycle}
    odd = metric(lambda record: Score(1.0, True, evidence=evidence[record.input]), name="odd", paid=paid)
    report = run_eval(declared(odd, examples=2), report_dir="out")
    stored, cyclic = Store().report(report.run_id).records
    assert stored.passed and stored.metrics[0].evidence == {"('a', 1)": 2}
    assert not cyclic.errored and "evidence contains itself" in cyclic.metrics[0].explanation


def test_an_output_or_a_tool_call_with_a_tuple_as_a_key_is_stored():
    odd = {("a", 1): 2}
    [record] = run_eval(declared(answer=Result(json=odd, tool_calls=[{"name": "f", "input": odd}]))).records
    assert record.passed and record.output["json"] == record.tool_calls[0].input == {"('a', 1)": 2}


def test_another_threshold_or_severity_pays_for_no_judgement(server):
    server.says({"explanation": "So-so.", "score": 0.6, "pass": True})

    def judged(threshold=0.8, rubric="Good."):
        return metrics.judge.rubric(rubric, judge=judges.llm.rubric("openai/m", threshold=threshold))

    report = run_eval(declared(judged(), examples=2))
    verdicts = [report.passed]
    for variant in (judged().soft(), judged(0.5), judged(0.5).gate(min=0.7), judged(0.5).gate(min=0.55)):
        report = run_eval(declared(variant, examples=2), rescore=report.run_id)
        verdicts.append(report.passed)
    assert verdicts == [False, True, True, False, True] and len(server.seen) == 2
    run_eval(declared(judged(rubric="Other."), examples=2), rescore=report.run_id)
    assert len(server.seen) == 4


def test_a_judge_of_your_own_is_asked_again_only_once_it_has_changed(project):
    asked = []
    project.write("grade.txt", "0.6")

    def judge(case):
        asked.append(case.text)
        return float((project.root / "grade.txt").read_text())

    judged = metrics.judge.rubric("Good.", judge=judge)
    first = run_eval(declared(judged))
    assert run_eval(declared(judged.gate(min=0.5)), rescore=first.run_id).passed and len(asked) == 1
    project.write("grade.txt", "0.95")
    assert run_eval(declared(judged), rescore=first.run_id).passed and len(asked) == 2


@pytest.mark.parametrize("paid", [False, True])
def test_a_metric_that_raises_is_never_the_targets_error(paid):
    moody = metric(lambda record: 1 / (record.input > "question 1"), name="moody", paid=paid)
    soft, gate = (run_eval(declared(m, examples=5)).summary for m in (moody.soft(), moody))
    assert (soft.passed, soft.errors, soft.metrics[0].errors) == (5, 0, 2)
    assert (gate.passed, gate.errors, gate.metrics[0].errors) == (3, 0, 2)


def test_a_check_that_raises_fails_its_record_but_is_not_the_targets_error():
    [record] = run_eval(declared(check=lambda ctx: 1 / 0)).records
    assert (record.passed, record.errored) == (False, False) and "check: ZeroDivisionError" in record.reason


def test_one_query_gives_what_was_spent_with_each_call_once(server):
    server.reply = lambda body: {**completion({"explanation": "", "score": 1, "pass": True}), "model": "gpt-4o"}
    judged = metrics.judge.rubric("Good.", judge=judges.llm.rubric("openai/gpt-4o"))

    def over(examples, *more):
        return declared(judged, *more, examples=examples, answer=Result(text="a", usage={"cost_usd": 1}))

    first = run_eval(over(2))
    second = run_eval(over(3), reuse=first.run_id)
    run_eval(over(3, metrics.judge.rubric("Kind.", judge=judges.llm.rubric("openai/gpt-4o"))), rescore=second.run_id)
    judge, target = Store().fetch(
        "SELECT count(*) AS calls, sum(cost_usd) AS usd FROM spend GROUP BY kind ORDER BY kind"
    )
    assert (target, judge["calls"], len(server.seen)) == ({"calls": 3, "usd": 3}, 6, 6)
    assert judge["usd"] == pytest.approx(3 * first.summary.judge_usage.estimated_cost_usd)


def test_a_target_that_changes_the_directory_moves_no_file(project):
    import os

    (elsewhere := project.root / "elsewhere").mkdir()
    project.write("pyproject.toml", '[tool.vf-eval]\nstore = "results"')
    report = run_eval(declared(target=lambda question: os.chdir(elsewhere)), report_dir="out", junit="j.xml")
    assert (project.root / "out/summary.json").exists() and (project.root / "j.xml").exists()
    assert not list(elsewhere.iterdir()) and Store().runs().run_id.tolist() == [report.run_id]


def paste_the_hint(project, said):
    return project.cli(*shlex.split(said.partition("Continue with: vf-eval")[2].splitlines()[0]), code=1)


def test_the_hint_goes_on_with_the_same_request(project):
    counting(project, 3, concurrency=1)
    project.write_jsonl("other/datasets/count.jsonl", rows(10))
    said = project.cli("run", "count", "--dataset-base", "other", "--junit", "j.xml", "--max-tokens", 1, code=1)
    said = paste_the_hint(project, said)
    assert "9 of 10" in said and "Launches" in said and (project.root / "j.xml").exists()
    assert calls(project).total() == 10


def test_the_hint_of_a_suite_goes_on_with_the_same_request(project):
    for name in "ab":
        counting(project, 10, name=name, concurrency=1)
    paste_the_hint(project, project.cli("run", "--repetitions", 3, "--report-dir", "out", "--max-tokens", 1, code=1))
    assert [row["summary"]["records"] for row in read_jsonl("out/results.jsonl")] == [30, 30]
    assert calls(project).total() == 60 and project.table("runs").suite_id.nunique() == 1


def test_a_budget_outlasts_a_crash(project):
    def answer(question):
        return Result(text="a", usage={"total_tokens": 1})

    @metric
    def interrupts(record):
        if not (project.root / "once").exists():
            (project.root / "once").touch()
            raise KeyboardInterrupt

    definition = declared(interrupts, target=answer, examples=5000, concurrency=1, requests_per_minute=1200)
    with pytest.raises(KeyboardInterrupt):
        run_eval(definition, max_tokens=10)
    with pytest.raises(EvalError, match="max-tokens is 10"):
        run_eval(definition, resume=True)
    assert Store().fetch("SELECT sum(tokens)::INT AS n FROM spend") == [{"n": 10}]


def test_calls_that_end_after_their_timeout_count_toward_the_budget():
    made = []

    def answer(question):
        made.append(question)
        time.sleep(0.15)
        return Result(text="a", usage={"cost_usd": 0.01})

    with pytest.raises(EvalError, match="max-cost is"):
        run_eval(declared(target=answer, examples=30, concurrency=1, timeout_s=0.1), max_cost=0.02)
    assert len(made) < 10


def test_a_judge_that_was_not_asked_is_not_in_spend():
    judge = metrics.judge.rubric("Good.", judge=lambda case: 1)
    run_eval(declared(judge, target=lambda question: 1 / 0))
    assert Store().fetch("SELECT kind FROM spend") == [{"kind": "target"}]


def test_assert_passed_gives_the_reasons_and_the_first_failures():
    run_eval(declared(metrics.answer.exact_match())).assert_passed()
    with pytest.raises(AssertionError, match=r"(?s)2 of 2 records failed.*q0:1.*Rome"):
        run_eval(declared(metrics.answer.exact_match(), answer="Rome", examples=2)).assert_passed()
