"""`answer.numeric` reads a number as a person does."""
# ruff: noqa: RUF001

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scoring import scored
from vf_eval_pipeline import metrics

NUMERIC = metrics.answer.numeric()


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        *[(r"\frac{1}{4}", r"\frac{3}{4}"), ("2 1/2", "1 1/2"), ("3 x 10^8", "5 x 10^8"), ("5 million", "5 billion")],
        *[("30 m^2", "25 m^2"), ("–5", 5), ("4:30", "3:30"), ("4:30", 30), ("−5", 5), ("negative 5", 5), ("-$5", 5)],
        *[(r"3\sqrt{2}", r"5\sqrt{2}"), ("√2", 2), (r"2\pi", 2), (r"1+\sqrt{2}", r"3+\sqrt{2}"), ("2^10", "3^10")],
        *[(r"\frac{\sqrt{3}}{2}", r"\frac{\sqrt{5}}{2}"), (r"\frac{x}{2}", 2), (r"\frac{\pi}{2}", 2), ("x + 5", 5)],
        *[("2024-01-05", "2023-01-05"), ("1/2/2024", "3/2/2024"), ("3-5", 5), ("3 to 4 + 5", 5), ("1.2.3", "2.2.3")],
        *[("2 000", "1 000"), ("$5M", "$5B"), ("5k", 5), ("7 kg of CO2", "9 kg of CO2"), ("7 [1]", "9 [1]")],
        *[("30 m²", "25 m²"), ("1/0", 0), ("3万5000", 5000), ("12,5", 5), ("5 %", 0.05), ("9007199254740993", 2**53)],
        *[(r"-\frac{1}{2}", 0.5), (r"\frac{1}{\sqrt{2}}", r"\frac{3}{\sqrt{2}}"), ("m^2", 2)],
        *[("(3, 4)", "(5, 4)"), ("4 and 1/2", 0.5), (r"\boxed{5!}", 5)],
    ],
)
def test_another_number_fails_though_its_last_digits_agree(answer, reference):
    result = scored(NUMERIC, answer, reference=reference)
    assert (result.status, result.passed) == ("scored", False)


@pytest.mark.parametrize(
    ("written", "number"),
    [
        *[(r"\boxed{70{,}000}", 70_000), ("1 000", 1000), ("1 1/2", 1.5), ("9.8 m/s^2", 9.8), ("½", 0.5)],
        *[("6.02 × 10^23", 6.02e23), ("1.5 million", 1_500_000), ("42 [1]", 42), ("42 apples.[1][2, 3]", 42)],
        *[(r"6.02 \times 10^{23}", 6.02e23), ("6.02·10²³", 6.02e23), ("1.6 x 10⁻¹⁹ C", 1.6e-19), ("3x10^8", 3e8)],
        *[("1½", 1.5), ("1 ½ cups", 1.5), (r"2\frac{1}{2}", 2.5), (r"\dfrac34", 0.75), (r"$-\frac{3}{4}$", -0.75)],
        *[("1\u202f234\u202f567", 1_234_567), ("1'000", 1000), ("1,00,000", 100_000), (r"10\,000", 10_000)],
        *[("465,5", 465.5), ("1.234,56", 1234.56), ("1.234.567", 1_234_567), ("0,125", 0.125), ("1 234,5 €", 1234.5)],
        *[("1,234", 1234), ("1.234", 1.234), (".5", 0.5), ("1e-3", 0.001), ("2^10", 1024), ("2**10", 1024)],
        *[("**5** million", 5e6), ("$2.5B", 2.5e9), ("5k", 5000), ("5m", 5), ("300K", 300), ("5万", 50_000)],
        *[("2 hundred thousand", 200_000), (r"5 \text{ million}", 5e6), (r"25\text{ cm}^{2}", 25), ("25 m²", 25)],
        *[("４２", 42), ("٤٢", 42), ("答案是-5", -5), ("A-5", 5), ("the answer—5", 5), ("- 5", 5), ("$-5", -5)],
        *[("[42]", 42), ("After 3 steps the answer is [42]", 42), ("R500", 500), ("3 cost USD500", 500)],
        *[("9.8 ± 0.1", 9.8), ("42 (see https://example.com/p/7)", 42), ("42 tonnes of CO2", 42), ("Step 3: 42", 42)],
        *[("9 * 2 = 18", 18), ("So \\boxed{18}.\nThat took 3 steps.", 18), (r"\$1,200.50", 1200.5)],
        *[("It is 5.\n\nAnything else?", 5), (r"90^\circ", 90), ("50%", 50), ("$15/hour", 15), ("in 2020 100", 100)],
        *[(r"\frac{1{,}000}{8}", 125), ("(42)", 42), ("42【4:0†source】", 42), ("3 / 4", 0.75), ("~5", 5)],
        ("4 and 1/2", 4.5),
    ],
)
def test_a_number_is_read_in_an_answer_and_in_a_reference(written, number):
    assert scored(NUMERIC, written, reference=number).passed
    assert scored(NUMERIC, str(number), reference=written).passed


