"""What an update, and a deletion, do to an eval's file."""

import ast
import subprocess
import textwrap
from dataclasses import replace
from functools import reduce
from operator import getitem

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from support.eval_files import eval_files
from vf_eval_pipeline import metrics
from vf_eval_pipeline.core.metric import Metric
from vf_eval_pipeline.studio.editing.catalogue import metric_factories

FIELDS = ("name", "description", "target", "dataset", "metrics", "repetitions", "tags", "metadata")
HEAD = "from vf_eval_pipeline import datasets, eval_agent, metrics\n"
ONE = 'evaluation = eval_agent(target="agent:geo", dataset=datasets.inline([{"input": "x"}]))\n'
any_file = settings(max_examples=60, suppress_health_check=list(HealthCheck))


class Opened:
    """An eval's file, and its fields as a client that sends all of them back holds them."""

    def __init__(self, client, project, source):
        self.client, self.path = client, project.write("evals/e.eval.py", "")
        self.path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
        self.source = self.path.read_bytes().decode()
        document = client.get("/evals/e").json()
        assert document["edit_mode"] == "structured", document
        self.fields = {name: document[name] for name in FIELDS if name in document}
        if document["name"] == "e":
            del self.fields["name"]

    def save(self, **more):
        saved = self.client.patch("/evals/e", json=self.fields | more)
        assert saved.status_code == 200, saved.text
        self.saved = saved.json()
        return self.path.read_bytes().decode()


@pytest.fixture
def opened(client, project):
    return lambda source: Opened(client, project, source)


def with_fields(fields):
    return f'{HEAD}evaluation = eval_agent(\n    target="agent:geo",\n{textwrap.dedent(fields).strip()}\n)\n'


@any_file
@given(eval_files(), st.data())
def test_saving_untouched_keeps_every_byte_and_one_edit_changes_one_value(opened, file, data):
    form = opened(file.data())
    assert form.save().encode() == file.data()

    value = data.draw(st.sampled_from(file.values))
    new, holder = data.draw(value.others), reduce(getitem, value.path[:-1], form.fields)
    assume(repr(new) != repr(holder[value.path[-1]]))
    holder[value.path[-1]] = new
    file.assert_only_changed(form.save().encode(), value, new)


@any_file
@given(eval_files(), st.data())
def test_any_list_can_be_rearranged_in_any_layout(opened, file, data):
    form = opened(file.data())
    examples = form.fields["dataset"]["examples"]
    new = {
        "tags": "new",
        "metrics": {"name": "answer.regex", "severity": "soft", "config": {"pattern": "x"}},
        "dataset": {"input": "new"} | ({"id": "new"} if "id" in examples[0] else {}),
    }
    name = data.draw(st.sampled_from(list(new)))
    items = examples if name == "dataset" else form.fields[name]
    origins = data.draw(st.lists(st.sampled_from([None, *range(len(items))]), unique=True, min_size=name == "dataset"))
    items[:] = [new[name] if origin is None else items[origin] for origin in origins]
    saved = form.save(origins=data.draw(st.sampled_from([{name: origins}, {}])))

    for metric in (*form.saved["metrics"], *form.fields["metrics"]):
        metric.update(family=None, editable=None, dynamic=None)
    assert {field: form.saved[field] for field in form.fields} == form.fields
    assert file.newline == "\n" or "\n" not in saved.replace("\r\n", "")


EXAMPLES = """
    dataset=datasets.inline([
        # Europe

        # About France.
        {%s"input": "France", "reference": "Paris"},  # Easy.
        # About Spain.
        {%s"input": "Spain", "reference": "Seville"},  # Disputed.
        {%s"input": "Italy", "reference": "Rome"},  # Old.
    ]),
"""


@pytest.mark.parametrize("ids", [('"id": "fr", ', '"id": "es", ', '"id": "it", '), ("", "", "")])
def test_comments_stay_with_their_example_when_one_is_removed_and_another_edited(opened, ids):
    form = opened(with_fields(EXAMPLES % ids))
    del form.fields["dataset"]["examples"][0]
    form.fields["dataset"]["examples"][0]["reference"] = "Madrid"
    kept = [line for line in form.source.splitlines(keepends=True) if "France" not in line]
    assert form.save() == "".join(kept).replace("Seville", "Madrid")


