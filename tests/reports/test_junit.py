"""JUnit XML as CI systems read it, and a suite's summary."""

import json
from xml.etree import ElementTree

import pytest

from support.scoring import declared
from support.verdicts import SCENARIOS
from vf_eval_pipeline import metrics, run_eval

# What Jenkins' junit-10.xsd allows of the attributes that we might write.
TOTALS = {"name", "tests", "failures", "errors", "time"}
ATTRIBUTES = {"testsuites": TOTALS, "testsuite": TOTALS | {"skipped"}, "testcase": {"classname", "name", "time"}}
EVAL = """
import time
from vf_eval_pipeline import datasets, eval_agent, metrics

def target(question, ctx):
    time.sleep(0.02)
    return f"{ctx.model}"

evaluation = eval_agent(
    target=target, dataset=datasets.inline([{"id": "q", "input": "q"}]), metrics=[metrics.answer.contains(WANTED)]
)
"""


def read(path):
    """The file's root, checked to have totals that agree with its cases."""
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        assert set(element.attrib) <= ATTRIBUTES.get(element.tag, {"message"})
        if element.tag.startswith("testsuite"):
            counted = [len(element.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
            assert [int(element.get(name)) for name in ("tests", "failures", "errors")] == counted
            assert float(element.get("time")) >= 0
        if element.tag == "testsuite":
            assert int(element.get("skipped")) == len(element.findall(".//skipped"))
    cases = root.findall(".//testcase")
    assert all(len(case) <= 1 for case in cases)
    assert len({(case.get("classname"), case.get("name")) for case in cases}) == len(cases)
    return root


def test_an_error_is_no_failure_and_a_case_has_one_of_them():
    def target(question):
        if question == "question 0":
            raise ValueError("no answer")
        return "Paris in France" if question == "question 1" else "Lyon"

    gates = [metrics.answer.contains("Paris"), metrics.answer.regex("France")]
    run_eval(declared(*gates, target=target, examples=3), junit="j.xml")
    crashed, right, wrong = read("j.xml")
    assert right.get("classname") == "eval:target"
    assert "no answer" in crashed.find("error").text and len(right) == 0
    failure = wrong.find("failure")
    assert all(gate.name in failure.get("message") and gate.name in failure.text for gate in gates)


def test_each_model_has_names_of_its_own(project):
    project.write("evals/e.eval.py", EVAL.replace("WANTED", '"a/"'))
    models = ["--baseline-model", "a/one", "--candidate-model", "a/two"]
    project.cli("run", "e", *models, "--junit", "j.xml", "--report-dir", "out")
    together = [case.get("classname") for case in read("j.xml").iter("testcase")]
    apart = [read(path)[0].get("classname") for path in sorted(project.root.glob("out/models/*/junit.xml"))]
    assert together == apart == ["eval:e a/one", "eval:e a/two"]
    assert float(read("j.xml").get("time")) >= 0.04


def test_a_suite_has_times_errors_and_a_schema_version(project):
    project.write("evals/fails.eval.py", EVAL.replace("WANTED", '"Paris"'))
    project.write("evals/passes.eval.py", EVAL.replace("WANTED", '"None"'))
    project.write("evals/unloadable.eval.py", "import nothing_of_this_name")
    project.cli("run", "--junit", "j.xml", "--report-dir", "out", code=1)
    cases = {case.get("name"): case for case in read("j.xml").iter("testcase")}
    assert {name: [child.tag for child in case] for name, case in cases.items()} == {
        "eval:fails": ["failure"],
        "eval:passes": [],
        "eval:unloadable": ["error"],
    }
    assert float(cases["eval:passes"].get("time")) >= 0.02
    suite, child = (json.loads(next(project.root.glob(f"out/{at}summary.json")).read_text()) for at in ("", "*/"))
    assert suite["schemaVersion"] == child["schemaVersion"]


def is_red(root):
    return int(root.get("failures")) + int(root.get("errors")) > 0


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_it_is_red_exactly_when_the_run_fails(project, monkeypatch, scenario):
    scenario.prepare(project, monkeypatch)
    report = run_eval("e", junit="j.xml", **scenario.options)
    root, letters = read("j.xml"), {"failure": "F", "error": "E", "skipped": "x"}
    assert is_red(root) != report.passed and report.passed == scenario.passes
    assert "".join(letters[case[0].tag] if len(case) else "." for case in root[:4]) == scenario.shown
    told = [failure.text for case in root[4:] for failure in case]
    assert len(told) <= 1 and scenario.unexplained in "".join(told)


def test_a_suite_and_models_pass_with_failures_that_are_tolerated(project):
    source = EVAL.replace("WANTED", '"Paris"').replace("target=target,", "target=target, min_pass_rate=0,")
    project.write("evals/e.eval.py", source)
    models = ["e", "--baseline-model", "a/one", "--candidate-model", "a/two"]
    for words in ([], models):
        project.cli("run", *words, "--junit", "j.xml")
        assert not is_red(read("j.xml"))
    project.cli("run", *models, "--junit", "j.xml", "--export", "http", "--require-export", code=1)
    assert is_red(read("j.xml"))


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [(["unloadable"], 1, "nothing_of_this_name"), (["e", "--limit", 0], 2, "limit is 0")],
)
def test_a_command_without_a_verdict_replaces_a_file_that_passed(project, words, code, said):
    project.write("evals/unloadable.eval.py", "import nothing_of_this_name")
    assert run_eval(declared(), junit="j.xml").passed
    project.cli("run", *words, "--junit", "j.xml", code=code)
    assert said in read("j.xml").find(".//error").text
