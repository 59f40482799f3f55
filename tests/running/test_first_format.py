"""Which judgements are kept from a store of format 1, which noted nothing of what a user's judge depends on."""

import shutil

import pytest

from support import REPOSITORY
from support.counting import calls
from vf_eval_pipeline import Store, run_eval


@pytest.fixture(autouse=True)
def old_store(project):
    shutil.copytree(REPOSITORY / "tests/store/history/project", project.root, dirs_exist_ok=True)
    shutil.copytree(REPOSITORY / "tests/store/history/format-1", project.store)


def test_resuming_accepts_the_runs_own_judgements_under_their_old_name(project):
    run_eval("echo", resume="latest")
    assert project.table("dependencies").query("kind == 'kept'").name.tolist() == ["judged gate"]


def test_scoring_again_judges_every_output_again(project):
    [pin] = Store().baselines.all()
    run_eval("echo", rescore=pin.run_id)
    assert calls(project, "judged.log") == {"e0": 1, "e1": 1, "e2": 1}
