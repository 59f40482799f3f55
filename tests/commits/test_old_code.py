"""The old side runs the old code, however the project is laid out and installed."""

import json
import shutil

import pytest

from support import wait_for
from support.agent import commit, git
from support.repo import Repo

GATE = ["run", "quiz", "--against", "main"]
HOOK = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "shop" else None
sys.meta_path.append(Finder)
"""


def assert_caught(project, repo, *flags, env=None):
    assert "e2 broke" in project.cli(*GATE, *flags, env=env, code=1)
    assert repo.calls() == {"new": 15, "old": 6}


def two_versions(project, **layout):
    repo = Repo(project, **layout)
    repo.commit("old"), repo.branch("new", {"e2": 0})
    return repo


def test_a_src_layout(project):
    assert_caught(project, two_versions(project, file="src/shop/bot.py", module="shop.bot"))


def test_a_monorepo_whose_library_is_on_the_search_path(project, monkeypatch):
    repo = two_versions(project, file="libs/core/shop/bot.py", module="shop.bot", folder="services/help/")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "libs/core"), prepend=":")
    assert_caught(project, repo, "--project", "services/help")


@pytest.mark.parametrize("how", ["hook", "copy", "moved copy", "stale copy", "unknown hook"])
def test_an_installed_package(project, tmp_path, monkeypatch, how):
    project.write("libs/shop/shop/__init__.py", ""), project.write("libs/shop/pyproject.toml", "")
    repo = two_versions(project, file="libs/shop/shop/bot.py", module="shop.bot")
    site, package = tmp_path / "site-packages", project.root / "libs/shop/shop"
    if how == "moved copy":
        git("mv", "libs", "packages")
        package = project.root / "packages/shop/shop"
    (about := site / "shop-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: shop\nVersion: 1\n")
    if how != "unknown hook":
        (about / "direct_url.json").write_text(json.dumps({"url": package.parent.as_uri()}))
    if "copy" in how:
        shutil.copytree(package, site / "shop")
        (about / "RECORD").write_text("shop/__init__.py,,\nshop/bot.py,,\n")
    else:
        (about / "top_level.txt").write_text("shop\n")
        (site / "sitecustomize.py").write_text(HOOK.format(file=str(package / "__init__.py")))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    if how == "stale copy":
        repo.commit("newer")
        assert "would not be tested" in project.cli(*GATE, code=1) and not repo.calls()
    elif how == "unknown hook":
        assert "bot.py from today's checkout" in project.cli(*GATE, code=1) and not repo.calls()
    else:
        assert_caught(project, repo)


READS_A_SETTING = (
    'CHANCES["e2"] = int(os.environ["CHANCE"])\nassert os.environ["MY_API_KEY"]\nVERSION = os.environ["V"]'
)


def test_each_side_has_its_own_committed_variables_and_shares_the_keys(project):
    repo = Repo(project)
    project.write(".gitignore", "__pycache__/\n.veryfront/\n.env.local\n")
    project.write(".env.local", "MY_API_KEY=0123456789abcdef")
    more = f"import dotenv\ndotenv.load_dotenv('.env.local')\n{READS_A_SETTING}"
    project.write(".env", "CHANCE=1\nV=old"), repo.commit("", more=more)
    project.write(".env", "CHANCE=0\nV=new"), repo.branch("", more=more)
    assert_caught(project, repo)


def test_a_variable_that_todays_code_sets_does_not_reach_the_old(project):
    repo = Repo(project)
    project.write(".env", "MY_API_KEY=0123456789abcdef")
    sets = "os.environ.setdefault('CHANCE', '{}'), os.environ.setdefault('V', '{}')\n" + READS_A_SETTING
    repo.commit("", more=sets.format(1, "old")), repo.branch("", more=sets.format(0, "new"))
    assert_caught(project, repo)


WITH_AN_INDEX = """
plain = answer
def answer(text, ctx):
    return plain(text, ctx) if os.path.exists("index/{}.txt") else "No idea."
"""
WITH_A_CACHE = """
import json, pathlib
plain = answer
def answer(text, ctx):
    if not (file := pathlib.Path("cache", f"{text} {ctx.repetition}")).exists():
        said = json.dumps(plain(text, ctx))
        file.parent.mkdir(exist_ok=True), file.write_text(said)
    return json.loads(file.read_text())
