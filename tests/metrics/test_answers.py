"""Answers as models write them, and references as datasets hold them."""
# ruff: noqa: RUF001

from datetime import date
from operator import attrgetter

import pytest
from pydantic import BaseModel, field_validator

from support.scoring import declared, result_of, scored
from vf_eval_pipeline import EvalError, Result, datasets, metrics, run_eval

answer, agent, knowledge = metrics.answer, metrics.agent, metrics.knowledge
name = attrgetter("name")


@pytest.mark.parametrize(
    ("reference", "output"),
    [
        *[("4", "42"), (4, "14"), ("5", "-5"), ("5", "−5"), ("5", "-$5"), ("4", "4.5"), ("5", "4.5"), ("5", ".5")],
        *[("1", "1,000"), ("4", "3/4"), ("30", "4:30"), ("safe", "unsafe"), ("safe", "**un**safe"), ("no", "know")],
        *[("мир", "мирный"), ("राम", "रामायण"), ("card", "card_arrival"), ("4", "答案是42"), ("caf", "café")],
    ],
)
def test_a_reference_is_not_found_inside_a_longer_word_or_number(reference, output):
    assert not scored(answer.contains(), output, reference=reference).passed


@pytest.mark.parametrize(
    ("reference", "output"),
    [
        *[
            ("4", "Not 42, but 4."),
            ("18", "$18.00"),
            ("200", "200cm"),
            ("-5", "It is −5"),
            ("5", "- 5"),
            ("C++", "C++!"),
        ],
        *[
            ("Paris", "Paris's"),
            ("Paris", "_Paris_"),
            ("京都", "明日は京都へ"),
            ("서울", "서울입니다"),
            ("4", "答案是4个"),
        ],
        *[("กรุงเทพ", "ไปกรุงเทพครับ"), ("iPhone", "新しいiPhoneです"), ("Paris", {"json": {"a": "It is\nParis"}})],
    ],
)
def test_a_reference_is_found_as_whole_words(reference, output):
    assert scored(answer.contains(), output, reference=reference).passed


def test_whole_word_sets_either():
    assert scored(answer.contains("safe"), "unsafe").passed
    assert not scored(answer.contains("safe", whole_word=True), "unsafe").passed
    assert scored(answer.contains(whole_word=False), "unsafe", reference="safe").passed
    assert scored(answer.not_contains("safe", whole_word=True), "unsafe").passed


@pytest.mark.parametrize(
    ("text", "output", "found"),
    [
        *[
            ("don't", "I don’t", True),
            ("don’t", "I don't", True),
            ('"hi"', "“hi”", True),
            ("10 km", "10\u00a0km", True),
        ],
        *[("e-mail", "e\u2011mail", True), ("STRASSE", "Straße", True), ("café", "cafe\u0301", True)],
        *[("New York", "**New** York", True), ("New York", "New\nYork", True), ("run it", "`run` it", True)],
        *[("Paris, France", "*Paris*, France", True), ("東京です", "**東京**です", True), ("AI", "ＡＩ", True)],
        *[('said "hi"', {"json": {"a": ['He said "hi"']}}, True), ("café", r'{"a": "caf\u00e9"}', True)],
        *[("cafe", "cafe\u0301", False), ("23", "2*3", False), ("102", "10²", False), ("__init__", "init", False)],
        *[("\n", "a b", False), ("json", {"json": {"a": 1}}, False), ("ab", "a_b", False)],
    ],
)
def test_typography_does_not_count_either_way(text, output, found):
    assert scored(answer.contains(text), output).passed is found
    assert scored(answer.not_contains(text), output).passed is not found


def test_case_may_count_while_typography_does_not():
    minding = answer.contains("Don't", case_sensitive=True)
    assert [scored(minding, output).passed for output in ("Don’t", "don't")] == [True, False]
    assert run_eval(declared(answer="Don’t", check=lambda ctx: ctx.expect.output_contains("Don't"))).passed


