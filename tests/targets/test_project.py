"""A project laid out as people lay theirs out."""

import os

import pytest

from vf_eval_pipeline import EvalError, run_eval

EVAL = """
from vf_eval_pipeline import datasets, eval_agent
{}
evaluation = eval_agent(target={}, dataset=datasets.inline([{{"input": "q"}}]))
"""


@pytest.mark.parametrize("source", ["src/", ""])
@pytest.mark.parametrize(
    ("imports", "target"),
    [
        ("from agents.support import answer", "answer"),
        ("from agents import support", "support.answer"),
        ("from agents.billing.refunds import answer", "answer"),
        ("", '"agent:answer"'),
    ],
)
def test_the_projects_agents_are_found_beside_the_agents_sdk(project, source, imports, target):
    pytest.importorskip("agents.run")
    project.write(f"{source}agents/__init__.py", "")
    project.write(f"{source}agents/support.py", "from .billing.refunds import answer")
    project.write(f"{source}agents/billing/__init__.py", "CITY = 'Paris'")
    project.write(
        f"{source}agents/billing/refunds.py", "from agents import Runner\nfrom . import CITY\nanswer = lambda _: CITY"
    )
    project.write("evals/a.eval.py", EVAL.format(imports, target))
    assert run_eval("a").records[0].text == "Paris"


def test_the_env_file_is_read_and_the_environment_wins(project, monkeypatch):
    monkeypatch.setenv("SHOP_CITY", "Paris")
    project.write(
        "evals/a.eval.py", EVAL.format("import os", "lambda _: f\"{os.getenv('SHOP_CITY')} {os.getenv('SHOP_SIZE')}\"")
    )
    answers = []
    for text in ("\ufeffSHOP_SIZE=1\r\nSHOP_CITY=Rome\r\n", "export SHOP_SIZE='two' # now", ""):
        project.write(".env", text)
        answers.append(run_eval("a").records[0].text)
    assert answers == ["Paris 1", "Paris two", "Paris None"]
    assert "SHOP_SIZE" not in os.environ


def test_a_typescript_eval_is_named_as_not_run_until_it_is_ported(project):
    project.write("evals/a.eval.py", EVAL.format("", "str"))
    project.write("evals/a.eval.ts", "")
    project.write("evals/deep/b.eval.ts", "")
    for command in ("list", "run"):
        printed = project.cli(command)
        assert "Not run: evals/deep/b.eval.ts" in printed and "a.eval.ts" not in printed
    with pytest.raises(EvalError, match=r"b\.eval\.ts"):
        run_eval("deep/b")