def test_origins_tell_apart_items_that_have_nothing_left_in_common(opened):
    form = opened(with_fields(EXAMPLES % ("", "", "")))
    form.fields["dataset"]["examples"][:2] = [{"input": "Peru", "reference": "Lima"}]
    assert '# About Spain.\n    {"input": "Peru", "reference": "Lima"},  # Disputed.' in form.save(
        origins={"dataset": [1, 2]}
    )
    wrong = form.client.patch("/evals/e", json=form.fields | {"origins": {"dataset": [0, 7]}})
    assert wrong.status_code == 400


def test_a_new_example_does_not_inherit_the_comments_of_a_removed_one(opened):
    form = opened(with_fields(EXAMPLES % ('"id": "fr", ', '"id": "es", ', '"id": "it", ')))
    form.fields["dataset"]["examples"][1] = {"id": "pe", "input": "Peru"}
    saved = form.save()
    assert "Spain" not in saved and '    {"id": "pe", "input": "Peru"},\n' in saved and "# Old." in saved


def test_comments_stay_with_their_metric(opened):
    form = opened(
        with_fields("""
        dataset=datasets.inline([{"input": "x"}]),
        metrics=[
            metrics.answer.contains("a"),  # First.
            metrics.ops.latency(100),  # Second.
        ],""")
    )
    del form.fields["metrics"][0]
    form.fields["metrics"][0]["config"]["maxMs"] = 200
    assert "metrics=[\n    metrics.ops.latency(200),  # Second.\n]," in form.save()


@pytest.mark.parametrize(
    ("written", "change", "expected"),
    [
        ("tags=['a',  'b']", {"tags": ["a", "b", "c,d"]}, """tags=['a',  'b', "c,d"]"""),
        ("tags=('a', 'b')", {"tags": ["b"]}, "tags=('b',)"),
        ("tags=('a',)", {"tags": ["a", "b"]}, """tags=('a', "b")"""),
        ("description=None", {"description": "x"}, 'description="x"'),
        ("description='''a\nb'''", {"description": 'a\n"c"'}, 'description="""a\n\\"c\\""""'),
        ("timeout_s=5  # Why.", {"repetitions": 2}, "timeout_s=5,  # Why.\nrepetitions=2"),
        (
            "metrics=[metrics.answer.contains('a', case_sensitive=True)]",
            {"metrics": [{"name": "answer.contains", "severity": "soft", "config": {"caseSensitive": True}}]},
            "metrics=[metrics.answer.contains(case_sensitive=True).soft()]",
        ),
    ],
)
def test_what_is_added_or_removed_follows_the_layout_of_the_file(opened, written, change, expected):
    form = opened(with_fields(f'dataset=datasets.inline([{{"input": "x"}}]),\n{written}'))
    assert form.save(**change) == form.source.replace(written, expected)


def test_only_the_imports_that_an_edit_needs_are_added(opened):
    form = opened(
        "from vf_eval_pipeline import datasets, eval_agent  # Ours.\n"
        "from vf_eval_pipeline.metrics.answer import contains\n" + ONE.replace("))", "), metrics=[contains('a')])")
    )
    form.fields["metrics"][0]["config"]["text"] = "b"
    assert form.save() == form.source.replace("'a'", '"b"')
    form.fields["metrics"].append({"name": "judge.rubric", "config": {"rubric": "Kind."}})
    assert "import datasets, eval_agent, judges, metrics  # Ours.\n" in form.save()


def test_options_that_studio_has_no_word_of_survive_an_edit(opened, monkeypatch):
    def flexible(text, **options):
        return metrics.answer.regex(text)

    monkeypatch.setitem(metric_factories(), "answer.regex", flexible)
    monkeypatch.setattr(Metric, "soft", lambda self, **bounds: replace(self, severity="soft"))
    source = with_fields("""
        dataset=datasets.inline([{"input": "x"}]),
        metrics=[metrics.answer.regex("a", flags="i").soft(min=0.5, far_off=[1])],""")
    form = opened(source)
    assert form.fields["metrics"][0]["threshold"] == {"min": 0.5, "farOff": [1]}
    form.fields["metrics"][0]["threshold"]["min"] = 0.75
    assert form.save() == source.replace("0.5", "0.75")