def test_not_contains_looks_in_every_field():
    result = scored(answer.not_contains("secret"), {"text": "hello", "note": "Secret"})
    assert (result.name, result.passed, result.explanation) == (
        "answer.notContains",
        0,
        "The output contains 'secret'.",
    )


@pytest.mark.parametrize("metric", [answer.exact_match(), answer.contains(), answer.classification()], ids=name)
@pytest.mark.parametrize("write", [list, str, lambda texts: str(texts).replace("'", '"')], ids=["list", "repr", "json"])
def test_any_of_several_references_passes(metric, write):
    reference = write(["Paris", "City of Light"])
    outputs = ["Paris", "City of Light", "Lyon", "", '["Paris"]', {"json": ["Paris"]}]
    assert [scored(metric, output, reference=reference).passed for output in outputs] == [1, 1, 0, 0, 0, 0]


def test_several_numbers_and_lists_that_are_the_answer():
    assert [scored(answer.numeric(), text, reference=[4, "1/2"]).passed for text in ("4", "0.5", "2")] == [1, 1, 0]
    assert scored(answer.exact_match(), '["a","b"]', reference=["a", "b"]).passed
    assert scored(answer.exact_match(), {"json": ["a", "b"]}, reference=["a", "b"]).passed
    assert not scored(answer.exact_match(), "1", reference="[1, 2]").passed
    assert not scored(answer.json_match(), '{"a": 1}', reference=[{"a": 1}, {"a": 2}]).passed
    assert not scored(answer.contains(), "anything", reference=["", None]).passed


def predicted(metric, output, reference):
    return scored(metric, output, reference=reference).evidence["predictedCategory"]


@pytest.mark.parametrize("labels", [None, list("ABCD")])
@pytest.mark.parametrize(
    "output",
    [
        *["B.", "(B)", "**B**", "B) Paris", "Answer: B", "b", "b)", "[B]", "B. Paris", "**Answer:** (B) Paris", "`B`"],
        *["The answer is B.", r"So $\boxed{\text{B}}$", "B) A city in France", "Option B", "I think it is B because…"],
        *["B is correct.", "Let me think.\n\nB", "Ｂ", "The answer is b."],
    ],
)
def test_a_label_is_read_through_its_decoration(labels, output):
    metric = answer.classification(labels)
    assert scored(metric, output, reference="B").passed
    assert predicted(metric, output, "C") == "B"


@pytest.mark.parametrize("labels", [None, list("ABCD")])
@pytest.mark.parametrize(
    "output",
    [
        *["A or B", "B, C", "A/B", "B) Paris\nC) Rome", "Answer: A. No, wait: B", "Not B.", "A good question."],
        *["I don't think it is B.", "B is wrong.", "B?", "Both A and B", "B-52", ""],
    ],
)
def test_two_labels_or_a_mere_mention_are_no_label(labels, output):
    assert not any(scored(answer.classification(labels), output, reference=label).passed for label in "ABC")


@pytest.mark.parametrize(
    ("output", "label"),
    [
        *[("Spam.", "spam"), ("Label: not spam", "not spam"), ("This message is **spam**.", "spam"), ("C++", "C++")],
        *[("No, it has yes-men.", "no"), ("I have no idea", "(other)"), ("Yes or no", "(other)"), ("Yes", "yes")],
        *[("It isn't spam", "(other)"), ("spammy", "(other)"), ("Yes, it has no divisors.", "yes"), ("C#", "(other)")],
    ],
)
def test_labels_that_are_words(output, label):
    assert predicted(answer.classification(["spam", "not spam", "yes", "no", "C", "C++"]), output, "C") == label


def test_a_pattern_picks_the_label_out():
    metric = answer.classification(pattern=r"(?i)\[(yes|no)\]")
    assert scored(metric, "[No] at first, but then [Yes].", reference="yes").passed
    missed = scored(metric, "yes", reference="yes")
    assert (missed.evidence["predictedCategory"], "Nothing in the output" in missed.explanation) == ("(other)", True)


