import json

import pandas as pd
import pytest
from openpyxl import Workbook

from vf_eval_pipeline import EvalError, datasets, eval_agent, run_eval
from vf_eval_pipeline.core.limits import MAX_EXAMPLE_BYTES

CLEAN = [("1", "Où est 東京?", "007"), ("2", "b" * 200_000, "N/A"), ("3", "None", "1e5")]
CSV = "id,input,reference\n" + "".join(",".join(row) + "\n" for row in CLEAN)
OBJECTS = [{"id": int(n), "input": given, "reference": wanted} for n, given, wanted in CLEAN]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)


def read(dataset):
    return [(r.example_id, r.input, r.reference) for r in run_eval(eval_agent(target=str, dataset=dataset)).records]


def saved(project, kind, text, encoding="utf-8", **options):
    (project.root / f"d.{kind}").write_bytes(text.encode(encoding))
    return getattr(datasets, kind)(f"d.{kind}", **options)


FORMS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
}
CSV_FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "typed spaces": lambda text: text.replace(",", ", "),
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: "Golden set, January\n\n" + text,
    "header case": lambda text: text.replace("id,input,reference", " ID , Input,REFERENCE "),
    "empty rows": lambda text: text + ",,\n,,\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "text"),
    [("csv", CSV), ("jsonl", JSONL), ("json", json.dumps(OBJECTS, indent=1))],
    ids=["csv", "jsonl", "json"],
)
def test_files_as_editors_save_them(project, kind, text, form):
    assert read(saved(project, kind, FORMS[form](text))) == CLEAN


@pytest.mark.parametrize("form", CSV_FORMS)
def test_tables_as_spreadsheets_save_them(project, form):
    assert read(saved(project, "csv", CSV_FORMS[form](CSV))) == CLEAN


def test_parquet_a_data_frame_and_a_workbook(project):
    frame = pd.DataFrame(OBJECTS)
    frame.to_parquet("d.parquet")
    assert read(datasets.parquet("d.parquet")) == read(datasets.dataframe(frame)) == CLEAN
    book = Workbook()
    for row in (["Golden set"], [], ["ID", "Input", "Reference"], [1, *CLEAN[0][1:]]):
        book.active.append(row)
    book.save("d.xlsx")
    assert read(datasets.xlsx("d.xlsx")) == CLEAN[:1]


def test_another_encoding_is_named_and_never_guessed(project):
    with pytest.raises(EvalError, match="encoding="):
        read(saved(project, "csv", "id,input,reference\n1,Où,x", "cp1252"))
    assert read(datasets.csv("d.csv", encoding="cp1252")) == [("1", "Où", "x")]


def test_examples_without_ids_keep_theirs_when_reordered(project):
    lines = ['{"input": "a"}', '{"input": "b"}']
    assert (
        read(saved(project, "jsonl", "\n".join(lines))) == read(saved(project, "jsonl", "\n".join(lines[::-1])))[::-1]
    )


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("csv", "id,input\n1,a\n2,b,c\n", r"d\.csv.*3"),
        ("csv", "id,question\n1,a\n", "question"),
        ("jsonl", '{"id": 1, "input": "a"}\n{"id": "1", "input": "b"}', r"d\.jsonl.*2"),
        ("jsonl", '{"input": "a"}\n{"input": ', r"d\.jsonl.*2"),
        ("jsonl", "\n", "no examples"),
        ("jsonl", '{"input": ' + "[" * 100_000 + "]" * 100_000 + "}", "nest"),
        ("jsonl", None, "32 MiB"),
    ],
    ids=["ragged", "no input", "same id", "cut off", "empty", "deep", "long"],
)
def test_a_bad_file_is_refused_before_any_call(project, kind, text, message):
    dataset = saved(project, kind, text or '{"input": "' + "x" * MAX_EXAMPLE_BYTES + '"}')
    with pytest.raises(EvalError, match=message):
        run_eval(eval_agent(target=lambda question: pytest.fail("called"), dataset=dataset))
