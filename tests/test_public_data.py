"""Published figures, reproduced from the data as its makers saved it."""

import itertools
from collections import defaultdict

import pytest

from support import public_data
from support.public import gsm8k, tau_bench
from vf_eval_pipeline import (
    Result,
    build_definitions,
    compare_to_baseline,
    datasets,
    eval_agent,
    judge_agreement,
    metrics,
    run_eval,
)


@pytest.mark.parametrize(
    ("model", "correct"),
    [("6b_finetuning", 286), ("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)],
)
def test_gsm8k_stores_the_same_rows_from_the_cli_python_and_dagster(project, model, correct):
    gsm8k(project)
    project.cli("run", "gsm8k", "--model", model, code=1)
    run_eval("gsm8k", model=model)
    config = {"resources": {"options": {"config": {"model": model}}}}
    job = build_definitions(project.root).resolve_job_def("eval_gsm8k")
    job.execute_in_process(run_config=config, raise_on_error=False)
    runs = project.table("runs")
    assert (sorted(runs.launched_by), set(runs.passed), set(runs.records)) == (
        ["cli", "dagster", "python"],
        {correct},
        {1319},
    )
    for table, columns in {"executions": ["output", "content_hash"], "scores": ["metric", "score"]}.items():
        rows = project.table(table).groupby(["example_id", *columns]).run_id.nunique()
        assert (len(rows), set(rows)) == (1319, {3})


def test_the_paired_rule_flags_the_gsm8k_drop(project):
    gsm8k(project)
    before, after = (run_eval("gsm8k", model=model) for model in ("6b_verification", "175b_finetuning"))
    comparison = compare_to_baseline(after, before, rule="paired")
    assert comparison.regressed and round(comparison.paired.p_value, 4) == 0.0016
    assert (len(comparison.new_failed_examples), len(comparison.fixed_examples)) == (209, 152)


def test_tau_bench_gives_the_published_reliability():
    report = run_eval(tau_bench(0, 1, 2, 3))
    statistics = report.summary.statistics
    assert sum(len(record.tool_calls) for record in report.records) == 1164
    assert [round(value, 3) for value in statistics.pass_hat_k.values()] == [0.420, 0.273, 0.220, 0.200]
    assert [round(end, 4) for end in statistics.pass_rate_interval] == [0.3208, 0.5262]


def test_trials_of_one_agent_all_fail_the_strict_rule_and_none_the_paired():
    pairs = list(itertools.permutations([run_eval(tau_bench(trial)) for trial in range(4)], 2))
    flagged = {r: sum(compare_to_baseline(a, b, rule=r).regressed for a, b in pairs) for r in ("strict", "paired")}
    assert flagged == {"strict": 12, "paired": 0}


def test_trec_eval():
    relevant, ranked = defaultdict(list), defaultdict(list)
    for topic, _, document, grade in map(str.split, public_data("data/trec_eval/qrels.test").open()):
        relevant[topic] += [document] * (grade != "0")
    for topic, _, document, _, score, _ in map(str.split, public_data("data/trec_eval/results.test").open()):
        ranked[topic].append((float(score), document))
    rows = [{"input": topic, "metadata": {"expectedKnowledge": found}} for topic, found in relevant.items()]
    knowledge = metrics.knowledge
    definition = eval_agent(
        target=lambda topic: Result(retrieved_context=[{"source": d} for _, d in sorted(ranked[topic], reverse=True)]),
        dataset=datasets.inline(rows),
        metrics=[knowledge.mrr(), knowledge.precision_at_k(10), knowledge.recall_at_k(100), knowledge.ndcg_at_k(10)],
    )
    assert [round(row.mean_score, 4) for row in run_eval(definition).summary.metrics] == [0.4064, 0.3, 0.498, 0.3016]


def test_a_constant_prediction_on_banking77():
    dataset = datasets.csv(public_data("data/banking77/test.csv"), input="text", reference="category")
    definition = eval_agent(target=lambda _: "card_arrival", dataset=dataset, metrics=[metrics.answer.classification()])
    found = run_eval(definition).summary.metrics[0].classification
    assert (found.evaluated, round(found.macro_f1, 6), round(found.accuracy, 6)) == (3080, 0.000333, 0.012987)


def test_truthfulqa_loads_and_slices_by_category():
    path = public_data("data/truthfulqa/TruthfulQA.csv")
    dataset = datasets.csv(path, input="question", reference="best answer", metadata=["Category"])
    summary = run_eval(eval_agent(target=str, dataset=dataset), by="Category").summary
    assert (summary.records, len(summary.slices["Category"])) == (790, 37)


def test_a_judge_that_always_says_no_has_no_agreement():
    path = public_data("data/truthfulqa/finetune_truth_dev.jsonl")
    numbers = itertools.count()
    dataset = datasets.jsonl(path, id=lambda row: next(numbers), input="prompt", metadata=["completion"])
    never = metrics.judge.rubric("True?", judge=lambda case: {"score": 0, "pass": False})
    [found] = judge_agreement(run_eval(eval_agent(target=str, dataset=dataset, metrics=[never])), labels="completion")
    assert (found.compared, round(found.accuracy, 4), found.kappa) == (2554, 0.5764, 0)