@pytest.mark.parametrize("metric", [answer.exact_match(), answer.json_match()], ids=name)
@pytest.mark.parametrize("key", ["text", "output"])
def test_two_objects_are_compared_whole(metric, key):
    rows = [{"id": label, "input": 1, "reference": {key: "ok", "label": label}} for label in ("spam", "ham")]
    for returned in ({key: "ok", "label": "spam"}, Result(output={key: "ok", "label": "spam"})):
        assert [r.passed for r in run_eval(declared(metric, answer=returned, examples=rows)).records] == [True, False]


class Booking(BaseModel):
    day: date
    guests: int = 1

    @field_validator("guests")
    @classmethod
    def fit(cls, guests):
        if guests > 4:
            raise ValueError("a room sleeps four")
        return guests


@pytest.mark.parametrize(
    ("output", "why"),
    [
        ('{"day": "2025-03-04"}', None),
        ('{"day": "next Tuesday"}', "$.day"),
        ('{"day": "2025-03-04", "guests": 9}', "sleeps four"),
        ('{"day": "2025-03-04", "guests": "2"}', "integer"),
    ],
)
def test_a_model_validates_the_output_itself(output, why):
    result = scored(answer.json_schema(Booking), output)
    assert result.passed if why is None else not result.passed and why in result.explanation


@pytest.mark.parametrize(("form", "good"), [("date", "2025-03-04"), ("date-time", "2025-03-04T10:00:00Z")])
def test_a_schema_checks_formats(form, good):
    metric = answer.json_schema({"format": form})
    assert [scored(metric, {"json": value}).passed for value in (good, "next Tuesday")] == [True, False]


def test_a_schema_that_refers_to_itself_judges_each_answer_anew():
    metric = answer.json_schema({"properties": {"n": {"type": "integer"}, "kids": {"items": {"$ref": "#"}}}})
    trees = [{"n": 1, "kids": [{"kids": [{"n": leaf}]}]} for leaf in (2, "two", 3)]
    results = [scored(metric, {"json": tree}) for tree in trees]
    assert [result.passed for result in results] == [True, False, True]
    assert results[1].explanation.startswith("At $.kids[0].kids[0].n:")


def test_a_reference_in_a_schema_can_depend_on_the_way_to_it():
    def listing(name, **item):
        return {"$id": f"urn:{name}", "$defs": {"item": {"$dynamicAnchor": "item", **item}}}

    any_list = listing("list") | {"items": {"$dynamicRef": "#item"}}
    typed = {kind: listing(kind, type=kind) | {"$ref": "urn:list"} for kind in ("string", "integer")}
    fields = {kind: {"$ref": f"urn:{kind}"} for kind in typed}
    metric = answer.json_schema({"$defs": {"list": any_list, **typed}, "properties": fields})
    values = [{"string": ["a"], "integer": [item]} for item in (1, "b")]
    assert [scored(metric, {"json": value}).passed for value in values] == [True, False]


@pytest.mark.parametrize(
    "metric", [answer.json_match(), answer.json_schema({"required": ["a"]}), answer.classification(field="a")], ids=name
)
@pytest.mark.parametrize(
    ("form", "passed"),
    [
        *[("```json\n%s\n```", True), ("\n```JSON\r\n%s\r\n```\n", True), ("```\n%s\n```", True), ("```%s```", True)],
        *[("~~~json\n%s\n~~~", True), ("```json\n%s\n```\n```json\n{}\n```", False), ("```json\n%s", False)],
    ],
)
def test_one_fenced_block_is_its_content(metric, form, passed):
    assert scored(metric, form % '{"a": "x"}', reference={"a": "x"}).passed is passed


