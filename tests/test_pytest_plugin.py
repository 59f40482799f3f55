"""`pytest --evals`, run as a user runs it."""

import io
import shlex
import subprocess
import sys
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from xml.etree import ElementTree

import pytest

from support import REPOSITORY
from support.counting import calls, counting
from support.quiz import Quiz
from support.verdicts import SCENARIOS
from vf_eval_pipeline import Store

[PLUGIN] = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"].values()
# Each call waits until the other eval has one in flight too.
MEETING = """
import asyncio, os
from vf_eval_pipeline import datasets, eval_agent

def meeting(own, other):
    async def target(number):
        open(own, "w").close()
        while not os.access(other, os.F_OK):
            await asyncio.sleep(0.01)
        return "met"
    rows = [{"id": name, "input": 1} for name in ("one[1]", "a::b")]
    return eval_agent(id=own, target=target, timeout_s=10, dataset=datasets.inline(rows))

left, right = meeting("left", "right"), meeting("right", "left")
"""


@pytest.fixture(autouse=True)
def only_this_plugin(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


def run_pytest(*words, code=0, apart=False):
    """Returns what it printed. Only one that is `apart` gets a process of its own, since that takes seconds."""
    arguments = ["-p", PLUGIN, "--junitxml=j.xml", *map(str, words)]
    if apart:
        ran = subprocess.run([sys.executable, "-P", "-m", "pytest", *arguments], capture_output=True, check=False)
        ended, said = ran.returncode, (ran.stdout + ran.stderr).decode()
    else:
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            ended = pytest.main([*arguments, "--capture=no", "-p", "no:faulthandler", "--import-mode=importlib"])
        said = output.getvalue()
    assert ended == code, said
    return said


def shown():
    """Each test's name, with a letter for its result and its reason."""
    letters = {"failure": "F", "error": "E", "pytest.xfail": "x", "pytest.skip": "s"}
    return {
        case.get("name"): (letters[case[0].get("type", case[0].tag)], case[0].get("message"))
        if len(case)
        else (".", "")
        for case in ElementTree.parse("j.xml").iter("testcase")
    }


def runs():
    return Store().fetch("SELECT eval_id, records, filtered FROM runs WHERE role = 'main' ORDER BY ALL")


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_it_fails_exactly_when_the_run_does(project, monkeypatch, scenario):
    scenario.prepare(project, monkeypatch)
    flags = [f"--evals-{n.replace('_', '-')}" + ("" if v is True else f"={v}") for n, v in scenario.options.items()]
    run_pytest("--evals", *flags, code=int(not scenario.passes))
    tests = shown()
    letter, reason = tests.pop("verdict", (".", ""))
    assert (letter == "F") == bool(scenario.unexplained) and scenario.unexplained in reason
    assert "".join(letter for letter, _ in tests.values()) == scenario.shown.replace("E", "F")
    assert all("'right'" in reason or "no answer" in reason for letter, reason in tests.values() if letter != ".")
    assert Store().report("latest").passed == scenario.passes


def test_evals_join_the_other_tests_and_one_that_cannot_load_is_an_error(project, monkeypatch):
    quiz = Quiz(project, monkeypatch)
    quiz.run()
    quiz.gets_wrong([2])
    counting(project, 2)
    project.write("evals/broken.eval.py", "import nothing_of_this_name")
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\naddopts = --strict-markers")
    project.write("tests/test_own.py", "def test_own(): pass")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.root / "step.md"))
    said = run_pytest("--evals", "--evals-fail-on", "regression", code=1, apart=True)
    assert "1 failed, 8 passed, 1 error" in said and "nothing_of_this_name" in shown()["load"][1]
    assert "Before    | right about 2\nNow       | wrong about 2" in said and "q2 broke" in said
    assert [tuple(run.values()) for run in runs()] == [("eval:count", 2, False), *[("eval:quiz", 6, False)] * 2]
    assert (project.root / "step.md").read_text().startswith("# ❌ 1 of 3 evals passed")


def test_choosing_tests_pays_only_for_those(project):
    counting(project, 10)
    counting(project, 3, name="other")
    assert "evals/count.eval.py::e9" in run_pytest("--evals", "--collect-only", "-q")
    assert not calls(project) and not project.store.exists()
    assert "does not speak for the eval" in run_pytest("--evals", "evals/count.eval.py::e4")
    assert calls(project) == {"e4": 1}
    project.write("evals/broken.eval.py", "import nothing_of_this_name")
    assert "4 passed, 9 deselected, 1 error" in run_pytest("--evals", "-k", "e5 or other", code=1)
    assert sorted(calls(project).elements()) == ["e0", "e1", "e2", "e4", "e5"]
    assert [tuple(run.values()) for run in runs()] == [*[("eval:count", 1, True)] * 2, ("eval:other", 3, False)]


def test_files_choose_whole_evals_in_any_order(project):
    for name, examples in (("a", 1), ("b", 2), ("c", 10)):
        counting(project, examples, name=name)
    assert "1 failed, 10 passed in" in run_pytest("--evals", "evals/c.eval.py", "evals/a.eval.py", code=1)
    assert [tuple(run.values()) for run in runs()] == [("eval:a", 1, False), ("eval:c", 10, False)]


@pytest.mark.parametrize("chosen", [[], ["evals/m.eval.py::left::one[1]", "evals/m.eval.py::right::a%3A%3Ab"]])
def test_evals_run_side_by_side(project, chosen):
    project.write("evals/m.eval.py", MEETING)
    assert f"{len(chosen) or 4} passed in" in run_pytest("--evals", *chosen)


def test_one_budget_stops_all_evals_and_the_command_resumes_them(project, monkeypatch):
    Quiz(project, monkeypatch).write(6, "second")
    said = run_pytest("--evals", "-k", "not q0", "--evals-max-cost", 0.07, code=1, apart=True)
    assert "5 passed, 5 skipped, 2 deselected, 1 error" in said
    hint = said.partition("Continue with: vf-eval")[2].splitlines()[0]
    assert "5 of 5 records passed" in project.cli(*shlex.split(hint))
    assert Store().fetch("SELECT count(*) AS calls FROM spend") == [{"calls": 10}]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["-p", "xdist.plugin", "-n", 2], 4, "Add -n 0"),
        (["--evals-limit", 0], 2, "limit is 0"),
        (["--evals-model", "a/b"], 2, "--evals-model applies to one eval"),
        (["--evals-project", "datasets"], 1, "No evals were found"),
        (["evals/broken.eval.py::e1"], 1, "nothing_of_this_name"),
        (["evals", "test_unloadable.py"], 2, "error during collection"),
    ],
)
def test_what_cannot_run_pays_for_nothing(project, words, code, said):
    counting(project, 2)
    project.write("evals/broken.eval.py", "import nothing_of_this_name")
    if "test_unloadable.py" in words:
        project.write("test_unloadable.py", "import nothing_of_this_name")
    assert said in run_pytest("--evals", *words, code=code)
    assert not calls(project)


def test_without_the_flag_nothing_is_collected_or_imported(project):
    counting(project, 2)
    project.write(
        "test_own.py",
        """
        import sys

        def test_imports():
            ours = {name.partition(".")[2] for name in sys.modules if name.startswith("vf_eval_pipeline.")}
            assert ours == {"core", "core.version", "pytest_plugin"} and "msgspec" not in sys.modules
        """,
    )
    assert "1 passed in" in run_pytest(apart=True) and not (project.root / ".veryfront").exists()
