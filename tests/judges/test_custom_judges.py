import asyncio

import pytest

from support.scoring import declared, result_of, scored
from vf_eval_pipeline import EvalError, Result, Score, judges, metrics, run_eval


def rubric(judge):
    return metrics.judge.rubric(rubric="Names the capital.", judge=judge)


def test_a_judge_gets_the_case():
    seen = []
    scored(rubric(lambda case: seen.append(case) or 1), "Paris", input="Capital?", reference=0, metadata={"a": 1})
    (case,) = seen
    assert case == {
        "rubric": "Names the capital.",
        "input": "Capital?",
        "output": {"text": "Paris"},
        "text": "Paris",
        "reference": 0,
        "metadata": {"a": 1},
    }
    assert (case.text, case.record.example_id) == ("Paris", "a")


async def slow(case):
    await asyncio.sleep(0)
    return case.text == "Paris"


class Grader:
    async def __call__(self, text, reference):
        return text == reference


@pytest.mark.parametrize(
    "judge",
    [
        lambda input: input["text"] == "Paris",
        lambda output: output == {"text": "Paris"},
        lambda *, text, reference: text == reference,
        lambda **fields: fields["rubric"] == "Names the capital.",
        lambda case: slow(case),
        slow,
        Grader(),
    ],
)
def test_a_judge_is_sync_or_async_and_takes_the_case_or_its_fields(judge):
    assert result_of(rubric(judge)).score == 1


@pytest.mark.parametrize(
    ("said", "status", "passed"),
    [
        ({"score": 0.01}, "scored", False),
        ({"score": 0.8}, "scored", True),
        ({"score": 0.6, "pass": True}, "scored", True),
        ({"score": 0, "pass": True}, "scored", False),
        ({"score": 1, "pass": False}, "scored", False),
        ({"explanation": "hm"}, "error", False),
        ({"score": 5, "pass": True}, "error", False),
        ("PASS", "error", False),
        (None, "error", False),
        (Score.skip("Not a question."), "skipped", None),
    ],
)
def test_a_judge_fails_closed(said, status, passed):
    result = scored(rubric(lambda case: said))
    assert (result.status, result.passed) == (status, passed)


def test_a_threshold_does_not_rescue_what_the_judge_failed():
    assert not scored(rubric(lambda case: {"score": 0.6, "pass": False}).gate(min=0.5)).passed
    assert scored(rubric(lambda case: {"score": 0.6}).gate(min=0.5)).passed


def test_a_judge_that_raises_is_counted_as_errors_and_fails_its_gate():
    def judge(input, text):
        if input != "question 0":
            raise RuntimeError("no verdict")
        return {"score": 1}

    summary = run_eval(declared(rubric(judge), examples=4)).summary
    (row,) = summary.metrics
    assert (row.passed, row.errors, row.mean_score, row.pass_rate, summary.failed) == (1, 3, 1, 0.25, 3)


def test_no_judge_is_paid_for_a_call_that_gave_nothing():
    asked = []
    result = result_of(rubric(asked.append), answer=Result(error="down"))
    assert (asked, result.passed) == ([], False)


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ({"json": {"b": 1, "a": 2}}, '{"a":2,"b":1}'),
        ({"text": "Paris", "agUi": {}}, "Paris"),
        ({"text": "Paris", "lang": "fr"}, '{"lang":"fr","text":"Paris"}'),
    ],
)
def test_the_text_is_the_whole_answer_without_its_wrapping(output, text):
    assert scored(rubric(lambda case: case.text == text), output).passed


@pytest.mark.parametrize(
    ("fields", "evidence"),
    [
        ({"calls": [{"name": "search_knowledge", "output": {"data": [{"path": "a", "content": "A."}]}}]}, ["A."]),
        ({"calls": [{"name": "search_knowledge", "output": "Plain text."}]}, ["Plain text."]),
        ({"calls": [{"name": "search_knowledge", "output": ["A."], "status": "error"}]}, []),
        ({"calls": [{"name": "search_knowledge", "output": ["A."]}], "retrievedContext": []}, []),
        ({"calls": [{"name": "other", "output": ["A."]}]}, []),
    ],
)
def test_groundedness_gathers_evidence(fields, evidence):
    result = scored(metrics.answer.groundedness(judge=lambda case: case.evidence == evidence), **fields)
    assert (result.passed, result.evidence["evidenceCount"]) == (True, len(evidence))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: metrics.judge.rubric(rubric="Good."), "needs judge="),
        (lambda: metrics.answer.groundedness(), "needs judge="),
        (lambda: metrics.judge.rubric(" ", judge=slow), "some text"),
        (lambda: rubric(None), "must be a function"),
        (lambda: rubric(judges.llm.rubric), "call the judge's factory"),
        (lambda: rubric(lambda question, answer: 1), "keywords among rubric"),
        (lambda: judges.llm.rubric("openai/m", threshold=80), "from 0 to 1"),
        (lambda: judges.llm.rubric("openai/m", baseUrl="x"), '"base_url"'),
    ],
)
def test_a_mistake_shows_when_the_eval_is_declared(declare, message):
    with pytest.raises(EvalError, match=message):
        declare()
