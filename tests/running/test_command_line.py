import json
from xml.etree import ElementTree

import pytest

from support import read_jsonl
from support.counting import calls, counting


def test_the_example_evals_pass_and_show_a_soft_miss(project):
    project.copy_examples()
    said = project.cli("run", "--report-dir", "out")
    assert "2 of 2 evals passed" in said and "11/12" in said
    assert len(list(project.root.glob("out/*/report.html"))) == 2


def test_init_then_run_and_a_second_init_overwrites_nothing(project):
    project.cli("init")
    assert "PASSED" in project.cli("run")
    project.write("workspace.yaml", "mine")
    project.cli("init")
    assert (project.root / "workspace.yaml").read_text() == "mine"


def test_a_failure_exits_1_says_why_and_writes_every_file(project):
    counting(project, 10)
    said = project.cli("run", "count", "--report-dir", "out", "--report", "all.json", "--junit", "j.xml", code=1)
    assert "e9" in said and "other" in said and "9 of 10" in said
    assert json.loads((project.root / "out/summary.json").read_text())["summary"]["passed"] == 9
    assert [row["exampleId"] for row in read_jsonl("out/results.jsonl")] == [f"e{n}" for n in range(10)]
    assert len(json.loads((project.root / "all.json").read_text())["records"]) == 10
    assert "e9" in (project.root / "out/report.md").read_text()
    assert len(ElementTree.parse("j.xml").findall(".//failure")) == 1


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [(["--limit", 2], "e0 e1"), (["--where", "split=odd", "--limit", 2], "e1 e3"), (["--example", "e4"], "e4")],
)
def test_selection(project, flags, wanted):
    counting(project, 8)
    project.cli("run", "count", *flags)
    assert sorted(calls(project)) == wanted.split()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["run", "cuont"], 1, "count"),
        (["run", "count", "--example", "nope"], 2, "nope"),
        (["run", "count", "--limit", "0"], 2, "limit is 0"),
        (["run", "count", "--resume"], 1, "unfinished"),
        (["run", "count", "--baseline", "missing.json"], 2, "missing.json"),
        (["query", "SELECT nope FROM runs"], 1, "no runs|nope"),
    ],
)
def test_a_mistake_gets_a_message_and_costs_no_call(project, arguments, code, words):
    counting(project, 3)
    said = project.cli(*arguments, code=code)
    assert any(word in said for word in words.split("|")), said
    assert not calls(project)


def test_a_broken_eval_file_is_named_and_the_others_run(project):
    counting(project, 3)
    project.write("evals/bad.eval.py", "x = 1\nnope()")
    said = project.cli("run", code=1)
    assert "bad.eval.py" in said and "nope" in said and len(calls(project)) == 3


def test_reuse_calls_only_what_changed_and_score_calls_nothing(project):
    counting(project, 5)
    first = project.json("run", "count")["report"]["runId"]
    counting(project, 7)
    project.cli("run", "count", "--reuse", first)
    assert calls(project) == {f"e{n}": 1 for n in range(7)}
    counting(project, 7, judge=True)
    assert "judged" in project.cli("score", "latest")
    assert calls(project).total() == calls(project, "judged.log").total() == 7


def test_json_stays_json_when_the_target_floods_stdout(project):
    source = """
    import os, subprocess
    from vf_eval_pipeline import datasets, eval_agent
    print("loading")
    def noisy(question):
        print("x" * 100_000)
        os.write(1, b"raw")
        subprocess.run(["echo", "child"])
        return "ok"
    evaluation = eval_agent(target=noisy, dataset=datasets.inline([{"input": str(n)} for n in range(20)]))
    """
    project.write("evals/noisy.eval.py", source)
    assert project.json("run", "noisy")["report"]["summary"]["passed"] == 20


def test_runs_show_and_query_read_what_was_stored(project):
    counting(project, 10)
    run_id = project.json("run", "count", code=1)["report"]["runId"]
    assert "90.0%" in project.cli("runs")
    assert "other" in project.cli("show", run_id, "e9")
    assert "e9" in project.cli("query", "SELECT example_id FROM records WHERE NOT passed")
