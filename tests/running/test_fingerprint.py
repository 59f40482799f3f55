"""Outputs are mixed only while all that the target used is the same, and whatever it did not use is free to change."""

import sys

import pytest

from support.counting import calls
from support.scoring import declared
from vf_eval_pipeline import EvalError, Store, datasets, eval_agent, eval_tool, run_eval, targets

EVAL = """
import sys
from vf_eval_pipeline import datasets, eval_agent, metric, metrics
sys.path.insert(0, "../outside")
sys.path.insert(0, "tests")
{head}
evaluation = eval_agent(target={target}, dataset=datasets.inline({{"id": f"e{{n}}", "input": n}} for n in range(4)),
                        metrics=[{metrics}], concurrency=1)
"""
AGENT = """
import os, time, uuid
from vf_eval_pipeline import Result
{head}
def answer(n):
    with open("calls.log", "a") as log:
        log.write(f"e{{n}}\\n")
    return Result(text=str({says}), usage={{"total_tokens": 1}})
"""
DOTENV = "def load():\n    os.environ.update(line.strip().split('=') for line in open('.env'))\n"


def build(project, says="1", head="", at="agent.py", metrics="", eval_head=""):
    project.write(at, AGENT.format(head=head, says=says))
    project.write(
        "evals/a.eval.py", EVAL.format(head=f"from agent import answer\n{eval_head}", target="answer", metrics=metrics)
    )


def stop(project, env=None):
    assert "Stopped after 2" in project.cli("run", "a", "--max-tokens", 2, code=1, env=env)


def refused(project, *words, env=None):
    said = project.cli("run", "a", "--resume", code=1, env=env)
    assert all(word in said for word in ("has changed", *words)), said
    assert calls(project).total() == 2


def goes_on(project, env=None):
    assert "4 of 4" in project.cli("run", "a", "--resume", env=env)
    assert calls(project) == {f"e{n}": 1 for n in range(4)} and not project.table("runs").assembled.any()


@pytest.mark.parametrize(
    ("name", "head", "says"),
    [
        ("config.yaml", "", "open('config.yaml').read()"),
        ("system_prompt.txt", "PROMPT = open('system_prompt.txt').read()", "PROMPT"),
        ("t.j2", "import jinja2\nT = jinja2.Template(open('t.j2').read())", "T.render()"),
        (
            "p.txt",
            "from concurrent.futures import ThreadPoolExecutor as P",
            "P().submit(lambda: open('p.txt').read()).result()",
        ),
        ("script.sh", "import subprocess", "subprocess.run(['sh', 'script.sh']).returncode"),
        ("late.py", "import importlib", "importlib.import_module('la' + 'te').TONE"),
        (".env", f"{DOTENV}load()", "os.environ['TONE']"),
        (".env", DOTENV, "load() or os.environ['TONE']"),
    ],
)
def test_a_file_that_the_agent_reads_counts(project, name, head, says):
    build(project, says, head)
    project.write(name, "TONE=1")
    stop(project)
    project.write(name, "TONE=22")
    refused(project, name)


def test_a_new_document_in_a_folder_that_the_agent_lists_counts(project):
    build(project, "os.listdir('knowledge')")
    project.write("knowledge/a.md", "a")
    stop(project)
    project.write("knowledge/b.md", "b")
    refused(project, "knowledge/")


@pytest.mark.parametrize(("head", "says"), [("", "os.getenv('TONE')"), ("TONE = os.environ.get('TONE')", "TONE")])
def test_a_variable_that_the_agent_reads_counts(project, head, says):
    build(project, says, head)
    stop(project)
    refused(project, "the variable TONE", env={"TONE": "curt"})


@pytest.mark.parametrize("at", ["../outside/agent.py", "tests/agent.py", "../linked.py"])
def test_code_counts_wherever_it_lies(project, at):
    build(project, at=at)
    if "linked" in at:
        (project.root / "agent.py").symlink_to(at)
    stop(project)
    build(project, "22", at=at)
    refused(project, "answer in", "agent.py")


def test_a_module_that_is_imported_within_the_call_counts(project):
    build(project, "tone()", "def tone():\n    from style import TONE\n    return TONE")
    project.write("style.py", "TONE = 1")
    stop(project)
    project.write("style.py", "TONE = 22")
    refused(project, "TONE in style.py")