def test_a_preview_applies_an_edit_and_neither_saves_nor_runs_it(client, project):
    source = f"{HEAD}open('ran', 'w')\n{ONE}"
    shown = client.post("/preview", json={"source": source, "tags": ["a"]}).json()
    assert shown["source"]["content"] == source.replace("]))", ']), tags=["a"])') and shown["tags"] == ["a"]
    assert [path.name for path in project.root.iterdir()] == ["agents"]
    assert "Line 3" in client.post("/preview", json={"source": f"{HEAD}\n)"}).json()["detail"]


HELPER = "\n\ndef helper():  # Mine.\n    return 1\n"


@pytest.mark.parametrize(
    ("name", "source", "left"),
    [
        ("e.eval.py", f'"""About it."""\n{HEAD}# This one.\n{ONE}', {}),
        ("e.eval.py", HEAD + ONE + HELPER, {"_e.py": HEAD + HELPER}),
        ("e.py", HEAD + ONE + HELPER, {"e.py": HEAD + HELPER}),
        ("e.eval.py", f"{HEAD}{ONE.strip()}; LIMIT = 3\n", {"_e.py": f"{HEAD}LIMIT = 3\n"}),
        ("e.eval.py", f"{HEAD}if True:\n    {ONE}{HELPER}", {"_e.py": f"{HEAD}if True:\n    {ONE}{HELPER}"}),
        ("e.eval.py", f"{HELPER}broken(", {"_e.py": f"{HELPER}broken("}),
    ],
)
def test_deleting_an_eval_keeps_the_other_code_in_its_file(client, project, name, source, left):
    project.write(f"evals/{name}", "").write_text(source)
    assert client.delete("/evals/e").status_code == 204
    assert {path.name: path.read_text() for path in project.root.glob("evals/*.py")} == left
    assert client.get("/evals").json() == {"data": [], "errors": []}


def test_code_that_is_set_aside_replaces_no_file(client, project):
    project.write("evals/e.eval.py", HEAD + ONE + HELPER)
    other = project.write("evals/_e.py", "OTHER = 1\n")
    client.delete("/evals/e").raise_for_status()
    assert other.read_text() == "OTHER = 1\n" and HELPER in (project.root / "evals/__e.py").read_text()


def test_deleting_one_of_two_evals_keeps_the_id_of_the_other(client, project):
    path = project.write("evals/e.eval.py", HEAD + ONE.replace("evaluation", "a") + ONE.replace("evaluation", "b"))
    client.delete("/evals/e/a").raise_for_status()
    assert [each["id"] for each in client.get("/evals").json()["data"]] == ["eval:e/b"]
    assert len(ast.parse(path.read_text()).body) == 2


def test_a_branch_keeps_other_code_too_and_is_checked_against_its_own_files(client, project):
    def git(*arguments):
        return subprocess.check_output(["git", "-c", "user.name=t", "-c", "user.email=t@t.example", *arguments])

    project.write("evals/e.eval.py", HEAD + ONE + HELPER)
    only_there = [project.write("agents/new.py", "def newer(x): ..."), project.write("rows.jsonl", '{"input": 1}')]
    git("init", "-q"), git("add", "."), git("commit", "-qm", "Start"), git("branch", "b")
    for path in only_there:
        path.unlink()
    client.delete("/evals/e?branch=b").raise_for_status()
    assert git("show", "b:evals/_e.py").decode() == HEAD + HELPER

    body = {"name": "N", "target": "agent:newer", "dataset": {"path": "rows.jsonl"}, "branch": "b"}
    assert client.post("/evals", json=body | {"target": "agent:nobody"}).status_code == 400
    assert client.post("/evals", json=body | {"dataset": {"path": "none.jsonl"}}).status_code == 400
    assert client.post("/evals", json=body).status_code == 201