"""


def test_an_ignored_file_that_the_old_agent_lacks_is_refused_until_it_is_listed(project):
    repo = Repo(project)
    project.write(".gitignore", "__pycache__/\n.veryfront/\nindex/\n")
    project.write("index/1.txt", ""), project.write("index/2.txt", "")
    repo.commit("old", more=WITH_AN_INDEX.format(1)), repo.branch("new", {"e2": 0}, more=WITH_AN_INDEX.format(2))
    assert "looked for index/1.txt, which git ignores" in project.cli(*GATE, code=1)
    project.write("pyproject.toml", '[tool.vf-eval]\ncode = ["index/*"]'), repo.calls()
    assert "start a new run" in project.cli("run", "quiz", "--resume", code=1)
    assert_caught(project, repo)


def test_the_old_agent_does_not_answer_from_the_new_ones_cache(project):
    repo = Repo(project)
    project.write(".gitignore", "__pycache__/\n.veryfront/\ncache/\n")
    repo.commit("old", more=WITH_A_CACHE), repo.branch("new", {"e2": 0}, more=WITH_A_CACHE)
    for _ in range(2):
        assert "e2 broke" in project.cli(*GATE, code=1)


@pytest.mark.parametrize("moved", [("help/evals/quiz.eval.py", "help/evals/test.eval.py"), ("help", "desk")])
def test_an_eval_that_was_renamed_or_moved_is_still_compared(project, moved):
    repo = two_versions(project, file="help/bot.py", folder="help/")
    git("mv", *moved)
    assert "e2 broke" in project.cli("run", "--against", "main", "--project", moved[1].partition("/")[0], code=1)
    assert repo.calls() == {"new": 15, "old": 6}


def test_a_killed_command_leaves_no_checkout(project):
    repo = Repo(project)
    repo.commit("old", more="def answer(text):\n    os.kill(os.getppid(), 9)"), repo.branch("new", {"e2": 0})
    project.cli(*GATE, code=-9)
    wait_for(lambda: len(git("worktree", "list").splitlines()) == 1, "the worktree to go", 20)


def test_a_prompt_that_is_read_from_todays_checkout_is_refused(project):
    repo = Repo(project)
    more = f"""
plain = answer
def answer(question, ctx):
    CHANCES["e2"] = int(open({str(project.root / "prompt.txt")!r}).read())
    return plain(question, ctx)
"""
    project.write("prompt.txt", "1"), repo.commit("old", more=more)
    project.write("prompt.txt", "0"), repo.branch("new", more=more)
    assert "prompt.txt from today's checkout" in project.cli(*GATE, code=1)


def test_a_submodule_is_at_its_old_commit(project, tmp_path, monkeypatch):
    git("init", "-qb", "main", str(library := tmp_path / "library"))
    repo = Repo(project, file="vendor/bot.py", module="vendor.bot")
    git("-C", str(library), "commit", "-q", "--allow-empty", "-m", "Start")
    git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "vendor")
    for version, chances in (("old", {}), ("new", {"e2": 0})):
        repo.agent(version, chances)
        git("-C", "vendor", "add", "bot.py"), git("-C", "vendor", "commit", "-qm", version)
        commit(), git("checkout", "-qB", "change")
    assert_caught(project, repo)


def test_a_git_hooks_variables_do_not_let_it_touch_the_index(project):
    repo = two_versions(project)
    index = (project.root / ".git/index").read_bytes()
    assert_caught(project, repo, env={"GIT_INDEX_FILE": project.root / ".git/index"})
    assert (project.root / ".git/index").read_bytes() == index


def test_an_agent_that_prints_and_calls_tools_has_the_same_record_on_both_sides(project):
    repo = Repo(project, 1)
    project.write("tools/look.py", "from vf_eval_pipeline import tool\n@tool\ndef look(word):\n    return word * 2")
    more = "async def answer(question, ctx):\n    print('{')\n    return await ctx.call('look', word=question)"
    repo.commit("old", more=more), repo.branch("new", more=more)
    project.json(*GATE, code=1)  # Neither passes, so both are called once.
    rows = project.table("executions")[["output", "output_text", "completed", "error"]]
    assert len(rows) == 2 and len(rows.drop_duplicates()) == 1
    assert all('"name":"look"' in trace for trace in project.table("executions").trace)