def test_a_tool_that_is_found_by_name_counts(project):
    tool = "from vf_eval_pipeline import tool\n@tool\ndef find():\n    return %d"
    project.write("tools/find.py", tool % 1)
    definition = declared(examples=1, target=lambda question, ctx: ctx.call("find"))
    first = run_eval(definition)
    assert run_eval(definition, reuse=first.run_id).run.sources == [first.run_id]
    project.write("tools/find.py", tool % 22)
    with pytest.raises(EvalError, match=r"find in tools/find\.py"):
        run_eval(definition, reuse=first.run_id)


def test_a_models_instructions_count(server):
    first = run_eval(declared(target=targets.model("openai/m", instructions="Be brief.")))
    with pytest.raises(EvalError, match="instructions"):
        run_eval(declared(target=targets.model("openai/m", instructions="Be kind.")), reuse=first.run_id)
    run_eval(declared(target=targets.model("openai/m", instructions="Be brief.")), reuse=first.run_id)
    assert len(server.seen) == 1


FRAMEWORKS = {
    "pydantic_ai": "from pydantic_ai import Agent\nagent = Agent('openai-chat:m', instructions=%r, tools=[find])",
    "agents": "from agents import Agent, function_tool, set_default_openai_api\n"
    "set_default_openai_api('chat_completions')\n"
    "agent = Agent('a', instructions=%r, model='m', tools=[function_tool(find)])",
    "langchain_openai": "from langchain.agents import create_agent\n"
    "agent = create_agent('openai:m', [find], system_prompt=%r)",
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_frameworks_agent_is_known_by_its_instructions_and_tools(project, server, framework):
    pytest.importorskip(framework)
    if shared := sys.modules.get("langchain_openai.chat_models._client_utils"):  # It has an earlier test's address.
        shared._cached_sync_httpx_client.cache_clear()

    def write(instructions, found, more=""):
        tool = f"def find(name: str) -> int:\n    'Finds.'\n    return {found}"
        head = f"{tool}\n{FRAMEWORKS[framework] % instructions}\n{more}"
        project.write("evals/a.eval.py", EVAL.format(head=head, target="agent", metrics=""))

    write("Be brief.", 1)
    first = run_eval("a", limit=1)
    for instructions, found in (("Be kind.", 1), ("Be brief.", 2)):
        write(instructions, found)
        with pytest.raises(EvalError, match="has changed"):
            run_eval("a", reuse=first.run_id)
    write("Be brief.", 1, "UNUSED = 1")
    project.cli("run", "a", "--limit", 1, "--reuse", first.run_id)
    assert len(server.seen) == 1


def test_a_comment_another_script_and_a_new_metric_do_not_count(project):
    build(project)
    project.write("scripts/plot.py", "x = 1")
    stop(project)
    project.write("scripts/plot.py", "x = 22")
    build(
        project,
        head="# A comment.\n\ndef unused(): pass",
        metrics="new",
        eval_head="@metric\ndef new(record): return True",
    )
    goes_on(project)


def test_a_new_metric_beside_the_target_does_not_count(project):
    head = AGENT.format(head="TONE = 1", says="TONE")
    project.write("evals/a.eval.py", EVAL.format(head=head, target="answer", metrics=""))
    stop(project)
    more = f"BAR = 2\n@metric\ndef new(record): return BAR > 1\n{head}"
    project.write("evals/a.eval.py", EVAL.format(head=more, target="answer", metrics="new"))
    goes_on(project)


def test_keys_scans_own_files_and_start_times_do_not_count(project):
    head = f"{DOTENV}load()\nKEY = os.environ['SHOP_API_KEY']\nSESSION = (time.time(), str(uuid.uuid4()))"
    says = "[len(KEY) > 0, os.getenv('GITHUB_PAT'), len(dict(os.environ)) > 0, len(SESSION), open('calls.log').read()]"
    build(project, says, head)
    project.write(".env", "TONE=1\nSHOP_API_KEY=first-secret-value")
    stop(project, {"GITHUB_PAT": "one", "OTHER": "1"})
    assert "first-secret-value" not in project.table("dependencies").to_csv()
    project.write(".env", "TONE=1\nSHOP_API_KEY=second-secret-value")
    project.write("agent.py", (project.root / "agent.py").read_text() + "# A comment.\n")
    goes_on(project, {"GITHUB_PAT": "two", "OTHER": "2"})


def test_the_setting_names_files_that_are_read_unseen(project):
    build(project)
    project.write("pyproject.toml", '[tool.vf-eval]\ncode = ["*.db"]')
    project.write("index.db", "1")
    stop(project)
    project.write("index.db", "22")
    refused(project, "index.db")


def test_a_file_that_is_edited_while_calls_read_it_stops_the_run(project):
    import pyarrow

    project.write("prompt.txt", "one")

    def answer(question):
        said = (project.root / "prompt.txt").read_text()
        with pyarrow.OSFile("prompt.txt", "w") as someone_else:
            someone_else.write(b"two two")
        return said

    with pytest.raises(EvalError, match=r"prompt\.txt was changed"):
        run_eval(declared(examples=4, target=answer, concurrency=1))
    assert Store().runs().empty


def test_a_suite_is_not_resumed_over_a_finished_eval_that_has_changed(project):
    build(project)
    project.write("evals/b.eval.py", EVAL.format(head=AGENT.format(head="", says=1), target="answer", metrics=""))
    project.cli("run", "--max-tokens", 6, code=1)
    build(project, "1 / 0")
    said = project.cli("run", "--resume", code=1)
    assert "1 of 2 evals passed" in said and "answer in agent.py" in said


@pytest.mark.parametrize("suite", [False, True])
def test_an_edited_judge_judges_again_on_resuming(project, suite):
    judge = "metrics.judge.rubric('Good.', judge=lambda case: %s)"
    build(project, metrics=judge % 1)
    project.write("evals/b.eval.py", EVAL.format(head=AGENT.format(head="", says=1), target="answer", metrics=""))
    project.cli("run", *(["--max-tokens", 6] if suite else ["a", "--max-tokens", 3]), code=1)
    build(project, metrics=judge % 0)
    assert "0 of 4" in project.cli("run", "--resume", code=1)
    assert calls(project).total() == (8 if suite else 4)


def test_an_edit_in_one_process_runs_the_new_code_and_keeps_no_old_output(project, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    build(project, "1")
    first = run_eval("a")
    build(project, "2")
    second = run_eval("a")
    assert (first.records[0].text, second.records[0].text) == ("1", "2")
    assert first.run.fingerprint.code != second.run.fingerprint.code
    with pytest.raises(EvalError, match="has changed"):
        run_eval("a", reuse=first.run_id)


def test_code_that_stays_in_memory_keeps_its_own_fingerprint(project):
    project.write("held.py", "def answer(question):\n    return 'old'")
    names = {"__file__": str(project.root / "held.py")}
    exec(compile((project.root / "held.py").read_text(), names["__file__"], "exec"), names)
    project.write("held.py", "def answer(question):\n    return 'new'")
    stale = run_eval(declared(target=names["answer"], id="a"))
    project.write("evals/a.eval.py", EVAL.format(head="from held import answer", target="answer", metrics=""))
    assert "answer in held.py" in project.cli("run", "a", "--reuse", stale.run_id, code=1)


def test_a_redefined_target_is_a_new_one_but_its_own_counters_are_not():
    made = []

    def define(tone):
        def answer(question):
            made.append(question)
            return tone

        return declared(target=answer, examples=2)

    first = run_eval(define("kind"))
    run_eval(define("kind"), reuse=first.run_id)
    assert len(made) == 2
    with pytest.raises(EvalError, match="tone"):
        run_eval(define("curt"), reuse=first.run_id)


@pytest.mark.parametrize(
    ("reads", "edit", "again"),
    [
        ("input", {"metadata": {"tag": "new"}, "reference": "other"}, False),
        ("metadata", {"reference": "other"}, False),
        ("metadata", {"metadata": {"tag": "new"}}, True),
        ("example", {"reference": "other"}, True),
    ],
)
def test_an_output_is_reused_while_what_the_target_was_given_is_the_same(reads, edit, again):
    def over(row):
        dataset = datasets.inline([row])
        if reads == "example":
            return eval_tool(target=lambda value: value, dataset=dataset, input=lambda example: example.reference)
        return eval_agent(
            target=lambda q, ctx: str(ctx.metadata if reads == "metadata" else ctx.repetition), dataset=dataset
        )

    row = {"id": "a", "input": "q", "reference": "r"}
    report = run_eval(over(row | edit), reuse=run_eval(over(row)).run_id)
    assert (not report.run.sources) == again
    assert report.records[0].reference == (row | edit)["reference"]