@pytest.mark.parametrize(
    ("answer", "reference"),
    [("At 04:30.", "4:30"), ("1 + √2", r"1+\sqrt{2}"), (r"\boxed{\dfrac{\sqrt3}{2}}", r"\frac{\sqrt{3}}{2}")],
)
def test_what_is_not_one_number_equals_the_same_thing(answer, reference):
    assert scored(metrics.answer.numeric(tolerance=1), answer, reference=reference).passed


@pytest.mark.parametrize("reference", ["#DIV/0!", "#N/A", "Err:502", "unknown", "", None, True, [], [0, "#REF!"]])
def test_a_reference_that_is_no_number_is_an_error(reference):
    result = scored(NUMERIC, "0", reference=reference)
    assert result.status == "error" and "not a number" in result.explanation


def test_a_pattern_may_have_a_group_for_each_spelling():
    metric = metrics.answer.numeric(pattern=r"A: (\S+)|#### (\S+)")
    assert [scored(metric, text, reference=7).passed for text in ("A: 7 of 9", "#### 7 of 9", "7")] == [1, 1, 0]


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0."]))
def test_any_amount_in_any_country(amount, marks):
    written = f"{amount:,}".translate(str.maketrans(",.", marks))
    assert scored(NUMERIC, f"The total is {written} in all.", reference=str(amount)).passed
    assert not scored(NUMERIC, written, reference=str(amount + Decimal(1000))).passed


PIECES = [*"0159 .,-+/^:x*(){}[]$½²√πek万\n", r"\frac", r"\boxed{", r"\sqrt", " million", "10^", "9999", "İ", "ſ"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_breaks_it_and_each_number_equals_itself(text):
    result = scored(metrics.answer.numeric(tolerance=0.1), text, reference=text)
    assert result.passed or result.status == "error" or text.lstrip().startswith("[")


@pytest.mark.parametrize("answer", [{"answer": 3, "steps": 4}, '```json\n{"answer": "3", "why": ["4 steps"]}\n```'])
@pytest.mark.parametrize("reference", [3, 4])
def test_the_order_of_an_object_s_keys_does_not_pick_the_answer(answer, reference):
    result = scored(NUMERIC, answer, reference=reference)
    assert result.status == "error" and "pattern=" in result.explanation
    picking = metrics.answer.numeric(pattern=r'"answer":([^,]*)')
    assert scored(picking, answer, reference=reference).passed is (reference == 3)


def test_an_object_with_one_number_gives_it():
    assert scored(NUMERIC, {"answer": 4, "top_3": True, "why": "2 + 2 = 4"}, reference=4).passed


@pytest.mark.parametrize(
    ("answer", "reference", "passed"),
    [
        *[(str(0.1 + 0.2), 0.3, True), ("3.3", 1.1 + 2.2, True), (str(4.35 * 100), 435, True)],
        *[("0.30000000001", 0.3, False), ("1234567890123456.7", "1234567890123456.8", False)],
        *[(r"\boxed{3, 5}", 5, False), (r"\boxed{3, 5}", "1, 5", False), (r"\boxed{3 \text{ or } 5}", 5, False)],
        *[(r"\boxed{3, 5}", "3, 5", True), (r"\boxed{9 \times 2 = 18}", 18, True), (r"\boxed{1,000}", 1000, True)],
        *[("3 out of 4", 4, False), ("3 out of 4", 3, True), ("1_000", 1000, True), ("1_000", 0, False)],
    ],
)
def test_rounding_noise_is_no_difference_and_one_of_two_numbers_is_no_answer(answer, reference, passed):
    assert scored(NUMERIC, answer, reference=reference).passed is passed


@pytest.mark.parametrize(
    ("written", "number"),
    [
        *[("3 dozen", 36), ("2 Dozens of eggs", 24), ("1.5 dozen", 18), ("1/2 dozen", 6), ("2 quadrillion", 2e15)],
        *[("3 and a half", 3.5), ("2 and a half million", 2.5e6), ("3 tenths", 0.3), ("5 thousandths", 0.005)],
        *[("2 thirds", "2/3"), ("5 tenth graders", 5), ("$3 a dozen", 3), ("3 quarters", 3)],
    ],
)
def test_a_word_that_changes_a_number_is_part_of_it(written, number):
    assert scored(NUMERIC, written, reference=number).passed
    assert scored(NUMERIC, str(number), reference=written).passed


@pytest.mark.parametrize(
    "reference",
    ["3, 5", "3; 5", "3 and 5", "3 or 5.", "x = 3, y = 5", "$3, $5", "3 cm, 5 cm", "3 to 5", "So:\n#### 3, 5"],
)
def test_a_reference_that_lists_numbers_needs_them_all(reference):
    answers = ["5", "3", "4, 5", "1, 3, 5", "3, 5", "Step 1.\nThe roots are 3 and 5.", r"\boxed{3, 5}", reference]
    assert [scored(NUMERIC, text, reference=reference).passed for text in answers] == [0, 0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("reference", ["Take 2, 3\n#### 5", "She has 3, so the answer is 5.", "3 + 2 = 5, so 5"])
def test_a_worked_reference_gives_its_last_number(reference):
    assert scored(NUMERIC, "5", reference=reference).passed


def test_an_answer_that_counts_gives_its_last_number():
    assert scored(NUMERIC, "1, 2, 3", reference=3).passed
    assert not scored(NUMERIC, "3", reference="1, 2, 3").passed
