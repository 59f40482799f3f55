"""A label among other labels or as a number, and a reference as a spreadsheet writes it."""

import pytest
from openpyxl import Workbook

from support.scoring import scored
from vf_eval_pipeline import datasets, metrics

answer = metrics.answer
OPTIONS = "A) Rome\nB) Paris\nC) Oslo\n\n"


@pytest.mark.parametrize("labels", [None, [0, 1, 10], ["0.0", "1.0", "10.0"]])
@pytest.mark.parametrize("reference", [1, 1.0, "1", "1.0"])
def test_a_whole_number_is_the_same_label_with_a_decimal_point(labels, reference):
    metric = answer.classification(labels)
    right, wrong = ["1", "1.0", "1.00", "Label: 1.0", "**1.0**", {"json": 1.0}], ["10", "1.05", "1.0.0", "0.0", "-1.0"]
    assert [text for text in right + wrong if scored(metric, text, reference=reference).passed] == right


def test_labels_that_differ_only_in_zeros_stay_apart():
    assert not scored(answer.classification(["1", "1.0"]), "1.0", reference="1").passed
    assert not scored(answer.classification(["1", "1.0"]), "1", reference="1.0").passed
    assert not scored(answer.classification(), "3.10", reference="3.1").passed


@pytest.mark.parametrize("labels", [None, list("ABCD")])
@pytest.mark.parametrize(
    ("output", "label"),
    [
        *[(OPTIONS + end, "B") for end in ("Answer: B", "**Final answer:**\n(B) Paris", "So the answer is B.")],
        ("Is it A, B or C? Answer: B", "B"),
        ("If the answer is A, Rome is in France.\nAnswer: B", "B"),
        ("Answer: B\nA is wrong, and so is not C.", "B"),
        *[(OPTIONS + end, None) for end in ("Answer: A or B", "Answer: A\nAnswer: B", "Answer: A\nNo, it is B.")],
        *[(OPTIONS + end, None) for end in ("The answer is not B.", "I don't think the answer is B.", "Answer:")],
    ],
)
def test_a_declared_answer_counts_among_the_options(labels, output, label):
    passed = [one for one in "ABC" if scored(answer.classification(labels), output, reference=one).passed]
    assert passed == ([label] if label else [])


@pytest.mark.parametrize("labels", [None, ["spam", "ham"]])
def test_a_declared_word_counts_among_the_options(labels):
    output = "Options: spam, ham.\nLabel: ham"
    assert [scored(answer.classification(labels), output, reference=one).passed for one in ("ham", "spam")] == [1, 0]


@pytest.mark.parametrize("metric", [answer.json_match(), answer.exact_match()])
@pytest.mark.parametrize(("cell", "flag"), [("TRUE", True), ("True", True), ("FALSE", False), ("false", False)])
def test_a_cell_that_spells_a_flag_is_that_flag(metric, cell, flag):
    values = (flag, not flag, int(flag))
    assert [scored(metric, {"json": value}, reference=cell).passed for value in values] == [1, 0, 0]
    assert scored(answer.json_match(), str(flag).lower(), reference=cell).passed
    assert scored(answer.json_match(), {"json": cell}, reference=cell).passed


@pytest.mark.parametrize(
    ("value", "form", "read"),
    [
        *[(0.5, "0%", "50%"), (0.07, "0.00%", "7%"), (0.12345, "0%", "12.345%"), (1, "0%", "100%"), (0, "0%", "0%")],
        *[(-0.5, "0%;[Red]-0%", "-50%"), (50, '0"%"', "50%"), (50, r"0\%", "50%"), (501, "00000", "00501")],
        *[(0.5, "0.00", 0.5), (0.5, "General", 0.5), (True, "0%", True), ("half", "0%", "half"), (5, "0_%", 5)],
    ],
)
def test_a_workbook_s_cell_keeps_its_percent_sign_and_leading_zeros(value, form, read):
    book = Workbook()
    book.active.append(["input", "reference"])
    book.active.append(["How much?", value])
    book.active["B2"].number_format = form
    book.save("d.xlsx")
    [example] = datasets.xlsx("d.xlsx").examples()
    assert example.reference == read


@pytest.mark.parametrize("metric", [answer.exact_match(), answer.contains(), answer.numeric(), answer.classification()])
def test_a_cell_that_shows_a_percentage_is_met_by_what_it_shows(metric):
    book = Workbook()
    book.active.append(["input", "reference"])
    book.active.append(["How much?", 0.5])
    book.active["B2"].number_format = "0%"
    book.save("d.xlsx")
    [example] = datasets.xlsx("d.xlsx").examples()
    assert [scored(metric, text, reference=example.reference).passed for text in ("50%", "5%", "0.5")] == [1, 0, 0]
