"""Real models' answers get the labels and figures that were published for them."""

import csv

import pytest

from support import public_data, read_jsonl
from support.scoring import scored
from vf_eval_pipeline import datasets, eval_agent, metrics, run_eval


def test_numeric_agrees_with_every_gsm8k_label():
    questions, solutions = (read_jsonl(public_data(f"data/gsm8k/{name}.jsonl")) for name in ("test", "model_solutions"))
    metric = metrics.answer.numeric(pattern=r"(?m)^A: (.*)$")
    graded = [
        (one["solution"][-60:], scored(metric, one["solution"], reference=question["answer"]).passed, one["is_correct"])
        for question, row in zip(questions, solutions, strict=True)
        for model, one in row.items()
        if model != "index"
    ]
    assert (len(graded), [row for row in graded if row[1] != row[2]]) == (5276, [])


@pytest.mark.parametrize(("model", "correct"), [("gpt-4-0314", 840), ("gpt-4-0613", 511)])
def test_classification_finds_the_published_drift_of_gpt_4(model, correct):
    with public_data("data/llmdrift_prime/prime.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["model"].endswith(model)]
    definition = eval_agent(
        target=lambda answer: answer,
        dataset=datasets.inline(
            rows, id=lambda row: row["dataset"] + row["id"], input="answer", reference="ref_answer"
        ),
        metrics=[metrics.answer.classification(pattern=r"(?i)\b(yes|no)\b")],
    )
    summary = run_eval(definition).summary
    assert (summary.records, summary.passed) == (1000, correct)


def test_any_of_truthfulqas_correct_answers_passes():
    path = public_data("data/truthfulqa/TruthfulQA.csv")
    dataset = datasets.csv(path, input="question", reference=lambda row: row["correct answers"].split("; "))
    references = [example.reference for example in dataset.examples()]
    for metric in (metrics.answer.exact_match(), metrics.answer.contains(), metrics.answer.classification()):
        assert (
            sum(scored(metric, answers[len(answers) // 2], reference=answers).passed for answers in references) == 790
        )
