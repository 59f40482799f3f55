"""What reaches a target by a side door counts: settings, caches, workers, and files that it only looks for."""

import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import pytest

from support.scoring import declared
from vf_eval_pipeline import EvalError, run_eval

EVAL = """
from vf_eval_pipeline import datasets, eval_agent
from agent import answer
evaluation = eval_agent(target=answer, dataset=datasets.inline({"input": n} for n in range(2)), concurrency=1)
"""
SETTINGS = """
from pydantic import AliasChoices, BaseModel, Field
from pydantic_settings import BaseSettings
class Llm(BaseModel):
    name: str = "big"
class Settings(BaseSettings, env_prefix="APP_", env_nested_delimiter="__"):
    tone: str = "kind"
    size: int = Field(1, validation_alias=AliasChoices("SIZE", "LENGTH"))
    llm: Llm = Llm()
    api_key: str = ""
"""
WORKER = """
asked, told = queue.Queue(), queue.Queue()
def work():
    while asked.get():
        told.put("v1")
class Worker(threading.Thread):
    def run(self):
        work()
"""


@pytest.fixture
def agent(project, monkeypatch):
    """Writes the agent. Each write makes the project load anew, as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project.write("evals/a.eval.py", EVAL)

    def write(head, says):
        imports = "import contextvars, datetime, functools, os, pathlib, queue, random, sqlite3, threading, time, uuid"
        project.write("agent.py", f"{imports}\n{head}\ndef answer(n):\n    return str({says})\n")
        for finder in sys.meta_path:
            if hasattr(finder, "is_stale"):
                monkeypatch.setattr(finder, "is_stale", lambda: True)

    return write


def is_refused(first, words, definition="a"):
    with pytest.raises(EvalError, match=f"has changed.*{words}"):
        run_eval(definition, reuse=first.run_id)


def is_reused(first, definition="a"):
    assert run_eval(definition, reuse=first.run_id).run.sources == [first.run_id]


@pytest.mark.parametrize(
    ("head", "says", "variable"),
    [
        ("settings = Settings()", "settings.tone", "APP_TONE"),
        ("get = functools.cache(lambda: Settings())", "get().tone", "app_tone"),
        ("", "Settings().size", "LENGTH"),
        ("", "Settings().llm", "APP_LLM__NAME"),
        ("", "dict(os.environ).get('APP_TONE')", "APP_TONE"),
        (
            "PREFIX = 'APP_'",
            "{k: v for k, v in os.environ.items() if k.startswith(PREFIX) and 'KEY' not in k}",
            "APP_X",
        ),
    ],
)
def test_a_setting_from_a_scan_of_the_environment_counts(agent, monkeypatch, head, says, variable):
    pytest.importorskip("pydantic_settings")
    agent(SETTINGS + head, says)
    first = run_eval("a")
    monkeypatch.setenv("APP_API_KEY", "another-key-of-theirs")
    monkeypatch.setenv("UNRELATED", "1")
    agent(SETTINGS + head, says)
    is_reused(first)
    monkeypatch.setenv(variable, "2")
    agent(SETTINGS + head, says)
    is_refused(first, "the variable")


@pytest.mark.parametrize(
    ("made", "values"),
    [
        ("os.environb[b'GIVEN']", ("kind", "curt")),
        ("os.environb[b'GIVEN']", ("2024-01-01T00:00:00", "2025-01-01T00:00:00")),
        ("os.environb[b'GIVEN']", ("3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b", "7a1b8c1e-1a4d-4e6f-9b7a-9c2d3e4f5a00")),
        ("sqlite3.connect('p.db').execute('select * from t').fetchall()", ("3f2b8c1e9a4d", "7a1b8c1e1a4d")),
        ("f'prompt {random.randrange(10**9)}'", ("", "")),
        ("[random.random() for _ in range(2000)]", ("", "")),
    ],
)
def test_a_value_that_differs_on_import_counts(project, agent, made, values):
    agent(f"VALUE = {made}", "VALUE")
    said = []
    for value, more in zip(values, ([], ["--reuse", "latest"]), strict=True):
        with closing(sqlite3.connect(project.root / "p.db")) as db:
            db.executescript(f"drop table if exists t; create table t as select '{value}'")
        said.append(project.cli("run", "a", *more, code=len(said), env={"GIVEN": value}))
    assert "VALUE in agent.py" in said[1]


def test_a_time_or_an_id_made_on_import_counts_in_no_front_end(project, agent):
    made = (
        "import tempfile\nMADE = [uuid.uuid4(), f'run-{uuid.uuid4().hex}', time.time(), time.time_ns(), os.getpid(),"
        " time.monotonic(), datetime.datetime.now(), datetime.datetime.now(datetime.UTC).isoformat(),"
        " time.strftime('%Y%m%d-%H%M%S.log'), time.strftime('run-%H%M%S.log'), tempfile.TemporaryDirectory().name]"
    )
    agent(made, "len(MADE)")
    project.write("evals/a.eval.py", EVAL.replace("datasets, eval_agent", "*"))
    first = run_eval("a")
    project.cli("run", "a", "--reuse", first.run_id)
    agent(made, "len(MADE)")
    is_reused(first)


def test_an_id_that_the_program_sets_counts(agent):
    agent("PROMPT = uuid.uuid4().hex", "PROMPT")
    first = run_eval("a")
    sys.modules["agent"].PROMPT = "3f2b8c1e9a4d4e6f8b7a1c2d3e4f5a6b"
    is_refused(first, "PROMPT")


@pytest.mark.parametrize(
    ("head", "says"),
    [
        ("", "os.path.exists('local.txt')"),
        ("", "pathlib.Path('local.txt').is_file()"),
        ("FOUND = os.path.isfile('local.txt')", "FOUND"),
        ("import jinja2\nE = jinja2.Environment(loader=jinja2.FileSystemLoader(['.', 'base']))", "E.get_template(T)"),
    ],
)
def test_a_file_that_the_agent_looks_for_counts(project, agent, head, says):
    project.write("base/local.txt", "one")
    agent(f"T = 'local.txt'\n{head}", says)
    first = run_eval("a")
    is_reused(first)
    project.write("local.txt", "two")
    is_refused(first, "local.txt")


def test_what_the_agent_looks_for_and_then_makes_does_not_count(agent):
    head = (
        "NEW = not os.path.exists('logs/a.log')\ndel NEW\n"
        "def log():\n"
        "    os.path.isdir('logs/old') or os.makedirs('logs/old')\n"
        "    os.path.exists('logs/a.db') or sqlite3.connect('logs/a.db').execute('create table t(a)')\n"
        "    os.path.exists('logs/a.log') or pathlib.Path('logs/a.log').write_text('head')"
    )
    agent(head, "log()")
    first = run_eval("a", limit=1)
    agent(head, "log()")
    is_reused(first)


@pytest.mark.parametrize("limit", [1, 2])
def test_a_file_that_is_open_for_updating_counts_until_it_is_written(project, agent, limit):
    head = "def count():\n    with open('count.txt', 'r+') as file:\n        file.write(file.read())"
    project.write("prompt.txt", "one")
    project.write("count.txt", "1")
    agent(head, "count() or open('prompt.txt', 'r+').read()")
    first = run_eval("a", limit=limit)
    is_reused(first)
    project.write("prompt.txt", "three")
    is_refused(first, "prompt.txt")


@pytest.mark.parametrize(
    ("head", "says"),
    [
        (WORKER + "threading.Thread(target=work, daemon=True).start()", "asked.put(1) or told.get()"),
        (WORKER + "Worker(daemon=True).start()", "asked.put(1) or told.get()"),
        (WORKER + "worker = Worker(daemon=True)\nworker.start()", "worker and asked.put(1) or told.get()"),
        ("class Skill: pass\nclass Greet(Skill):\n    tone = 'v1'", "Skill.__subclasses__()[0].tone"),
        ("TONE = contextvars.ContextVar('tone', default='v1')", "TONE.get()"),
    ],
)
def test_what_the_agent_uses_without_naming_it_counts(agent, head, says):
    agent(head, says)
    first = run_eval("a")
    agent(head, says)
    is_reused(first)
    agent(head.replace("v1", "v22"), says)
    is_refused(first, "agent.py")


@pytest.mark.parametrize("caching", [cache, lru_cache])
@pytest.mark.parametrize("warm", [False, True])
def test_what_a_cache_holds_counts(caching, warm):
    @dataclass
    class Settings:
        tone: str = "kind"

    @caching
    def settings():
        return Settings()

    if warm:
        settings()
    definition = declared(target=lambda question: settings().tone)
    first = run_eval(definition)
    assert run_eval(definition).run.fingerprint == first.run.fingerprint
    is_reused(first, definition)
    settings().tone = "curt"
    is_refused(first, "settings", definition)


def test_a_cached_property_counts():
    class Agent:
        @cached_property
        def tone(self):
            return "kind"

    held = Agent()
    definition = declared(target=lambda question: held.tone)
    first = run_eval(definition)
    is_reused(first, definition)
    held.tone = "curt"
    is_refused(first, "held", definition)


def test_an_override_of_a_pydantic_ai_agent_counts(server):
    held = pytest.importorskip("pydantic_ai").Agent("openai-chat:m", instructions="Be kind.")
    definition = declared(target=held, examples=1)
    first = run_eval(definition)
    with held.override(instructions="Be curt."):
        is_refused(first, "", definition)
    is_reused(first, definition)


def test_stat_stays_what_the_standard_library_expects():
    run_eval(declared())
    assert os.stat in os.supports_fd and os.stat in os.supports_follow_symlinks