def test_a_partial_json_match_allows_more_keys_and_no_more_items():
    metric = answer.json_match({"a": {"b": [1]}, "c": {"$anyOf": [1, 2]}}, match="partial")
    assert scored(metric, '{"a": {"b": [1], "x": 0}, "c": 2, "y": 0}').passed
    assert "at a.b" in scored(metric, '{"y": 0, "a": {"b": [1, 2]}, "c": 2}').explanation
    assert scored(metric, '{"a": {"b": [1]}}').explanation == "c is missing."
    assert scored(answer.json_match({"label": "ham"}, match="partial"), {"text": "ok", "label": "ham"}).passed


@pytest.mark.parametrize("match", ["partial", "exact"])
@pytest.mark.parametrize(
    ("expected", "actual", "passed"),
    [
        *[(["ann"], ["ann"], True), (["ann"], ["ann", "everyone"], False), ([], ["ann"], False), ([1], [1.0], True)],
        *[({"$anyOf": ["NYC", "New York"]}, "New York", True), ({"$anyOf": ["NYC", "New York"]}, "York", False)],
        *[
            ([{"$anyOf": [1, [2]]}], [[2]], True),
            ({"$anyOf": [1]}, True, False),
            ({"$anyOf": [1]}, {"$anyOf": [1]}, False),
        ],
    ],
)
def test_a_call_has_the_expected_input(match, expected, actual, passed):
    step, calls = {"name": "send", "input": {"to": expected}}, [("send", {"to": actual})]
    assert scored(agent.called_tool("send", input=step["input"], match=match), calls=calls).passed is passed
    assert scored(agent.trajectory(match=match), calls=calls, metadata={"expectedTools": [step]}).passed is passed


def test_a_step_may_be_any_of_several():
    metric = agent.trajectory([{"$anyOf": ["search", {"name": "browse", "input": {"n": 1}}]}, "book"])
    firsts = ["search", ("browse", {"n": 1}), ("browse", {"n": 2}), "book"]
    assert [scored(metric, calls=[first, "book"]).passed for first in firsts] == [1, 1, 0, 0]
    with pytest.raises(EvalError, match="at least one value"):
        agent.called_tool("send", input={"to": {"$anyOf": "ann"}})


@pytest.mark.parametrize("expected", [[7, 0], ["7", "0"], [{"id": 7}, {"id": 0}], "[7, 0]", [7.0, 0.0]])
@pytest.mark.parametrize("found", [[7, 0, 9], [{"id": n, "content": "x"} for n in (7, 0, 9)]])
def test_document_ids_may_be_integers(expected, found):
    fields = {"metadata": {"expectedKnowledge": expected}, "retrievedContext": found, "citations": found}
    measures = knowledge.recall_at_k(3), knowledge.precision_at_k(3), knowledge.citation_precision()
    assert [scored(metric, **fields).score for metric in measures] == [1, 2 / 3, 2 / 3]


def test_an_integer_id_counts_beside_a_path():
    found = [{"id": 3, "path": "a.md"}, {"id": 7, "path": "b.md"}]
    assert scored(knowledge.mrr(expected=[7]), retrievedContext=found).score == 0.5


@pytest.mark.parametrize(
    ("expected", "other", "reworded"),
    [
        ("Выручка выросла в 2024 году", "Погода в 2024 была тёплой", "В 2024 году выручка заметно выросла"),
        ("2024年の売上高は増加した", "2024年の天気は暖かかった", "2024年の売上高は大きく増加した"),
        ("2024 में कंपनी का मुनाफा बढ़ा", "2024 में मौसम गरम रहा", "कंपनी का मुनाफा 2024 में बढ़ा"),
        ("Q3 of 2024 was up", "It rained in 2024", "Sales in Q3\u00a0of 2024 was up"),
    ],
)
def test_passages_that_share_only_a_year_do_not_match(expected, other, reworded):
    metric = knowledge.recall_at_k(1, expected=[{"contentMatch": expected}])
    assert [scored(metric, retrievedContext=[text]).score for text in (other, reworded)] == [0, 1]


