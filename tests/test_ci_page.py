"""The CI setups, as docs/ci.md shows them."""

import shutil
import subprocess

import pytest
import yaml

from support import REPOSITORY
from support.snippets import BLOCK


def shown(title):
    blocks = BLOCK.findall((REPOSITORY / "docs" / "ci.md").read_text("utf-8"))
    [code] = [code for _, options, code in blocks if f'title="{title}"' in options]
    return code


def test_the_workflow_passes_actionlint(project):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed; conda-forge has it")
    path = project.write("evals.yml", shown(".github/workflows/evals.yml"))
    ran = subprocess.run(["actionlint", path], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_gitlab_job_leaves_the_files_that_it_names(project):
    job = yaml.safe_load(shown(".gitlab-ci.yml"))["evals"]
    on_main = job["rules"][-1]["variables"]["GATE"]
    project.cli("init")
    project.cli(*job["script"][-1].replace("$GATE", on_main).split()[1:])
    named = [*job["cache"]["paths"], *job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]
    assert [path for path in named if not (project.root / path).exists()] == []
