"""The metrics that the conformance cases do not cover."""

import pytest

from support.scoring import completion, declared, result_of, scored
from vf_eval_pipeline import EvalError, metrics, run_eval


@pytest.mark.parametrize(
    ("answer", "reference", "passed"),
    [("25", "5", False), ("5", "-5", False), ("1,000", "1000", True), ("It is $3.50.", 3.5, True), ("no", 1, False)],
)
def test_numeric_compares_numbers(answer, reference, passed):
    assert scored(metrics.answer.numeric(), answer, reference=reference).passed is passed


@pytest.mark.parametrize(
    ("mode", "made", "passed"),
    [
        *[("exact", "aab", True), ("exact", "aba", False), ("in_order", "axab", True), ("in_order", "baa", False)],
        *[("any_order", "baa", True), ("any_order", "abb", False), ("subset", "ba", True), ("subset", "aaa", False)],
    ],
)
def test_a_trajectory_pairs_calls_one_to_one(mode, made, passed):
    assert scored(metrics.agent.trajectory(["a", "a", "b"], mode=mode), calls=list(made)).passed is passed


@pytest.mark.parametrize(("reference", "passed"), [({"text": "a", "n": 1}, True), ({"text": "a", "n": 2}, False)])
def test_exact_match_compares_a_structured_answer(reference, passed):
    assert scored(metrics.answer.exact_match(), {"json": {"n": 1, "text": "a"}}, reference=reference).passed is passed


def test_two_calls_with_one_id_are_two_calls():
    call = {"role": "assistant", "tool_calls": [{"id": "same", "function": {"name": "look", "arguments": "{}"}}]}
    messages = [
        message for n in "12" for message in (call, {"role": "tool", "tool_call_id": "same", "content": f"r{n}"})
    ]
    [record] = run_eval(declared(answer=[*messages, {"role": "assistant", "content": "done"}])).records
    assert (record.text, [call.output for call in record.tool_calls]) == ("done", ["r1", "r2"])


@pytest.mark.parametrize(("answer", "passed"), [('{"n": 1}', True), ('{"n": "1"}', False), ("not JSON", False)])
def test_json_schema(answer, passed):
    assert scored(metrics.answer.json_schema({"properties": {"n": {"type": "integer"}}}), answer).passed is passed


def test_an_autoevals_scorer_with_and_without_a_model(server):
    autoevals = pytest.importorskip("autoevals")
    rows = [{"input": "Capital?", "reference": "Paris!"}]
    assert result_of(metrics.from_autoevals(autoevals.Levenshtein), examples=rows).score == pytest.approx(5 / 6)
    choice = {"id": "1", "type": "function", "function": {"name": "select_choice", "arguments": '{"choice": "C"}'}}
    server.reply = lambda body: completion(None, tool_calls=[choice])
    factual = metrics.from_autoevals(autoevals.Factuality, base_url=server.url, model="gpt-4o", use_cot=False)
    assert result_of(factual, examples=rows).score == 1
    with pytest.raises(EvalError, match="https"):
        result_of(metrics.from_autoevals(autoevals.Factuality, base_url="http://judge.invalid/v1"))


def test_an_agentevals_trajectory_match():
    create = pytest.importorskip("agentevals.trajectory.match").create_trajectory_match_evaluator

    def messages(tool):
        call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": '{"q": 1}'}}
        asked = {"role": "assistant", "content": "", "tool_calls": [call]}
        return [asked, {"role": "tool", "tool_call_id": "1", "content": "x"}, {"role": "assistant", "content": "ok"}]

    rows = [{"id": tool, "input": "q", "reference": messages(tool)} for tool in ("look", "other")]
    match = metrics.from_agentevals(create, trajectory_match_mode="unordered")
    assert [r.passed for r in run_eval(declared(match, answer=messages("look"), examples=rows)).records] == [
        True,
        False,
    ]
