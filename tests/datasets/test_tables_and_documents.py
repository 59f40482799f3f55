"""No row is lost, merged or invented."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from openpyxl import Workbook

from vf_eval_pipeline import EvalError, datasets


def read(kind, content, name=None, **options):
    with open(name := name or f"d.{kind}", "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return [(example.input, example.reference) for example in getattr(datasets, kind)(name, **options).examples()]


def workbook(*rows):
    book, file = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def table(kind, *rows):
    return workbook(*rows) if kind == "xlsx" else "".join({"csv": ",", "tsv": "\t"}[kind].join(r) + "\n" for r in rows)


each_table = pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx"])


@each_table
@pytest.mark.parametrize("title", [[], [["Greetings"], []]])
@pytest.mark.parametrize("cell", ["id", "input", "reference", "lang"])
@pytest.mark.parametrize("reference", ["lang", lambda row: row["lang"]])
def test_a_cell_that_reads_like_a_column_does_not_make_a_header(kind, title, cell, reference):
    rows = [("hello", "en"), ("halo", cell), ("hola", "es")]
    content = table(kind, *title, ("text", "lang"), *rows)
    assert read(kind, content, input=lambda row: row["text"], reference=reference) == rows


@each_table
def test_a_title_of_several_cells_is_passed_over(kind):
    content = table(kind, ["Golden set", "January"], [], ["n", "text", "reference"], ["1", "a", "b"])
    assert read(kind, content, input="text") == read(kind, content, input=lambda row: row["text"]) == [("a", "b")]


@each_table
def test_a_table_without_a_header_needs_columns(kind):
    rows = [("hello", "greeting"), ("why?", "question"), ("bye", "farewell")]
    assert read(kind, table(kind, *rows), columns=["input", "reference"]) == rows
    for field in ("input", "question", lambda row: row[0]):
        with pytest.raises(EvalError, match=r"no header.*columns="):
            read(kind, table(kind, *rows), input=field)
    with pytest.raises(EvalError, match=":1: the row has 2 cells and columns= has 1"):
        read(kind, table(kind, *rows), columns=["input"], **({"delimiter": ","} if kind == "csv" else {}))
    with pytest.raises(EvalError, match="has a header"):
        read(kind, table(kind, ("Input", "Reference"), *rows), columns=["input", "reference"])


def test_the_delimiter_of_a_table_without_a_header_is_found():
    assert read("csv", "a, b, c;1\nd;2\n", columns=["input", "reference"]) == [("a, b, c", "1"), ("d", "2")]


@pytest.mark.parametrize("columns", ["input", [], ["a", "a"], ["a", ""], [1]])
def test_columns_are_checked_when_the_eval_is_declared(columns):
    with pytest.raises(EvalError, match="a name for each column"):
        datasets.csv("d.csv", columns=columns)


@pytest.mark.parametrize("kind", ["tsv", "csv"])
@pytest.mark.parametrize(
    "rows",
    [
        [('"Hamlet" is by whom?', "Shakespeare"), ("b", 'He said "no"')],
        [('"Stray', "1"), ("b", "2"), ('A board of 12"', "3"), ("d", "4")],
        [("a", '"Stray'), ("b", "2"), ("c", '12"')],
        [('"Never closed', "1"), ("b", "2")],
        [('"a', 'b"')],
        [('"a" or "b"', '"')] * 3,
    ],
)
def test_quotes_between_tabs_are_text(kind, rows):
    assert read(kind, table("tsv", ("input", "reference"), *rows)) == rows


cells = st.text('ab ,"\n', min_size=1, max_size=6).filter(str.strip)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_cells_that_a_spreadsheet_quoted_load(rows, quoting):
    rows = [*rows, ("code", "def f():\n\treturn 1"), ("a\tb", "c")]
    csv.writer(text := io.StringIO(), "excel-tab", quoting=quoting).writerows([("input", "reference"), *rows])
    assert read("tsv", text.getvalue()) == rows


@pytest.mark.parametrize(
    ("kind", "content", "where"),
    [
        ("csv", "id,input,reference\n1,a,4\nTotal,,4\n", "d.csv:3"),
        ("csv", "id,input,reference\n1,a,4\nTotal, ,4\n", "d.csv:3"),
        ("tsv", 'id\tinput\n1\t"a\nb"\nTotal\t\n', "d.tsv:4"),
        ("xlsx", workbook(["id", "input", "reference"], [1, "a", 4], ["Total", None, 4]), "row 3"),
        ("jsonl", '{"input": ""}\n{"input": null}', "d.jsonl:2"),
        ("json", '{"about": {"data": [1]},\n"data": [\n{"input": 0},\n{"input": null}]}', "d.json:4"),
        ("yaml", "- input: a\n\n- input:\n  reference: b", "d.yaml:3"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_a_row_without_an_input_is_an_error_with_its_line(kind, content, where):
    with pytest.raises(EvalError, match=f"{where}: the example has no input"):
        read(kind, content)


ROW = {"input": "a", "reference": "b"}


@pytest.mark.parametrize(
    ("kind", "text"),
    [("jsonl", json.dumps(ROW)), *[(k, json.dumps([ROW])) for k in ("json", "yaml")], ("csv", "input,reference\na,b")],
)
def test_a_compressed_file_loads_and_a_damaged_one_is_refused(kind, text):
    packed = gzip.compress(text.encode())
    assert read(kind, packed, f"d.{kind}.gz") == [("a", "b")]
    for damaged in (packed[:-9], packed[:10] + b"\xff" * 20, text):
        with pytest.raises(EvalError, match="cannot read the file"):
            read(kind, damaged, f"d.{kind}.gz")


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_an_array_under_another_key(kind):
    assert read(kind, json.dumps({"version": 1, "data": [ROW]})) == [("a", "b")]
    assert read(kind, json.dumps({"tags": ["x"], "examples": [ROW]})) == [("a", "b")]
    splits = json.dumps({"train": [], "test": [ROW], "more": {"hard": [ROW, {"input": None}]}}, indent=1)
    assert read(kind, splits, key="test") == [("a", "b")]
    with pytest.raises(EvalError, match=":15: the example has no input"):
        read(kind, splits, key="more.hard")
    for key in (None, "tset"):
        with pytest.raises(EvalError, match=r"the keys are train, test, more\. .*key="):
            read(kind, splits, key=key)


def test_yaml_has_only_the_types_of_json():
    written = ["no", "on", "007", "4:30", "2024-01-05", "1_000", "0x1F", "'true'", "true", "12", "-1.5", "~", "!!str 1"]
    values = ["no", "on", "007", "4:30", "2024-01-05", "1_000", "0x1F", "true", True, 12, -1.5, None, "1"]
    found = read("yaml", "".join(f"- input: q\n  reference: {text}\n" for text in written))
    assert json.dumps([reference for _, reference in found]) == json.dumps(values)


def test_yaml_merges_and_blocks():
    text = "shared: &s {input: x, reference: r}\ntests:\n- <<: *s\n  input: |\n    two\n    lines\n"
    assert read("yaml", text) == [("two\nlines\n", "r")]


DOUBLING = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- input: a\n  input: b", ':2: the key "input" is given twice'),
        ("- input: a\n- input: Note: b", ":2: not valid YAML"),
        ("- input: {{name}}", ":1: a key must be text"),
        ("- input: a\n---\n- input: b", "single document"),
        ("- input: !!python/name:os.getcwd ''", "no form in JSON"),
        ("- &a {input: *a}", "nested more than"),
        (f"a0: &a0 {'x' * 10_000}\n{DOUBLING}examples: [input: *a40]", "larger than the limit"),
        ("- " * 20_000, "nest"),
        ("# Nothing yet.", "no examples"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_is_not_understood_is_refused(text, message):
    with pytest.raises(EvalError, match=message):
        read("yaml", text)


def test_a_merged_cell_holds_for_each_of_its_rows():
    book, file = Workbook(), io.BytesIO()
    for row in (["Golden set"], ["input", "reference"], ["a", "yes"], ["b"], [], ["c"], ["d"]):
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B6")
    book.save(file)
    assert read("xlsx", file.getvalue()) == [("a", "yes"), ("b", "yes"), ("c", "yes"), ("d", UNSET)]


def test_a_formula_that_was_never_calculated_is_refused_where_it_is_used():
    content = workbook(["input", "sum", "reference"], ["a", "=1+1", 2])
    assert read("xlsx", content) == [("a", 2)]
    for reference in ("sum", lambda row: row["sum"]):
        with pytest.raises(EvalError, match=r"row 2: .*formula in B2 has no saved value"):
            read("xlsx", content, reference=reference)


def test_excel_s_spelling_of_a_carriage_return_is_not_text():
    assert read("xlsx", workbook(["input", "reference"], ["a_x000D_\nb", "_x0041_"])) == [("a\r\nb", "_x0041_")]


@each_table
def test_a_second_header_is_no_example(kind):
    with pytest.raises(EvalError, match="3: the header is repeated"):
        read(kind, table(kind, *[("input", "reference"), ("a", "1")] * 2))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_a_32_bit_number_keeps_its_digits(dtype):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"input": ["a", "b"], "reference": pandas.Series([2.7, None], dtype=dtype)})
    assert read("parquet", frame.to_parquet()) == [("a", 2.7), ("b", UNSET)]
    assert [example.reference for example in datasets.dataframe(frame).examples()] == [2.7, UNSET]


@pytest.mark.parametrize(
    ("kind", "content", "line"),
    [
        ("jsonl", '{"input": "a"}\n{"input": "b", "n": 1, "n": 2}', 2),
        ("jsonl", '{"input": {"q": [{"n": 1, "\\u006e": 1}]}}', 1),
        ("jsonl", '{"input": "\\ud83d", "n": 1, "n": 2}', 1),
        ("json", '[\n{"input": "a"},\n{"input": "b", "n": 1, "n": 2}\n]', 3),
        ("json", '{"n": [{"input": "a"}],\n"n": [{"input": "b"}]}', 2),
        ("csv", 'input,metadata\na,"{""n"": 1, ""n"": 2}"', 2),
    ],
)
def test_a_key_given_twice_is_an_error(kind, content, line):
    with pytest.raises(EvalError, match=rf'd\.{kind}:{line}: .*the key "n" is given twice.*Remove or rename'):
        read(kind, content)


@pytest.mark.parametrize("value", ["123456789012345678901234567890", "0.1", "1e22", "-0.0", '"\\ud83d"', "[{}, {}]"])
def test_looking_for_repeated_keys_changes_no_value(value):
    [(found, _)] = read("jsonl", f'{{"input": {value}}}')
    assert repr(found) == repr(json.loads(value))