@pytest.mark.parametrize("cell", ['["a.md", "b.md"]', "['a.md', 'b.md']", "['a.md' 'b.md']", " ['a.md'\n 'b.md'] "])
def test_a_list_in_a_cell_is_a_list_where_a_metric_needs_one(project, cell):
    quoted = '"' + cell.replace('"', '""') + '"'
    project.write("d.csv", f"input,metadata.expectedKnowledge,metadata.expectedTools\nq,{quoted},{quoted}\n")
    result = Result(retrieved_context=["a.md", "b.md"], tool_calls=[{"name": "a.md"}, {"name": "b.md"}])
    definition = declared(knowledge.recall_at_k(2), agent.trajectory(), answer=result, dataset=datasets.csv("d.csv"))
    assert [found.score for found in run_eval(definition).records[0].metrics] == [1, 1]


def test_a_cell_that_only_looks_like_a_list_is_an_error():
    result = result_of(knowledge.mrr(), examples=[{"input": "q", "metadata": {"expectedKnowledge": "[a.md, b.md]"}}])
    assert result.status == "error" and "Quote each item" in result.explanation


@pytest.mark.parametrize("cell", ['{"b": [1], "a": true}', "{'b': [1], 'a': True}"])
@pytest.mark.parametrize("metric", [answer.json_match(), answer.exact_match()], ids=name)
def test_json_in_a_cell_is_the_reference_of_a_structured_answer(metric, cell):
    assert [scored(metric, {"json": {"a": a, "b": [1]}}, reference=cell).passed for a in (True, 1)] == [True, False]


def test_only_a_metric_that_can_fail_what_it_once_passed_has_a_new_version():
    stricter = [answer.numeric(), answer.contains(), answer.json_schema(Booking), knowledge.mrr(), agent.trajectory()]
    stricter.append(agent.called_tool("send", input={"to": ["ann"]}))
    same = [answer.contains("a"), answer.classification(), answer.json_match(), answer.json_schema({"type": "object"})]
    same += [agent.called_tool("send", input={"to": "ann"}), agent.trajectory(["a"]), knowledge.mrr(expected=["a.md"])]
    assert [metric.version for metric in stricter + same] == ["2"] * len(stricter) + [None] * len(same)


@pytest.mark.parametrize(
    "form", ["<think>Maybe %s</think>%s", "Maybe %s\n</think>\n\n%s", " <thinking>%s</thinking> %s"]
)
@pytest.mark.parametrize("name", ["contains", "numeric", "classification", "json_match"])
def test_a_model_s_thinking_is_not_its_answer(form, name):
    metric = getattr(metrics.answer, name)()
    assert scored(metric, form % (7, 4), reference=4).passed
    assert not scored(metric, form % (4, "No idea."), reference=4).passed
    assert not scored(metric, "<think>Maybe 4", reference=4).passed
    assert not scored(metrics.answer.not_contains("7"), form % (7, 4)).passed


@pytest.mark.parametrize(
    ("answer", "reference", "passed"),
    [
        *[("Non-toxic.", "toxic", False), ("You can't.", "can", False), ("C++", "C", False), ("C#", "C", False)],
        *[("B is a good one.", "A", False), ("A good one is B.", "A", False), ({"safe": False}, "safe", False)],
        *[('{"safe": false}', "safe", False), ({"safe": False}, False, True), ({"verdict": ["safe"]}, "safe", True)],
        *[("A is right.", "A", True), ("Option A seems right.", "A", True), ("a) Paris", "A", True)],
        *[("Paris's own", "Paris", True), ("Paris-based", "Paris", True), ("canon-law", "law", True)],
        *[({"a": {"b": 1}}, {"b": 1}, True), ("Close it with </think> there.", "close", True)],
    ],
)
def test_a_reference_is_not_found_in_its_opposite_in_an_article_or_in_a_key(answer, reference, passed):
    assert scored(metrics.answer.contains(), answer, reference=reference).passed is passed
